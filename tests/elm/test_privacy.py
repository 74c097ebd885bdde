"""A saved or pickled plain ELM contains no training row, unless it is a resumable stream.

`count_stored_rows` searches for rows in every form that a model could store them in. The positive
controls show that it finds them where they exist.
"""

import copy
import pickle

import joblib
import numpy as np
import pytest
import safetensors.numpy
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.base import clone

import elmsight as es
from elmsight.elm.layers import radial
from elmsight.elm.streaming import training

rng = np.random.default_rng(0)
X = rng.normal(3, 2, size=(5000, 9))
target = X[:, 0] * X[:, 1] + rng.normal(size=len(X))
y = X[:, :3].argmax(1)
TOLERANCE = 1e-5  # above float32 rounding error


def iterate_arrays(value):
    """Yield every array that is reachable from `value`, as a dense array."""
    if sparse.issparse(value):
        yield value.toarray()
    elif isinstance(value, np.ndarray):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from iterate_arrays(item)
    elif isinstance(value, dict) or hasattr(value, "__dict__"):
        yield from iterate_arrays(list(getattr(value, "__dict__", value).values()))


def recover_centers(layer):
    """Solve ``weights[:, j] = 2 gamma[j] M_j c_j`` for the center of each radial neuron."""
    (weights,) = iterate_arrays(layer.weights)
    products = weights.T / (2 * layer.gamma[:, None].astype(float))
    if layer.metrics is None:
        return products
    axes = np.eye(len(weights)) if layer.axes is None else layer.axes
    inverses = [np.linalg.pinv(axes * metric @ axes.T) for metric in layer.metrics.T.astype(float)]
    return np.array([inverses[j % len(inverses)] @ row for j, row in enumerate(products)])


def count_stored_rows(model, rows, tensors=()):
    """Count the `rows` that are in an array, raw or scaled, or are a radial neuron's center."""
    arrays = list(iterate_arrays([model, tensors]))
    network = model._get_model().network
    if network.layers[0].gamma is not None:
        arrays.append(recover_centers(network.layers[0]))
    is_stored = np.zeros(len(rows), bool)
    for queries in iterate_arrays([rows, network.scaling(rows)]):
        for array in arrays:
            for vectors in (np.atleast_2d(array), np.atleast_2d(array).T):
                if vectors.size and vectors.shape[1] == queries.shape[1]:
                    is_stored |= cdist(queries, vectors, "chebyshev").min(1) < TOLERANCE
    return is_stored.sum()


def count_stored_targets(model, targets, tensors=()):
    values = np.concatenate([array.ravel() for array in iterate_arrays([model, tensors])])
    return np.isin(targets, values).sum()


def save_and_load(model, directory, method):
    """Return the deserialized model, and all tensors of its model file, if it has one."""
    path = directory / "model"
    if method == "pickle":
        return pickle.loads(pickle.dumps(model)), {}
    if method == "joblib":
        joblib.dump(model, path)
        return joblib.load(path), {}
    es.save(model, path, resumable=method == "resumable")
    return es.load(path), safetensors.numpy.load_file(path)


@pytest.mark.parametrize(
    ("n_rows", "dtype"), [(40, np.float32), (600, np.float32), (5000, np.float64)]
)
@pytest.mark.parametrize(
    ("model", "y"),
    [
        (es.ELMClassifier(200), y),
        (es.ELMClassifier(200, scale=False), y),
        (es.ELMRegressor(200), target),
        (es.ELMRegressor(200, "sigmoid"), target),
    ],
    ids=["classifier", "unscaled", "regressor", "sigmoid"],
)
def test_a_plain_elm_stores_no_row_or_target(model, y, n_rows, dtype, tmp_path):
    rows = X[:n_rows].astype(dtype)
    model = clone(model).set_params(random_state=0).fit(rows, y[:n_rows])
    for method in ("save", "pickle", "joblib"):
        loaded, tensors = save_and_load(model, tmp_path, method)
        assert count_stored_rows(loaded, rows, tensors) == 0
        assert count_stored_targets(loaded, target, tensors) == 0
        assert_array_equal(loaded.predict(rows), model.predict(rows))
        with pytest.raises(ValueError, match=r"Refit it.*resumable=True"):
            loaded.partial_fit(rows, y[:n_rows])


