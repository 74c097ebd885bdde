"""The MAELM paper's classifier: 20 boosted ELMs of 1,000 neurons."""

import copy
from dataclasses import dataclass

import numpy as np

from elmsight.elm.estimators.boosting import AdaBoostELMClassifier
from elmsight.recognition.samples import SampleTable

_C = 1000  # the paper's regularization constant, for sample weights that sum to 1


@dataclass(frozen=True)
class BoostedELM:
    ensemble: AdaBoostELMClassifier

    def predict_proba(self, X: np.ndarray, device: str) -> np.ndarray:
        return copy.copy(self.ensemble).set_params(device=device).predict_proba(X)


@dataclass(frozen=True)
class BoostingTrainer:
    """A `ClassifierTrainer` for `BoostedELM`."""

    def fit(
        self, samples: SampleTable, n_blocks: int, is_held_out: np.ndarray, seed: int, device: str
    ) -> tuple[BoostedELM, np.ndarray]:
        def fit_ensemble(rows: np.ndarray | slice) -> AdaBoostELMClassifier:
            y = samples.y[rows]
            ensemble = AdaBoostELMClassifier(
                alpha=len(y) / _C, random_state=seed, device=device, scale=False
            )
            return ensemble.fit(samples.get_features(rows), y)

        predictions = np.empty(0, int)
        if is_held_out.any():
            predictions = fit_ensemble(~is_held_out).predict(samples.get_features(is_held_out))
        return BoostedELM(fit_ensemble(slice(None))), predictions
