"""The architecture of DINOv2-small, a vision transformer, with its tokens as maps at stride 14."""

import math

import numpy as np

from elmsight.features.onnx.graph_builder import INPUT_NAME, GraphBuilder

_PATCH_SIDE, _WIDTH, _N_HEADS, _N_BLOCKS = 14, 384, 6, 12
_LAYER_NORM_EPSILON = 1e-6


class DINOv2Builder(GraphBuilder):
    def add_network(self) -> list[str]:
        """Return "features", which is "patch_tokens" with the class token appended to each cell."""
        add, weights = self.add_node, self.weights
        projection = weights["patch_embed.proj.weight"], weights["patch_embed.proj.bias"]
        patches = add("Conv", INPUT_NAME, *projection, strides=[_PATCH_SIDE] * 2)
        shape = add("Shape", patches)
        patches = add("Add", patches, self.add_positions(shape))
        patches = add("Transpose", add("Reshape", patches, [_WIDTH, -1]))
        x = add("Concat", weights["cls_token"][0] + weights["pos_embed"][:, 0], patches, axis=0)
        for block in (f"blocks.{index}" for index in range(_N_BLOCKS)):
            x = add("Add", x, self.add_attention(self.add_norm(x, f"{block}.norm1"), block))
            x = add("Add", x, self.add_perceptron(self.add_norm(x, f"{block}.norm2"), block))
        tokens = add("Transpose", self.add_norm(x, "norm"))
        patches = add("Slice", tokens, [1], [2**31], [1])
        patches = add("Reshape", patches, shape, name="patch_tokens")
        class_token = add("Gather", tokens, [[0]], axis=1)
        features = add(
            "Concat", patches, add("Expand", class_token, shape), axis=1, name="features"
        )
        return [features, patches]

    def add_positions(self, shape: str) -> str:
        """Resize the position embeddings to `shape`, by antialiased bicubic interpolation."""
        positions = self.weights["pos_embed"][0, 1:].T
        grid = self.add_half_tensor(
            positions.reshape(1, _WIDTH, math.isqrt(positions.shape[1]), -1)
        )
        options = {"mode": "cubic", "cubic_coeff_a": -0.5, "antialias": 1, "exclude_outside": 1}
        return self.add_node("Resize", grid, "", "", shape, name="positions", **options)

    def add_attention(self, x: str, block: str) -> str:
        add, head_width = self.add_node, _WIDTH // _N_HEADS
        gains = np.repeat([head_width**-0.5, 1, 1], _WIDTH).astype(np.float32)
        x = self.add_linear(x, f"{block}.attn.qkv", gains)
        x = add("Reshape", x, [-1, 3, _N_HEADS, head_width])
        queries, keys, values = (
            add("Transpose", add("Gather", x, index, axis=1), perm=axes)
            for index, axes in enumerate([[1, 0, 2], [1, 2, 0], [1, 0, 2]])
        )
        x = add("MatMul", add("Softmax", add("MatMul", queries, keys)), values)
        x = add("Reshape", add("Transpose", x, perm=[1, 0, 2]), [-1, _WIDTH])
        return self.add_linear(x, f"{block}.attn.proj", self.weights[f"{block}.ls1.gamma"])

    def add_perceptron(self, x: str, block: str) -> str:
        add, x = self.add_node, self.add_linear(x, f"{block}.mlp.fc1")
        gate = add("Add", add("Erf", add("Div", x, np.float32(math.sqrt(2)))), np.float32(1))
        x = add("Mul", add("Mul", x, gate), np.float32(0.5))  # GELU, in the form that is fused
        return self.add_linear(x, f"{block}.mlp.fc2", self.weights[f"{block}.ls2.gamma"])

    def add_linear(self, x: str, name: str, gains: np.ndarray | float = 1) -> str:
        """Add a linear layer whose outputs are multiplied by `gains`, which loading folds in."""
        weights = self.add_half_tensor(self.weights[f"{name}.weight"].T)
        weights = self.add_node("Mul", weights, np.asarray(gains, np.float32))
        return self.add_node("Gemm", x, weights, self.weights[f"{name}.bias"] * gains)

    def add_norm(self, x: str, name: str) -> str:
        gain, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        return self.add_node("LayerNormalization", x, gain, bias, epsilon=_LAYER_NORM_EPSILON)
