"""Drop the augmented rows that make one class look like another, as mirrored arrows do."""

import numpy as np
from scipy import sparse

from elmsight.compute import thread_pool
from elmsight.elm.rows import rank_within_class
from elmsight.recognition.samples import SampleTable

_MAX_CLASS_SAMPLES = 16  # enough for a class's mean
_MAX_CLASSES = 1024  # comparing all pairs of more would double the time of an edit
_MAX_COLUMNS = 192  # of a block, enough to compare the means
_MAX_RESIDUAL = 0.25  # of two classes' squared distance, that remains after the augmentation


def drop_confusing_augmentations(samples: SampleTable, blocks: np.ndarray) -> SampleTable:
    """Return the table without a class's rows of an augmentation index that imitates another class.

    It does if, in any block, it moves the class's mean most of the way to the other's mean. The
    augmenter gives the same index to all mirrored images, and to all dark or bright ones.
    """
    n_classes, n_variants = len(samples.labels), int(samples.augmentation.max()) + 1
    if 1 in (n_classes, n_variants) or n_classes > _MAX_CLASSES:
        return samples
    is_used = rank_within_class(samples.y[samples.original_rows]) < _MAX_CLASS_SAMPLES
    rows = np.flatnonzero(is_used[samples.sample_indices] & ~samples.is_masked)
    keys = samples.augmentation.astype(int) * n_classes + samples.y
    counts = np.bincount(keys[rows], minlength=n_variants * n_classes)
    weights = np.float32(1 / counts[keys[rows]]), (keys[rows], np.arange(len(rows)))
    averaging = sparse.csr_array(weights, (len(counts), len(rows)))

    def find_block_imitations(block: list[int]) -> np.ndarray:
        columns = slice(block[0], block[1], -(-(block[1] - block[0]) // _MAX_COLUMNS))
        means = averaging @ samples.get_features(rows, columns)
        return _find_imitations(means.reshape(n_variants, n_classes, -1))

    is_confusing = np.any(
        list(thread_pool.map_ordered(find_block_imitations, blocks.tolist())), 0
    ).ravel()
    is_dropped = is_confusing[keys] & (counts[keys] > 0)
    return samples.select_rows(~is_dropped) if is_dropped.any() else samples


def _find_imitations(means: np.ndarray) -> np.ndarray:
    """For `means` of shape (variants, classes, features), which approach another class's first."""
    means = means - means[0].mean(0)
    norms, is_imitation = np.vecdot(means, means), np.zeros(means.shape[:2], bool)
    for span in thread_pool.split_range(means.shape[1], 256):
        distances = norms[:, span, None] + norms[0] - 2 * means[:, span] @ means[0].T
        distances += np.float32(1e-4) * norms[0].mean()  # above the rounding error
        is_imitation[:, span] = (distances < _MAX_RESIDUAL * distances[0]).any(2)
    return is_imitation
