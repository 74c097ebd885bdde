import os
import subprocess
import sys

import numpy as np
import pytest

from elmsight.compute import gram
from elmsight.compute.cpu import integers
from elmsight.compute.device import CPU


@pytest.mark.skipif(not integers.AVAILABLE, reason="needs AVX2")
@pytest.mark.parametrize("shape", [(1, 1), (513, 33), (4700, 601)])
def test_integer_gram_matrix_is_that_of_the_rounded_rows(shape):
    H = np.random.default_rng(0).standard_cauchy(shape).astype(np.float32)
    H[:, -1] = -3  # a constant column brings a sum closest to overflow
    H[:, 1:2] = 0
    block, strips = gram.IntegerBlock(*shape), gram.allocate_strips(shape[1], CPU)
    rounded = block.store_tile(0, H.copy()).astype(float)
    block.add_to(strips, len(H))
    norms = np.linalg.norm(H.astype(float), axis=0) + 1e-30
    assert (np.linalg.norm(rounded - H, axis=0) / norms).max() < 4e-4
    actual = np.vstack([np.pad(s, [(0, 0), (0, shape[1] - s.shape[1])]) for s in strips])
    assert np.tril(abs(actual - rounded.T @ rounded) / np.outer(norms, norms)).max() < 1e-6


PRODUCTS_SCRIPT = """
import numpy as np
from elmsight.compute import gram
from elmsight.compute.cpu import integers, products
from elmsight.compute.device import CPU
H = np.random.default_rng(0).standard_normal((9000, 520), np.float32)
block, height, _ = gram.create_block(*H.shape, 1024, "float32", CPU, allow_half_precision=False)
strips = gram.allocate_strips(520, CPU)
block.store_tile(0, H.copy())
block.add_to(strips, height)
expected = H.T.astype(float) @ H
assert abs(np.tril(strips[0] - expected[:512, :512])).max() < 3e-5 * len(H)
product = CPU.multiply_matrices(H[:99], CPU.pack_weights(H[:520]))
assert abs(product - H[:99].astype(float) @ H[:520]).max() < 3e-3 * 520**0.5
A, B, out = H[:13, :50].copy(), H[:50, :61].copy(), np.empty((13, 61), np.float32)
products.multiply_matrices(A, B, out)
assert abs(out - A.astype(float) @ B).max() < 1e-4
print(integers.PANEL_COLUMNS if isinstance(block, gram.IntegerBlock) else "BLAS")"""


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        ({"NUMBA_CPU_NAME": "generic"}, "BLAS"),
        ({"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma"}, "16"),
        ({}, str(integers.PANEL_COLUMNS)),
    ],
    ids=["generic", "AVX2", "host"],
)
def test_products_match_float64_on_each_instruction_set(target, expected):
    if expected != "BLAS" and not integers.AVAILABLE:
        pytest.skip("needs AVX2")
    command = [sys.executable, "-c", PRODUCTS_SCRIPT]
    assert subprocess.check_output(command, env=os.environ | target, text=True).strip() == expected
