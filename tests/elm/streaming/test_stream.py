import numpy as np
import pytest
import references
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import make_blobs, make_classification

import elmsight as es
from elmsight.elm.solvers.ridge import Primal

X, y = make_classification(7000, 8, n_informative=6, n_classes=4, random_state=0)


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.lists(st.integers(1, 6999), max_size=12, unique=True), st.integers(0, 6900))
def test_any_batching_equals_one_solve_on_the_same_layer(boundaries, first_index):
    labels = np.where((y == 1) & (np.arange(len(y)) < first_index), 0, y)  # class 1 appears late
    model = es.ELMClassifier(40, alpha=0.1, random_state=0)
    for batch in np.split(np.arange(len(X)), sorted({1, *boundaries})):
        model.partial_fit(X[batch], 10 * labels[batch])
    H = model.hidden_output(X)
    coef, intercept = references.solve_ridge(H, np.eye(4)[labels], np.ones(len(X)), 0.1)
    assert_array_equal(model.classes_, [0, 10, 20, 30])
    assert_allclose(model.decision_function(X), H @ coef + intercept, atol=1e-8)


def test_buffered_rows_give_the_batch_model_even_if_the_caller_reuses_its_array():
    model, buffer = es.ELMRegressor(random_state=0), np.empty((50, 8))
    for start in range(0, 300, 50):
        buffer[:] = X[start : start + 50]
        model.partial_fit(buffer, buffer[:, 0])
    assert_allclose(
        model.predict(X), es.ELMRegressor(random_state=0).fit(X[:300], X[:300, 0]).predict(X)
    )


def test_partial_fit_resumes_from_fit_and_accepts_longer_labels():
    names = np.array(["a", "bb", "a much longer name", "c"])[y]
    model = es.ELMClassifier(300, random_state=0).fit(X[y < 2], names[y < 2].astype("U2"))
    assert model.partial_fit(X[y >= 2], names[y >= 2]).score(X, names) > 0.7


def test_small_batches_trigger_no_solve(monkeypatch):
    solves, solve = [], Primal.solve
    model = es.ELMClassifier(40, "tanh", alpha=1)
    monkeypatch.setattr(Primal, "solve", lambda *args: solves.append(1) or solve(*args))
    for batch in np.array_split(np.arange(len(X)), 500):
        model.partial_fit(X[batch], y[batch])
    model.predict(X), model.predict_proba(X)
    assert len(solves) == 1


@pytest.mark.parametrize(
    "batch",
    [
        (np.full((2, 8), np.nan), [7, 8]),
        (X[:2, :5], [7, 8]),
        (X[:2], ["seven", "eight"]),
        (X[:2], [0.5, 1.5]),
        (X[:2], [[0, 1], [1, 1]]),
        (X[:2], [7, 8], None, [1, -1]),
    ],
)
def test_a_failed_batch_leaves_the_model_unchanged(batch):
    failed, clean = (
        es.ELMClassifier(30, random_state=0).partial_fit(X[:5000], y[:5000]) for _ in "ab"
    )
    with pytest.raises(ValueError, match=r"."):
        failed.partial_fit(*batch)
    probabilities = [
        model.partial_fit(X[5000:], y[5000:]).predict_proba(X) for model in (failed, clean)
    ]
    assert_array_equal(*probabilities)


def test_balanced_class_weights_are_rejected():
    with pytest.raises(ValueError, match="compute_class_weight"):
        es.ELMClassifier(class_weight="balanced").partial_fit(X, y)


def fit_in_batches(model, X, y, batch_size=1000):
    for start in range(0, len(y), batch_size):
        model.partial_fit(X[start : start + batch_size], y[start : start + batch_size])
    return model


def test_a_stationary_stream_keeps_its_layer_and_sums_every_row():
    X, y = make_classification(40_000, 8, n_informative=6, n_classes=4, random_state=0)
    model = es.ELMClassifier(40, alpha=0.1, random_state=0)
    initial_output = fit_in_batches(model, X[:20_000], y[:20_000]).hidden_output(X[:5])
    H = fit_in_batches(model, X[20_000:], y[20_000:], 777).hidden_output(X)
    coef, intercept = references.solve_ridge(H, np.eye(4)[y], np.ones(len(X)), 0.1)
    assert_allclose(H[:5], initial_output)
    assert_allclose(model.decision_function(X), H @ coef + intercept, atol=1e-8)


