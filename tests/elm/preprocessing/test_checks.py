"""Invalid input raises an error that names the cause."""

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_selection import RFE, SelectFromModel

import elmsight as es

X = np.random.default_rng(0).normal(size=(60, 3))
y = X[:, 2] > 0
ESTIMATORS = [es.ELMClassifier(5), es.AdaBoostELMClassifier(2, 5), es.ELMAutoencoder(2)]


def test_feature_selectors_do_not_mistake_output_weights_for_coefficients():
    with pytest.raises(ValueError, match="importance_getter"):
        RFE(es.ELMRegressor(3)).fit(X, X[:, 2])
    with pytest.raises(ValueError, match="importance_getter"):
        SelectFromModel(es.ELMClassifier(3)).fit(X, y).transform(X)


@pytest.mark.parametrize(
    "model",
    [
        es.ELMRegressor(10**6),
        es.AdaBoostELMClassifier(n_neurons=10**6),
        es.ELMAutoencoder(10**6),
        es.DeepELM([5, 10**6]),
        es.KernelELMRegressor(n_landmarks=10**6),
    ],
    ids=repr,
)
def test_too_many_neurons_are_rejected(model):
    rows = np.arange(40_000)[:, None]
    with pytest.raises(ValueError, match="limit of 32,768"):
        model.fit(rows, rows[:, 0] % 2)


@pytest.mark.filterwarnings("ignore:The number of unique classes")
def test_too_many_classes_are_rejected():
    rows, labels = np.zeros((24_000, 1)), np.arange(24_000)
    stream = es.ELMClassifier().partial_fit(rows[:2], labels[:2])
    for fit in (es.ELMClassifier().fit, es.AdaBoostELMClassifier().fit, stream.partial_fit):
        with pytest.raises(ValueError, match="24,000 classes, above the limit of 10,000"):
            fit(rows, labels)
    assert stream.classes_.tolist() == [0, 1]


@pytest.mark.parametrize("model", ESTIMATORS, ids=repr)
@pytest.mark.parametrize(
    ("column", "problem"),
    [
        (["Oslo", "Rome"] * 30, "text"),
        (pd.Categorical(["Oslo", None] * 30), "text"),
        (pd.date_range("2020", periods=60), "dates"),
        (pd.date_range("2020", periods=60, tz="UTC"), "dates"),
        ([1.5, np.nan] * 30, "missing"),
        ([1.5, np.inf] * 30, "missing"),
        (pd.array([1, None] * 30, "Int64"), "missing"),
    ],
    ids=range(7),
)
def test_an_invalid_column_is_named_in_the_error(model, column, problem):
    table = pd.DataFrame(X, columns=["a", "b", "c"])
    with pytest.raises(ValueError, match=f"X has {problem}.* in column 'b';"):
        model.fit(table.assign(b=column), y)
    predict = getattr(model.fit(table, y), "predict", None) or model.transform
    with pytest.raises(ValueError, match=f"X has {problem}.* in column 'b';"):
        predict(table.assign(b=column))


def test_invalid_array_columns_are_listed_by_index_and_truncated():
    with pytest.raises(ValueError, match=r"NaN.* in columns 1, 2, 3, 4, 5 and 3 more; impute"):
        es.ELMRegressor().fit(np.c_[X[:, 0], np.full((60, 8), np.nan)], y)
