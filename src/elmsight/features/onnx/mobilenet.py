"""The architecture of MobileNetV4-small, up to its map of 960 channels at stride 32."""

import numpy as np

from elmsight.features.onnx.graph_builder import INPUT_NAME, GraphBuilder

_BATCH_NORM_EPSILON = 1e-5
_CONV_BLOCK_STRIDES = {"0.0": 2, "0.1": 1, "1.0": 2, "1.1": 1}
_BOTTLENECK_STAGES, _BOTTLENECKS_PER_STAGE = (2, 3), 6
# Whether a ReLU follows each convolution of a bottleneck. The depthwise ones are optional.
_BOTTLENECK_RELUS = {"dw_start": False, "pw_exp": True, "dw_mid": True, "pw_proj": False}


class MobileNetBuilder(GraphBuilder):
    def add_network(self) -> list[str]:
        x = self.add_conv(INPUT_NAME, "conv_stem", "bn1", stride=2)
        for block, stride in _CONV_BLOCK_STRIDES.items():
            x = self.add_conv(x, f"blocks.{block}.conv", f"blocks.{block}.bn1", stride)
        maps = []
        for stage in _BOTTLENECK_STAGES:
            x = self.add_bottleneck(x, f"blocks.{stage}.0", stride=2)
            for index in range(1, _BOTTLENECKS_PER_STAGE):
                x = self.add_node("Add", x, self.add_bottleneck(x, f"blocks.{stage}.{index}"))
            maps.append(self.add_node("Identity", x, name=f"stage_{stage}"))
        return [self.add_conv(x, "blocks.4.0.conv", "blocks.4.0.bn1", stride=1), *maps]

    def add_bottleneck(self, x: str, block: str, stride: int = 1) -> str:
        for layer, relu in _BOTTLENECK_RELUS.items():
            if f"{block}.{layer}.conv.weight" in self.weights:
                step = stride if layer == "dw_mid" else 1
                x = self.add_conv(x, f"{block}.{layer}.conv", f"{block}.{layer}.bn", step, relu)
        return x

    def add_conv(self, x: str, name: str, batch_norm: str, stride: int, relu: bool = True) -> str:
        """Add a convolution, with its `batch_norm` folded into the weights."""
        keys = "weight", "bias", "running_mean", "running_var"
        gain, bias, mean, variance = (self.weights[f"{batch_norm}.{key}"] for key in keys)
        gain = gain / np.sqrt(variance + _BATCH_NORM_EPSILON)
        filters = self.weights[f"{name}.weight"] * gain[:, None, None, None]
        n_filters, n_inputs, size, _ = filters.shape
        inputs, group = (x, filters, bias - gain * mean), n_filters if n_inputs == 1 else 1
        x = self.add_node("Conv", *inputs, strides=[stride] * 2, pads=[size // 2] * 4, group=group)
        return self.add_node("Relu", x) if relu else x
