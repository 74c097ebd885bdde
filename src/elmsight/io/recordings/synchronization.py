"""Pair the frames of a color stream and a depth stream by their timestamps."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")


def pair_by_time(
    colors: Iterable[tuple[float, Item]], depths: Iterable[tuple[float, Item]], max_skew: float
) -> Iterator[tuple[float, Item, Item]]:
    """Pair (time, item) tuples that are mutual nearest neighbors within `max_skew`.

    >>> list(pair_by_time([(0, "a"), (30, "b"), (60, "c")], [(2, "A"), (59, "C")], 50))
    [(0, 'a', 'A'), (60, 'c', 'C')]
    """
    colors, depths = iter(colors), iter(depths)
    color, next_color = next(colors, None), next(colors, None)
    depth, next_depth = next(depths, None), next(depths, None)
    while color and depth:
        skew = abs(color[0] - depth[0])
        if next_depth and abs(color[0] - next_depth[0]) < skew:
            advance_color, advance_depth = False, True
        elif next_color and abs(next_color[0] - depth[0]) < skew:
            advance_color, advance_depth = True, False
        elif skew > max_skew:
            advance_color, advance_depth = color[0] < depth[0], depth[0] < color[0]
        else:
            yield color[0], color[1], depth[1]
            advance_color = advance_depth = True
        if advance_color:
            color, next_color = next_color, next(colors, None)
        if advance_depth:
            depth, next_depth = next_depth, next(depths, None)
