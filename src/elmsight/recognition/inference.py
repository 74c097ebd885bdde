"""From images to the head's predictions, with one batch per thread."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

import numpy as np

from elmsight.core.frame import Frame
from elmsight.features.base import LazyFrames
from elmsight.io.reading import ImageLike
from elmsight.recognition.state import FittedState

_MAX_DECODED_PIXELS = 4_000_000  # per thread, so that photos are decoded one at a time


def predict_batch(
    state: FittedState,
    images: Sequence[ImageLike],
    with_confidence: bool,
    device: str,
    scheduler: str | None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return each image's probabilities, in the order of the sorted labels, and its confidence."""
    head, samples, frames = state.head, state.samples, LazyFrames(images)
    if not images:
        return np.empty((0, len(samples.labels))), np.empty(0)
    extract = partial(
        state.components.pipeline.extract_queries, head.masked_novelty is not None, device
    )
    extract = partial(_extract_in_chunks, extract)
    predict = partial(head.predict, samples, with_confidence, device)
    map_batches = state.components.pipeline.extractor.map_batches

    def predict_frames(batch: Sequence[Frame]) -> tuple[np.ndarray, np.ndarray]:
        return predict(*extract(batch))

    # A head is too large to send to a cluster, and a paper's classifier is faster on many rows.
    if scheduler or head.classifier:
        results = predict(*_concatenate_pairs(map_batches(extract, frames, device, scheduler)))
    else:
        results = _concatenate_pairs(map_batches(predict_frames, frames, device, None))
    return results[0][:, samples.class_order], results[1]


def _extract_in_chunks(
    extract: Callable[[list[Frame]], tuple[np.ndarray, np.ndarray]], batch: Sequence[Frame]
) -> tuple[np.ndarray, np.ndarray]:
    """Apply `extract` to chunks of a lazy `batch`, releasing each before the next is decoded."""
    return _concatenate_pairs(map(extract, iter(partial(_read_chunk, iter(batch)), [])))


def _read_chunk(frames: Iterator[Frame]) -> list[Frame]:
    chunk, pixel_count = [], 0
    while pixel_count < _MAX_DECODED_PIXELS and (frame := next(frames, None)):
        chunk.append(frame)
        pixel_count += frame.shape[0] * frame.shape[1]
    return chunk


def _concatenate_pairs(
    pairs: Iterable[tuple[np.ndarray, np.ndarray]],
) -> tuple[np.ndarray, np.ndarray]:
    first, second = zip(*pairs, strict=True)
    return np.concatenate(first), np.concatenate(second)
