"""Accuracy with default parameters on trends, timestamps, rare columns, noise and word counts."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression, RidgeClassifier, RidgeCV

import elmsight as es

REGRESSORS = [es.ELMRegressor(random_state=0), es.KernelELMRegressor()]
YEAR_SECONDS = 365 * 86_400


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("model", REGRESSORS, ids=repr)
@pytest.mark.parametrize("origin", [0, 1_700_000_000])
def test_a_linear_target_is_extrapolated(model, origin):
    t = np.arange(1000)[:, None]
    model = clone(model).fit(origin + t, 3 * t[:, 0])
    assert_allclose(model.predict([[origin + 2000], [origin - 1000]]), [6000, -3000], rtol=1e-3)


def test_a_trend_is_extrapolated_beside_nonlinear_effects(rng):
    X = np.c_[np.arange(2000), rng.normal(size=(2000, 4))]
    y = 0.02 * X[:, 0] + 5 * np.sin(2 * X[:, 1]) + 4 * X[:, 2] * X[:, 3] + rng.normal(size=2000)
    model = es.ELMRegressor(random_state=0).fit(X[:1000], y[:1000])
    assert model.score(X[1000:], y[1000:]) > 0.85


def test_a_saturating_effect_is_not_extrapolated_in_a_heavy_tail(rng):
    x = rng.lognormal(sigma=1.5, size=(1000, 1))
    model = es.ELMRegressor(random_state=0).fit(x, np.tanh(x[:, 0]) + 0.05 * rng.normal(size=1000))
    assert model.predict([[10 * x.max()]]) == pytest.approx(1, abs=0.3)


@pytest.mark.parametrize("model", REGRESSORS, ids=repr)
def test_a_spurious_timestamp_slope_is_not_extrapolated(model, rng):
    X = np.c_[rng.normal(size=(1600, 3)), 1.7e9 + 86_400 * rng.random(1600)]
    y = X[:, :3] @ [1, 2, 3] + rng.normal(size=1600)
    model = clone(model).fit(X[:800], y[:800])
    assert (
        model.score(X[800:] + YEAR_SECONDS * np.eye(4)[3], y[800:])
        > model.score(X[800:], y[800:]) - 0.01
    )


@pytest.mark.parametrize("model", [es.ELMClassifier(random_state=0), es.KernelELMClassifier()])
def test_a_shifted_timestamp_does_not_reduce_satimage_accuracy(model, data, rng):
    table = np.load(data / "tables/satimage.npz")
    X, y, X_test, y_test = (table[key] for key in ("X_train", "y_train", "X_test", "y_test"))
    train_times, test_times = (1.7e9 + 30 * 86_400 * rng.random(len(part)) for part in (X, X_test))
    expected = clone(model).fit(X, y).score(X_test, y_test)
    actual = (
        clone(model)
        .fit(np.c_[X, train_times], y)
        .score(np.c_[X_test, test_times + YEAR_SECONDS], y_test)
    )
    assert actual > expected - 0.01


@pytest.mark.parametrize(
    ("n_rows", "model"),
    [
        (1000, es.ELMRegressor(random_state=0)),
        (1000, es.KernelELMRegressor()),
        (50_000, es.ELMRegressor(random_state=0)),
        (200_000, es.ELMRegressor(200, random_state=0)),
    ],
)
def test_the_effect_of_a_flag_on_fifteen_rows_is_recovered(n_rows, model, rng):
    X = np.c_[1e4 * rng.normal(size=(n_rows, 4)), np.arange(n_rows) < 15].astype(np.float32)
    y = 3 * np.sin(X[:, 0] / 1e4) + X[:, 1] / 1e4 + 10 * X[:, 4] + 0.5 * rng.normal(size=n_rows)
    model, rows = clone(model).fit(X, y), X[-200:]
    assert_allclose(model.predict(rows + np.eye(5)[4]) - model.predict(rows), 10, rtol=0.1)


def test_informative_and_irrelevant_rare_columns_are_distinguished(rng):
    X = np.c_[rng.normal(size=(20_000, 3)), np.full((20_000, 2), 7.0)]
    X[:15, 3] += rng.uniform(100, 300, 15)
    X[15:30, 4] = 8
    y = 0.05 * X[:, 3] + rng.normal(size=20_000)
    model = es.ELMRegressor(100, random_state=0).fit(X, y)
    baseline, *changed = model.predict([[0, 0, 0, 7, 7], [0, 0, 0, 207, 7], [0, 0, 0, 7, 8]])
    assert_allclose(changed - baseline, [10, 0], atol=0.6)


def test_a_rare_flag_determines_the_class(rng):
    X = np.c_[rng.normal(size=(20_000, 3)), np.arange(20_000) < 15]
    y = (X[:, 0] > 1) | (X[:, 3] > 0)
    assert es.ELMClassifier(200, random_state=0).fit(X, y).predict([[-1, 0, 0, 1]])


@pytest.mark.parametrize(
    ("n_rows", "n_features", "n_informative"),
    [(1000, 505, 5), (1000, 505, 505), (150, 20, 20), (1500, 2100, 900)],
)
def test_accuracy_matches_ridge_on_a_linear_target(n_rows, n_features, n_informative, rng):
    X = rng.normal(size=(n_rows + 2000, n_features))
    y = X[:, :n_informative] @ rng.normal(size=n_informative) * 3 / n_informative**0.5 + rng.normal(
        size=len(X)
    )
    actual, ridge = (
        model.fit(X[:n_rows], y[:n_rows]).score(X[n_rows:], y[n_rows:])
        for model in (es.ELMRegressor(random_state=0), RidgeCV(np.logspace(-2, 4, 13)))
    )
    assert actual > ridge - 0.01


def test_nonlinear_effects_are_found_among_500_noise_columns(rng):
    X = rng.normal(size=(2000, 503))
    y = 3 * np.sin(2 * X[:, 0]) + X[:, 1] ** 2 + X[:, 2] + 0.5 * rng.normal(size=2000)
    assert es.ELMRegressor(random_state=0).fit(X[:1000], y[:1000]).score(X[1000:], y[1000:]) > 0.9


def test_collinear_classes_are_not_masked(rng):
    y = np.arange(4000) % 5
    X = rng.normal(size=(4000, 60)) + y[:, None] * rng.normal(size=60) / 2
    actual, logistic = (
        model.fit(X[:1500], y[:1500]).score(X[1500:], y[1500:])
        for model in (es.ELMClassifier(random_state=0), LogisticRegression(max_iter=500))
    )
    assert actual > logistic - 0.01


def test_accuracy_matches_logistic_regression_on_an_imbalanced_linear_problem(rng):
    X = rng.normal(size=(7000, 30))
    y = X @ rng.normal(size=30) * 0.7 + rng.logistic(size=7000) > 5
    actual, logistic = (
        model.fit(X[:2000], y[:2000]).score(X[2000:], y[2000:])
        for model in (es.ELMClassifier(random_state=0), LogisticRegression())
    )
    assert actual > logistic - 0.01


@pytest.mark.parametrize("n_rows", [600, 1500], ids=["direct", "iterative"])
def test_accuracy_matches_ridge_on_tf_idf(n_rows, rng):
    topics = rng.gamma(3, size=(5, 4000)) / np.arange(10, 4010)  # Zipf's law, varied by topic
    y = np.arange(n_rows + 2000) % 5
    counts = rng.multinomial(60, (topics / topics.sum(1, keepdims=True))[y])
    X = TfidfTransformer().fit_transform(sparse.csr_array(counts))
    actual, ridge = (
        model.fit(X[:n_rows], y[:n_rows]).score(X[n_rows:], y[n_rows:])
        for model in (es.ELMClassifier(random_state=0), RidgeClassifier())
    )
    assert actual > ridge - 0.01


def test_duplicate_rows_with_different_targets_are_not_interpolated(rng):
    X = rng.integers(0, 6, (3000, 3))
    expected = np.sin(X[:, 0])
    model = es.ELMRegressor(random_state=0).fit(X[:1000], expected[:1000] + rng.normal(size=1000))
    assert np.mean((model.predict(X[1000:]) - expected[1000:]) ** 2) < 0.05


@pytest.mark.parametrize("to_format", [np.asarray, sparse.csr_array])
def test_scores_equal_hidden_output_times_output_weights(to_format, rng):
    X = rng.normal(size=(300, 4)) * (rng.random((300, 4)) < 0.7) + [0, 0, 0, 9]
    Y = X[:, :2] @ [[1, 2], [3, 4]] + np.sin(3 * X[:, 2:]) + X[:, 3:]
    model, queries = es.ELMRegressor(random_state=0).fit(to_format(X), Y), 3 * X * (X < 9)
    H = model.hidden_output(to_format(queries))
    assert H.shape[1] == model.n_neurons_ + 2
    assert_allclose(H @ model.output_weights_ + model.intercept_, model.predict(queries), atol=1e-8)
