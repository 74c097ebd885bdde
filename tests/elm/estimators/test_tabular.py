import tracemalloc

import numpy as np
import pandas as pd
import pytest
import references
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_digits, make_classification, make_multilabel_classification
from sklearn.metrics import balanced_accuracy_score, f1_score, log_loss
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import elmsight as es

X, y = load_digits(return_X_y=True)
X, y = (part[np.random.default_rng(0).permutation(len(y))] for part in (X, y))
CLASSIFIERS = [
    es.ELMClassifier(random_state=0),
    es.KernelELMClassifier(),
    es.AdaBoostELMClassifier(3, 300, random_state=0),
]


@pytest.mark.parametrize("activation", ["sigmoid", "tanh", "relu", "rbf"])
@pytest.mark.parametrize("n_rows", [60, 5000])
def test_a_fit_equals_ridge_on_its_hidden_output(activation, n_rows):
    rng = np.random.default_rng(0)
    X, T, weight = rng.normal(size=(n_rows, 5)), rng.normal(size=(n_rows, 2)), rng.random(n_rows)
    model = es.ELMRegressor(80, activation, alpha=0.5, random_state=0).fit(X, T, weight)
    H = model.hidden_output(X)
    coef, intercept = references.solve_ridge(H, T, weight, 0.5)
    assert_allclose(model.predict(X), H @ coef + intercept, atol=1e-9)


@pytest.mark.parametrize("model", CLASSIFIERS, ids=repr)
def test_uint8_inputs_and_non_consecutive_labels_are_supported(model):
    pixels, labels = (X * 15.9).astype(np.uint8), 10 * y + 10
    assert clone(model).fit(pixels[:1000], labels[:1000]).score(pixels[1000:], labels[1000:]) > 0.95


@pytest.mark.parametrize("model", CLASSIFIERS, ids=repr)
@pytest.mark.parametrize("labels", [y, np.where(y % 2, "odd", "even")], ids=["ten", "two"])
def test_probabilities_sum_to_one_and_agree_with_predict(model, labels):
    model = clone(model).fit(X[:100], labels[:100])
    probabilities = model.predict_proba(X)
    assert_allclose(probabilities.sum(1), 1)
    assert_array_equal(model.classes_[probabilities.argmax(1)], model.predict(X))


@pytest.mark.parametrize("model", CLASSIFIERS, ids=repr)
def test_a_second_fit_discards_the_first(model):
    refitted = clone(model).fit(X[:200], y[:200] + 5).fit(X[200:400], y[200:400])
    assert_array_equal(
        refitted.predict_proba(X), clone(model).fit(X[200:400], y[200:400]).predict_proba(X)
    )


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_single_non_finite_row_is_rejected(value):
    with pytest.raises(ValueError, match=r"NaN|infinity"):
        es.ELMClassifier(20).fit(X, y).predict(np.full((1, 64), value))


def test_probabilities_are_calibrated():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(12_000, 4))
    true_probabilities = 1 / (1 + np.exp(-2 * X[:, 0]))
    y = rng.random(len(X)) < true_probabilities
    probabilities = (
        es.ELMClassifier(200, random_state=0).fit(X[:6000], y[:6000]).predict_proba(X[6000:])
    )
    assert log_loss(y[6000:], probabilities) < log_loss(y[6000:], true_probabilities[6000:]) + 0.015


@pytest.mark.parametrize("model", [es.ELMRegressor(random_state=0), es.KernelELMRegressor()])
@pytest.mark.parametrize("offset", [0, 1e7])
def test_a_parabola_is_fitted_at_any_target_offset(model, offset):
    x = np.random.default_rng(0).uniform(-10, 10, (400, 1)).astype(np.float32)
    target = x[:, 0].astype(float) ** 2 + offset
    assert clone(model).fit(x[:300], target[:300]).score(x[300:], target[300:]) > 0.999


