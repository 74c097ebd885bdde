"""The two papers' recognizers, as presets."""

from dataclasses import replace

from elmsight.detection.base import CascadeDetector, TabletopDetector
from elmsight.features.lbp.extractor import LBPFeatures
from elmsight.features.ldelm.extractor import LDELMFeatures
from elmsight.papers.boosted import BoostingTrainer
from elmsight.papers.grid_elm import GridSearchTrainer
from elmsight.recognition.head.head import HeadTrainer
from elmsight.recognition.presets import Preset

LDELM = Preset(
    LDELMFeatures("paper"),
    TabletopDetector(),
    trainer=HeadTrainer(classifier=GridSearchTrainer(whiten=True)),
    fallback_trainer=HeadTrainer(classifier=GridSearchTrainer(whiten=False)),
)
PRUNED_LDELM = replace(LDELM, extractor=LDELMFeatures("paper-fast"))
MAELM = Preset(LBPFeatures(), CascadeDetector(), trainer=HeadTrainer(classifier=BoostingTrainer()))
