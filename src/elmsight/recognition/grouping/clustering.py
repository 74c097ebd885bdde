"""Cluster face embeddings whose similarity scale is unknown, preferring pure groups to large ones.

The album supplies the scale. Most pairs of its faces show two people, so a pair that is similar by
several standard deviations shows one. Whitening first suppresses what many faces share, such as
pose and lighting. It also suppresses a person who fills much of the album, so a second pass joins
groups that are almost as close to each other as their own members are.
"""

import math

import numpy as np
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from elmsight.recognition.grouping.linkage import merge_clusters

_MIN_ALBUM_FACES = 5  # fewer give no usable statistics
_MAX_COMPONENTS = 256
_MAX_SAMPLED_ROWS = 2000  # for the principal components and the statistics of pairs
_WHITENING_RIDGE = 2.0  # in mean eigenvalues
_PAIR_Z = 4.0  # the extra standard deviations for a group of two; larger ones need far fewer
_SAME_PHOTO_Z = 2.0  # the extra evidence for one person twice in a photo, as in a collage
_FAR_PERCENTILE = 90  # of all distances: two people, unless one person has 95% of the faces
_MERGE_FRACTION = 0.15  # of the way from the squared distance within groups to the far one
_MAX_MERGE_DISTANCE = 0.45  # of the far one; beyond it, groups are too loose to be joined


def cluster_embeddings(
    embeddings: np.ndarray,
    photos: np.ndarray,
    min_cosine: float | None = None,
    joins_groups: bool = True,
) -> np.ndarray:
    """Return a cluster number from 0 for each row of `embeddings`.

    Parameters
    ----------
    embeddings : array of shape (n_faces, n_features)
    photos : int array of shape (n_faces,)
        The photo of each face.
    min_cosine : float, optional
        The mean cosine similarity at which groups merge, for a network whose scale is known.
    joins_groups : bool
        Whether to run the second pass. It suits features that identity dominates.
    """
    labels = np.arange(len(embeddings))
    if len(labels) < 2:
        return labels
    vectors = normalize(np.asarray(embeddings, np.float32))
    if min_cosine is not None:
        return merge_clusters(vectors, labels, min_cosine, photos, (1 - min_cosine) / 2)

    if len(labels) < _MIN_ALBUM_FACES:
        return labels

    sample = np.random.default_rng(0).permutation(len(labels))[:_MAX_SAMPLED_ROWS]
    labels, is_significant = _merge_outliers(_whiten_vectors(vectors, sample), sample, photos)
    similarities, sizes = _measure_cohesion(vectors, labels)
    within = 1 - similarities[sizes > 1].mean() if sizes.max() > 1 else math.inf
    far = 1 - np.percentile(_compute_pair_similarities(vectors[sample]), 100 - _FAR_PERCENTILE)
    distance = (1 - _MERGE_FRACTION) * within + _MERGE_FRACTION * far
    labels = np.where(is_significant, labels, len(labels) + np.arange(len(labels)))
    if not joins_groups or distance > _MAX_MERGE_DISTANCE * far:
        return np.unique(labels, return_inverse=True)[1]
    return merge_clusters(vectors, labels, 1 - distance, photos, distance / 2)


def _merge_outliers(
    vectors: np.ndarray, sample: np.ndarray, photos: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Cluster the unusually similar rows, and return whether each one's cluster exceeds chance."""
    # The lower half of the distribution has no pairs of one person.
    low, median = np.percentile(_compute_pair_similarities(vectors[sample]), [15.9, 50])
    sigma, count = median - low, len(vectors)
    # The expected maximum of `count` normal variables.
    threshold = median + sigma * math.sqrt(2 * math.log(count))
    labels = merge_clusters(vectors, np.arange(count), threshold, photos, _SAME_PHOTO_Z * sigma)
    similarities, sizes = _measure_cohesion(vectors, labels)
    return labels, similarities > threshold + _PAIR_Z * sigma / np.maximum(sizes - 1, 1) ** 2


def _whiten_vectors(vectors: np.ndarray, sample: np.ndarray) -> np.ndarray:
    mean = vectors.mean(0)
    count = min(_MAX_COMPONENTS, len(sample), vectors.shape[1])
    _, scales, axes = randomized_svd(vectors[sample] - mean, count, n_iter=2, random_state=0)
    variances = scales**2 + np.finfo(np.float32).eps
    projection = axes.T / np.sqrt(variances + _WHITENING_RIDGE * variances.mean())
    return normalize(vectors @ projection - mean @ projection)


def _compute_pair_similarities(vectors: np.ndarray) -> np.ndarray:
    return (vectors @ vectors.T)[np.tri(len(vectors), k=-1, dtype=bool)]


def _measure_cohesion(vectors: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each unit row, return the mean dot product within its cluster, and the cluster's size."""
    _, labels, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    sums = np.zeros((len(sizes), vectors.shape[1]), np.float32)
    np.add.at(sums, labels, vectors)
    similarities = (np.vecdot(sums, sums) - sizes) / np.maximum(sizes * (sizes - 1), 1)
    return similarities[labels], sizes[labels]
