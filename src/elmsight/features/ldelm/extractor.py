"""LDELM features: one network per map of a frame, with its output pooled over patches."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from elmsight.compute import thread_pool
from elmsight.compute.device import get_device
from elmsight.core.frame import Frame
from elmsight.elm.preprocessing import checks
from elmsight.features.base import FeatureExtractor
from elmsight.features.ldelm.channels import Channels
from elmsight.features.ldelm.convolution import convolve_and_pool
from elmsight.features.ldelm.default_filters import DefaultFilters
from elmsight.features.ldelm.maps import COLOR_MAPS, DEPTH_MAPS
from elmsight.features.ldelm.paper_filters import PaperFilters
from elmsight.features.ldelm.pooling import pool_quadrants
from elmsight.io.reading import ImageLike, to_frame, to_image_list

_PRESETS: dict[str, DefaultFilters | PaperFilters] = {
    "default": DefaultFilters(),
    "paper": PaperFilters(prune=False),
    "paper-fast": PaperFilters(prune=True),
}
_MAX_TRAINING_PIXELS = 25_000_000  # in all the frames that patches are sampled from


@dataclass(repr=False, eq=False)
class LDELMFeatures(FeatureExtractor):
    """Object features from color, depth or both, by ELMs fitted on unlabeled patches.

    Parameters
    ----------
    preset : {"default", "paper", "paper-fast"}
        "paper" is the paper's 100-1000-200 deep ELM on every 9 x 9 patch of up to nine maps, and
        "paper-fast" prunes its wide layer. "default" is one layer on four small maps, fitted on
        synthetic images: more accurate than either, and much faster.
    random_state, device : as in `ELMClassifier`
        The default preset runs on the CPU regardless of `device`.
    n_patches : int or "auto"
        Training patches per map: 500,000 in the paper presets and 10,000 in the default.

    Attributes
    ----------
    sampling_ : Sampling
        How frames are resized.
    streams_, blocks_ : dict
        By block name, in column order: the block's map, network and pooling; its column count.

    Examples
    --------
    >>> from elmsight.pictures.synthetic import render
    >>> frames = [render(0, 0, azimuth, 30) for azimuth in (0, 90)]
    >>> LDELMFeatures(random_state=0).fit(frames).blocks_
    {'colour': 820, 'texture': 1176, 'edges': 1536, 'shape': 1152}
    """

    preset: str = "default"
    random_state: checks.RandomState = None
    device: str = "cpu"
    n_patches: int | str = "auto"

    def fit(self, X: Iterable[ImageLike], y: ArrayLike | None = None) -> Self:
        """Fit one network per map of `X`, a sequence of paths, frames or arrays. `y` is ignored."""
        preset = _PRESETS[checks.check_choice("preset", self.preset, list(_PRESETS))]
        n_patches = preset.n_patches if self.n_patches == "auto" else self.n_patches
        n_patches, device = checks.check_count("n_patches", n_patches), get_device(self.device)
        rng = np.random.default_rng(checks.resolve_seed(self.random_state))
        if not (images := to_image_list(X)):
            raise ValueError("X has no images to fit on; pass at least one.")
        with device:
            samples = _sample_frames(images, preset, rng)
            self.streams_ = preset.fit_streams(samples, n_patches, rng, device)
        self.sampling_, self.keeps_patches = preset.sampling, preset.keeps_patches
        return self

    @property
    def blocks_(self) -> dict[str, int]:
        check_is_fitted(self)
        return {name: stream.n_features for name, stream in self.streams_.items()}

    @property
    def omitted_modalities(self) -> frozenset[str]:  # type: ignore[override]
        maps = {stream.layout.map for stream in self.streams_.values()}
        supported = {"color": COLOR_MAPS, "depth": DEPTH_MAPS}
        return frozenset(name for name in supported if maps.isdisjoint(supported[name]))

    @property
    def max_input_side(self) -> int:  # type: ignore[override]
        return 192 if self.preset == "default" else 512  # the default samples 64 pixels

    @property
    def batch_size(self) -> int:  # type: ignore[override]
        return 8 if self.uses_device else 32

    @property
    def uses_device(self) -> bool:  # type: ignore[override]
        return next(iter(self.streams_.values())).layout.pooling == "quadrants"

    def extract_features(self, frames: Sequence[Frame], device: str = "cpu") -> np.ndarray:
        frames, streams, sampling = list(frames), list(self.streams_.values()), self.sampling_
        # Omitted depth must not be sampled, or it would supply the mask of a frame without one.
        omitted = self.omitted_modalities
        required = "color" not in omitted, "depth" not in omitted
        for frame in frames:
            _check_modalities(frame.name, (frame.has_color, frame.depth is not None), required)
        if not self.uses_device:
            channels = sampling(frames, *required)
            return np.hstack([convolve_and_pool(stream, channels) for stream in streams])
        # Frames of similar size share a batch, which minimizes padding.
        order = sorted(range(len(frames)), key=lambda index: sampling.get_shape(frames[index]))
        frames_by_shape = groupby((frames[index] for index in order), sampling.get_shape)
        groups = [sampling(list(group), *required) for _, group in frames_by_shape]
        with get_device(device) as target:
            return pool_quadrants(streams, groups, target)[np.argsort(order)]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "streams_")


def _sample_frames(
    images: Sequence[ImageLike], preset: DefaultFilters | PaperFilters, rng: np.random.Generator
) -> list[Channels]:
    """Read a bounded random sample of `images`, which must all have the same modalities."""

    def read_channels(index: int) -> tuple[str, Channels]:
        frame = to_frame(images[index])
        return frame.name, preset.sampling([frame], frame.has_color, frame.depth is not None)

    indices = rng.permutation(len(images))[: preset.max_frames].tolist()
    # Frames and listed files expose `depth` without being read, so the sample never misses it.
    with_depth = [i for i, image in enumerate(images) if getattr(image, "depth", None) is not None]
    if with_depth and set(with_depth).isdisjoint(indices):
        indices.insert(0, with_depth[0])
    samples, modalities, pixel_count = [], [], 0
    for name, channels in thread_pool.map_ordered(read_channels, indices):
        samples.append(channels)
        modalities.append((name, (channels.color.size > 0, channels.depth.size > 0)))
        if (pixel_count := pixel_count + channels.mask.size) > _MAX_TRAINING_PIXELS:
            break
    required = np.any([available for _, available in modalities], axis=0).tolist()
    for name, available in modalities:
        _check_modalities(name, available, required)
    return samples


def _check_modalities(name: str, available: Sequence[bool], required: Sequence[bool]) -> None:
    for index, modality in enumerate(("color", "depth")):
        if required[index] and not available[index]:
            raise ValueError(
                f"{name} has no {modality}, which the training images have; "
                f"add its {modality}, or train without {modality}."
            )
