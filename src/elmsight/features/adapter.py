"""Adapt a user's scikit-learn transformer to the extractor interface."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.utils import check_array

from elmsight.compute.device import to_dense
from elmsight.core.frame import Frame
from elmsight.features.base import FeatureExtractor, LazyFrames
from elmsight.io.reading import ImageLike, to_image_list

_MAX_MAGNITUDE = 1e12
_PROBE_TOLERANCE = 5e-3  # of the output's norm: allows for another processor, or half precision


@dataclass(frozen=True)
class Probe:
    """A transformer's `output` for a generated frame, which identifies it after loading.

    The frame has the size and modalities of a training frame, since no others may be accepted.
    """

    height: int
    width: int
    has_color: bool
    has_depth: bool
    has_mask: bool
    output: np.ndarray

    def generate_frame(self) -> Frame:
        """Ramps and stripes that differ by channel. Saved models depend on these exact pixels."""
        y, x = np.ogrid[: self.height, : self.width]
        y, x = (256 * y // self.height).astype(np.uint8), (256 * x // self.width).astype(np.uint8)
        rgb = np.dstack([x // 2 + y // 4 + 64, (x ^ y) & (x | 63), (3 * x + 5 * y) // 2])
        depth = 700 + x.astype(np.uint16) // 4 + (x ^ y) // 8
        mask = (x <= 192) & (y <= 224) if self.has_mask else None
        return Frame(rgb if self.has_color else None, depth if self.has_depth else None, mask)

    def is_reproduced_by(self, extractor: FeatureExtractor) -> bool:
        output = extractor.extract_features([self.generate_frame()])[0].astype(float)
        norm = np.linalg.norm(self.output.astype(float))
        return bool(np.linalg.norm(output - self.output) <= _PROBE_TOLERANCE * norm)


class TransformerAdapter(FeatureExtractor):
    """Passes `transformer` a sequence of `Frame` objects, and validates its output."""

    max_input_side = None
    is_thread_safe = False  # as far as is known
    transformer_: BaseEstimator = None  # a model file cannot hold it
    probe_: Probe | None = None

    def __init__(self, transformer: BaseEstimator = None) -> None:
        self.transformer = transformer

    def fit(self, X: Iterable[ImageLike], y: ArrayLike | None = None) -> Self:
        frames = LazyFrames(to_image_list(X))
        self.transformer_ = clone(self.transformer).fit(frames, y)
        self.width_ = self._transform_frames(frames[:2]).shape[1]
        self.keeps_patches = getattr(self.transformer_, "keeps_patches", False)
        first = frames[0]
        modalities = first.has_color, first.depth is not None, first.mask is not None
        probe = Probe(*first.shape, *modalities, np.empty(0))
        with suppress(Exception):  # the user's code may need a real face, or the frame's file
            probe = replace(probe, output=self.extract_features([probe.generate_frame()])[0].copy())
            self.probe_ = probe if probe.is_reproduced_by(self) else None
        return self

    def get_transformer(self) -> BaseEstimator:
        return self.transformer_

    def _restore_features(self, transformer: BaseEstimator | None) -> BaseEstimator:
        if transformer is None:
            raise ValueError(
                "The model was trained on features of your own; open it in Python with "
                "elmsight.load(path, features=your_transformer)."
            )
        self.transformer = self.transformer_ = transformer
        if self.probe_ and not self.probe_.is_reproduced_by(self):
            raise ValueError(
                "On a test image, `features` differs from the transformer that the model was "
                "trained with; pass that one, its `features_`, or train again."
            )
        return transformer

    @property
    def blocks_(self) -> dict[str, int]:
        return {"own": self.width_}

    def extract_features(self, frames: Sequence[Frame], device: str = "cpu") -> np.ndarray:
        features = self._transform_frames(frames)
        if features.shape[1] != self.width_:
            raise ValueError(
                f"`features` gives {features.shape[1]} columns, but the model was trained on "
                f"{self.width_}; pass the transformer that it was trained with."
            )
        return features

    def _transform_frames(self, frames: Sequence[Frame]) -> np.ndarray:
        output = to_dense(self.transformer_.transform(frames))
        features = check_array(output, dtype=np.float32, order="C", input_name="features")
        if (largest := np.abs(features).max()) > _MAX_MAGNITUDE or 0 < largest < 1 / _MAX_MAGNITUDE:
            raise ValueError(
                f"`features` gives values of size {largest:.0e}, whose squares do not fit float32; "
                "scale them to about 1."
            )
        if len(features) != len(frames):
            raise ValueError(f"`features` gave {len(features)} rows for {len(frames)} images.")
        return features
