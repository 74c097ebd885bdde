"""LDELM features concatenated with those of a pretrained network."""

from collections.abc import Iterable, Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from elmsight.core.frame import Frame
from elmsight.features.base import FeatureExtractor
from elmsight.features.ldelm.extractor import LDELMFeatures
from elmsight.features.ldelm.pooling import PatchNetwork
from elmsight.features.onnx.extractor import ONNXFeatures
from elmsight.io.reading import ImageLike


class FusedFeatures(FeatureExtractor):
    """The blocks of `base` followed by the block of `pretrained`. Both are fitted in place."""

    max_input_side = ONNXFeatures.max_input_side

    def __init__(
        self, base: FeatureExtractor | None = None, pretrained: ONNXFeatures | None = None
    ) -> None:
        self.base = base or LDELMFeatures()
        self.pretrained = pretrained or ONNXFeatures()

    def fit(self, X: Iterable[ImageLike], y: ArrayLike | None = None) -> Self:
        self.pretrained.fit()
        self.base.fit(X, y)
        return self

    @property
    def blocks_(self) -> dict[str, int]:
        return self.base.blocks_ | self.pretrained.blocks_

    @property
    def omitted_modalities(self) -> frozenset[str]:  # type: ignore[override]
        return self.base.omitted_modalities - {"color"}  # the network always reads color

    @property
    def streams_(self) -> dict[str, PatchNetwork]:
        """The LDELM networks, whose filters the evaluation report draws."""
        return self.base.streams_

    def extract_features(self, frames: Sequence[Frame], device: str = "cpu") -> np.ndarray:
        frames = list(frames)  # so that each file is read once
        extractors = self.base, self.pretrained
        return np.hstack([extractor.extract_features(frames, device) for extractor in extractors])
