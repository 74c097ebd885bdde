"""Validate the parameters and input data of the estimators."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from numbers import Integral, Real
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, _safe_indexing, check_array, check_random_state  # all are public
from sklearn.utils.validation import check_is_fitted, validate_data

from elmsight.compute.device import Array, to_dense

Table: TypeAlias = ArrayLike | sparse.sparray | sparse.spmatrix
ClassWeight: TypeAlias = dict[Hashable, float] | Literal["balanced"] | None
RandomState: TypeAlias = int | np.random.RandomState | np.random.Generator | None

MAX_NEURONS = 2**15
MAX_CLASSES = 10_000
ZERO_WEIGHTS_MESSAGE = "Every sample weight is zero; at least one must be positive."
_MAX_LISTED = 5  # column names per problem in an error message
_COLUMN_REMEDIES = {
    "text or other objects": "encode them with OneHotEncoder in a ColumnTransformer",
    "dates or durations": "convert them to numbers, such as seconds",
    "missing values (NaN) or infinity": "impute them with SimpleImputer in a ColumnTransformer",
}


class SparseInputEstimator(BaseEstimator):
    """An estimator that accepts sparse input, as the validation functions here do."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def check_choice(name: str, value: object, options: Sequence[str]) -> str:
    if not isinstance(value, str) or value not in options:
        raise ValueError(f"{name}={value!r} is unknown; use one of {list(options)}.")
    return value


def check_count(name: str, value: object) -> int:
    if not isinstance(value, Integral) or int(value) < 1:
        raise ValueError(f"{name}={value!r} must be an integer of at least 1.")
    return int(value)


def check_neuron_count(name: str, value: object) -> int:
    if (count := check_count(name, value)) > MAX_NEURONS:
        raise ValueError(
            f"{name} requests {count:,} neurons in one layer, above the limit of {MAX_NEURONS:,}; "
            "a fit needs 20 * n_neurons**2 bytes. Use fewer neurons."
        )
    return count


def check_class_count(classes: np.ndarray) -> np.ndarray:
    if len(classes) > MAX_CLASSES:
        raise ValueError(
            f"y has {len(classes):,} classes, above the limit of {MAX_CLASSES:,}. Check that y is "
            "not a column of identifiers; for continuous targets, use a regressor."
        )
    return classes


def check_float_or_auto(name: str, value: object) -> float | None:
    """Return `value` as a non-negative float, or None for "auto"."""
    if isinstance(value, str) and value == "auto":
        return None
    if not isinstance(value, Real) or not 0 <= float(value) < np.inf:
        raise ValueError(f"{name}={value!r} must be 'auto' or a finite number of at least 0.")
    return float(value)


def resolve_seed(random_state: RandomState) -> int:
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31 - 1))
    return int(check_random_state(random_state).randint(2**31 - 1))


def get_compute_dtype(X: Array) -> str:
    return "float64" if X.dtype == np.float64 else "float32"


def to_canonical_array(X: Array) -> Array:
    """Convert validated input to a base ndarray, or to a CSR array without duplicate entries."""
    if sparse.issparse(X):
        X = sparse.csr_array(X)
        return X if X.has_canonical_format else X.tocoo().tocsr()
    if X.dtype.kind in "mM":
        raise ValueError(f"X has dtype {X.dtype}; convert it to numbers, such as seconds.")
    return np.asarray(X, float if X.dtype == object else None)


def validate_inputs(estimator: BaseEstimator, X: Table, reset: bool = False) -> Array:
    """Validate `X` for a fitted `estimator`, or with `reset`, record its columns for a new fit."""
    if not reset:
        # scikit-learn's validation is slower than predicting one row, so valid arrays skip it.
        state = vars(estimator)
        if (
            type(X) is np.ndarray
            and X.dtype.kind in "fiu"
            and X.shape[1:] == (state.get("n_features_in_"),)
            and 0 < X.size < 2**16
            and "feature_names_in_" not in state
            and np.isfinite(X).all()
        ):
            return X
        check_is_fitted(estimator)
    with report_invalid_columns(X):
        return to_canonical_array(validate_data(estimator, X, accept_sparse="csr", reset=reset))


