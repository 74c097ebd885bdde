"""The ELM classifier and regressor, and their kernel forms.

`dataclass` generates each `__init__`, which only stores its parameters, as scikit-learn requires.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.utils import Tags, column_or_1d, compute_sample_weight
from sklearn.utils.multiclass import check_classification_targets, unique_labels

from elmsight.compute.cpu.forward import ACTIVATIONS
from elmsight.compute.device import Array
from elmsight.elm.calibration import compute_probabilities, stack_binary_scores
from elmsight.elm.estimators.base import BaseELM, accept_dask
from elmsight.elm.layers.hidden import HIDDEN_INITS
from elmsight.elm.layers.kernel import KernelLayer
from elmsight.elm.layers.random_layer import RandomLayer
from elmsight.elm.preprocessing import checks
from elmsight.elm.preprocessing.checks import ClassWeight, RandomState, Table
from elmsight.elm.preprocessing.targets import MultiLabelTargets, OneHotTargets, RealTargets
from elmsight.elm.rows import SAMPLE_SIZE, Rows


class BaseELMClassifier(ClassifierMixin, BaseELM):
    """An ELM for multiclass or multi-label targets."""

    _targets: OneHotTargets | MultiLabelTargets

    @property
    def classes_(self) -> np.ndarray:
        """The sorted classes, or the label column indices after a multi-label fit."""
        return self._targets.classes

    def _encode_batch(self, X: Array, y: np.ndarray, weight: np.ndarray | None) -> Rows:
        n_labels = y.shape[1] if y.ndim == 2 else 1
        if self._stream and n_labels != (expected := getattr(self._targets, "n_labels", 1)):
            raise ValueError(f"y has shape {y.shape}; earlier batches had {expected} column(s).")
        if n_labels > 1:
            self._targets = MultiLabelTargets(n_labels, y.dtype.name)
            rows = self._targets.encode_rows(X, y, weight)
            if self.class_weight is None:
                return rows
            return replace(rows, weight=rows.weight * compute_sample_weight(self.class_weight, y))
        y = np.asarray(column_or_1d(y, warn=True))
        if self._stream is None:
            check_classification_targets(y)
            self._targets = OneHotTargets(checks.check_class_count(np.unique(y)))
        self._add_classes(y)
        rows, is_partial = self._targets.encode_rows(X, y, weight), self._is_streaming
        totals = np.bincount(rows.y, weight, rows.n_outputs)
        factors = checks.compute_class_weights(self.class_weight, self.classes_, totals, is_partial)
        return rows.apply_class_weights(factors)

    def _add_classes(self, labels: np.ndarray) -> None:
        """Insert any new `labels` into the sorted classes."""
        known = self.classes_
        if labels.dtype.kind == known.dtype.kind != "O" and np.isin(labels, known).all():
            return  # scikit-learn's label checks would dominate the cost of a small batch
        classes = unique_labels(known, np.unique(labels)).astype(np.result_type(known, labels))
        self._targets = OneHotTargets(checks.check_class_count(classes))
        if self._stream and len(classes) > len(known):
            self._stream = self._stream.expand_outputs(classes.searchsorted(known), len(classes))

    def partial_fit(  # type: ignore[override]
        self,
        X: Table,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Add a batch of any size to the training data.

        `X`, `y` and `sample_weight` are as in `fit`, but not Dask collections. `classes` may
        declare classes in advance; otherwise they are added as they appear.
        """
        if isinstance(self.class_weight, str):
            raise ValueError(
                f"class_weight={self.class_weight!r} requires all rows at once; for partial_fit, "
                "pass a dict from sklearn.utils.class_weight.compute_class_weight."
            )
        with checks.restore_on_error(self):
            super().partial_fit(X, y, sample_weight)
            if classes is not None and self._targets.task == "classes":
                self._add_classes(np.asarray(classes))
        return self

    @accept_dask
    def predict_proba(self, X: Table) -> np.ndarray:
        """Return calibrated probabilities of shape (n_samples, n_classes), in `classes_` order."""
        scores, inverse_temperature = self._compute_scores(X), self._get_model().inverse_temperature
        if self._targets.task == "labels":
            return compute_probabilities(stack_binary_scores(scores), inverse_temperature)[..., 1]
        return compute_probabilities(scores, inverse_temperature)

    @accept_dask
    def decision_function(self, X: Table) -> np.ndarray:
        """Return (n_samples, n_classes) scores; with two classes, the second's margin per row."""
        scores = self._compute_scores(X)
        if self._targets.task == "labels":
            return scores - 0.5
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class BaseELMRegressor(MultiOutputMixin, RegressorMixin, BaseELM):
    """An ELM for one or more real-valued targets."""

    def _encode_batch(self, X: Array, y: np.ndarray, weight: np.ndarray | None) -> Rows:
        if self._stream is None:
            self._targets = RealTargets(y.shape[1:])
        return self._targets.encode_rows(X, y, weight)


