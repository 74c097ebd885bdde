"""A Triton kernel that applies the bias, activation and offset in one pass, in float32."""

import torch
import triton
import triton.language as tl

_BLOCK_ROWS, _BLOCK_COLUMNS = tl.constexpr(32), tl.constexpr(128)


@triton.jit  # Triton reads annotations as its own types
def _transform_block(Z, bias, offset, row_count, width: tl.constexpr, name: tl.constexpr):  # type: ignore[no-untyped-def]
    blocks_per_row = tl.cdiv(width, _BLOCK_COLUMNS)
    i = (tl.program_id(0) // blocks_per_row).to(tl.int64) * _BLOCK_ROWS + tl.arange(0, _BLOCK_ROWS)
    j = tl.program_id(0) % blocks_per_row * _BLOCK_COLUMNS + tl.arange(0, _BLOCK_COLUMNS)
    pointers, mask = Z + i[:, None] * width + j, (i[:, None] < row_count) & (j < width)
    z = tl.load(pointers, mask).to(tl.float32) + tl.load(bias + j, j < width)
    if name == "sigmoid":
        z = tl.sigmoid(z)
    elif name == "tanh":
        z = 2 * tl.sigmoid(2 * z) - 1
    else:
        z = tl.maximum(z, 0.0)
    tl.store(pointers, (z - tl.load(offset + j, j < width)).to(Z.dtype.element_ty), mask)


def apply_activation(Z: torch.Tensor, name: str, *bias_and_offset: torch.Tensor) -> torch.Tensor:
    """Overwrite the float16 or float32 `Z` with ``g(Z + bias) - offset``."""
    grid = (triton.cdiv(len(Z), _BLOCK_ROWS.value) * triton.cdiv(Z.shape[1], _BLOCK_COLUMNS.value),)
    with torch.cuda.device(Z.device):
        _transform_block[grid](Z, *bias_and_offset, *Z.shape, name)
    return Z
