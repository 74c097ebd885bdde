"""Rendered images for the demo, the tests and the manual's examples."""

from elmsight.core.pixels import MAX_PIXELS as MAX_PIXELS  # the manual documents this path
