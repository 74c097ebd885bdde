"""The stored types of the recognizers."""

from dataclasses import dataclass
from operator import methodcaller
from typing import TYPE_CHECKING

import numpy as np

from elmsight.persistence.document import Data
from elmsight.persistence.schema import (
    Field,
    Items,
    Labels,
    Record,
    Scalar,
    Schema,
    Seed,
    Sizes,
    Tensor,
    Type,
    UnregisteredTypeError,
)

if TYPE_CHECKING:
    from elmsight.detection.dense.detector import DenseDetector
    from elmsight.features.base import FeatureExtractor
    from elmsight.recognition.faces import FaceRecognizer
    from elmsight.recognition.samples import SampleTable
    from elmsight.recognition.state import FittedState

_MAX_PROBE_PIXELS = 2**28
_N_OPEN_SET_INPUTS = 11


@dataclass(frozen=True)
class Extractor(Record):
    """A record of one of some types, or of a subclass of `FeatureExtractor` with `stored_as`."""

    def dump_value(self, value: "FeatureExtractor", schema: Schema) -> Data:
        if value.stored_as is None:
            return super().dump_value(value, schema)
        return {"type": value.stored_as} | {n: getattr(value, at) for n, at in value.stored.items()}

    def build_value(self, data: Data, schema: Schema, sizes: Sizes) -> object:
        from elmsight.features.base import FeatureExtractor

        if data["type"] in schema.types:
            return super().build_value(data, schema, sizes)
        candidates = FeatureExtractor.__subclasses__()
        while candidates:
            if (extractor_type := candidates.pop()).stored_as == data["type"]:
                extractor = extractor_type()
                vars(extractor).update({at: data[name] for name, at in extractor.stored.items()})
                return extractor
            candidates += extractor_type.__subclasses__()
        raise UnregisteredTypeError(
            f"The model uses the extractor {data['type']!r}, which is not part of elmsight; import "
            "the module that defines it before loading."
        )


def _is_state_consistent(state: "FittedState") -> bool:
    """The compiled search checks no bounds, so every shape is checked here."""
    from elmsight.recognition.head.open_set_model import OpenSetModel

    samples, scorer, pipeline = state.samples, state.head.scorer, state.components.pipeline
    starts, stops = np.vstack([pipeline.blocks, scorer.blocks]).T
    n_outputs = len(samples.labels) + getattr(state.head.novelty, "has_background", False)
    return bool(
        len(pipeline.blocks) * len(scorer.blocks)
        and np.all((starts >= 0) & (starts < stops) & (stops <= samples.n_features))
        and sum(pipeline.extractor.blocks_.values()) == samples.n_features
        and (state.background or samples).n_features == samples.n_features
        and scorer.compute_scores(samples.get_features(slice(1))).shape == (1, n_outputs)
        and all(
            (len(model.center), len(model.units), len(model.class_sizes))
            == (samples.n_features, len(scorer.blocks), n_outputs)
            for model in (state.head.novelty, state.head.masked_novelty)
            if isinstance(model, OpenSetModel)
        )
    )


def _is_table_consistent(samples: "SampleTable") -> bool:
    return (
        samples.original_rows[0] == 0
        and samples.codes.dtype in (np.int16, np.float32)
        and np.array_equal(np.unique(samples.y), np.arange(len(samples.labels)))
    )


def _is_detector_consistent(detector: "DenseDetector") -> bool:
    classes, sizes = detector.shapes[:, 0], detector.shapes[:, 1:]
    return bool(
        detector.shapes.dtype == np.float64
        and np.array_equal(np.unique(classes), np.arange(detector.classifier.cross.shape[1]))
        and np.all(np.diff(classes) >= 0)
        and np.all((sizes > 0.1) & (sizes < 1000))
        and detector.regressor.model.coef.shape[1] == 5
    )


def _get_face_detector_name(model: "FaceRecognizer") -> str:
    """The state holds YuNet itself, so the path that it came from is not stored."""
    return "auto" if model.detector == "auto" else model.detector_


def _make_scalars(kind: type, names: str) -> dict[str, Field]:
    return dict.fromkeys(names.split(), Scalar(kind))


_RECOGNIZER: dict[str, Field] = {
    "preset": Field(),
    "random_state": Seed(),
    "threshold": Field(),
    "detector": Field(optional=True),
    "state": Record("fitted_state", at="_state"),
}
_BLOCKS = Tensor("blocks x 2", "i")

