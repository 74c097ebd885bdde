"""A model saved by a release opens in every later one, gives the same outputs and can be edited."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from persistence import queries

import elmsight as es
from elmsight.cli.info import summarize_model
from elmsight.core.region import RegionFrame

FIXTURES = Path(__file__).with_name("fixtures")
TOLERANCE = 1e-4
ROOT_TOLERANCE = 3e-3  # fourth roots magnify float32's rounding, which differs by processor


def parametrize_files(pattern, exclude=()):
    paths = [path for path in sorted(FIXTURES.glob(pattern)) if path.stem not in exclude]
    assert paths
    return pytest.mark.parametrize(
        "path", paths, ids=lambda path: f"{path.parent.name}/{path.stem}"
    )


def load(path):
    return es.load(path, features=queries.get_custom_features(path.stem))


def assert_as_recorded(results, path, prefix="", tolerance=TOLERANCE):
    with np.load(path.with_suffix(".npz")) as recorded:
        for name, result in results.items():
            expected = recorded[prefix + name]
            if expected.dtype.kind == "f":
                assert_allclose(result, expected, rtol=0, atol=tolerance, err_msg=name)
            else:
                assert_array_equal(result, expected, err_msg=name, strict=True)


@pytest.fixture(scope="module")
def inputs():
    return dict(np.load(FIXTURES / "format-1-pictures/inputs.npz"))


@parametrize_files("format-1/*.elm")
def test_one_model_of_each_class(path):
    model, recorded = load(path), dict(np.load(path.with_name("expected.npz")))
    results = queries.compute_basic_outputs(model, recorded)
    assert_allclose(results, recorded[path.stem], rtol=0, atol=TOLERANCE)
    X = recorded["X"]
    if hasattr(model, "teach"):
        frame = es.Frame(recorded["rgb"][2], recorded["depth"][2], recorded["mask"][2])
        assert model.teach(frame, "can").predict(frame) == "can"
    elif hasattr(model, "partial_fit") and hasattr(model, "classes_"):
        assert model.partial_fit(X, ["d"] * 5).predict_proba(X).shape == (5, 4)
    elif hasattr(model, "partial_fit"):
        assert model.partial_fit(X, results + 1).predict(X).mean() > results.mean()


@parametrize_files("format-1-tables/*.elm")
def test_table_models(path):
    model = load(path)
    assert_as_recorded(queries.compute_table_outputs(model, path.stem), path)
    if hasattr(model, "partial_fit"):
        queries.continue_stream(model, path.stem)
        assert_as_recorded(queries.compute_table_outputs(model, path.stem), path, "streamed ")


def crop_scenes(path, inputs):
    """The regions that the release found. Today's detectors may draw better ones."""
    scenes, recorded = (
        queries.make_scenes(path.stem, inputs),
        dict(np.load(path.with_suffix(".npz"))),
    )
    masks = recorded.get("masks", [None] * len(scenes))
    crops = map(es.Frame.crop, scenes, recorded["boxes"], masks)
    return list(map(RegionFrame.from_frame, crops))


@parametrize_files("format-1-pictures/*.elm")
def test_image_models_predict_as_they_did(path, inputs):
    model = load(path)
    if "locate" in path.stem:
        results = queries.compute_image_outputs(model, crop_scenes(path, inputs))
        del results["features"]
    else:
        results = queries.compute_image_outputs(model, queries.make_frames(path.stem, inputs))
    assert_as_recorded(results, path)


@parametrize_files("format-2-tables/*.elm")
def test_table_models_of_format_2(path):
    model = load(path)
    assert_as_recorded(queries.compute_table_outputs(model, path.stem), path)
    if path.stem == "stream":
        assert model.partial_fit(np.ones((9, 4)), ["d"] * 9).predict(np.ones((1, 4))) == "d"


@parametrize_files("format-2-pictures/*.elm")
def test_image_models_of_format_2_predict_as_they_did(path, inputs):
    model, frames = load(path), queries.make_frames(path.stem, inputs)
    assert_as_recorded(queries.compute_image_outputs(model, frames), path, tolerance=ROOT_TOLERANCE)


@parametrize_files("format-1-pictures/*-locate.elm")
def test_locating_models_name_whole_scenes(path, inputs):
    known = queries.make_scenes(path.stem, inputs)[:3]
    assert_array_equal(load(path).predict(known), np.load(path.with_suffix(".npz"))["guess"][:3])


@parametrize_files("format-[12]-pictures/*.elm", exclude=("ldelm", "faces-features"))
def test_recognizers_can_be_edited(path, inputs):
    model = load(path)
    if "locate" in path.stem:
        *known, new = queries.make_scenes(path.stem, inputs)
        new = [new]
    else:
        frames = queries.make_frames(path.stem, inputs)
        new, known = frames[:4], frames[4 : 4 + 4 * len(model.classes_) : 4]
    assert ("advice" in summarize_model(path)) == ("format-1" in path.parent.name)
    samples, before = model.samples_, model.predict(known)
    assert len({sample.id for sample in samples}) == model.n_stored_.sum()
    assert load(path).samples_ == samples
    assert len(set(before)) > 1  # or a model that ignores its input would pass

    label = "new" if isinstance(samples[0].label, str) else 99
    assert model.teach(new, label).predict(new[:1]).tolist() == [label]
    assert model.forget(label).samples_ == samples
    assert_array_equal(model.predict(known), before)
    assert model.remove_samples([samples[0].id]).samples_ == samples[1:]


def test_an_edit_keeps_the_augmented_rows_of_migrated_samples(inputs):
    model = es.load(FIXTURES / "format-2-pictures/objects.elm")
    samples = model._state.samples  # release 0.2 stored up to 15 augmented images
    samples = replace(samples, augmentation=15 * samples.augmentation)
    model._state = replace(model._state, samples=samples)
    model.teach(queries.make_frames("objects", inputs)[:1], "c").forget("c")
    assert len(model._state.samples) == len(samples)


def test_a_migrated_sample_is_recognized_when_it_is_taught_again(inputs):
    model = es.load(FIXTURES / "format-2-pictures/objects.elm")
    frame, samples = queries.make_frames("objects", inputs)[4], model.samples_
    assert set(model.teach([frame], "a").teach([frame], "a").samples_) == set(samples)
    with pytest.raises(ValueError, match=f"already taught as 'a'.*{samples[0].id}"):
        model.teach([frame], "b")
