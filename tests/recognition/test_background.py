"""Samples with the label None: examples of what must stay unknown."""

import copy

import pytest
from color_scenes import TEST_SOLIDS, assert_found, get_dense_model, render_annotated
from samples import make_portraits

import elmsight as es

IMAGES, LABELS = make_portraits(0, range(3))
OTHERS = make_portraits(0, [3])[0]


@pytest.fixture(scope="module")
def fitted():
    return es.FaceRecognizer(random_state=0).fit(IMAGES, LABELS).teach(OTHERS, None)


def serialize_model(model, directory):
    es.save(model, directory / "model.elm")
    return (directory / "model.elm").read_bytes()


def test_background_samples_are_listed_and_saved_but_are_no_class(fitted, tmp_path):
    es.save(fitted, tmp_path / "model.elm")
    loaded = es.load(tmp_path / "model.elm")
    assert [sample.label for sample in loaded.samples_] == [*LABELS, *[None] * 5]
    assert loaded.samples_ == fitted.samples_
    assert loaded.classes_.tolist() == ["ball", "box", "can"]
    assert loaded.predict_proba(OTHERS).shape == (5, 3)
    assert loaded.identify(OTHERS) == fitted.identify(OTHERS)
    assert {identity.label for identity in loaded.identify(OTHERS)} == {None}


def test_none_among_the_labels_equals_teaching_it_later(fitted, tmp_path):
    model = es.FaceRecognizer(random_state=0).fit(IMAGES + OTHERS, [*LABELS, *[None] * 5])
    assert serialize_model(model, tmp_path) == serialize_model(fitted, tmp_path)


def test_removing_the_background_leaves_no_trace(fitted, tmp_path):
    model = copy.copy(fitted).remove_samples([sample.id for sample in fitted.samples_[15:]])
    expected = es.FaceRecognizer(random_state=0).fit(IMAGES, LABELS)
    assert serialize_model(model, tmp_path) == serialize_model(expected, tmp_path)


def test_relabeling_works_in_both_directions(fitted):
    ids = [sample.id for sample in fitted.samples_[15:]]
    model = copy.copy(fitted).relabel_samples(ids, "cone")
    assert {identity.label for identity in model.identify(OTHERS)} == {"cone"}
    assert model.relabel_samples(ids, None).samples_ == fitted.samples_
    assert model.identify(IMAGES + OTHERS) == fitted.identify(IMAGES + OTHERS)


def test_a_model_needs_a_class_besides_the_background(fitted):
    with pytest.raises(ValueError, match="Every label is None"):
        es.FaceRecognizer().teach(OTHERS, None)
    ids = [sample.id for sample in fitted.samples_[:15]]
    with pytest.raises(ValueError, match="only background samples"):
        fitted.remove_samples(ids)
    with pytest.raises(ValueError, match="only background samples"):
        fitted.relabel_samples(ids, None)


def test_an_image_cannot_be_both_background_and_a_class(fitted):
    with pytest.raises(ValueError, match=r"already taught as 'box'.*\], None\)"):
        fitted.teach(IMAGES[:1], None)
    with pytest.raises(ValueError, match="already taught as None"):
        fitted.teach(OTHERS[:1], "box")


def test_a_dense_model_takes_background_as_empty_scenes():
    model, (scene, annotations) = get_dense_model(), render_annotated(*TEST_SOLIDS)
    empty_scene = render_annotated((2, 0, 0, 0))[0]
    assert model.teach([empty_scene], None).samples_[-1].label is None
    ids = [sample.id for sample in model.samples_ if sample.label == annotations[0].label]
    model.relabel_samples(ids, None)
    assert_found(model.locate(scene), annotations[1:])
    assert_found(model.relabel_samples(ids, annotations[0].label).locate(scene), annotations)
