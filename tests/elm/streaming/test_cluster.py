import os
import signal
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.exceptions import DataConversionWarning

import elmsight as es
from elmsight.elm.rows import Rows

da = pytest.importorskip("dask.array")

X, y = make_classification(
    9000, 10, n_informative=6, n_classes=3, weights=[0.8, 0.1], random_state=0
)


@pytest.mark.parametrize("n_rows", [900, 9000])
def test_a_classifier_matches_the_local_fit(cluster, n_rows):
    labels, weight = np.array(["a", "bb", "ccc"])[y[:n_rows]], np.linspace(0.5, 2, n_rows)
    model = es.ELMClassifier(100, class_weight="balanced", random_state=0)
    local = clone(model).fit(X[:n_rows], labels, weight)
    blocks = da.from_array(X[:n_rows], chunks=(n_rows // 7, 4))
    model.fit(blocks, da.from_array(labels, chunks=500), weight)
    assert model.alpha_ == pytest.approx(local.alpha_)
    assert_allclose(
        model.predict_proba(blocks).compute(), local.predict_proba(X[:n_rows]), atol=1e-7
    )
    assert_array_equal(model.predict(blocks).compute(), local.predict(X[:n_rows]))
    with pytest.raises(ValueError, match="no stored rows"):
        model.set_params(class_weight=None).partial_fit(X, y)


def test_no_rows_reach_the_client(cluster, monkeypatch):
    monkeypatch.setattr(
        Rows, "__setstate__", lambda *_: pytest.fail("rows reached the client"), raising=False
    )
    model = es.ELMRegressor(100, random_state=0).fit(da.from_array(X, chunks=1000), X[:, :2] ** 2)
    assert_allclose(model.predict(X), clone(model).fit(X, X[:, :2] ** 2).predict(X), atol=1e-6)


def test_a_worker_killed_in_the_second_pass_does_not_change_the_result(cluster, tmp_path):
    def kill_on_second_read(block, block_id=None):
        if block_id[0] == 5:
            with (tmp_path / "reads").open("a") as reads:
                reads.write("x")
            if (tmp_path / "reads").read_text() == "xx":
                os.kill(os.getpid(), signal.SIGKILL)
        return block

    blocks = da.from_array(X, chunks=(1000, 10)).map_blocks(kill_on_second_read, meta=X[:0])
    model = es.ELMClassifier(100, random_state=0).fit(blocks, y)
    assert len((tmp_path / "reads").read_text()) > 2
    assert_allclose(model.predict_proba(X), clone(model).fit(X, y).predict_proba(X), atol=1e-7)


def test_invalid_data_raises_the_same_error_as_a_local_fit(cluster):
    with pytest.raises(ValueError, match="NaN"):
        es.ELMRegressor().fit(da.from_array(np.where(X > 4, np.nan, X), chunks=3000), y)
    with pytest.raises(ValueError, match="9000 rows"):
        es.ELMRegressor().fit(da.from_array(X), y[1:])


def test_letter_predictions_match_the_local_fit_except_for_near_ties(cluster, data):
    table = np.load(data / "tables/letter.npz")
    distributed, local = (
        es.ELMClassifier(random_state=0)
        .fit(rows, table["y_train"])
        .decision_function(table["X_test"])
        for rows in (da.from_array(table["X_train"], chunks=(3000, 16)), table["X_train"])
    )
    margins = np.diff(np.sort(local)[:, -2:])[:, 0]
    assert margins[distributed.argmax(1) != local.argmax(1)].max(initial=0) < 0.05


def test_a_data_frame_stays_on_the_workers(cluster):
    dd = pytest.importorskip("dask.dataframe")
    table = pd.DataFrame(X).add_prefix("c").assign(count=np.arange(len(X)) % 7, label=y)
    client_pid = os.getpid()

    def assert_on_worker(part):
        assert os.getpid() != client_pid
        return part

    frame = dd.from_pandas(table, npartitions=5).map_partitions(assert_on_worker, meta=table[:0])
    rows, local = frame.drop(columns="label"), table.drop(columns="label")
    model = es.ELMClassifier(100, random_state=0)
    expected = clone(model).fit(local, y).predict_proba(local)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(dd.DataFrame, "compute", lambda *_, **__: pytest.fail("collected"))
        lazy = model.fit(rows, frame["label"]).predict_proba(rows)
    assert_allclose(lazy.compute(), expected, atol=1e-7)
    assert list(model.feature_names_in_) == list(local.columns)
    with pytest.raises(ValueError, match="text or other objects in column 'town'"):
        model.fit(rows.assign(town="Oslo"), frame["label"])


@pytest.mark.parametrize("model", [es.ELMClassifier(50), es.ELMRegressor(50)], ids=repr)
def test_a_scalar_weight_and_a_column_vector_target_match_the_local_fit(cluster, model):
    model = clone(model).set_params(alpha=3, random_state=0)
    with warnings.catch_warnings(action="ignore", category=DataConversionWarning):
        local = clone(model).fit(X, y[:, None], 0.01)
    model.fit(da.from_array(X, chunks=(2000, 10)), da.from_array(y[:, None], chunks=3000), 0.01)
    assert_allclose(model.output_weights_, local.output_weights_, atol=1e-7)
    assert model.predict(X).shape == local.predict(X).shape


def test_a_rare_flag_and_a_trend_are_fitted_beyond_the_sample(cluster):
    rng = np.random.default_rng(0)
    X = np.c_[np.arange(40_000), rng.normal(size=40_000), np.arange(40_000) % 3000 == 0]
    y = X @ [1e-3, 0, 10] + np.sin(2 * X[:, 1]) + 0.1 * rng.normal(size=len(X))
    model = es.ELMRegressor(100, random_state=0).fit(da.from_array(X, chunks=(9000, 3)), y)
    assert_allclose(model.predict([[80_000, 0, 0], [80_000, 0, 1]]), [80, 90], atol=0.5)


@pytest.mark.filterwarnings("ignore:Dask currently has limited support")
@pytest.mark.parametrize("dtype", [object, "str", "string", "category"])
@pytest.mark.parametrize("is_lazy", [False, True], ids=["pandas", "dask"])
def test_pandas_string_labels_match_the_local_fit(dtype, is_lazy):
    dd = pytest.importorskip("dask.dataframe")
    labels = pd.Series(np.array(["a", "bb", "ccc"])[y[:600]], dtype=dtype)
    model = es.ELMClassifier(20, class_weight={"bb": 3}, random_state=0)
    expected = clone(model).fit(X[:600], labels).predict(X[:600])
    blocks = da.from_array(X[:600], chunks=((250, 0, 350), (10,)))
    model.fit(blocks, dd.from_pandas(labels, npartitions=4) if is_lazy else labels)
    assert model.classes_.tolist() == ["a", "bb", "ccc"]
    assert_array_equal(model.predict(blocks).compute(), expected)


def test_a_missing_string_label_is_rejected():
    labels = pd.Series(["a", "b", None] * 20, dtype="string")
    with pytest.raises(ValueError, match="y has missing"):
        es.ELMClassifier(20).fit(da.from_array(X[:60], chunks=(30, 10)), labels)
