"""The scikit-learn interface that the plain and kernel ELMs share."""

import copy
from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted, validate_data

from elmsight.compute.device import Array, get_device
from elmsight.elm.layers.kernel import KernelLayer
from elmsight.elm.layers.random_layer import RandomLayer
from elmsight.elm.preprocessing import checks
from elmsight.elm.preprocessing.checks import Table
from elmsight.elm.preprocessing.targets import Targets
from elmsight.elm.rows import Rows
from elmsight.elm.solvers.model import Model
from elmsight.elm.streaming.stream import Stream
from elmsight.elm.streaming.training import Trainer


def _is_dask(X: object) -> bool:
    return type(X).__module__.startswith(("dask.array", "dask.dataframe"))


def accept_dask(method: Callable[[Any, Table], np.ndarray]) -> Callable[[Any, Table], np.ndarray]:
    """Make a prediction method return a lazy Dask array for Dask input."""

    @wraps(method)
    def dispatch_input(self: "BaseELM", X: Table) -> np.ndarray:
        if not _is_dask(X):
            return method(self, X)
        from elmsight.elm.streaming.cluster import map_blocks

        predictor = copy.copy(self)  # the workers need the weights, but not the stream
        predictor._model_cache, predictor._stream = [self._get_model()], None
        return map_blocks(getattr(predictor, method.__name__), X)

    return dispatch_input


class BaseELM(checks.SparseInputEstimator):
    """Adds batches to a `Stream`, and solves it lazily.

    The stream contains training rows, so a pickle includes it only if `partial_fit` came last.
    """

    alpha: float | str
    _targets: Targets
    _stream: Stream | None
    _is_streaming = True  # False after `fit`
    _model_cache: list[Model]  # a list, so that predicting assigns no attribute

    def _build_layer_settings(self) -> RandomLayer | KernelLayer:
        raise NotImplementedError

    def _encode_batch(self, X: Array, y: np.ndarray, weight: np.ndarray | None) -> Rows:
        """Update `_targets` from a batch, and encode the batch."""
        raise NotImplementedError

    def fit(self, X: Table, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model, discarding any earlier fit.

        Parameters
        ----------
        X : array, sparse matrix, data frame or Dask collection of shape (n_samples, n_features)
        y : array of shape (n_samples,) or (n_samples, n_outputs)
        sample_weight : float or array of shape (n_samples,), optional
        """
        with checks.restore_on_error(self):
            self._stream, self._is_streaming = None, False
            if _is_dask(X):
                from elmsight.elm.streaming.cluster import Dataset

                dataset = Dataset(X, y, sample_weight)
                validate_data(self, dataset.dummy_row, skip_check_array=True)
                self._targets, factors = dataset.fit_targets(self)
                trainer = self._build_trainer(np.asarray(dataset.dummy_row))
                model = dataset.fit_model(trainer, self._targets, factors, self.device)
                self._model_cache = [model]
            else:
                self._add_batch(X, y, sample_weight)
                self._get_model()
        return self

    def partial_fit(self, X: Table, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Add a batch of any size. The arguments are as in `fit`, but not Dask collections."""
        if hasattr(self, "_stream") and self._stream is None:
            raise ValueError(
                "partial_fit cannot resume this model, which has no stored rows or sums: it was "
                "saved without resumable=True, pickled after fit, or fitted with Dask. Refit it on "
                "all the data, then use elmsight.save(model, path, resumable=True), or train with "
                "partial_fit before pickling."
            )
        with checks.restore_on_error(self):
            self._stream, self._is_streaming = getattr(self, "_stream", None), True
            self._add_batch(X, y, sample_weight)
        return self

    def _add_batch(self, X: Table, y: ArrayLike, sample_weight: ArrayLike | None) -> None:
        device, reset = get_device(self.device), self._stream is None
        inputs, y = checks.validate_training_data(self, X, y, multi_output=True, reset=reset)
        rows = self._encode_batch(inputs, y, checks.validate_weights(sample_weight, len(y)))
        stream = self._stream or Stream(self._build_trainer(inputs))
        alpha = checks.check_float_or_auto("alpha", self.alpha)  # it may change during a stream
        stream = replace(stream, trainer=replace(stream.trainer, alpha=alpha))
        with device:
            self._stream, self._model_cache = stream.add_batch(rows, device), []

    def _build_trainer(self, X: Array) -> Trainer:
        alpha, dtype = checks.check_float_or_auto("alpha", self.alpha), checks.get_compute_dtype(X)
        return Trainer(self._targets.task, self._build_layer_settings(), alpha, dtype)

    def _get_model(self) -> Model:
        if not getattr(self, "_model_cache", None):
            check_is_fitted(self)
            assert self._stream is not None
            with get_device(self.device) as device:
                self._model_cache[:] = [self._stream.fit_model(device)]
        return self._model_cache[0]

    def _compute_scores(self, X: Table) -> np.ndarray:
        X = checks.validate_inputs(self, X)
        with get_device(self.device) as device:
            return self._get_model().compute_scores(X, device)

    @accept_dask
    def predict(self, X: Table) -> np.ndarray:
        """Predict the class or target of each row of `X`, of shape (n_samples, n_features).

        The result has shape (n_samples,) or (n_samples, n_outputs), like `y` in `fit`. Every
        prediction method returns a lazy Dask array for Dask input.
        """
        scores = self._compute_scores(X)
        return self._targets.decode_scores(scores)

    def hidden_output(self, X: Table) -> np.ndarray:
        """Compute ``H``, such that the scores are ``H @ output_weights_ + intercept_``.

        `X` has shape (n_samples, n_features). ``H`` has shape (n_samples, n_neurons_), plus one
        column per output if the model has a linear path.
        """
        inputs, model = checks.validate_inputs(self, X), self._get_model()
        with get_device(self.device) as device:
            H = model.network.apply(inputs, device)
        if not model.linear_path:
            return H
        scores = model.linear_path.add_scores(inputs, np.zeros((len(H), len(model.intercept))))
        return np.hstack([H, scores], dtype=H.dtype)

    @property
    def output_weights_(self) -> np.ndarray:
        coef, path = self._get_model().coef, self._get_model().linear_path
        return np.vstack([coef, np.eye(coef.shape[1], dtype=coef.dtype)]) if path else coef

    @property
    def intercept_(self) -> np.ndarray:
        return self._get_model().intercept

    @property
    def alpha_(self) -> float:
        return self._get_model().alpha

    @property
    def n_neurons_(self) -> int:
        return self._get_model().network.n_neurons

    def __getstate__(self) -> dict[str, object]:
        state = super().__getstate__()
        return state if self._is_streaming else {**state, "_stream": None}

    # Copies stay in the process, so they keep the stream that `__getstate__` would drop.
    def __copy__(self) -> Self:
        duplicate = object.__new__(type(self))
        duplicate.__dict__.update(vars(self))
        return duplicate

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        duplicate = memo[id(self)] = object.__new__(type(self))
        duplicate.__dict__.update(copy.deepcopy(vars(self), memo))
        return duplicate
