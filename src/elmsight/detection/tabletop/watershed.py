"""Segmentation into convex surfaces: a watershed of the concavity, followed by region merging.

The kernels read four neighbors without bounds checks, so the image border must have no depth.
"""

import numpy as np

from elmsight.compute.jit import kernel
from elmsight.detection.tabletop.cloud import PointCloud, erode_mask
from elmsight.detection.tabletop.concavity import MAX_CONCAVITY_DEGREES, MAX_SLOPE

_MAX_STEP_TOLERANCES = 2.25  # the depth difference beyond which neighbors are disconnected
_MAX_SEED_DEGREES = 5
_MAX_MERGE_DEGREES = 27  # of the mean concavity along a boundary
_MIN_SEED_PIXELS = 20
_PRIOR_PIXELS = 2  # of discontinuity on every boundary, so that a point contact merges nothing
_MAX_SEGMENTS = 400  # the smallest beyond this count are dropped, since clustering is quadratic
_MAX_ADJACENCY_PIXELS = 8  # between adjacent segments; a pixel without depth counts a third

_Grid = tuple[np.ndarray, np.ndarray, int]  # flat depth, flat maximum depth steps, image width


def label_segments(
    foreground: PointCloud, concavity: np.ndarray, cloud: PointCloud
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Segment `foreground`, a part of `cloud`.

    Returns the flat label image, with 0 for unassigned pixels, and two symmetric matrices: the
    boundary length along which each pair of labels is adjacent, and is also connected in depth.
    """
    depth, angles = foreground.depth, concavity.ravel()
    max_steps = _MAX_STEP_TOLERANCES * foreground.tolerances
    max_steps = np.maximum(max_steps, MAX_SLOPE * cloud.pixel_pitch * depth)
    grid = depth.ravel(), max_steps.ravel(), depth.shape[1]
    # Erosion removes the thin connections that noise leaves across a concave edge.
    seeds = erode_mask((depth > 0) & (concavity < _MAX_SEED_DEGREES)).ravel()
    labels, min_size = np.zeros(depth.size, np.int32), max(cloud.scale_pixels(_MIN_SEED_PIXELS), 4)
    count = _label_components(labels, 0, seeds, grid, min_size)
    _grow_labels(labels, angles, grid)
    count = _label_components(labels, count, (depth.ravel() > 0) & (labels == 0), grid, min_size)

    keys, boundary_angles = _list_boundary_pixels(labels, angles, grid)
    keys, edges, lengths = np.unique(keys, return_inverse=True, return_counts=True)
    pairs = np.column_stack(np.divmod(keys, labels.size))
    roots = _merge_labels(count, pairs, lengths, np.bincount(edges, boundary_angles).astype(int))
    if len(np.unique(roots)) > _MAX_SEGMENTS:
        sizes = np.bincount(roots[labels], minlength=count + 1)
        roots[np.isin(roots, np.argsort(sizes, kind="stable")[:-_MAX_SEGMENTS])] = 0
    _map_labels(labels, np.unique(roots, return_inverse=True)[1])
    max_gap = cloud.scale_pixels(_MAX_ADJACENCY_PIXELS)
    adjacent, connected = _count_adjacency(labels, grid, cloud.depth.ravel(), max_gap)
    return labels, adjacent + adjacent.T, connected + connected.T


@kernel
def _map_labels(labels: np.ndarray, mapping: np.ndarray) -> None:
    for pixel in range(len(labels)):
        labels[pixel] = mapping[labels[pixel]]


@kernel
def _label_components(
    labels: np.ndarray, count: int, mask: np.ndarray, grid: _Grid, min_size: int
) -> int:
    """Label the connected components of `mask` from `count` + 1, clear it, and return the count."""
    z, max_steps, width = grid
    queue = np.empty(len(z), np.int32)
    for seed in range(len(z)):
        if not mask[seed]:
            continue
        mask[seed], queue[0], head, tail = False, seed, 0, 1
        while head < tail:
            pixel = queue[head]
            head += 1
            for neighbor in (pixel - 1, pixel + 1, pixel - width, pixel + width):
                if mask[neighbor] and abs(z[neighbor] - z[pixel]) < max_steps[pixel]:
                    mask[neighbor], queue[tail] = False, neighbor
                    tail += 1
        if tail >= min_size:
            count += 1
            for pixel in queue[:tail]:
                labels[pixel] = count
    return count


@kernel
def _grow_labels(labels: np.ndarray, angles: np.ndarray, grid: _Grid) -> None:
    """Flood the unlabeled pixels in order of concavity, so that labels meet at concave edges."""
    z, max_steps, width = grid
    # A bucket queue: one linked list for each angle, whose head is stored after the pixels.
    links = np.zeros(len(z) + MAX_CONCAVITY_DEGREES + 1, np.int32)
    tails = len(z) + np.arange(MAX_CONCAVITY_DEGREES + 1)
    for i in range(width, len(z) - width):
        if labels[i] and not (
            labels[i - 1] and labels[i + 1] and labels[i - width] and labels[i + width]
        ):
            links[tails[0]] = tails[0] = i
    for level in range(MAX_CONCAVITY_DEGREES + 1):
        pixel = links[len(z) + level]
        while pixel:
            for other in (pixel - 1, pixel + 1, pixel - width, pixel + width):
                is_unlabeled = labels[other] == 0 and z[other] > 0
                if is_unlabeled and abs(z[other] - z[pixel]) < max_steps[pixel]:
                    labels[other], bucket = labels[pixel], max(level, angles[other])
                    links[tails[bucket]] = tails[bucket] = other
            pixel = links[pixel]


@kernel
def _list_boundary_pixels(
    labels: np.ndarray, angles: np.ndarray, grid: _Grid
) -> tuple[np.ndarray, np.ndarray]:
    """Return a key that encodes the two labels, and the concavity, for each boundary pixel."""
    z, max_steps, width = grid
    keys, values, count = np.empty(2 * len(z), np.int64), np.empty(2 * len(z), np.uint8), 0
    for pixel in range(len(z) - width):
        if labels[pixel] == 0:
            continue
        for other in (pixel + 1, pixel + width):
            first, second = min(labels[pixel], labels[other]), max(labels[pixel], labels[other])
            if 0 < first < second:
                keys[count], angle = first * len(z) + second, max(angles[pixel], angles[other])
                is_connected = abs(z[other] - z[pixel]) < max_steps[pixel]
                values[count] = angle if is_connected else MAX_CONCAVITY_DEGREES
                count += 1
    return keys[:count], values[:count]


@kernel
def _merge_labels(
    count: int, pairs: np.ndarray, lengths: np.ndarray, angle_sums: np.ndarray
) -> np.ndarray:
    """Greedily contract the least concave edge of the adjacency graph; return each label's root."""
    roots, prior = np.arange(count + 1), _PRIOR_PIXELS * MAX_CONCAVITY_DEGREES
    while True:
        best, min_angle = -1, float(_MAX_MERGE_DEGREES)
        for edge in range(len(pairs)):
            mean_angle = (angle_sums[edge] + prior) / (lengths[edge] + _PRIOR_PIXELS)
            if mean_angle < min_angle:
                best, min_angle = edge, mean_angle
        if best < 0:
            return roots
        target, source = roots[pairs[best, 0]], roots[pairs[best, 1]]
        lengths[best] = angle_sums[best] = 0
        for label in range(count + 1):
            roots[label] = target if roots[label] == source else roots[label]
        # Both may be adjacent to a third label; such parallel edges are summed.
        edge_by_label = np.full(count + 1, -1)
        for edge in range(len(pairs)):
            first, second = roots[pairs[edge, 0]], roots[pairs[edge, 1]]
            if lengths[edge] and (first == target) != (second == target):
                parallel = edge_by_label[first + second - target]
                if parallel < 0:
                    edge_by_label[first + second - target] = edge
                else:
                    lengths[parallel] += lengths[edge]
                    angle_sums[parallel] += angle_sums[edge]
                    lengths[edge] = angle_sums[edge] = 0


@kernel
def _count_adjacency(
    labels: np.ndarray, grid: _Grid, depth: np.ndarray, max_gap: int
) -> tuple[np.ndarray, np.ndarray]:
    (z, max_steps, width), count = grid, labels.max() + 1
    adjacent, connected = np.zeros((count, count), np.int32), np.zeros((count, count), np.int32)
    for pixel in range(len(z) - width):
        if labels[pixel] == 0:
            continue
        for stride in (1, width):
            other, gap_thirds = pixel + stride, 3
            while labels[other] == 0 and gap_thirds < 3 * max_gap and other + stride < len(z):
                gap_thirds += 3 if depth[other] else 1
                other += stride
            if labels[other] and labels[other] != labels[pixel]:
                pair = labels[pixel], labels[other]
                adjacent[pair] += 1
                connected[pair] += abs(z[other] - z[pixel]) < max_steps[pixel]
    return adjacent, connected
