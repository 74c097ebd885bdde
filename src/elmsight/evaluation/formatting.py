"""Output formatting that the commands, the report and the API share. It imports no NumPy."""

import re
from typing import Any

# Control characters, line separators, bidirectional overrides, and surrogates (undecodable bytes).
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


class RegionFields:
    """The JSON fields of a region, as attributes of `Region` and `Sighting`."""

    box: tuple[int, int, int, int]
    position: tuple[float, float, float] | None
    size: tuple[float, float, float] | None


def get_region_fields(result: object) -> dict[str, Any]:
    """Return the `RegionFields` of `result`, with None for each that it lacks."""
    return {name: getattr(result, name, None) for name in RegionFields.__annotations__}


def format_percent(fraction: float | None) -> str:
    return "n/a" if fraction is None else f"{fraction:.1%}"


def escape_controls(value: object) -> str:
    """Return ``str(value)``, escaping what could control a terminal or reorder a line."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], str(value))
