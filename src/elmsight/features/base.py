"""The base class of the feature extractors: lazy reading, batching and parallel execution."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, ClassVar, Self, TypeVar, overload

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags

from elmsight.compute import thread_pool
from elmsight.compute.device import CPU, get_device
from elmsight.compute.progress import track_progress
from elmsight.compute.scheduler import map_on_cluster
from elmsight.core.frame import Frame
from elmsight.io.reading import ImageLike, is_in_memory, to_frame, to_image_list

Item = TypeVar("Item")
Result = TypeVar("Result")

_FILE_BATCH_SIZE = 8  # small, because decoded images may be large
_GPU_THREAD_COUNT = 4  # saturates a GPU; more would starve the thread that launches its kernels


class FeatureExtractor(TransformerMixin, BaseEstimator):
    """A transformer from images to a float32 matrix.

    A subclass implements `blocks_` and `extract_features`, and `__sklearn_is_fitted__` if it needs
    `fit`. One that the model file's schema lacks is saved under the type name `stored_as`;
    `stored` maps its field names in the file to attributes that hold arrays or plain values.
    """

    stored_as: ClassVar[str | None] = None
    stored: ClassVar[dict[str, str]] = {}
    device = "cpu"
    max_input_side: int | None = 512  # pixels; video frames may be shrunk to this when decoded
    is_thread_safe = True  # if not, all images are one batch, which may not fit in memory
    pretrained: Any = None  # the `ONNXFeatures` that it is or contains
    keeps_patches = False  # whether its weights are derived from the images passed to `fit`
    batch_size = _FILE_BATCH_SIZE  # in-memory images that amortize a call of `extract_features`
    uses_device = False  # whether `extract_features` computes on its `device`, or on the CPU
    # Which of "color" and "depth" it supports but was fitted without, and so ignores.
    omitted_modalities: frozenset[str] = frozenset()

    @property
    def blocks_(self) -> dict[str, int]:
        """The column count of each feature block, by name and in column order."""
        raise NotImplementedError

    def get_transformer(self) -> BaseEstimator:
        """Return what a recognizer shows as `features_`."""
        return self

    def _restore_features(self, transformer: BaseEstimator | None) -> BaseEstimator:
        """Finish loading, given the `features` of `load`; return those that build this again."""
        if transformer is not None:
            raise ValueError("The model needs no `features`; load it without them.")
        if self.pretrained and self.pretrained.measure_width() != self.pretrained.width_:
            raise ValueError("The model's network is corrupt; restore a copy or train again.")
        return self.pretrained or self

    def extract_features(self, frames: Sequence[Frame], device: str = "cpu") -> np.ndarray:
        """Return one batch's features, of shape (n_frames, n_features), in the calling thread."""
        raise NotImplementedError

    def fit(self, X: Iterable[ImageLike], y: ArrayLike | None = None) -> Self:
        """Do nothing: the extractor is stateless."""
        return self

    def transform(self, X: Iterable[ImageLike]) -> np.ndarray:
        """Map `X`, a sequence of paths, frames or arrays, to float32 (n_images, n_features)."""
        return self.extract_all(to_image_list(X), self.device)

    def extract_all(
        self, images: Sequence[ImageLike], device: str = "cpu", scheduler: str | None = None
    ) -> np.ndarray:
        """Return the features of any number of `images`, which are read one batch at a time."""
        if not images:
            raise ValueError("There are no images to extract features from; pass at least one.")
        features, start = np.empty((len(images), sum(self.blocks_.values())), np.float32), 0
        extract_batch = partial(self.extract_features, device=device)
        for rows in self.map_batches(extract_batch, LazyFrames(images), device, scheduler):
            features[start : start + len(rows)] = rows
            start += len(rows)
        return features

    def map_batches(
        self,
        function: Callable[[Sequence[Item]], Result],
        items: Sequence[Item],
        device: str,
        scheduler: str | None,
        file_batch_size: int = _FILE_BATCH_SIZE,
    ) -> Iterable[Result]:
        """Map `function` over batches of `items` in order, on all cores or a Dask `scheduler`."""
        if not self.is_thread_safe:
            return [function(items)]
        target = get_device(device)  # validates `device` even where it is unused
        if len(items) == 1 and not scheduler:
            return [function(items)]
        target = target if self.uses_device else CPU
        if scheduler:
            size = 8 * max(file_batch_size, target.frames_per_batch)
            slices = thread_pool.split_range(len(items), size)
        elif target is CPU:
            in_memory = isinstance(items, LazyFrames) and is_in_memory(items.images)
            size = self.batch_size if in_memory else file_batch_size
            slices = thread_pool.split_for_threads(len(items), size, max(size // 16, 1))
        else:
            slices = thread_pool.split_range(len(items), target.frames_per_batch)
        batches = [items[batch_slice] for batch_slice in slices]
        if scheduler:
            results = map_on_cluster(function, batches, scheduler)
        else:
            max_workers = None if target is CPU else _GPU_THREAD_COUNT
            results = thread_pool.map_ordered(function, batches, max_workers=max_workers)
        return track_progress(results, "Features", len(batches))

    def get_feature_names_out(self, input_features: None = None) -> np.ndarray:
        """Return the column names, ``{block}_{index}``. `input_features` is ignored."""
        names = [f"{block} {i}" for block, width in self.blocks_.items() for i in range(width)]
        return np.array([name.replace(" ", "_") for name in names], object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = hasattr(self, "__sklearn_is_fitted__")
        return tags


class LazyFrames(Sequence[Frame]):
    """A sequence that reads each of `images` as a frame on access, to bound memory use."""

    def __init__(self, images: Sequence[ImageLike]) -> None:
        self.images = images

    def __len__(self) -> int:
        return len(self.images)

    def __iter__(self) -> Iterator[Frame]:
        return map(to_frame, self.images)

    @overload
    def __getitem__(self, index: int) -> Frame: ...
    @overload
    def __getitem__(self, index: slice) -> "LazyFrames": ...
    def __getitem__(self, index: int | slice) -> "Frame | LazyFrames":
        if isinstance(index, slice):
            return LazyFrames(self.images[index])
        return to_frame(self.images[index])
