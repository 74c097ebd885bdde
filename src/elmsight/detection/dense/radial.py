"""The hidden layer of the dense detector's two ELMs: radial neurons on principal components."""

from dataclasses import replace

import numpy as np

from elmsight.elm.layers.hidden import compute_principal_axes
from elmsight.elm.network import Layer, Network, Scaling

_MAX_PCA_ROWS = 4096


def fit_radial_network(
    codes: np.ndarray,
    column_weights: np.ndarray,
    is_object: np.ndarray,
    center_weights: np.ndarray,
    shape: tuple[int, int],
    gamma: float,
    rng: np.random.Generator,
) -> Network:
    """Center the neurons on rows of `codes`, drawn in proportion to `center_weights`.

    `shape` is the number of components and of neurons. The components are those of the objects'
    rows, partly whitened and scaled to a mean squared norm of 1, which suits a `gamma` near 1.
    """
    objects = codes[rng.permutation(np.flatnonzero(is_object))[:_MAX_PCA_ROWS]]
    scaling = Scaling(objects.mean(0, dtype=np.float32), column_weights, False, "float32")
    axes = compute_principal_axes(X := scaling(objects), shape[0])
    deviations = (X @ axes).std(0) + 1e-6
    scaling = replace(scaling, projection=axes / np.sqrt(deviations * deviations.sum()))
    centers = scaling(codes[draw_rows(center_weights, min(shape[1], len(codes) // 2), rng)])
    return Network((Layer.from_centers(centers, gamma),), scaling)


def draw_rows(weights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Draw up to `count` different indices, with probabilities in proportion to `weights`."""
    indices = np.flatnonzero(weights)
    return indices[np.argsort(rng.exponential(size=len(indices)) / weights[indices])[:count]]
