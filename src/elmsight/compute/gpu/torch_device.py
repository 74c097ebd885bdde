"""The device operations in PyTorch."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack
from importlib.util import find_spec
from typing import Self

import numpy as np
import torch
from numpy.typing import DTypeLike
from torch.nn.functional import pad

from elmsight.compute.cpu.numpy_device import Array, Device, map_arrays, to_dense
from elmsight.compute.thread_pool import Item, Result, SharedSetting


@SharedSetting
def _disable_reduced_precision(stack: ExitStack) -> None:
    """Disable TF32 and bfloat16 products and float16 accumulation, where they are enabled."""
    cuda, cpu = torch.backends.cuda.matmul, getattr(torch.backends.mkldnn, "matmul", None)
    precisions = [(backend, "fp32_precision", "ieee") for backend in (cuda, cpu)]
    flags: list = precisions if cpu else [(cuda, "allow_tf32", False)]  # the API of PyTorch 2.8
    flags.append((cuda, "allow_fp16_accumulation", False))
    flags.append((cuda, "allow_fp16_reduced_precision_reduction", False))  # enabled by default
    for backend, name, value in flags:
        if (previous := getattr(backend, name)) not in (value, "none"):
            setattr(backend, name, value)
            stack.callback(setattr, backend, name, previous)


class TorchDevice(Device):
    """A GPU, or PyTorch's CPU backend running the same code."""

    xp = torch
    tile_elements = block_elements = 2**24
    frames_per_batch = 64

    def __init__(self, name: str) -> None:
        index, gpu_count = name.partition(":")[2] or "0", torch.cuda.device_count()
        if name != "cpu" and not (index.isdigit() and int(index) < gpu_count):
            raise ValueError(
                f"device={name!r} is unavailable: PyTorch {torch.__version__} finds {gpu_count} "
                "GPUs. Install a CUDA build of PyTorch and NVIDIA's driver, or use device='cpu'."
            )
        self.device, self.upload_stream, self.has_tensor_cores = torch.device(name), None, False
        self.lock, self.thread_state = threading.Lock(), threading.local()
        if name != "cpu":
            self.upload_stream = torch.cuda.Stream(self.device)
            # A tile and its temporaries take about 16 bytes per element: a quarter of free memory.
            free_bytes, _ = torch.cuda.mem_get_info(self.device)
            self.tile_elements = self.block_elements = min(free_bytes // 64, 2**29)
            # ROCm numbers its capabilities differently, and its mm has no float32 `out_dtype`.
            capability = torch.cuda.get_device_capability(self.device)
            self.has_tensor_cores = not torch.version.hip and capability >= (7, 0)
        # Triton needs compute capability 7 too, and PyTorch for Windows does not include it.
        self.has_triton = self.has_tensor_cores and find_spec("triton") is not None

    def __enter__(self) -> Self:
        stack = ExitStack()
        stack.enter_context(_disable_reduced_precision)
        stack.enter_context(torch.autocast(self.device.type, enabled=False))
        vars(self.thread_state).setdefault("stacks", []).append(stack)
        return self

    def __exit__(self, *error: object) -> None:
        self.thread_state.stacks.pop().close()

    def to_device(self, array: Array, dtype: DTypeLike | None = None) -> Array:
        if not isinstance(array, torch.Tensor):
            array = torch.from_numpy(np.require(to_dense(array), None, ["C", "W"]))
            if self.upload_stream is not None:
                # Pinned memory and a separate stream let the copy overlap the queued kernels.
                with torch.cuda.stream(self.upload_stream):
                    array = array.pin_memory().to(self.device, non_blocking=True)
                compute_stream = torch.cuda.current_stream(self.device)
                compute_stream.wait_stream(self.upload_stream)
                array.record_stream(compute_stream)
        return array if dtype is None else array.to(getattr(torch, np.dtype(dtype).name))

    def to_host(self, array: Array) -> np.ndarray:
        return array.cpu().numpy() if isinstance(array, torch.Tensor) else array

    def load_arrays(self, model: Item) -> Item:
        return map_arrays(self.to_device, model)

    def acquire_lock(self) -> AbstractContextManager:
        return self.lock

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
        return torch.zeros(shape, dtype=getattr(torch, np.dtype(dtype).name), device=self.device)

    def map_tiles(
        self, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> Iterator[Result]:
        return map(function, items)  # each operation is already parallel

    def multiply_matrices(self, X: Array, weights: Array) -> Array:
        X = self.to_device(X)
        weights = weights.to(X.dtype)
        padding = -len(weights) % 8  # tensor cores reach full speed on multiples of 8
        if X.dtype == torch.float16 and X.ndim == 2 and weights.shape[1] > 256 and padding:
            X, weights = pad(X, (0, padding)), pad(weights, (0, 0, 0, padding))
        return X @ weights

    def apply_activation(
        self, Z: Array, name: str, bias: Array, offset: Array, *radial: Array
    ) -> Array:
        if radial:
            gamma, norms = radial
            if norms.ndim == 2:
                metric_indices = torch.arange(len(gamma), device=self.device) % norms.shape[1]
                Z.addcmul_(norms[:, metric_indices], gamma, value=-1)
            else:
                Z.addr_(norms, gamma, alpha=-1)
            return Z.add_(bias).clamp_(-40, 0).exp_().sub_(offset)
        if self.has_triton and Z.dtype != torch.float64:
            from elmsight.compute.gpu import cuda_kernels

            return cuda_kernels.apply_activation(Z, name, bias, offset)
        upcast = Z.to(bias.dtype)  # float16 would round away what remains after the offset
        return getattr(upcast.add_(bias), f"{name}_")().sub_(offset).to(Z.dtype)

    def to_half_precision(self, H: Array) -> Array:
        is_supported = self.has_tensor_cores and H.dtype == torch.float32
        return H.half().clamp_(-6e4, 6e4) if is_supported else H

    def to_full_precision(self, H: Array) -> Array:
        return H.double()

    def inner(self, A: Array, B: Array) -> Array:
        if A.dtype == B.dtype == torch.float16:
            return torch.mm(A.T, B, out_dtype=torch.float32)
        dtype = torch.promote_types(A.dtype, B.dtype)
        return A.T.to(dtype) @ B.to(dtype)

    def cholesky(self, gram: Array, ridge: float) -> Array | None:
        matrix = gram.clone()
        matrix.diagonal().add_(ridge)
        factor, status = torch.linalg.cholesky_ex(matrix)
        return None if status else factor

    def solve_lower(self, lower: Array, B: Array, transposed: bool = False) -> Array:
        return torch.linalg.solve_triangular(lower.T if transposed else lower, B, upper=transposed)

    def invert_lower(self, lower: Array) -> Array:
        return self.solve_lower(lower, torch.eye(len(lower), dtype=lower.dtype, device=self.device))

    def extract_patches(self, maps: Array, size: int) -> Array:
        return maps.unfold(1, size, 1).unfold(2, size, 1).reshape(-1, size * size)
