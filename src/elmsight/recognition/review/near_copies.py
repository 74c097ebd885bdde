"""Cluster the samples that are one image re-encoded, resized or lightly cropped.

Distance alone cannot find them, since neighboring video frames are as close. But a frame has more
neighbors at a similar distance, while the copies of an image are followed by a gap. This is the
ratio test of Lowe (2004), extended from one neighbor to several.
"""

from collections import Counter

import numpy as np
from sklearn.neighbors import NearestNeighbors

from elmsight.recognition.review.feature_space import FeatureSpace

# Distances are in units of the typical distance between two samples.
_MAX_DISTANCE = 0.35  # to a single copy; with m copies it is divided by m
_MAX_RATIO = 2 / 3  # of the distance to the last copy, over that to the next sample
_WHOLE_CLASS_FACTOR = 0.25  # on _MAX_DISTANCE if the gap only separates one class from the others
_MAX_COPIES = 4  # of one image; more are the frames of a fixed camera
_N_CANDIDATES, _PROJECTED_DIMENSIONS = 10, 128


def cluster_near_copies(space: FeatureSpace) -> np.ndarray:
    """Return a cluster index for each sample. Most samples are alone in theirs."""
    neighbors, distances = _find_neighbors(space)
    y, counts = space.y, np.arange(1, min(_MAX_COPIES, neighbors.shape[1] - 1) + 1)
    classmate_counts = np.cumsum(y[neighbors[:, : len(counts)]] == y[:, None], axis=1)
    is_whole_class = classmate_counts + 1 == np.bincount(y)[y, None]
    limits = np.where(is_whole_class, _WHOLE_CLASS_FACTOR, 1) * _MAX_DISTANCE / counts
    has_gap = distances[:, counts - 1] < np.minimum(limits, _MAX_RATIO * distances[:, counts])
    # Every member must see the same cluster: a video frame also has a gap after its two neighbors.
    votes = Counter(frozenset([i, *neighbors[i, : rank + 1]]) for i, rank in np.argwhere(has_gap))
    cluster_indices = np.arange(len(y))
    for members in sorted(votes, key=len):  # of nested clusters, the largest remains
        if votes[members] == len(members):
            cluster_indices[list(members)] = min(members)
    return cluster_indices


def measure_distances(space: FeatureSpace, X: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Return the distance from each vector of `X` to the sample at the same position of `indices`.

    It is the geometric mean over the blocks, since each kind of copy disturbs another one:
    compression changes the texture, and cropping the edges.
    """
    differences = X - space.get_vectors(indices)
    norms = [np.linalg.norm(differences[:, start:stop], axis=1) for start, stop in space.blocks]
    return np.prod(norms, axis=0, dtype=float) ** (1 / len(norms)) * len(norms) ** 0.5


def _find_neighbors(space: FeatureSpace) -> tuple[np.ndarray, np.ndarray]:
    """Return each sample's nearest others and their distances, in ascending order.

    A random projection selects the candidates, in memory that is linear in the sample count.
    """
    shape = len(space.center), _PROJECTED_DIMENSIONS
    projection = np.random.default_rng(0).standard_normal(shape, np.float32)
    projected = space.map_spans(lambda span: space.get_vectors(span) @ projection)
    search = NearestNeighbors(n_neighbors=min(_N_CANDIDATES, len(space) - 1), algorithm="brute")
    candidates = search.fit(projected).kneighbors(return_distance=False)

    def measure_span(span: slice) -> np.ndarray:
        X = space.get_vectors(span)
        return np.column_stack([measure_distances(space, X, each) for each in candidates[span].T])

    distances = space.map_spans(measure_span)
    order = distances.argsort(1, kind="stable")
    return np.take_along_axis(candidates, order, 1), np.take_along_axis(distances, order, 1)