def validate_training_data(
    estimator: BaseEstimator, X: Table, y: ArrayLike, **options: bool
) -> tuple[Array, np.ndarray]:
    """Validate `X` and `y` with the `options` of `validate_data`. `y` is returned dense."""
    with report_invalid_columns(X):
        inputs, targets = validate_data(estimator, X, y, accept_sparse="csr", **options)
        return to_canonical_array(inputs), to_dense(targets)


def validate_weights(sample_weight: ArrayLike | None, n_rows: int) -> np.ndarray | None:
    if sample_weight is None:
        return None
    if isinstance(sample_weight, Real):
        sample_weight = np.full(n_rows, sample_weight)
    weight = check_array(sample_weight, ensure_2d=False, dtype=float, input_name="sample_weight")
    if weight.shape != (n_rows,):
        raise ValueError(f"sample_weight.shape == {weight.shape}, expected {(n_rows,)}.")
    if weight.min() < 0:
        raise ValueError("Negative values in data passed to `sample_weight`; use 0 or more.")
    return weight


def compute_class_weights(
    class_weight: ClassWeight, classes: np.ndarray, totals: np.ndarray, is_partial: bool = False
) -> np.ndarray | None:
    """Return the factor for each class, given its summed sample weight in `totals`.

    The classes are validated too, unless the data `is_partial`, that is, one batch of a stream.
    """
    if not is_partial and not totals.any():
        raise ValueError(ZERO_WEIGHTS_MESSAGE)
    if not is_partial and len(classes) < 2:
        raise ValueError(f"y has only one class, {classes.tolist()}; a classifier needs two.")
    if class_weight is None:
        return None
    if not isinstance(class_weight, dict):
        check_choice("class_weight", class_weight, ["balanced"])
        return totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, 1)
    keys, labels = set(class_weight), set(classes.tolist())
    if not is_partial and keys - labels and labels - keys:  # a typo, not a fold without a class
        raise ValueError(f"class_weight has the keys {keys - labels}, which are not in y.")
    return validate_weights([class_weight.get(label, 1.0) for label in classes], len(classes))


@contextmanager
def restore_on_error(estimator: BaseEstimator) -> Iterator[None]:
    """Roll back the attributes of `estimator` if the block raises."""
    state = dict(vars(estimator))
    try:
        yield
    except BaseException:
        estimator.__dict__ = state
        raise


@contextmanager
def report_invalid_columns(X: Array) -> Iterator[None]:
    """If the block raises and `X` has non-numeric or non-finite columns, name them in the error."""
    try:
        yield
    except (ValueError, TypeError) as error:
        is_float_matrix = isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind == "f"
        names = range(X.shape[1]) if is_float_matrix else getattr(X, "columns", ())
        invalid: dict[str, list[str]] = {}
        for index, name in enumerate(names):
            if problem := _find_column_problem(_safe_indexing(X, index, axis=1)):
                invalid.setdefault(problem, []).append(repr(name))
        if not invalid:
            raise
        message = ""
        for problem, found in invalid.items():
            listed, n_unlisted = ", ".join(found[:_MAX_LISTED]), len(found) - _MAX_LISTED
            listed += f" and {n_unlisted} more" if n_unlisted > 0 else ""
            noun = "column" if len(found) == 1 else "columns"
            message += f"X has {problem} in {noun} {listed}; {_COLUMN_REMEDIES[problem]}. "
        raise ValueError(f"{message}docs/estimators.md has an example.") from error


def _find_column_problem(column: Array) -> str | None:
    text, dates, missing = _COLUMN_REMEDIES
    if getattr(column.dtype, "kind", "") in ("M", "m"):
        return dates
    if hasattr(column, "isna") and column.isna().any():
        return _find_column_problem(column.dropna()) or missing  # pandas.NA is not a float
    try:
        return None if np.isfinite(np.asarray(column, dtype=complex)).all() else missing
    except (ValueError, TypeError):
        return text
