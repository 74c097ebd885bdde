"""A model is a function of its set of samples, however it was edited."""

import copy
import hashlib
import warnings
import zlib
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import make_portraits, make_views
from sklearn.preprocessing import FunctionTransformer

import elmsight as es
from elmsight.io.reading import to_frame
from elmsight.recognition import pipeline, samples
from elmsight.recognition.head.folds import Folds
from elmsight.recognition.head.head import HeadTrainer

LABELS = ["ant", "bee", "cow", "dog", "eel", "fox", "gnu"]


def extract_mean_color(frames):
    return np.array([frame.rgb.mean((0, 1)) for frame in frames])


def remove_masks(frames):
    return [es.Frame(frame.rgb, frame.depth, intrinsics=frame.intrinsics) for frame in frames]


@cache
def make_case(name):
    """Return an unfitted model, 40 images of 4 kinds, and queries of those and another kind."""
    if name == "faces":
        images = [
            face for n in range(4) for seed in (0, 1) for face in make_portraits(seed, [n])[0]
        ]
        return es.FaceRecognizer(random_state=0), images, make_portraits(2)[0]
    images, queries = make_views(35, count=10)[0], make_views(42, count=4)[0]
    if name == "color":
        images, queries = ([frame.rgb for frame in frames] for frames in (images, queries))
    features = FunctionTransformer(extract_mean_color) if name == "narrow" else None
    return es.ObjectRecognizer(random_state=0, features=features), images, queries


def compute_outputs(model, images):
    confidences = [identity.confidence for identity in model.identify(images)]
    return np.c_[model.predict_proba(images), confidences]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("case", ["masks", "color", "faces", "narrow"])
