import re

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose

from elmsight.compute.cpu import products
from elmsight.compute.cpu.products import filter_planes, multiply_matrices
from elmsight.compute.jit import CPU_FEATURES


@pytest.mark.parametrize("width", [1, 7, 8, 16, 17, 47, 48, 49, 130])
def test_product_matches_numpy_and_writes_only_its_output(width):
    rng = np.random.default_rng(width)
    for height, depth in ((1, 1), (5, 33), (6, 2), (13, 100)):
        A, B = rng.random((height, depth), np.float32), rng.random((depth, width), np.float32)
        out = np.full((height + 2, width), -1, np.float32)
        multiply_matrices(A, B, out[1:-1])
        assert_allclose(out[1:-1], A.astype(float) @ B, rtol=1e-5)
        assert (out[[0, -1]] == -1).all()


def test_planes_are_filtered_along_both_axes():
    rng = np.random.default_rng(0)
    down, planes, across = (rng.random(s, np.float32) for s in ((5, 9), (2, 3, 9, 20), (20, 33)))
    assert_allclose(filter_planes(down, planes, across), down @ planes @ across, rtol=1e-5)
    with pytest.raises(ValueError, match="Shape mismatch"):
        filter_planes(across, planes, down)


@pytest.mark.skipif("+fma" not in CPU_FEATURES, reason="inspects x86 instructions")
def test_tile_loop_is_not_unrolled():
    tile = numba.njit(lambda A, rows, B, out: products._multiply_tile(A, rows, rows, B, out, 0, 0))
    matrix = numba.float32[:, ::1]
    tile.compile((numba.float32[::1], numba.int64[::1], matrix, matrix))
    function = tile.inspect_asm(tile.signatures[0]).split(".Lfunc_end0")[0]
    assert len(re.findall("vfmadd", function)) == products._TILE_ROWS * products._TILE_VECTORS
