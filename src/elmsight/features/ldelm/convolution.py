"""Fused convolution, ReLU and pooling of a batch of maps.

Patches are never copied, and the activations exist one cache-sized band of patches at a time.
"""

from functools import cache

import numpy as np

from elmsight.compute.cpu.products import make_offsets, multiply_indexed
from elmsight.compute.jit import kernel
from elmsight.features.ldelm.channels import Channels
from elmsight.features.ldelm.layout import Layout
from elmsight.features.ldelm.matrix_roots import compute_fourth_root
from elmsight.features.ldelm.pooling import PatchNetwork

_ACTIVATIONS_PER_BAND = 6000


def convolve_and_pool(stream: PatchNetwork, channels: Channels) -> np.ndarray:
    """Return one row of features per frame, for "cells" or "second order" pooling."""
    layout, (layer,) = stream.layout, stream.network.layers
    maps, patch_weights = layout.compute_maps(channels)
    n_frames, patch_size = len(maps), layout.patch_size
    second_order = layout.pooling == "second order"
    expected_shape = patch_size**2 * maps.shape[1], len(layer.bias)
    if patch_size > min(maps.shape[2:]) or layer.weights.shape != expected_shape:
        raise ValueError(f"Weights {layer.weights.shape} do not fit patches of {layout.map!r}.")
    cells = _compute_cell_weights(maps.shape[2:], layout)
    gain = np.ones(n_frames, np.float32) if patch_weights is None else patch_weights
    gain = gain.reshape(n_frames, -1)
    gain = np.sqrt(gain * cells[0]) if second_order else gain * np.ones_like(cells[0])
    parameters = layer.weights, layer.bias, layout.contrast_epsilon, layout.centered
    offsets = _compute_offsets(maps.shape[1:], patch_size)
    sums = _pool_activations(maps, *offsets, *parameters, cells, gain, second_order)
    roots = _pack_fourth_roots(sums) if second_order else np.sqrt(sums).reshape(n_frames, -1)
    return _normalize_rows(roots)


@cache
def _compute_cell_weights(shape: tuple[int, ...], layout: Layout) -> np.ndarray:
    """Return (n_cells, n_patches) weights. Gaussian cells tolerate a shift better than boxes."""
    size, bias, axes = layout.grid_size, layout.center_bias, []
    for length in np.subtract(shape, layout.patch_size - 1):
        offsets = (np.arange(length) + 0.5) * size / length - (np.arange(size)[:, None] + 0.5)
        cells = np.exp(-2 * offsets**2 - bias * np.linspace(-1, 1, length) ** 2).astype(np.float32)
        axes.append(cells / cells.sum(1, keepdims=True))
    return np.kron(*axes)


@cache
def _compute_offsets(shape: tuple[int, ...], patch_size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the flat index of each patch's corner, and the offsets of a patch's values from it."""
    indices = np.arange(np.prod(shape), dtype=np.int64).reshape(shape)
    corners = indices[0, : shape[1] - patch_size + 1, : shape[2] - patch_size + 1]
    return corners.flatten(), indices[:, :patch_size, :patch_size].transpose(1, 2, 0).flatten()


@kernel
def _pool_activations(
    maps: np.ndarray,
    corners: np.ndarray,
    offsets: np.ndarray,
    weights: np.ndarray,
    bias: np.ndarray,
    epsilon: float,
    centered: bool,
    cells: np.ndarray,
    gain: np.ndarray,
    second_order: bool,
) -> np.ndarray:
    """Return ``cells @ H`` or ``H.T @ H`` per frame; row ``p`` of ``H`` is scaled by its `gain`."""
    n_neurons, band_size = len(bias), max(_ACTIVATIONS_PER_BAND // len(bias) // 12, 1) * 12
    rows = make_offsets(n_neurons, 1) if second_order else make_offsets(len(cells), len(corners))
    columns = make_offsets(band_size, n_neurons if second_order else 1)
    H = np.empty((band_size, n_neurons), np.float32)
    sums = np.zeros((len(maps), len(rows), n_neurons), np.float32)
    band_sums, weight_sums = np.empty(sums.shape[1:], np.float32), np.zeros(n_neurons, np.float32)
    for k in range(len(weights) if centered else 0):
        for j in range(n_neurons):
            weight_sums[j] += weights[k, j]
    means, scales = np.zeros(corners[-1] + 1, np.float32), np.ones(corners[-1] + 1, np.float32)
    for i in range(len(maps)):
        pixels = maps[i].reshape(-1)
        if epsilon:
            _compute_contrast(pixels, offsets, epsilon, centered, means, scales)
        for start in range(0, len(corners), band_size):
            band, band_gain = corners[start : start + band_size], gain[i, start:]
            multiply_indexed(pixels, band, offsets, weights, H)
            for p in range(len(band)):
                mean, scale, factor = means[band[p]], scales[band[p]], band_gain[p]
                for j in range(n_neurons):
                    response = (H[p, j] - mean * weight_sums[j]) * scale + bias[j]
                    H[p, j] = max(response, np.float32(0)) * factor
            left = H.reshape(-1) if second_order else cells.reshape(-1)[start:]
            multiply_indexed(left, rows, columns[: len(band)], H, band_sums)
            total, addend = sums[i].reshape(-1), band_sums.reshape(-1)
            for j in range(len(total)):
                total[j] += addend[j]
    return sums


@kernel
def _compute_contrast(
    pixels: np.ndarray,
    offsets: np.ndarray,
    epsilon: float,
    centered: bool,
    means: np.ndarray,
    scales: np.ndarray,
) -> None:
    """Fill the `means` and `scales` of `Layout.normalize_contrast`, indexed by patch corner."""
    weight = np.float32(1 / len(offsets))
    means[:], scales[:] = 0, epsilon
    for offset in offsets[: len(offsets) if centered else 0]:
        values = pixels[offset:]
        for p in range(len(means)):
            means[p] += weight * values[p]
    for offset in offsets:
        values = pixels[offset:]
        for p in range(len(means)):
            scales[p] += weight * (values[p] - means[p]) * (values[p] - means[p])
    for p in range(len(scales)):
        scales[p] = np.float32(1) / np.sqrt(scales[p])


@kernel
def _pack_fourth_roots(matrices: np.ndarray) -> np.ndarray:
    """Return the upper triangle of each matrix's fourth root, with the diagonal at half weight.

    The small exponent gives a rare color or texture nearly the weight of a common one.
    """
    size = matrices.shape[1]
    rows = np.empty((len(matrices), size * (size + 1) // 2), np.float32)
    for n in range(len(matrices)):
        root, column = compute_fourth_root(matrices[n]), 0
        for i in range(size):
            root[i, i] *= np.sqrt(0.5)
            for j in range(i, size):
                rows[n, column], column = root[i, j], column + 1
    return rows


@kernel
def _normalize_rows(rows: np.ndarray) -> np.ndarray:
    for i in range(len(rows)):
        row, total = rows[i], np.float32(1e-12)
        for j in range(len(row)):
            total += row[j] * row[j]
        factor = np.float32(1) / np.sqrt(total)
        for j in range(len(row)):
            row[j] *= factor
    return rows
