"""The network of a block, patch sampling for its training, and quadrant pooling of its output."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, reduce
from operator import add

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from elmsight.compute import thread_pool
from elmsight.compute.device import Array, Device
from elmsight.elm.network import Network
from elmsight.features.ldelm.channels import Channels
from elmsight.features.ldelm.layout import Layout

_EQUAL_SHAPE_BATCH_SIZE = 8  # maps per batch on a CPU, to amortize Python overhead


@dataclass(frozen=True)
class PatchNetwork:
    """The network that is applied to every patch of one map.

    With an `input_offset`, that is subtracted from the map and every layer's output is centered
    too, which makes half precision accurate enough on a GPU.
    """

    layout: Layout
    network: Network
    input_offset: float | None = None

    @property
    def n_features(self) -> int:
        n_neurons = self.network.n_neurons
        if self.layout.pooling == "second order":
            return n_neurons * (n_neurons + 1) // 2
        return n_neurons * self.layout.grid_size**2


def sample_patches(
    layout: Layout, samples: Sequence[Channels], n_patches: int, rng: np.random.Generator
) -> np.ndarray:
    """Draw about `n_patches` flattened patches from `samples`, in proportion to their weights."""
    per_frame, patches = -(-n_patches // sum(len(channels.mask) for channels in samples)), []
    for maps, weights in map(layout.compute_maps, samples):
        window_shape = layout.patch_size, layout.patch_size, maps.shape[1]
        for i, planes in enumerate(maps):
            windows = sliding_window_view(planes.transpose(1, 2, 0), window_shape)
            n_positions = windows.shape[0] * windows.shape[1]
            if weights is None:
                indices = rng.choice(n_positions, min(per_frame, n_positions), replace=False)
            else:
                density = weights[i].ravel().astype(float) + 1e-12
                indices = rng.choice(n_positions, per_frame, p=density / density.sum())
            patches.append(windows[np.divmod(indices, windows.shape[1])].reshape(len(indices), -1))
    return np.concatenate(patches)


def pool_quadrants(
    streams: list[PatchNetwork], groups: list[Channels], device: Device
) -> np.ndarray:
    """Return one row of features per frame of `groups`, which are sorted by shape."""
    shapes = [group.mask.shape[2:] for group in groups for _ in group.has_mask]
    batch_size = max(device.frames_per_batch, _EQUAL_SHAPE_BATCH_SIZE if len(groups) == 1 else 1)
    slices, inputs = list(_split_batches(shapes, batch_size)), []
    for stream in streams:
        maps = [plane for group in groups for (plane,) in stream.layout.compute_maps(group)[0]]
        inputs.append([_build_batch(maps[batch], stream.layout.patch_size) for batch in slices])
    with thread_pool.limit_blas_threads():
        with device.acquire_lock():
            blocks = [
                device.xp.vstack([_pool_batch(stream, batch, device) for batch in batches])
                for stream, batches in zip(device.load_arrays(tuple(streams)), inputs, strict=True)
            ]
        return device.to_host(device.xp.hstack(blocks))


def _split_batches(shapes: Sequence[tuple[int, ...]], max_size: int) -> Iterator[slice]:
    """Split maps of these `shapes` into batches whose area padding at most doubles."""
    start = max_height = max_width = area = 0
    for stop, (height, width) in enumerate(shapes):
        padded_area = (stop - start + 1) * max(max_height, height) * max(max_width, width)
        if stop - start == max_size or padded_area > 2 * (area + height * width):
            yield slice(start, stop)
            start, max_height, max_width, area = stop, 0, 0, 0
        max_height, max_width = max(max_height, height), max(max_width, width)
        area += height * width
    yield slice(start, len(shapes))


def _build_batch(maps: Sequence[np.ndarray], patch_size: int) -> tuple[np.ndarray, ...]:
    """Return the padded `maps`, and their vertical and horizontal pooling weights."""
    weights = ([_compute_half_weights(m.shape[i] - patch_size + 1) for m in maps] for i in (0, 1))
    return tuple(map(_stack_padded, (maps, *weights)))


def _pool_batch(stream: PatchNetwork, batch: tuple[np.ndarray, ...], device: Device) -> Array:
    """Sum over bands of rows, so that the full activation tensor is never materialized."""
    maps, vertical, horizontal = device.load_arrays(batch)
    patch_size, layers, n_maps = stream.layout.patch_size, stream.network.layers, len(maps)
    maps = device.to_half_precision(maps - (stream.input_offset or 0.0))

    def pool_band(band: slice) -> Array:
        H = device.extract_patches(maps[:, band.start : band.stop + patch_size - 1], patch_size)
        for layer in layers:
            H = layer(H, device)
        weights = vertical[:, :, None, band, None] * horizontal[:, None, :, None, :]
        weights, H = weights.reshape(n_maps, 4, -1), H.reshape(n_maps, -1, H.shape[1])
        offsets = weights.sum(2)[..., None] * layers[-1].offset
        return device.multiply_matrices(device.to_half_precision(weights), H) + offsets

    tile_height = device.get_tile_height(max(len(layer.bias) for layer in layers))
    band_height = tile_height // (n_maps * horizontal.shape[2])
    bands = thread_pool.split_range(vertical.shape[2], band_height)
    return reduce(add, device.map_tiles(pool_band, bands)).reshape(n_maps, -1)


@lru_cache(1024)
def _compute_half_weights(length: int) -> np.ndarray:
    """Return weights that average each half of an axis. An odd `length` has a longer second."""
    in_second_half = np.arange(length) >= length // 2
    weights = np.stack([~in_second_half, in_second_half]).astype(np.float32)
    return weights / weights.sum(1, keepdims=True)


def _stack_padded(arrays: Sequence[np.ndarray]) -> np.ndarray:
    shape = map(max, zip(*(array.shape for array in arrays), strict=True))
    out = np.zeros((len(arrays), *shape), np.float32)
    for target, array in zip(out, arrays, strict=True):
        target[: array.shape[0], : array.shape[1]] = array
    return out
