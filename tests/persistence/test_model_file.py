import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from safetensors import safe_open
from scipy import sparse
from sklearn import config_context
from sklearn.linear_model import Ridge

import elmsight as es
from elmsight.persistence import container

X = np.random.default_rng(0).random((5000, 6), np.float32)
y = np.array(["é", "b", "c"], object)[X[:, :3].argmax(1)]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "model.elm"
    es.save(es.ELMClassifier(8, random_state=0).fit(X[:30], y[:30]), path)
    return path


def rewrite_model(source, target, change):
    """Copy a model with `change(header, arrays)` applied, under a fresh checksum."""
    with safe_open(source, "numpy") as file:
        header, arrays = file.metadata(), safetensors.numpy.load_file(source)
    change(header, arrays)
    header["sha256"] = container.compute_checksum(header["model"], arrays)
    safetensors.numpy.save_file(arrays, target, header)
    return target


@pytest.mark.parametrize(
    "form", [np.asarray, sparse.csc_array, lambda X: pd.DataFrame(X).add_prefix("c")]
)
@pytest.mark.parametrize(
    "model",
    [
        es.ELMClassifier(40, class_weight={"b": 2}, random_state=np.random.RandomState(0)),
        es.ELMRegressor(40, "tanh"),
        es.KernelELMClassifier(n_landmarks=40),
        es.KernelELMRegressor(n_landmarks=40),
        es.AdaBoostELMClassifier(3, 40),
        es.ELMAutoencoder(4),
        es.DeepELM([5, 4]),
    ],
    ids=lambda model: type(model).__name__,
)
def test_every_estimator_comes_back_identical(model, form, tmp_path):
    model.fit(form(X), X[:, :2] if "Regressor" in type(model).__name__ else y)
    es.save(model, tmp_path / "model.elm")
    loaded = es.load(tmp_path / "model.elm")
    for method in ("predict", "predict_proba", "transform"):
        if hasattr(model, method):
            assert_array_equal(
                getattr(loaded, method)(form(X)), getattr(model, method)(form(X)), strict=True
            )


def test_a_transformers_output_setting_is_stored(tmp_path):
    es.save(es.DeepELM([2]).set_output(transform="pandas").fit(X), tmp_path / "model.elm")
    assert list(es.load(tmp_path / "model.elm").transform(X).columns) == ["deepelm0", "deepelm1"]


def test_metadata_requests_are_stored(tmp_path):
    with config_context(enable_metadata_routing=True):
        model = es.ELMClassifier(8).set_fit_request(sample_weight="trust")
        model.set_score_request(sample_weight=False)
    es.save(model.fit(X[:30], y[:30]), tmp_path / "model.elm")
    routing = es.load(tmp_path / "model.elm").get_metadata_routing()
    assert routing.fit.requests == {"sample_weight": "trust"}
    assert routing.score.requests == {"sample_weight": False}


@pytest.mark.parametrize("resumable", [False, True])
def test_only_a_resumable_file_holds_training_rows(resumable, tmp_path):
    es.save(es.ELMClassifier(50, random_state=0).partial_fit(X, y), tmp_path / "m.elm", resumable)
    content = (tmp_path / "m.elm").read_bytes()
    assert any(row.tobytes() in content for row in X[:200]) == resumable


@pytest.mark.parametrize("stop", [10, 4500])
def test_a_stream_goes_on_after_a_reload(stop, tmp_path):
    model = (
        es.ELMClassifier(20, random_state=0)
        .partial_fit(X[:stop], y[:stop])
        .partial_fit(X[:3], y[:3])
    )
    es.save(model, tmp_path / "model.elm", resumable=True)
    both = (model, es.load(tmp_path / "model.elm"))
    assert_array_equal(*(one.partial_fit(X[stop:], y[stop:]).predict_proba(X) for one in both))


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.floats(0, 1, exclude_max=True), st.integers(0, 255), st.booleans())
def test_damage_is_refused_or_harmless(saved, where, byte, cut):
    content = bytearray(saved.read_bytes())
    offset = int(where * len(content))
    content[offset : None if cut else offset + 1] = b"" if cut else bytes([byte])
    (damaged := saved.with_name("damaged.elm")).write_bytes(content)
    try:
        outcome = es.load(damaged).predict_proba(X[:9]).tolist()
    except ValueError as error:
        outcome = str(damaged) in str(error)
    assert outcome in (True, es.load(saved).predict_proba(X[:9]).tolist())


def test_foreign_newer_and_oversized_files_are_named(saved, tmp_path, monkeypatch):
    safetensors.numpy.save_file({"weights": X}, tmp_path / "other.safetensors")
    with pytest.raises(ValueError, match="not an elmsight model"):
        es.load(tmp_path / "other.safetensors")
    with pytest.raises(ValueError, match="upgrade elmsight"):
        es.load(rewrite_model(saved, tmp_path / "new", lambda h, _: h.update(elmsight_format="4")))
    monkeypatch.setattr(container, "MAX_BYTES", 100)
    with pytest.raises(ValueError, match="exceeds the limit"):
        es.load(saved)
    with pytest.raises(ValueError, match="exceeds the limit"):
        es.save(es.LBPFeatures(), tmp_path / "large.elm")


def test_only_fitted_elmsight_models_are_saved(tmp_path):
    for model, words in (
        (es.ELMRegressor(), "not fitted"),
        (Ridge().fit(X, X), "cannot hold a Ridge"),
        ("path", "estimator first"),
    ):
        with pytest.raises(ValueError, match=words):
            es.save(model, tmp_path / "model.elm")
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX limits and signals")
@pytest.mark.parametrize("ending", ["SIG_IGN", "SIG_DFL"], ids=["a full disk", "killed mid-write"])
def test_a_write_that_stops_half_way_leaves_the_old_model(saved, tmp_path, ending):
    (path := tmp_path / "model.elm").write_bytes(saved.read_bytes())
    script = f"""
import resource, signal, elmsight as es
model = es.load({str(path)!r})
signal.signal(signal.SIGXFSZ, signal.{ending})
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
es.save(model.set_params(alpha=5), {str(path)!r})"""
    result = subprocess.run([sys.executable, "-B", "-c", script], capture_output=True, text=True)
    assert path.read_bytes() == saved.read_bytes()
    if ending == "SIG_DFL":
        assert (result.returncode, len(list(tmp_path.iterdir()))) == (-signal.SIGXFSZ, 2)
        es.save(es.load(path), path)
    else:
        assert f"Cannot write {path}" in result.stderr
    assert list(tmp_path.iterdir()) == [path]


def test_permissions_and_links_survive_a_save(saved, tmp_path):
    model, path, link = es.load(saved), tmp_path / "model.elm", tmp_path / "link.elm"
    (plain := tmp_path / "plain").touch()
    es.save(model, path)
    assert path.stat().st_mode == plain.stat().st_mode
    path.chmod(0o640)
    link.symlink_to(path)
    es.save(model, link)
    assert (Path(link).is_symlink(), path.stat().st_mode & 0o777) == (True, 0o640)
