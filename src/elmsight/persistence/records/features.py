"""The schema of the feature extractors, including all their sizes, constants and weights."""

from typing import TYPE_CHECKING

from elmsight.persistence.schema import (
    Choice,
    Field,
    Items,
    Named,
    Record,
    Scalar,
    Seed,
    Tensor,
    Type,
)

if TYPE_CHECKING:
    from elmsight.features.lbp.face_features import FaceFeatures
    from elmsight.features.ldelm.layout import Layout
    from elmsight.features.onnx.network_input import NetworkInput


def _is_valid_layout(layout: "Layout") -> bool:
    from elmsight.features.ldelm.layout import WEIGHTINGS
    from elmsight.features.ldelm.maps import MAPS

    is_known = layout.map in MAPS and layout.weighting in ("uniform", *WEIGHTINGS)
    return is_known and layout.patch_size > 0


def _has_valid_window(features: "FaceFeatures") -> bool:
    left, top, right, bottom = features.window
    return 0 <= left < right <= 1 and 0 <= top < bottom <= 1


def _is_valid_input(tensor: "NetworkInput") -> bool:
    from elmsight.features.onnx.network_input import MAX_SIDE_PIXELS

    fits = all(0 < side <= MAX_SIDE_PIXELS for side in (tensor.height, tensor.width))
    return fits and len(tensor.mean) == len(tensor.scale) in (1, 3) and min(tensor.scale) > 0


TYPES: dict[Type, dict[str, Field]] = {
    Type("ldelm_features", "features.ldelm.extractor.LDELMFeatures"): {
        "preset": Field(),
        "random_state": Seed(),
        "n_patches": Field(),
        "keeps_patches": Scalar(bool),
        "sampling": Record("sampling", at="sampling_"),
        "streams": Named(Record("patch_network"), at="streams_"),
    },
    Type(
        "sampling",
        "features.ldelm.channels.Sampling",
        lambda sampling: 8 <= sampling.min_side <= sampling.max_side <= 4096,
    ): {
        "shortest": Scalar(int, at="min_side"),
        "longest": Scalar(int, at="max_side"),
        "depth_range": Scalar(float),
        "thickness": Scalar(float, at="mask_depth_range"),
        "background_blur": Scalar(float, null=True, at="background_sigma"),
        "focal_length": Scalar(float, null=True),
    },
    Type("patch_network", "features.ldelm.pooling.PatchNetwork"): {
        "layout": Record("layout"),
        "network": Record("network"),
        "level": Scalar(float, null=True, at="input_offset"),
    },
    Type("layout", "features.ldelm.layout.Layout", _is_valid_layout): {
        "map": Scalar(str),
        "patch": Scalar(int, at="patch_size"),
        "side": Scalar(int, null=True, at="map_size"),
        "pooling": Choice("quadrants or cells or second order"),
        "cells": Scalar(int, at="grid_size"),
        "focus": Scalar(float, at="center_bias"),
        "weighting": Scalar(str),
        "contrast": Scalar(float, at="contrast_epsilon"),
        "centred": Scalar(bool, at="centered"),
    },
    Type("lbp_features", "features.lbp.extractor.LBPFeatures"): {
        "windows": Field(),
        "radii": Field(),
        "uniform": Field(),
    },
    Type("face_features", "features.lbp.face_features.FaceFeatures", _has_valid_window): {
        "size": Items(Scalar(int)),
        "histograms": Items(Record("ternary_histograms")),
        "window": Items(Scalar(float), optional=True),
    },
    Type(
        "ternary_histograms",
        "features.lbp.face_features.TernaryHistograms",
        lambda histograms: histograms.n_features > 0,
    ): {
        "map": Choice("contrast or brightness"),
        "radius": Scalar(int),
        "margin": Scalar(float),
        **dict.fromkeys(("row_weights", "column_weights"), Items(Scalar(float))),
        "softening": Scalar(float, null=True, at="root_offset"),
    },
    Type("fused_features", "features.fused.FusedFeatures"): {
        "base": Record("ldelm_features"),
        "pretrained": Record("onnx_features"),
    },
    Type("onnx_features", "features.onnx.extractor.ONNXFeatures"): {
        # The graph replaces the path in `network`, so that a clone needs no other file.
        "graph": Record("onnx_graph", at="network", get=lambda features: features.graph_),
        **dict.fromkeys(("mean", "scale", "size"), Field()),
        "asked_output": Field(at="output"),
        "input": Record("network_input", at="input_"),
        "output_name": Scalar(str, at="output_"),
        "focus": Scalar(float, at="center_bias_"),
        "power": Scalar(float, at="power_"),
        "width": Scalar(int, at="width_"),
    },
    Type("onnx_graph", "features.onnx.graph.Graph"): {
        "name": Scalar(str),
        "licence": Scalar(str, null=True, at="license"),
        "data": Tensor("bytes", "u"),
    },
    Type("network_input", "features.onnx.network_input.NetworkInput", _is_valid_input): {
        "name": Scalar(str),
        **dict.fromkeys(("height", "width"), Scalar(int)),
        "channels_last": Scalar(bool),
        "dtype": Choice("float16 or float32 or float64 or uint8"),
        **dict.fromkeys(("mean", "scale"), Items(Scalar(float))),
    },
}
