"""Average-linkage clustering by dot product, in memory that is linear in the number of rows.

The mean dot product between the rows of two clusters equals that of their centroids, so no distance
matrix is needed. Two clusters that are each other's nearest neighbor can merge regardless of the
others, so each round merges many pairs. Only the edges of a nearest-neighbor graph are candidates.
"""

import numpy as np

from elmsight.compute import thread_pool

_NEIGHBOR_COUNT = 10
_TILE_ELEMENTS = 2**21


def merge_clusters(
    vectors: np.ndarray,
    labels: np.ndarray,
    min_similarity: float,
    photos: np.ndarray,
    same_photo_penalty: float,
) -> np.ndarray:
    """Merge the clusters in `labels` while a pair's mean dot product reaches `min_similarity`.

    Parameters
    ----------
    vectors : float32 array of shape (n, n_features)
    labels, photos : int arrays of shape (n,)
        Each row's initial cluster, and the photo that it is from.
    same_photo_penalty : float
        Subtracted from the similarity of clusters that appear together in a photo.

    Returns
    -------
    labels : int array of shape (n,), numbered from 0
    """
    while True:  # merging can bring clusters into the graph that were not neighbors
        labels = np.unique(labels, return_inverse=True)[1]
        clusters = _Clusters(vectors, labels, photos)
        edges = _find_neighbors(clusters.centroids, min_similarity)
        parents = clusters.merge_along(edges, min_similarity, same_photo_penalty)
        if np.array_equal(parents, np.arange(len(parents))):
            return labels
        labels = parents[labels]


class _Clusters:
    def __init__(self, vectors: np.ndarray, labels: np.ndarray, photos: np.ndarray) -> None:
        self.sizes = np.bincount(labels).astype(np.float32)
        self.centroids = np.zeros((len(self.sizes), vectors.shape[1]), np.float32)
        np.add.at(self.centroids, labels, vectors)
        self.centroids /= self.sizes[:, None]
        self.photos: list[set[int]] = [set() for _ in self.sizes]
        for label, photo in zip(labels.tolist(), photos.tolist(), strict=True):
            self.photos[label].add(photo)

    def merge_along(self, edges: np.ndarray, min_similarity: float, penalty: float) -> np.ndarray:
        """Merge mutual nearest neighbors until no edge is left; return each cluster's parent."""
        parents = np.arange(len(self.sizes))
        similarities = self.score_edges(edges, penalty)
        while (is_strong := similarities >= min_similarity).any():
            order = np.argsort(-similarities[is_strong], kind="stable")
            edges, similarities = edges[is_strong][order], similarities[is_strong][order]
            ranks, best_ranks = np.arange(len(edges)), np.full(len(parents), len(edges))
            np.minimum.at(best_ranks, edges.ravel(), ranks.repeat(2))
            retained, absorbed = edges[np.all(best_ranks[edges] == ranks[:, None], axis=1)].T
            self.merge_pairs(retained, absorbed)
            targets, is_merged = np.arange(len(parents)), np.zeros(len(parents), bool)
            targets[absorbed], is_merged[retained] = retained, True
            parents, edges = targets[parents], targets[edges]
            is_stale = is_merged[edges].any(axis=1)
            updated = _deduplicate_edges(edges[is_stale], len(parents))
            edges = np.vstack([edges[~is_stale], updated])
            similarities = np.r_[similarities[~is_stale], self.score_edges(updated, penalty)]
        return parents

    def merge_pairs(self, retained: np.ndarray, absorbed: np.ndarray) -> None:
        self.sizes[retained] += self.sizes[absorbed]
        weights = (self.sizes[absorbed] / self.sizes[retained])[:, None]
        self.centroids[retained] += weights * (self.centroids[absorbed] - self.centroids[retained])
        for first, second in zip(retained.tolist(), absorbed.tolist(), strict=True):
            self.photos[first] |= self.photos[second]
            self.photos[second].clear()

    def score_edges(self, edges: np.ndarray, penalty: float) -> np.ndarray:
        similarities = np.empty(len(edges), np.float32)
        for tile in thread_pool.split_range(len(edges), _TILE_ELEMENTS // self.centroids.shape[1]):
            similarities[tile] = np.vecdot(*self.centroids[edges[tile].T])
        is_same_photo = [not self.photos[a].isdisjoint(self.photos[b]) for a, b in edges.tolist()]
        return similarities - penalty * np.array(is_same_photo)


def _find_neighbors(vectors: np.ndarray, min_similarity: float) -> np.ndarray:
    """Return the edges from each row to its nearest ones that reach `min_similarity`."""
    count = min(_NEIGHBOR_COUNT, len(vectors))

    def search_tile(tile: slice) -> np.ndarray:
        similarities = vectors[tile] @ vectors.T
        np.fill_diagonal(similarities[:, tile], -np.inf)
        nearest = np.argpartition(similarities, -count, axis=1)[:, -count:]
        rows, ranks = np.nonzero(np.take_along_axis(similarities, nearest, 1) >= min_similarity)
        return np.c_[rows + tile.start, nearest[rows, ranks]]

    tiles = thread_pool.split_range(len(vectors), max(_TILE_ELEMENTS // len(vectors), 1))
    edges = np.vstack(list(thread_pool.map_ordered(search_tile, tiles)))
    return _deduplicate_edges(edges, len(vectors))


def _deduplicate_edges(edges: np.ndarray, node_count: int) -> np.ndarray:
    """Return the distinct undirected edges, without loops."""
    low, high = np.sort(edges, axis=1).T
    return np.column_stack(np.divmod(np.unique((low * node_count + high)[low < high]), node_count))
