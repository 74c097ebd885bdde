"""The presets: named ways to build a recognizer's components."""

import os
from dataclasses import dataclass, field, replace
from pkgutil import resolve_name
from typing import Self, TypeAlias

import numpy as np
from sklearn.base import BaseEstimator, clone

from elmsight.detection.base import CascadeDetector, Detector, TabletopDetector
from elmsight.detection.dense.compositing import CompositeAugmenter
from elmsight.detection.dense.detector import DenseSettings
from elmsight.elm.preprocessing.checks import check_choice
from elmsight.features.adapter import TransformerAdapter
from elmsight.features.augmentation import AffineAugmenter, Augmenter
from elmsight.features.base import FeatureExtractor
from elmsight.features.fused import FusedFeatures
from elmsight.features.lbp.extractor import LBPFeatures
from elmsight.features.lbp.face_features import FaceFeatures
from elmsight.features.ldelm.extractor import LDELMFeatures
from elmsight.features.onnx.extractor import ONNXFeatures
from elmsight.recognition.dense.verification import NegativesCalibrator
from elmsight.recognition.head import open_set_weights
from elmsight.recognition.head.head import HeadTrainer
from elmsight.recognition.head.open_set_model import OpenSetCalibrator
from elmsight.recognition.pipeline import FeaturePipeline
from elmsight.recognition.training_set import TrainingSet

Features: TypeAlias = BaseEstimator | str | os.PathLike[str] | None

_BUILT_IN_EXTRACTORS = (LDELMFeatures, LBPFeatures, FaceFeatures, ONNXFeatures, FusedFeatures)


@dataclass(frozen=True)
class Preset:
    """The unfitted components of one kind of recognizer.

    Attributes
    ----------
    extractor : FeatureExtractor
    augmenter : Augmenter or None
        Features that are augmented must lie in [-1, 1].
    fuses_networks : bool
        Whether a pretrained network is added to `extractor`, or replaces it.
    fallback_trainer : HeadTrainer or None
        Used when other features replace `extractor`, if `trainer` does not suit those.
    dense : DenseSettings or None
    """

    extractor: FeatureExtractor
    detector: Detector
    augmenter: Augmenter | None = None
    trainer: HeadTrainer = field(default_factory=HeadTrainer)
    fuses_networks: bool = False
    fallback_trainer: HeadTrainer | None = None
    dense: DenseSettings | None = None

    def apply_features(self, features: Features) -> Self:
        """Return this preset with the components that the parameter `features` asks for."""
        if features is None:
            return self
        if isinstance(features, str | os.PathLike):
            features = ONNXFeatures(features)
        if type(features) not in _BUILT_IN_EXTRACTORS:
            features = TransformerAdapter(features)
        if self.fuses_networks and isinstance(features, ONNXFeatures):
            features = FusedFeatures(self.extractor, features)
        base = getattr(features, "base", features) if self.fuses_networks else features
        if self._is_native(base):
            # In few-shot episodes a network is worth about as much as the other blocks together.
            trainer = self.trainer if base is features else replace(self.trainer, last_prior=4)
            return replace(self, extractor=features, trainer=trainer)
        trainer = self.fallback_trainer or self.trainer
        return replace(self, extractor=features, augmenter=None, trainer=trainer)

    def apply_dense_detector(self, prefers_depth: bool, seed: int) -> Self:
        """Return this preset with the augmenter and the head that detected boxes need."""
        if self.augmenter is None or not self.augmenter.preserves_masks:
            raise ValueError(
                "The dense detector needs an ObjectRecognizer with the default preset, and as "
                "`features` either none or a pretrained network."
            )
        dense, trainer = DenseSettings(prefers_depth), HeadTrainer(NegativesCalibrator())
        if self.extractor.pretrained:
            dense = replace(dense, min_regions=14)
            trainer = HeadTrainer(NegativesCalibrator(12.1, 12.8, 7.1))
        return replace(self, augmenter=CompositeAugmenter(seed), trainer=trainer, dense=dense)

    def fit_pipeline(self, data: TrainingSet, seed: int, device: str) -> FeaturePipeline:
        """Fit a clone of the extractor, with this seed and device unless it has its own."""
        extractor = clone(self.extractor)
        learner = getattr(extractor, "base", extractor)
        if getattr(learner, "random_state", seed) is None:
            learner.random_state = seed
        if learner.device == "cpu":
            learner.device = device
        if self.dense:  # its filters do not depend on the images, which would only add their depth
            extractor.fit([np.zeros((8, 8, 3), np.uint8)])
        else:
            labeled = data.select_labeled()
            extractor.fit(labeled.images, np.array(labeled.labels))
        bounds = np.cumsum([0, *extractor.blocks_.values()])
        # Stacking weights the blocks for telling classes apart, which is not what rejects a box.
        bounds = bounds[[0, -1]] if self.dense else bounds
        return FeaturePipeline(self.augmenter, extractor, np.c_[bounds[:-1], bounds[1:]], seed)

    def _is_native(self, extractor: object) -> bool:
        """Whether `extractor` names this preset's own features."""
        given, own = (getattr(each, "preset", None) for each in (extractor, self.extractor))
        return type(extractor) is type(self.extractor) and given == own


_OBJECTS = Preset(
    LDELMFeatures(),
    TabletopDetector(),
    AffineAugmenter(
        count=4,
        rotation=10,
        zoom=0.15,
        stretch=0.1,
        shift=0.1,
        exposure=0.4,
        white_balance=0.04,
        gamma=0.1,
        mirror=0.5,
        background=0.25,
    ),
    HeadTrainer(
        OpenSetCalibrator(open_set_weights.OBJECTS, default_unit=0.1),
        min_variance_fraction=1 / 2000,
    ),
    fuses_networks=True,
    fallback_trainer=HeadTrainer(),
)
_FACES = Preset(
    FaceFeatures(),
    CascadeDetector(),
    # The face features are already invariant to lighting and mirroring.
    AffineAugmenter(count=7, rotation=6, zoom=0.07, stretch=0.03, shift=0.035, is_gray=True),
    HeadTrainer(OpenSetCalibrator(open_set_weights.FACES)),
    fallback_trainer=HeadTrainer(OpenSetCalibrator(open_set_weights.FACE_NETWORK)),
)

# A string is the import path of a preset, which is imported on first use.
PRESETS: dict[str, dict[str, Preset | str]] = {
    "object": {
        "default": _OBJECTS,
        "paper": "elmsight.papers.presets:LDELM",
        "paper-fast": "elmsight.papers.presets:PRUNED_LDELM",
    },
    "face": {"default": _FACES, "paper": "elmsight.papers.presets:MAELM"},
}


def get_preset(subject: str, name: str) -> Preset:
    """Return the preset `name` for the `subject` "object" or "face"."""
    preset = PRESETS[subject][check_choice("preset", name, list(PRESETS[subject]))]
    return resolve_name(preset) if isinstance(preset, str) else preset