@pytest.mark.parametrize(
    "n_rows", [10_000, 100_000], ids=["within the sample", "beyond the sample"]
)
@pytest.mark.parametrize(
    "model",
    [es.KernelELMClassifier(n_landmarks=200), es.ELMClassifier(200, random_state=0)],
    ids=repr,
)
def test_class_ordered_batches_match_the_accuracy_of_fit(model, n_rows):
    X, y = make_blobs(n_rows, 4, centers=5, cluster_std=2.5, shuffle=False, random_state=0)
    X = np.c_[X, np.hypot(X[:, 0] - np.median(X[:, 0]), X[:, 1])].astype(np.float32)
    expected = clone(model).fit(X, y).score(X, y)
    assert fit_in_batches(clone(model), X, y).score(X, y) > expected - 0.01


def test_earlier_classes_keep_their_weight_when_the_layer_is_redrawn():
    rng = np.random.default_rng(0)
    y = np.repeat([0, 1, 2], [90_000, 30_000, 10_000])
    X = (
        rng.normal(size=(len(y), 2)) + 9 * (y == 2)[:, None]
    )  # the first two classes are identically distributed
    model = fit_in_batches(es.ELMClassifier(50, alpha=1, random_state=0), X, y, 5000)
    assert_allclose(
        model.decision_function([[0, 0], [9, 9]]), [[0.75, 0.25, 0], [0, 0, 1]], atol=0.04
    )


def test_class_ordered_mnist_reaches_the_expected_accuracy(data):
    table = np.load(data / "tables/mnist.npz")
    order = np.argsort(table["y_train"], kind="stable")
    X, y, test = (
        table["X_train"][order],
        table["y_train"][order],
        (table["X_test"], table["y_test"]),
    )
    assert fit_in_batches(es.ELMClassifier(random_state=0), X, y).score(*test) >= 0.976 - 0.007


@pytest.mark.parametrize("n_rows", [15_000, 80_000], ids=["within the sample", "beyond the sample"])
@pytest.mark.parametrize("transform", [np.positive, np.abs])
def test_a_stream_adapts_to_a_thirtyfold_scale_increase(transform, n_rows):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 4)) * np.geomspace(1, 30, n_rows)[:, None]
    y = transform(X) @ [1, -2, 3, 0] + rng.normal(size=n_rows)
    assert fit_in_batches(es.ELMRegressor(300, random_state=0), X, y).score(X, y) > 0.95


@pytest.mark.parametrize("n_flagged", [15, 15_000], ids=["stays rare", "becomes common"])
def test_a_flag_that_appears_late_in_a_stream_is_fitted(n_flagged):
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=(60_000, 3)), np.zeros(60_000)]
    X[30_000:30_005, 3] = X[len(X) + 5 - n_flagged :, 3] = 1
    y = np.sin(2 * X[:, 0]) + 10 * X[:, 3] + 0.3 * rng.normal(size=len(X))
    model = fit_in_batches(es.ELMRegressor(200, random_state=0), X, y)
    effects = model.predict(X[:500] + np.eye(4)[3]) - model.predict(X[:500])
    assert effects.mean() == pytest.approx(10, rel=0.1)


def test_a_redrawn_stream_resumes_from_a_file(tmp_path):
    X, y = make_blobs(60_000, 3, centers=3, shuffle=False, random_state=0)
    X = np.c_[X, np.arange(len(X)) % 3000 == 0]
    model = fit_in_batches(es.ELMClassifier(30, random_state=0), X[:35_000], y[:35_000])
    es.save(model, tmp_path / "model.elm", resumable=True)
    models = (model, es.load(tmp_path / "model.elm"))
    assert_array_equal(
        *(
            fit_in_batches(estimator, X[35_000:], y[35_000:]).predict_proba(X)
            for estimator in models
        )
    )