class RandomLayerMixin:
    """Validates the hidden-layer parameters of `ELMClassifier` and similar estimators."""

    def _build_layer_settings(self: BaseEstimator) -> RandomLayer:
        init = checks.check_choice("hidden_init", self.hidden_init, HIDDEN_INITS)
        activation = checks.check_choice("activation", self.activation, ("auto", *ACTIVATIONS))
        if activation == "auto":
            activation = "rbf" if init == "random" else "sigmoid"
        if activation == "rbf" and init != "random":
            raise ValueError(
                f"hidden_init={init!r} produces directions, but activation='rbf' requires centers; "
                "use hidden_init='random' or another activation."
            )
        is_auto, seed = self.n_neurons == "auto", checks.resolve_seed(self.random_state)
        n_neurons = None if is_auto else checks.check_neuron_count("n_neurons", self.n_neurons)
        return RandomLayer(n_neurons, activation, init, bool(self.scale), seed)


class KernelLayerMixin:
    """Validates the kernel parameters."""

    def _build_layer_settings(self: BaseEstimator) -> KernelLayer:
        gamma = checks.check_float_or_auto("gamma", self.gamma)
        if gamma == 0:
            raise ValueError("gamma=0 gives a constant kernel; use 'auto' or a positive number.")
        n_landmarks = checks.check_count("n_landmarks", self.n_landmarks)
        return KernelLayer(n_landmarks, gamma, bool(self.scale))


@dataclass(repr=False, eq=False)
class ELMClassifier(RandomLayerMixin, BaseELMClassifier):
    """Extreme Learning Machine: a random hidden layer and ridge regression on one-hot targets.

    With ``H = g(XW + b)`` and targets ``T``, the output weights are ``(H'H + alpha I)^-1 H'T``.

    Parameters
    ----------
    n_neurons : int or "auto"
        The width of the hidden layer. "auto" grows with the number of rows, up to 3584.
    activation : {"auto", "rbf", "sigmoid", "tanh", "relu"}
        "auto" is "rbf" if `hidden_init` is "random", and "sigmoid" otherwise.
    alpha : float or "auto"
        The ridge penalty, ``1/C`` in the papers; 0 gives the pseudo-inverse. "auto" minimizes the
        leave-one-out error, and blends in a linear model if that reduces the error further.
    hidden_init : {"random", "orthogonal", "pca"}
        "pca" uses the first `n_neurons` principal axes, and is deterministic.
    class_weight : dict, "balanced" or None
    random_state : int, generator or None
    device : {"cpu", "cuda", "cuda:N", "torch:cpu"}
    scale : bool
        Normalize each column and compress its tails. Use False to preserve relative magnitudes.

    Attributes
    ----------
    classes_, intercept_ : arrays of shape (n_classes,)
    output_weights_ : array with one row per column of `hidden_output`, and one column per class
    alpha_, n_neurons_ : the values used

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> X, y = load_digits(return_X_y=True)
    >>> ELMClassifier(random_state=0).fit(X[:1000], y[:1000]).score(X[1000:], y[1000:]) > 0.95
    True
    """

    n_neurons: int | str = "auto"
    activation: str = "auto"
    alpha: float | str = "auto"
    hidden_init: str = "random"
    class_weight: ClassWeight = None
    random_state: RandomState = None
    device: str = "cpu"
    scale: bool = True


@dataclass(repr=False, eq=False)
class ELMRegressor(RandomLayerMixin, BaseELMRegressor):
    """Extreme Learning Machine for one or more real-valued targets.

    The parameters and attributes are those of `ELMClassifier`, except the ones about classes.

    Examples
    --------
    >>> import numpy as np
    >>> x = np.linspace(-3, 3, 200)[:, None]
    >>> ELMRegressor(random_state=0).fit(x, x[:, 0] ** 2).predict([[2.0]]).round(2)
    array([4.])
    """

    n_neurons: int | str = "auto"
    activation: str = "auto"
    alpha: float | str = "auto"
    hidden_init: str = "random"
    random_state: RandomState = None
    device: str = "cpu"
    scale: bool = True


@dataclass(repr=False, eq=False)
class KernelELMClassifier(KernelLayerMixin, BaseELMClassifier):
    """A deterministic ELM whose ``HH'`` is the kernel matrix ``exp(-gamma |x - x'|^2)``.

    The solution is exact up to `n_landmarks` distinct rows. Beyond that, all rows are fitted with
    the kernels of about `n_landmarks` landmark rows (the Nystroem approximation).

    Parameters
    ----------
    gamma : float or "auto"
        Applies to the scaled rows. "auto" is 2 divided by their mean squared distance.
    n_landmarks : int
    alpha, class_weight, device, scale : as in `ELMClassifier`
    random_state : ignored; accepted so that the estimators are interchangeable

    Examples
    --------
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], ["even", "odd", "odd", "even"]
    >>> KernelELMClassifier(alpha=0.01).fit(X, y).predict([[0.9, 0.1]]).tolist()
    ['odd']
    """

    gamma: float | str = "auto"
    alpha: float | str = "auto"
    n_landmarks: int = SAMPLE_SIZE
    class_weight: ClassWeight = None
    random_state: RandomState = None
    device: str = "cpu"
    scale: bool = True


@dataclass(repr=False, eq=False)
class KernelELMRegressor(KernelLayerMixin, BaseELMRegressor):
    """`KernelELMClassifier` for real-valued targets: kernel ridge regression with an intercept.

    Examples
    --------
    >>> KernelELMRegressor(alpha=0).fit([[0], [1], [2]], [5, 7, 6]).predict([[1]]).round(3)
    array([7.])
    """

    gamma: float | str = "auto"
    alpha: float | str = "auto"
    n_landmarks: int = SAMPLE_SIZE
    random_state: RandomState = None
    device: str = "cpu"
    scale: bool = True