@pytest.mark.parametrize("n_neurons", [495, 500, 505])
@pytest.mark.parametrize("activation", ["sigmoid", "rbf"])
def test_float32_is_stable_with_as_many_neurons_as_rows(n_neurons, activation):
    model = es.ELMClassifier(n_neurons, activation, random_state=0)
    assert model.fit(X[:500].astype(np.float32), y[:500]).score(X[500:], y[500:]) > 0.94


def test_constant_columns_outliers_and_extreme_units_preserve_accuracy():
    distorted = np.c_[X * np.logspace(-9, 9, 64) + np.logspace(-6, 12, 64), np.full(len(X), 7.0)]
    distorted[::100, 20], distorted[7, 21] = 1e30, 1e200
    assert (
        es.ELMClassifier(random_state=0)
        .fit(distorted[:900], y[:900])
        .score(distorted[900:], y[900:])
        > 0.96
    )


def test_few_distinct_rows_with_many_duplicates_are_fitted():
    corners = np.tile([[0, 0], [0, 1], [1, 0], [1, 1]], (2000, 1))
    model = es.ELMClassifier(random_state=0).fit(corners, corners.sum(1) % 2)
    assert_allclose(model.predict_proba(corners[:4])[:, 1], [0, 1, 1, 0], atol=0.01)


@pytest.mark.parametrize("activation", ["rbf", "sigmoid"])
def test_far_more_features_than_rows_are_fitted(activation):
    rng = np.random.default_rng(0)
    labels = np.arange(160) % 4
    wide = rng.standard_normal((160, 9000), np.float32) + 0.3 * rng.normal(size=(4, 9000))[labels]
    model = es.ELMClassifier(activation=activation, random_state=0).fit(wide[:80], labels[:80])
    assert model.score(wide[80:], labels[80:]) > 0.95


def test_the_model_is_invariant_to_row_order():
    X, y = make_classification(6000, random_state=0)
    original, reordered = (
        es.ELMClassifier(99, random_state=0).fit(X[::s], y[::s]) for s in (1, -1)
    )
    assert_allclose(original.predict_proba(X), reordered.predict_proba(X), atol=1e-8)


def test_balanced_class_weights_improve_balanced_accuracy():
    X, y = make_classification(9000, weights=[0.97], class_sep=0.7, flip_y=0, random_state=0)
    plain, balanced = (
        balanced_accuracy_score(y[5000:], model.fit(X[:5000], y[:5000]).predict(X[5000:]))
        for model in (
            es.ELMClassifier(99, class_weight=w, random_state=0) for w in (None, "balanced")
        )
    )
    assert balanced > plain + 0.05


def test_class_weights_multiply_the_odds():
    rng = np.random.default_rng(0)
    X, y = rng.integers(0, 2, (9000, 1)), rng.random(9000) < 0.2
    model = es.ELMClassifier(class_weight={True: 8}, random_state=0).fit(X, y)
    assert_allclose(model.predict_proba([[0], [1]])[:, 1], 2 / 3, atol=0.03)


def test_multi_label_targets_are_fitted():
    X, Y = make_multilabel_classification(900, length=300, random_state=0)
    model = es.ELMClassifier(random_state=0).fit(X[:600], sparse.csr_array(Y[:600]))
    assert f1_score(Y[600:], model.predict(X[600:]), average="micro") > 0.9
    assert_array_equal(model.predict_proba(X) > 0.5, model.predict(X))


@pytest.mark.parametrize("activation", ["rbf", "relu"])
def test_sparse_and_dense_input_give_the_same_model(activation):
    X = sparse.random_array((300, 400), density=0.01, format="lil", rng=0)
    X[:, 7] = np.arange(300.0)[:, None]
    target, model = X @ np.arange(400) / 1e3, es.ELMRegressor(50, activation, random_state=0)
    expected = clone(model).fit(X.toarray(), target).predict(X.toarray())
    assert_allclose(model.fit(X, target).predict(X), expected, atol=1e-7)


