"""The default preset: one layer of whitened filters on each of four small maps.

The filters are fitted on synthetic images, so they neither depend on the training data nor leak it.
"""

from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np

from elmsight.compute.device import Device
from elmsight.elm.network import Layer, Network
from elmsight.features.ldelm.channels import Channels, Sampling
from elmsight.features.ldelm.dead_leaves import generate_color_frame, generate_depth_frame
from elmsight.features.ldelm.layout import Layout
from elmsight.features.ldelm.pooling import PatchNetwork, sample_patches


class _FilterBank(NamedTuple):
    n_filters: int
    whitening_ridge: float  # added to each eigenvalue, as a fraction of their mean
    sparsity_range: tuple[float, float]  # of the fraction of patches on which a filter is zero
    n_iterations: int = 0  # of spherical k-means, which spreads a small bank evenly


# Color, texture and edges each separate some classes that the other two cannot.
_LAYOUTS = {
    "colour": Layout("rgb", 1, 24, "second order", center_bias=2, weighting="inside given mask"),
    "texture": Layout(
        "log opponents", 3, 48, "second order", center_bias=1, weighting="inside given mask"
    ),
    "edges": Layout("oriented edges", 3, grid_size=4, contrast_epsilon=0.003),
    "shape": Layout("surface", 5, 32, grid_size=3, weighting="mask"),
}
_COLOR_BANKS = {
    "colour": _FilterBank(40, whitening_ridge=0.1, sparsity_range=(0.5, 0.95)),
    "texture": _FilterBank(48, whitening_ridge=0.01, sparsity_range=(0.3, 0.7), n_iterations=10),
    "edges": _FilterBank(96, whitening_ridge=0.1, sparsity_range=(0.6, 0.95)),
}
_DEPTH_BANKS = {"shape": _FilterBank(128, whitening_ridge=1.0, sparsity_range=(0.8, 0.99))}
_N_SYNTHETIC_FRAMES = 32


class DefaultFilters:
    """Fits the default networks. The training frames determine only the modalities."""

    sampling = Sampling(64, 64, background_sigma=6.0)
    n_patches = 10_000
    max_frames = 16
    keeps_patches = False

    def fit_streams(
        self, samples: Sequence[Channels], n_patches: int, rng: np.random.Generator, device: Device
    ) -> dict[str, PatchNetwork]:
        # Reseed, so that the draws that selected `samples` do not affect the filters.
        rng = np.random.default_rng(cast(np.random.SeedSequence, rng.bit_generator.seed_seq))
        streams = {}
        for planes, banks, generate_frame in (
            (samples[0].color, _COLOR_BANKS, generate_color_frame),
            (samples[0].depth, _DEPTH_BANKS, generate_depth_frame),
        ):
            if planes.size:
                frames = [generate_frame(rng) for _ in range(_N_SYNTHETIC_FRAMES)]
                channels = self.sampling(frames, banks is _COLOR_BANKS, banks is _DEPTH_BANKS)
                for name, bank in banks.items():
                    layout = _LAYOUTS[name]
                    patches = sample_patches(layout, [channels], n_patches, rng)
                    layer = _fit_layer(bank, layout.normalize_contrast(patches), rng)
                    streams[name] = PatchNetwork(layout, Network((layer,)))
        return streams


def _fit_layer(bank: _FilterBank, patches: np.ndarray, rng: np.random.Generator) -> Layer:
    """Use whitened `patches` as filters, with thresholds at quantiles of their responses."""
    centered = patches - patches.mean(0, dtype=float)
    eigenvalues, eigenvectors = np.linalg.eigh(centered.T @ centered / len(centered))
    scales = np.sqrt(eigenvalues.clip(0) + bank.whitening_ridge * eigenvalues.mean() + 1e-8)
    whitening = (eigenvectors / scales) @ eigenvectors.T
    whitened = centered @ whitening
    # Spherical k-means, initialized with patches drawn in proportion to their norms.
    norms = np.linalg.norm(whitened, axis=1) + 1e-12
    indices = rng.choice(len(whitened), bank.n_filters, p=norms / norms.sum())
    filters = _normalize_rows(whitened[indices])
    for _ in range(bank.n_iterations):
        projections = whitened @ filters.T
        is_nearest = projections == projections.max(1, keepdims=True)
        filters = _normalize_rows(filters + (projections * is_nearest).T @ whitened)
    weights = (whitening @ filters.T).astype(np.float32)
    responses = np.sort(weights.T @ patches.T)
    ranks = (rng.uniform(*bank.sparsity_range, bank.n_filters) * len(patches)).astype(int)
    return Layer.from_weights(weights, -responses[np.arange(bank.n_filters), ranks], "relu")


def _normalize_rows(rows: np.ndarray) -> np.ndarray:
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-12)
