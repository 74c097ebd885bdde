"""Accumulate ``H'H`` over blocks of rows, into float64 strips of its lower triangle.

A block takes two parallel steps: tiles of rows fill it, then each strip multiplies it. So one
Gram matrix serves any number of threads, and the order of summation is fixed.
"""

from collections.abc import Sequence
from itertools import product

import numpy as np

from elmsight.compute import thread_pool
from elmsight.compute.cpu.integers import AVAILABLE, BAND_ROWS, GROUP_ROWS, QuantizedMatrix
from elmsight.compute.device import CPU, Array, Device

STRIP_ROWS = 512
_MAX_SUM_ROWS = 4096  # summed in the working precision before the total is added in float64


def allocate_strips(size: int, device: Device) -> tuple[Array, ...]:
    """Return the zeroed strips of a `size` x `size` Gram matrix."""
    bounds = [(top, min(top + STRIP_ROWS, size)) for top in range(0, size, STRIP_ROWS)]
    return tuple(device.zeros((stop - top, stop), np.float64) for top, stop in bounds)


class Block:
    """Rows of ``H`` in floating point. `allow_half_precision` enables tensor core products."""

    def __init__(
        self, shape: tuple[int, int], dtype: str, device: Device, allow_half_precision: bool
    ) -> None:
        self.convert = (
            device.to_half_precision if allow_half_precision else device.to_full_precision
        )
        self.device, self.H = device, self.convert(device.zeros(shape, dtype))

    def store_tile(self, top: int, tile: Array) -> Array:
        """Store `tile` from row `top`, and return it as rounded for the products."""
        self.H[top : top + len(tile)] = tile = self.convert(tile)
        return tile

    def add_to(self, strips: Sequence[Array], row_count: int) -> None:
        """Add the Gram matrix of the first `row_count` rows to `strips`."""
        device, H = self.device, self.H

        def multiply_strip(task: tuple[int, slice]) -> tuple[Array, Array]:
            top, A = task[0] * STRIP_ROWS, H[task[1]]
            columns = A[:, top : top + STRIP_ROWS]
            return device.inner(columns, A[:, :top]), device.inner(columns, columns)

        spans = thread_pool.split_range(row_count, _MAX_SUM_ROWS)
        # The longest strips go first, so that the threads finish together.
        tasks = list(product(reversed(range(len(strips))), spans))
        products = device.map_tiles(multiply_strip, tasks)
        for (i, _), (left, square) in zip(tasks, products, strict=True):
            strips[i][:, : i * STRIP_ROWS] += left
            strips[i][:, i * STRIP_ROWS :] += square


class IntegerBlock(QuantizedMatrix):
    """Rows of ``H`` as 16-bit integers, with the interface of `Block`."""

    def add_to(self, strips: Sequence[Array], row_count: int) -> None:
        def add_band(top: int) -> None:
            band = strips[top // STRIP_ROWS][top % STRIP_ROWS :][:BAND_ROWS]
            self.add_inner(self, row_count, top, band, top + len(band))

        thread_pool.run_all(add_band, range(0, self.shape[1], BAND_ROWS)[::-1])


def create_block(
    row_count: int,
    width: int,
    tile_height: int,
    dtype: str,
    device: Device,
    allow_half_precision: bool,
) -> tuple[Block | IntegerBlock, int, int]:
    """Return a block for `row_count` rows of `width` columns, its height and its tile height."""
    height = min(row_count, max(device.block_elements // width, _MAX_SUM_ROWS))
    is_large = width >= 256 and row_count * width**2 > 2**31 and tile_height >= GROUP_ROWS
    if device is CPU and dtype == "float32" and AVAILABLE and is_large:
        return IntegerBlock(height, width), height, tile_height // GROUP_ROWS * GROUP_ROWS
    return Block((height, width), dtype, device, allow_half_precision), height, tile_height