@pytest.mark.parametrize(
    ("to_format", "n_features"), [(np.asarray, 6), (sparse.csr_array, 250)], ids=["dense", "sparse"]
)
@pytest.mark.parametrize("n_distinct", [2, 3, 10, 2100])
def test_no_median_or_center_is_a_row_of_degenerate_data(
    n_distinct, to_format, n_features, tmp_path
):
    rows = np.zeros((n_distinct, n_features))
    rows[:, :6] = np.sort(X[:n_distinct, :6], axis=0)  # the column medians now form a row
    model = es.ELMRegressor(100, random_state=0)
    model.fit(to_format(np.tile(rows, (2, 1))), np.tile(target[:n_distinct], 2))
    loaded, tensors = save_and_load(model, tmp_path, "save")
    assert count_stored_rows(loaded, rows, tensors) == 0


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("method", ["resumable", "pickle"])
def test_rows_and_targets_are_detected_in_a_stream(method, dtype, tmp_path):
    model = es.ELMRegressor(20, random_state=0).partial_fit(X[:600].astype(dtype), target[:600])
    loaded, tensors = save_and_load(model, tmp_path, method)
    assert count_stored_rows(loaded, X[:1200], tensors) == 600
    assert count_stored_targets(loaded, target, tensors) == 600


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rows_are_detected_as_the_landmarks_of_a_kernel_elm(dtype, tmp_path):
    model = es.KernelELMRegressor(n_landmarks=100).fit(X[:600].astype(dtype), target[:600])
    loaded, tensors = save_and_load(model, tmp_path, "save")
    assert count_stored_rows(loaded, X[:600], tensors) == 100


@pytest.mark.parametrize(("n_rows", "dtype"), [(600, np.float32), (5000, np.float64)])
def test_rows_are_detected_if_radial_centers_are_not_moved(n_rows, dtype, monkeypatch, tmp_path):
    monkeypatch.setattr(radial, "_CENTER_STEP", 0.0)
    rows = X[:n_rows].astype(dtype)
    model = es.ELMRegressor(200, random_state=0).fit(rows, target[:n_rows])
    loaded, tensors = save_and_load(model, tmp_path, "save")
    assert count_stored_rows(loaded, rows, tensors) == 200


def test_a_row_is_detected_if_the_median_is_not_moved(monkeypatch, tmp_path):
    monkeypatch.setattr(training, "shift_center", lambda scaling, X: scaling)
    rows = np.sort(X[:9], axis=0)
    model = es.ELMRegressor(20, random_state=0).fit(rows, target[:9])
    loaded, tensors = save_and_load(model, tmp_path, "save")
    assert count_stored_rows(loaded, rows, tensors) == 1


@pytest.mark.parametrize("n_rows", [50, 4500])
def test_copies_and_serialized_streams_resume(n_rows, tmp_path):
    first, remaining = (X[:n_rows], y[:n_rows]), (X[n_rows:], y[n_rows:])
    fitted = es.ELMClassifier(30, random_state=0).fit(*first)
    pickle.dumps(fitted)  # must not modify the original
    stream, _ = save_and_load(clone(fitted).partial_fit(*first), tmp_path, "pickle")
    loaded, _ = save_and_load(fitted, tmp_path, "resumable")
    models = [copy.deepcopy(fitted), copy.copy(fitted), stream, pickle.loads(pickle.dumps(loaded))]
    expected = fitted.partial_fit(*remaining).predict_proba(X)
    for model in models:
        assert_allclose(model.partial_fit(*remaining).predict_proba(X), expected, atol=1e-9)
