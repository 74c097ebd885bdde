import sys

import pytest

import elmsight as es
from elmsight.compute.device import get_device
from elmsight.compute.scheduler import map_on_cluster


def test_missing_pytorch_error_names_the_extra(monkeypatch):
    monkeypatch.delitem(sys.modules, "elmsight.compute.gpu.torch_device", raising=False)
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(ValueError, match=r"device='cuda:70' needs torch; .*install .\.\[gpu\]"):
        get_device("cuda:70")


def test_missing_dask_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(ValueError, match=r"needs distributed; .*install .\.\[cluster\]"):
        list(map_on_cluster(abs, [1], "unused"))


def test_unknown_device_error_lists_the_devices():
    with pytest.raises(ValueError, match="use 'cpu', 'cuda'"):
        es.ELMRegressor(device="gpu").fit([[0], [1]], [0, 1])
