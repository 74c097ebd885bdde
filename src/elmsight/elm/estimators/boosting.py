"""MAELM: multiclass AdaBoost over weighted ELMs."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets

from elmsight.compute import thread_pool
from elmsight.compute.device import Device, get_device
from elmsight.elm.estimators.tabular import RandomLayerMixin
from elmsight.elm.network import Network
from elmsight.elm.preprocessing import checks
from elmsight.elm.preprocessing.checks import ClassWeight, RandomState, Table
from elmsight.elm.preprocessing.scaling import compute_padded_bounds, fit_scaling, shift_center
from elmsight.elm.preprocessing.targets import OneHotTargets
from elmsight.elm.rows import Rows, sample_rows
from elmsight.elm.solvers.model import Model
from elmsight.elm.solvers.ridge import build_system
from elmsight.elm.solvers.validation import VALIDATION_ROWS, AlphaSearch, Validator

_MIN_ERROR = 1e-10  # keeps the vote of an error-free member finite


@dataclass(repr=False, eq=False)
class AdaBoostELMClassifier(RandomLayerMixin, ClassifierMixin, checks.SparseInputEstimator):
    """Multiclass AdaBoost whose members are independently drawn, weighted ELMs (MAELM).

    A member with weighted training error ``err`` gets the vote
    ``a = log((1 - err) / err) + log(K - 1)``, and each misclassified row's weight is multiplied by
    ``exp(a)``. The weights are renormalized to their original mean, so `alpha` has the same meaning
    as for one ELM: the paper's ``C`` corresponds to ``alpha = n_samples / C``. A member with zero
    error ends the boosting only if it is deterministic, since it would then repeat itself.

    Parameters
    ----------
    n_estimators : int
        The number of boosting rounds.
    n_neurons, activation, alpha, hidden_init, class_weight, random_state, device, scale
        As in `ELMClassifier`. An automatic `alpha` is selected once, in the first round.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
    estimator_weights_, estimator_errors_ : arrays of shape (n_members,)
        Each member's vote and weighted training error.
    alpha_ : float

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> AdaBoostELMClassifier(5, n_neurons=50, random_state=0).fit(X, y).score(X, y) > 0.95
    True
    """

    n_estimators: int = 20
    n_neurons: int | str = 1000
    activation: str = "sigmoid"
    alpha: float | str = "auto"
    hidden_init: str = "random"
    class_weight: ClassWeight = None
    random_state: RandomState = None
    device: str = "cpu"
    scale: bool = True

    def fit(self, X: Table, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the members sequentially.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_samples, n_features)
        y : array of shape (n_samples,)
        sample_weight : float or array of shape (n_samples,), optional
        """
        n_rounds = checks.check_count("n_estimators", self.n_estimators)
        with checks.restore_on_error(self), get_device(self.device) as device:
            inputs, y = checks.validate_training_data(self, X, y)
            check_classification_targets(y)
            self.classes_ = checks.check_class_count(np.unique(y))
            weight = checks.validate_weights(sample_weight, len(y))
            rows = OneHotTargets(self.classes_).encode_rows(inputs, y, weight)
            totals = np.bincount(rows.y, weight)
            factors = checks.compute_class_weights(self.class_weight, self.classes_, totals)
            rows = rows.apply_class_weights(factors)
            rows = rows if rows.weight.all() else rows[rows.weight > 0]
            self._fit_members(rows, n_rounds, device)
        return self

    @thread_pool.limit_blas_threads()
    def _fit_members(self, rows: Rows, n_rounds: int, device: Device) -> None:
        settings, dtype = self._build_layer_settings(), checks.get_compute_dtype(rows.X)
        alpha = checks.check_float_or_auto("alpha", self.alpha)
        # All rounds share the sample, the scaling, the projection and the principal axes.
        sample = sample_rows(rows, settings.sample_size, by_class=True)
        scaling = fit_scaling(sample.X, settings.scale, dtype)
        if settings.scale:
            scaling = shift_center(scaling, sample.X).clip_to_bounds(compute_padded_bounds(sample))
        total_neurons = n_rounds * settings.count_neurons(sample)
        self._scaling, prior = settings.fit_representation(scaling, sample, total_neurons)
        sample = replace(sample, X=self._scaling(sample.X))
        rows = replace(rows, X=self._scaling(rows.X))
        rng, total_weight = np.random.default_rng(settings.seed), rows.weight.sum()
        is_deterministic, members, votes, errors = settings.hidden_init == "pca", [], [], []
        for index in range(n_rounds):
            if index == 0 or not is_deterministic:
                layer = settings.draw_layer(sample, "classes", prior, rng)
                network = Network((layer,), None, dtype)
            if alpha is None:
                system = build_system(network, sample if sample.complete else rows, device)
                validator = Validator(sample, VALIDATION_ROWS)
                solution, _ = validator.tune_alpha(system, network, AlphaSearch(), None)
                alpha = solution.alpha
            else:
                solution = build_system(network, rows, device).solve(alpha)
            members.append(Model(network, solution.coef, solution.intercept, alpha))
            is_wrong = members[-1].compute_scores(rows.X, device).argmax(1) != rows.y
            errors.append(rows.weight[is_wrong].sum() / total_weight)
            error = np.clip(errors[-1], _MIN_ERROR, 1 - _MIN_ERROR)
            votes.append(max(np.log((1 - error) / error) + np.log(rows.n_outputs - 1), 0.0))
            if is_deterministic and not (votes[-1] and is_wrong.any()):
                break
            weight = rows.weight * np.exp(votes[-1] * is_wrong)
            rows = replace(rows, weight=np.maximum(weight * (total_weight / weight.sum()), 1e-100))
        if not any(votes):  # no member is better than chance; fall back to the first
            votes[0] = 1.0
        self._members, self.alpha_ = tuple(members), members[0].alpha
        self.estimator_weights_, self.estimator_errors_ = np.array(votes), np.array(errors)

    def _accumulate_votes(self, X: Table) -> Iterator[np.ndarray]:
        """Yield one (n_samples, n_classes) array of vote totals, updated after each round."""
        inputs, device = checks.validate_inputs(self, X), get_device(self.device)
        n_rows, n_features = inputs.shape

        def predict_tile(span: slice) -> np.ndarray:
            Z = self._scaling(inputs[span])
            return np.stack(
                [member.compute_scores(Z, device).argmax(1) for member in self._members]
            )

        spans = thread_pool.split_range(n_rows, device.get_tile_height(max(n_features, 1024)))
        with device:
            predictions = np.hstack(list(device.map_tiles(predict_tile, spans)))
        votes = np.zeros((n_rows, len(self.classes_)))
        for predicted, vote in zip(predictions, self.estimator_weights_, strict=True):
            votes[np.arange(n_rows), predicted] += vote
            yield votes

    def staged_predict(self, X: Table) -> Iterator[np.ndarray]:
        """Yield the predicted classes, of shape (n_samples,), after each round."""
        return (self.classes_[votes.argmax(1)] for votes in self._accumulate_votes(X))

    def predict_proba(self, X: Table) -> np.ndarray:
        """Return each class's fraction of the votes, with shape (n_samples, n_classes)."""
        *_, votes = self._accumulate_votes(X)
        # Additive smoothing by one average vote keeps a unanimous probability below 1.
        votes += self.estimator_weights_.mean() / votes.shape[1]
        return votes / votes.sum(1, keepdims=True)

    def decision_function(self, X: Table) -> np.ndarray:
        """Return `predict_proba`; with two classes, the second's margin, of shape (n_samples,)."""
        fractions = self.predict_proba(X)
        return fractions[:, 1] - fractions[:, 0] if len(self.classes_) == 2 else fractions

    def predict(self, X: Table) -> np.ndarray:
        """Predict the class with the most votes for each row of `X`, (n_samples, n_features)."""
        indices = self.predict_proba(X).argmax(1)
        return self.classes_[indices]
