"""Accumulate ``H'H`` and ``H'T`` over blocks of rows, with one block of ``H`` in memory."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from elmsight.compute import gram
from elmsight.compute.device import Array, Device
from elmsight.compute.progress import track_progress
from elmsight.elm.network import Network
from elmsight.elm.rows import Rows, scatter_columns


@dataclass(frozen=True)
class SufficientStatistics:
    """The additive, weighted float64 sums that determine a least-squares fit.

    `strips` hold the lower triangle of ``H'H``. With ``U = [1, T - shift]``, `cross` is ``H'U``
    and `totals` is ``1'U``.
    """

    strips: tuple[Array, ...]
    cross: Array
    totals: np.ndarray
    shift: np.ndarray

    def __add__(self, other: Self) -> Self:
        strips = tuple(a + b for a, b in zip(self.strips, other.strips, strict=True))
        cross, totals = self.cross + other.cross, self.totals + other.totals
        return replace(self, strips=strips, cross=cross, totals=totals)

    @property
    def hidden_mean(self) -> Array:
        return self.cross[:, 0] / self.totals[0]

    @property
    def target_mean(self) -> np.ndarray:
        """The weighted mean of ``T - shift``."""
        return self.totals[1:] / self.totals[0]

    def expand_outputs(self, columns: np.ndarray, n_outputs: int) -> Self:
        """Return a copy with `n_outputs` outputs, in which output ``i`` is ``columns[i]``."""
        expand = partial(scatter_columns, columns=np.r_[0, columns + 1], width=n_outputs + 1)
        shift = scatter_columns(self.shift, columns, n_outputs)
        return replace(self, cross=expand(self.cross), totals=expand(self.totals), shift=shift)


def accumulate_statistics(
    network: Network, rows: Rows, shift: np.ndarray, device: Device
) -> SufficientStatistics:
    """Compute the sufficient statistics of ``H = network(rows.X)`` on `device`."""
    network, size, dtype = network.prepare_weights(rows.X, device), network.n_neurons, network.dtype
    strips = gram.allocate_strips(size, device)
    cross = device.zeros((size, rows.n_outputs + 1), np.float64)
    totals = np.zeros(rows.n_outputs + 1)
    max_weight = float(rows.weight.max()) or 1.0  # weights up to 1 cannot overflow a 16-bit type
    # Tensor cores truncate their sums, which only a well-conditioned Gram matrix tolerates: that
    # of non-radial neurons with many inputs.
    last = network.layers[-1] if network.layers else None
    allow_half = last is not None and last.gamma is None and last.weights.shape[0] >= 128
    block, block_height, tile_height = gram.create_block(
        len(rows), size, network.get_tile_height(rows.X, device), dtype, device, allow_half
    )

    def fill_tile(batch: Rows, offset: int) -> tuple[Array, np.ndarray]:
        tile = batch[offset : offset + tile_height]
        sqrt_weight = np.sqrt(tile.weight / max_weight)[:, None]
        H = network(tile.X, device)
        if (sqrt_weight != 1).any():
            H *= device.to_device(sqrt_weight, dtype)
        U = np.column_stack([sqrt_weight, (tile.targets - shift) * sqrt_weight])
        H = block.store_tile(offset, H)
        return device.inner(H, device.to_device(U, dtype)), sqrt_weight[:, 0] @ U

    starts = range(0, len(rows), block_height)
    for start in track_progress(starts, "Summing", len(starts)):
        batch = rows[start : start + block_height]
        offsets = range(0, len(batch), tile_height)
        for tile_cross, tile_totals in device.map_tiles(partial(fill_tile, batch), offsets):
            cross += tile_cross
            totals += tile_totals
        block.add_to(strips, len(batch))
    if max_weight != 1:
        for array in (*strips, cross, totals):
            array *= max_weight
    return SufficientStatistics(strips, cross, totals, shift)
