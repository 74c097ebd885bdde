"""Networks in timm: the benchmarks' baseline, and the tests' reference implementation."""

import sys
from unittest.mock import MagicMock

# timm imports these for its data loaders and feature graphs, and building a network uses none.
# torchvision itself imports only with the exact PyTorch build that it was compiled for.
_MOCKED_MODULES = """datasets models models.feature_extraction ops ops.misc transforms
transforms.functional"""


def load_mobilenet():
    return load_network("mobilenetv4_conv_small.e2400_r224_in1k")


def load_network(model_name, **options):
    names = ["torchvision", *(f"torchvision.{name}" for name in _MOCKED_MODULES.split())]
    sys.modules.update({name: MagicMock(__spec__=None) for name in names})
    import timm

    for name in names:
        del sys.modules[name]
    return timm.create_model(model_name, pretrained=True, **options).eval()
