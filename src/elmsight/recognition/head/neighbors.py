"""Exact nearest-neighbor search among the rows of one class of a sample table."""

import numpy as np

from elmsight.compute import thread_pool
from elmsight.compute.jit import kernel
from elmsight.recognition.samples import SampleTable

_CHUNK_COLUMNS = 256  # compared before a row that is already too distant is abandoned


def find_nearest_rows(
    samples: SampleTable,
    X: np.ndarray,
    query_classes: np.ndarray,
    row_classes: np.ndarray,
    blocks: np.ndarray,
    max_squared_distance: float = np.inf,
    skipped_rows: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """For each query and block, return its class's nearest row or -1, and the squared distance.

    `row_classes` has the class of each row of `samples`, with -1 for the rows that all queries
    skip. `skipped_rows` has one more for each query, such as its own.
    """
    skipped = np.full(len(X), -1) if skipped_rows is None else skipped_rows
    scaled, bound = X / np.float32(samples.step), float(max_squared_distance) / samples.step**2
    order = query_classes.argsort()  # so that a class's rows are listed once, and stay in cache

    def search_span(span: slice) -> tuple[np.ndarray, np.ndarray]:
        queries = scaled[order[span]], query_classes[order[span]], skipped[order[span]]
        return _search_rows(samples.codes, row_classes, *queries, blocks, bound)

    spans = thread_pool.split_range(len(X), 64)
    parts, ranks = zip(*thread_pool.map_ordered(search_span, spans), strict=True), order.argsort()
    nearest, minima = (np.concatenate(part)[ranks] for part in parts)
    return nearest, minima * samples.step**2


@kernel
def _search_rows(
    codes: np.ndarray,
    row_classes: np.ndarray,
    X: np.ndarray,
    query_classes: np.ndarray,
    skipped_rows: np.ndarray,
    blocks: np.ndarray,
    bound: float,
) -> tuple[np.ndarray, np.ndarray]:
    minima = np.full((len(X), len(blocks)), bound)
    nearest = np.full(minima.shape, -1)
    rows = np.empty(0, np.int64)
    for i in range(len(X)):
        if i == 0 or query_classes[i] != query_classes[i - 1]:
            rows = np.flatnonzero(row_classes == query_classes[i])
        for row in rows:
            if row == skipped_rows[i]:
                continue
            for block in range(len(blocks)):
                start, stop, total = blocks[block, 0], blocks[block, 1], np.float32(0)
                while start < stop and total < minima[i, block]:
                    end = min(start + _CHUNK_COLUMNS, stop)
                    for j in range(np.uint64(start), np.uint64(end)):
                        difference = X[i, j] - np.float32(codes[row, j])
                        total += difference * difference
                    start = end
                if total < minima[i, block]:
                    minima[i, block], nearest[i, block] = total, row
    return nearest, minima
