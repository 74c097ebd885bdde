"""Compare an image with each sample of a model."""

from numbers import Integral

import numpy as np

from elmsight.compute import thread_pool
from elmsight.core.frame import Frame
from elmsight.recognition.samples import Sample, SampleTable
from elmsight.recognition.state import FittedState

_SPAN_ROWS = 256  # feature rows that are decoded at once


def find_similar(
    state: FittedState, frame: Frame, count: int, device: str
) -> list[tuple[Sample, float]]:
    """Return the `count` samples of highest cosine similarity, averaged over the feature blocks."""
    if not isinstance(count, Integral) or count < 1:
        raise ValueError(f"count={count!r} must be a positive integer.")
    samples, pipeline = state.join_samples(), state.components.pipeline
    query, is_masked = pipeline.extract_queries(state.samples.uses_masks, device, [frame])
    rows = samples.get_masked_rows(samples.original_rows) if is_masked[0] else samples.original_rows

    def compare_span(span: slice) -> np.ndarray:
        X, cosines = samples.get_features(rows[span]), []
        for start, stop in pipeline.blocks:
            block, vector = X[:, start:stop], query[0, start:stop]
            if norm := np.linalg.norm(vector):  # a block is zero if its modality is missing
                cosines.append(block @ vector / (norm * np.linalg.norm(block, axis=1) + 1e-30))
        return np.mean(cosines, axis=0) if cosines else np.zeros(len(X))

    spans = thread_pool.split_range(len(rows), _SPAN_ROWS)
    similarities = np.concatenate(list(thread_pool.map_ordered(compare_span, spans))).clip(-1, 1)
    listed = list_samples_by_id(samples)
    nearest = np.argsort(-similarities, kind="stable")[:count]
    return [(listed[index], float(similarities[index])) for index in nearest]


def list_samples_by_id(samples: SampleTable) -> list[Sample]:
    """Return the samples in the order of `samples.original_rows`."""
    return sorted(samples.list_samples(), key=lambda sample: sample.id)