TYPES: dict[Type, dict[str, Field]] = {
    Type("object_recognizer", "recognition.objects.ObjectRecognizer"): _RECOGNIZER,
    Type("face_recognizer", "recognition.faces.FaceRecognizer"): _RECOGNIZER
    | {"detector": Field(optional=True, get=_get_face_detector_name)},
    Type("fitted_state", "recognition.state.FittedState", _is_state_consistent): {
        "components": Record("components"),
        "samples": Record("samples"),
        "head": Record("head"),
        "background": Record("samples", null=True, optional=True),
        "examples": Record("detection_examples", null=True, optional=True),
        "dense_detector": Record("dense_detector", null=True, optional=True),
    },
    Type("components", "recognition.state.Components"): {
        "preset": Scalar(str),
        **_make_scalars(bool, "locates has_custom_features"),
        "detector": Record("tabletop_detector or cascade_detector or yunet_detector"),
        "pipeline": Record("feature_pipeline"),
        "trainer": Record("head_trainer"),
        "advice": Scalar(str, null=True),
        "dense": Record("dense_settings", null=True, optional=True),
    },
    Type("tabletop_detector", "detection.base.TabletopDetector"): {},
    Type("cascade_detector", "detection.base.CascadeDetector"): {},
    Type(
        "yunet_detector",
        "detection.faces.yunet_search.YuNetDetector",
        methodcaller("has_pinned_hash"),
    ): {"graph": Record("onnx_graph")},
    Type("dense_detector", "detection.dense.detector.DenseDetector", _is_detector_consistent): {
        "classifier": Record("cell_classifier"),
        "regressor": Record("box_regressor"),
        "shapes": Tensor("shapes x 3", "f"),
    },
    Type(
        "cell_classifier",
        "detection.dense.class_maps.CellClassifier",
        lambda classifier: len(classifier.gram) == classifier.network.n_neurons,
    ): {
        "network": Record("network"),
        "gram": Tensor("neurons x neurons", "f"),
        "cross": Tensor("neurons x classes", "f"),
    },
    Type("box_regressor", "detection.dense.box_regression.BoxRegressor"): {
        "model": Record("linear_readout")
    },
    Type("dense_settings", "detection.dense.detector.DenseSettings"): {
        "prefers_depth": Scalar(bool),
        "min_regions": Scalar(int),
    },
    Type("negatives_calibrator", "recognition.dense.verification.NegativesCalibrator"): (
        _make_scalars(float, "score_weight distance_weight bias")
    ),
    Type("composite_augmenter", "detection.dense.compositing.CompositeAugmenter"): (
        _make_scalars(int, "seed count")
        | _make_scalars(float, "rotation exposure white_balance saturation shading")
    ),
    Type(
        "detection_examples",
        "recognition.dense.detection_table.DetectionTable",
        lambda table: (
            table.counts.sum(0).tolist()
            == [*map(len, (table.cells, table.windows, table.negatives))]
        ),
    ): {
        "ids": Tensor("owners", "u"),
        "sizes": Tensor("owners x 2", "f"),
        "counts": Tensor("owners x 3", "i"),
        "cells": Tensor("cells x cell_features", "u"),
        "coverage": Tensor("cells", "u"),
        "windows": Tensor("windows x window_features", "u"),
        "iou": Tensor("windows", "f"),
        "offsets": Tensor("windows x 4", "f"),
        "negatives": Tensor("crops x features", "i"),
    },
    Type("feature_pipeline", "recognition.pipeline.FeaturePipeline"): {
        "augmenter": Record("affine_augmenter or composite_augmenter", null=True),
        "extractor": Extractor(
            "ldelm_features or lbp_features or face_features or transformer_adapter or "
            "onnx_features or fused_features"
        ),
        "blocks": _BLOCKS,
        "seed": Scalar(int),
    },
    Type(
        "affine_augmenter",
        "features.augmentation.AffineAugmenter",
        lambda augmenter: 0 < augmenter.count < 64,
    ): (
        {"count": Scalar(int), "is_gray": Scalar(bool)}
        | _make_scalars(float, "rotation zoom stretch shift exposure white_balance gamma mirror")
        | {"background": Scalar(float)}
    ),
    Type(
        "transformer_adapter",
        "features.adapter.TransformerAdapter",
        lambda adapter: adapter.probe_ is None or len(adapter.probe_.output) == adapter.width_,
    ): {
        "width": Scalar(int, at="width_"),
        "keeps_patches": Scalar(bool),
        "probe": Record("probe", at="probe_", null=True),
    },
    Type(
        "probe",
        "features.adapter.Probe",
        lambda probe: probe.height > 0 and 0 < probe.height * probe.width <= _MAX_PROBE_PIXELS,
    ): (
        _make_scalars(int, "height width")
        | _make_scalars(bool, "has_color has_depth has_mask")
        | {"output": Tensor("features", "f")}
    ),
    Type("head_trainer", "recognition.head.head.HeadTrainer"): {
        "calibrator": Record("open_set_calibrator or negatives_calibrator"),
        "classifier": Record("grid_search_trainer or boosting_trainer", null=True),
        **_make_scalars(float, "min_variance_fraction last_prior"),
    },
    Type(
        "open_set_calibrator",
        "recognition.head.open_set_model.OpenSetCalibrator",
        lambda calibrator: len(calibrator.weights) == _N_OPEN_SET_INPUTS,
    ): {"weights": Items(Scalar(float)), "default_unit": Scalar(float)},
    Type("grid_search_trainer", "papers.grid_elm.GridSearchTrainer"): {"whiten": Scalar(bool)},
    Type("boosting_trainer", "papers.boosted.BoostingTrainer"): {},
    Type("samples", "recognition.samples.SampleTable", _is_table_consistent): {
        "labels": Labels("classes"),
        "codes": Tensor("rows x features"),
        "step": Scalar(float),
        "class_indices": Tensor("rows", "i", at="y"),
        "ids": Tensor("rows", "u"),
        **dict.fromkeys(("order", "groups", "augmentation"), Tensor("rows", "i")),
        **dict.fromkeys(("is_relabeled", "is_migrated", "is_masked"), Tensor("rows", "b")),
    },
    Type("head", "recognition.head.head.Head"): {
        "scorer": Record("ridge_stack or kernel_stack"),
        "novelty": Record("open_set_model or novelty_detector"),
        "masked_novelty": Record("open_set_model or novelty_detector", null=True),
        "classifier": Record("grid_elm or boosted_elm", null=True),
    },
    Type("ridge_stack", "recognition.head.ridge_stack.RidgeStack"): {
        "metric": Record("metric"),
        "stacking_weights": Tensor("blocks"),
        "hidden": Record("network", null=True),
        "origin": Tensor("inputs"),
        "steps": Tensor("inputs"),
        "output_weights": Tensor("classes x inputs"),
        "intercept": Tensor("classes"),
        "inverse_temperature": Scalar(float),
    },
    Type("metric", "recognition.head.metric.Metric"): {
        "blocks": _BLOCKS,
        "discounts": Tensor("directions x features"),
    },
    Type("kernel_stack", "persistence.migrations.kernel_stack.KernelStack"): {
        "blocks": _BLOCKS,
        "optional_block": Scalar(int, null=True),
        "origin": Tensor("features"),
        "landmarks": Tensor("rows x features"),
        "gammas": Tensor("blocks"),
        "dual_weights": Tensor("blocks x rows x classes"),
        "intercepts": Tensor("blocks x classes"),
        "stacking_weights": Tensor("2 x blocks"),
        "inverse_temperature": Scalar(float),
    },
    Type("open_set_model", "recognition.head.open_set_model.OpenSetModel"): {
        "weights": Tensor(str(_N_OPEN_SET_INPUTS), "f"),
        "center": Tensor("features", "f"),
        **dict.fromkeys(("block_weights", "units"), Tensor("blocks", "f")),
        "log_gaps": Tensor("classes", "f"),
        "class_sizes": Tensor("classes", "i"),
        "rivalry": Scalar(float),
        "has_background": Scalar(bool),
    },
    Type("novelty_detector", "recognition.head.open_set.NoveltyDetector"): (
        _make_scalars(float, "score_weight margin_weight distance_power bias")
        | dict.fromkeys(("ceiling", "inverse_temperature"), Scalar(float, null=True))
        | {"distance_weights": Tensor("distances")}
    ),
    Type("grid_elm", "papers.grid_elm.GridELM"): {
        "solution": Record("linear_readout", at="model"),
        "whitening": Tensor("maps x neurons x neurons", null=True),
    },
    Type("boosted_elm", "papers.boosted.BoostedELM"): {
        "ensemble": Record("adaboost_elm_classifier")
    },
}