def test_any_sequence_of_edits_equals_one_fit(case, seed, tmp_path):
    template, images, queries = make_case(case)
    model, rng = copy.copy(template), np.random.default_rng(seed)
    groups = [[None] * 40, np.arange(40) % 4, [f"video {i % 2}" for i in range(40)]][seed]
    labels = {}  # the reference: by image index
    ids = [f"{samples.compute_sample_id(to_frame(image)):016x}" for image in images]

    def choose_subset(indices):
        return rng.choice(indices, rng.integers(1, 1 + len(indices) // 2), replace=False).tolist()

    def teach():
        indices = rng.choice(40, rng.integers(6, 16), replace=False).tolist()
        labels.update({i: labels.get(i, LABELS[i // 10]) for i in indices})
        model.teach(*([column[i] for i in indices] for column in (images, labels, groups)))

    teach()
    for edit in rng.permutation(
        ["remove", "relabel", "rename", "forget", "reload", *["teach"] * 3]
    ):
        label = rng.choice(model.classes_)
        members = [i for i in labels if labels[i] == label]
        if edit == "teach":
            teach()
        elif edit == "remove":
            indices = choose_subset(list(labels))
            model.remove_samples([ids[i] for i in indices])
            labels = {i: labels[i] for i in labels.keys() - indices}
        elif edit == "relabel":
            label, indices = rng.choice(LABELS), choose_subset(list(labels))
            model.relabel_samples([ids[i] for i in indices], label)
            labels |= dict.fromkeys(indices, label)
        elif edit == "rename":
            model.rename(label, "aardvark")
            labels |= dict.fromkeys(members, "aardvark")
        elif edit == "forget" and len(model.classes_) > 1:
            model.forget(label)
            labels = {i: labels[i] for i in labels.keys() - members}
        elif edit == "reload":
            es.save(model, tmp_path / "model.elm")
            model = es.load(tmp_path / "model.elm", template.features)
        assert {s.id: s.label for s in model.samples_} == {ids[i]: labels[i] for i in labels}

    indices = rng.permutation(list(labels)).tolist()
    fitted = copy.copy(template).fit(*([c[i] for i in indices] for c in (images, labels, groups)))
    assert_array_equal(model.classes_, fitted.classes_)
    assert_allclose(compute_outputs(model, queries), compute_outputs(fitted, queries), atol=1e-4)


@pytest.fixture(scope="module")
def fitted_faces():
    return es.FaceRecognizer(random_state=0).fit(*make_portraits(0))


@pytest.fixture
def model(fitted_faces):
    return copy.copy(fitted_faces)


def test_an_id_depends_on_the_pixels_alone():
    frame = make_views(35, [0], 1)[0][0]
    variants = [frame, *remove_masks([frame]), es.Frame(frame.rgb), es.Frame(depth=frame.depth)]
    variants += [
        es.Frame(frame.rgb.reshape(-1, 1, 3)),
        es.Frame(frame.rgb, frame.depth, ~frame.mask),
    ]
    assert len(set(map(samples.compute_sample_id, variants))) == len(variants)
    gray = np.arange(64, dtype=np.uint8).reshape(8, 8)
    first = es.FaceRecognizer(random_state=1).fit([gray], "a")
    second = es.ObjectRecognizer(random_state=2).fit([np.dstack([gray] * 3)], 7, 3)
    digest = hashlib.sha256(b"(8, 8, 3)" + gray.repeat(3).tobytes() + b"NoneNone").hexdigest()
    assert first.samples_ == [es.Sample(digest[:16], "a", None)]  # saved models depend on this
    assert second.samples_ == [es.Sample(first.samples_[0].id, 7, 3)]


def test_a_sample_given_again_counts_once(model):
    images, labels = make_portraits(0)
    before = model.samples_, model.identify(images)
    assert (model.teach(images[:3] * 2, labels[0], 7).samples_, model.identify(images)) == before
    assert es.FaceRecognizer().fit(images[:2] * 2, "a").n_stored_.tolist() == [2]


def test_a_sample_under_another_label_is_refused_with_the_fix(model):
    images, (first, *_) = make_portraits(0)[0], model.samples_
    with pytest.raises(ValueError, match=r"Image 2 .*'cat'.* already taught as 'box'") as error:
        model.teach([images[0][::-1], images[0]], "cat")
    assert f"relabel_samples(['{first.id}'], 'cat')" in str(error.value)
    assert len(model.samples_) == 20
    assert model.relabel_samples([first.id], "cat").samples_[0] == es.Sample(first.id, "cat", None)
    with pytest.raises(ValueError, match=r"Image 3 .*'b'.* same as image 1 .*'a'"):
        model.fit([images[0], images[1], images[0]], ["a", "a", "b"])


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda m, ids: m.remove_samples([ids[0], "f00"]), "no sample with the ID 'f00'"),
        (lambda m, ids: m.remove_samples(ids), "every sample"),
        (lambda m, ids: m.relabel_samples(ids[:1], "Ball"), "'ball' and 'Ball'"),
        (lambda m, ids: m.relabel_samples(ids[:1], 3), "all strings or all integers"),
        (lambda m, ids: m.rename("cat", "dog"), "no class 'cat'"),
        (lambda m, ids: m.rename("box", "ball "), "already has a class 'ball'"),
        (lambda m, ids: m.rename("box", "BALL"), "differ only"),
        (lambda m, ids: m.rename("box", 1), "all strings or all integers"),
    ],
)
def test_a_refused_edit_changes_nothing(model, edit, message):
    before = model.samples_
    with pytest.raises(ValueError, match=message):
        edit(model, [sample.id for sample in before])
    assert model.samples_ == before


def test_relabeling_a_whole_class_merges_it_and_removing_it_forgets_it(model):
    ids = [sample.id for sample in model.samples_]
    model.relabel_samples(ids[:5], "ball").remove_samples(iter(ids[15:])).remove_samples(ids[10])
    assert (model.classes_.tolist(), model.n_stored_.tolist()) == (["ball", "can"], [10, 4])


@pytest.mark.parametrize("pattern", ["{}", "photos/{}/video 1.mp4", "{}_1", "{}1.mp4"])
def test_a_group_is_relative_to_its_label_and_reveals_none(pattern, tmp_path):
    def teach_images(model, seed, label):
        return model.teach(make_portraits(seed, [0])[0], label, pattern.format(label))

    renamed = teach_images(
        teach_images(es.FaceRecognizer(), 0, "box").rename("box", "tin"), 1, "tin"
    )
    direct = teach_images(teach_images(es.FaceRecognizer(), 0, "tin"), 1, "tin")
    assert renamed.samples_ == direct.samples_
    (group,) = {sample.group for sample in renamed.samples_}
    assert (group is None) == (pattern == "{}")
    es.save(renamed, tmp_path / "model.elm")
    checksum = zlib.crc32(pattern.format("box").encode()).to_bytes(4, "little")
    assert checksum not in (tmp_path / "model.elm").read_bytes()


@pytest.mark.parametrize("pattern", ["{label}/video {number}.avi", "session {letter}"])
def test_a_fold_holds_out_the_same_session_of_every_class(pattern):
    images, labels = make_portraits(0)
    sessions = np.arange(20) % 5 % 3
    names = [
        pattern.format(label=label, number=session, letter="abc"[session])
        for label, session in zip(labels, sessions, strict=True)
    ]
    table = es.FaceRecognizer().fit(images, labels, names).rename("box", "bin")._state.samples
    assert len(set(zip(Folds.from_samples(table).fold, sessions[table.order], strict=True))) == 3


def test_rename_does_not_refit(model, monkeypatch):
    images = make_portraits(1)[0]
    before = model.predict_proba(images)
    monkeypatch.delattr(HeadTrainer, "fit")
    assert model.rename("ball", "Zebra").rename("Zebra", "zebra").classes_[-1] == "zebra"
    assert_array_equal(model.predict_proba(images), before[:, [1, 2, 3, 0]])
    assert model.validation_.right == 1


def test_past_the_sample_limit_the_call_is_refused_unread(model, monkeypatch):
    monkeypatch.setattr(samples, "MAX_SAMPLES", 21)
    with pytest.raises(ValueError, match="22 samples, which exceeds the limit of 21"):
        model.teach(["missing.png"] * 2, "box")
    assert model.teach(make_portraits(1)[0][:1], "box").n_stored_.tolist() == [5, 6, 5, 5]


def test_past_the_augmentation_budget_no_sample_is_lost_and_order_does_not_matter(monkeypatch):
    monkeypatch.setattr(pipeline, "MAX_AUGMENTED_IMAGES", 60)
    (template, images, queries), labels = make_case("faces"), ["large"] * 30 + ["small"] * 2
    fitted, model = copy.copy(template).fit(images[:32], labels), copy.copy(template)
    for start in (24, 0, 8, 16):
        model.teach(images[start : start + 8], labels[start : start + 8])
    table = model._state.samples
    assert model.n_stored_.tolist() == [30, 2]
    large, small = np.bincount(table.y, table.augmentation > 0)[table.class_order]
    assert (large, small) == (pytest.approx(46, abs=8), 14)
    assert_allclose(compute_outputs(model, queries), compute_outputs(fitted, queries), atol=1e-4)


def test_ignored_depth_and_masks_are_reported():
    (boxes, _), (balls, _) = make_views(35, [0], 2), make_views(35, [1], 2)
    with warnings.catch_warnings(action="error"):
        color = es.ObjectRecognizer().fit([frame.rgb for frame in boxes], "box")
        masked = es.ObjectRecognizer().fit(boxes, "box")
    with pytest.warns(UserWarning, match="The depth of these images is ignored"):
        color.teach(remove_masks(balls), "ball")
    with pytest.warns(UserWarning, match="Masks are ignored .* 'ball' have none"):
        masked.teach(remove_masks(balls), "ball")
    masked.teach(balls, "ball")
    with pytest.warns(UserWarning, match="Masks are ignored .* 'ball' have none"):
        masked.remove_samples([sample.id for sample in masked.samples_[-2:]])


def test_a_mask_alone_does_not_make_another_image_but_two_masks_do():
    (frame,), _ = make_views(35, [0], 1)
    model = es.ObjectRecognizer().fit([frame], "box")
    with pytest.raises(ValueError, match="already taught as 'box'"):
        model.teach(remove_masks([frame]), "other")
    background = es.Frame(frame.rgb, frame.depth, ~frame.mask, intrinsics=frame.intrinsics)
    assert model.teach([background], "table").n_stored_.tolist() == [1, 1]


def test_score_normalizes_labels_as_fit_does():
    images, labels = make_portraits(0, [0, 1])[0], ["mug "] * 5 + ["cafe\u0301"] * 5
    assert es.FaceRecognizer().fit(images, labels).score(images, labels) == 1
