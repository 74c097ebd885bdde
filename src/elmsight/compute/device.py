"""Select a device by name. Other packages import the device interface from here."""

from functools import cache

from elmsight.compute.cpu.numpy_device import CPU, Array, Device, map_arrays, to_dense
from elmsight.extras import require_extra

__all__ = ["CPU", "Array", "Device", "get_device", "map_arrays", "to_dense"]


def get_device(name: str) -> Device:
    """Return the device named "cpu", "cuda", "cuda:N" or "torch:cpu"."""
    if name == "cpu":
        return CPU
    if not isinstance(name, str) or not (name == "torch:cpu" or name.split(":")[0] == "cuda"):
        raise ValueError(f"device={name!r} is unknown; use 'cpu', 'cuda', 'cuda:N' or 'torch:cpu'.")
    return _get_torch_device(name)


@cache
def _get_torch_device(name: str) -> Device:
    with require_extra("gpu", f"device={name!r}"):
        from elmsight.compute.gpu.torch_device import TorchDevice
    return TorchDevice(name.removeprefix("torch:"))