def measure_peak_bytes(function, *arguments):
    function(*arguments)  # exclude JIT compilation
    tracemalloc.start()
    function(*arguments)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def test_a_sparse_matrix_is_never_fully_densified():
    X = sparse.random_array((9000, 30_000), density=5e-4, format="csr", dtype=np.float32, rng=0)
    assert (
        measure_peak_bytes(es.ELMClassifier(200).fit, X, np.arange(9000) % 2)
        < 0.2 * 4 * 9000 * 30_000
    )


def test_a_memory_map_is_fitted_without_storing_the_hidden_output(tmp_path):
    np.save(tmp_path / "X.npy", np.random.default_rng(0).integers(0, 255, (400_000, 20), np.uint8))
    X = np.load(tmp_path / "X.npy", mmap_mode="r")
    assert measure_peak_bytes(es.ELMClassifier(500).fit, X, X[:, 0] > 99) < 0.25 * 4 * 400_000 * 500


def test_data_frame_column_names_are_checked():
    table = pd.DataFrame(X).add_prefix("p")
    model = es.ELMClassifier(50).fit(table, y)
    with pytest.raises(ValueError, match="feature names"):
        model.predict(table.iloc[:, ::-1])


def test_pca_weights_are_the_principal_axes_for_any_seed():
    first, second = (
        es.ELMClassifier(5, "tanh", hidden_init="pca", random_state=seed, scale=False).fit(X, y)
        for seed in (1, 2)
    )
    assert_array_equal(first.predict_proba(X), second.predict_proba(X))
    scores = np.linalg.svd(X - X.mean(0), full_matrices=False)[0][:, :5]
    inputs = np.arctanh(first.hidden_output(X)[:, :5] + first._get_model().network.layers[0].offset)
    assert_allclose(abs(np.corrcoef(inputs.T, scores.T)[:5, 5:]), np.eye(5), atol=1e-6)


def test_orthogonal_neurons_are_orthogonal():
    model = es.ELMClassifier(30, hidden_init="orthogonal", random_state=0).fit(X, y)
    W = model._get_model().network.layers[0].weights
    assert_allclose(W.T @ W / (W[:, 0] @ W[:, 0]), np.eye(30), atol=1e-12)


def test_the_kernel_elm_equals_kernel_ridge_and_landmarks_approximate_it():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 2))
    target = np.sin(2 * X[:, 0]) + 5 + 0.1 * rng.normal(size=600)
    K, ones = rbf_kernel(X, gamma=0.5), np.ones((600, 1))
    bordered = np.block([[K + 0.1 * np.eye(600), ones], [ones.T, 0]])
    expected = np.c_[K, ones] @ np.linalg.solve(bordered, np.r_[target, 0])
    for n_landmarks, tolerance in ((600, 1e-8), (300, 0.02)):
        model = es.KernelELMRegressor(0.5, 0.1, n_landmarks, scale=False).fit(X, target)
        assert_allclose(model.predict(X), expected, atol=tolerance)


def test_a_pipeline_runs_in_a_parallel_grid_search():
    pipeline = make_pipeline(StandardScaler(), es.ELMClassifier(random_state=0))
    search = GridSearchCV(pipeline, {"elmclassifier__n_neurons": [5, 200]}, cv=2, n_jobs=2)
    assert search.fit(X, y).best_params_ == {"elmclassifier__n_neurons": 200}


@pytest.mark.parametrize(
    "options",
    [
        {"n_neurons": 0},
        {"alpha": -1},
        {"alpha": "best"},
        {"activation": "swish"},
        {"class_weight": "even"},
        {"class_weight": {"3": 5}},
        {"hidden_init": "pca", "activation": "rbf"},
    ],
)
def test_an_invalid_parameter_is_named_in_the_error(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        es.ELMClassifier(**options).fit(X, y)


@pytest.mark.parametrize(("name", "min_accuracy"), [("satimage", 0.91), ("letter", 0.965)])
def test_default_parameters_reach_the_expected_accuracy_on_real_data(data, name, min_accuracy):
    table = np.load(data / f"tables/{name}.npz")
    model = es.ELMClassifier(random_state=0).fit(table["X_train"], table["y_train"])
    assert model.score(table["X_test"], table["y_test"]) >= min_accuracy
