import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from samples import make_portraits, make_views
from skimage.data import astronaut
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from sklearn.preprocessing import FunctionTransformer

import elmsight as es
from elmsight.features.ldelm.paper_filters import PaperFilters
from elmsight.papers.face_protocols import split_per_person


@pytest.fixture(scope="module")
def objects():
    return es.ObjectRecognizer(random_state=0).fit(*make_views(35))


@pytest.fixture(params=["objects", "objects, paper-fast", "faces", "faces, paper"])
def case(request, monkeypatch):
    """An unfitted recognizer, and what makes its images from a setting and some classes."""
    monkeypatch.setattr(PaperFilters, "n_patches", 1500)
    monkeypatch.setattr("elmsight.features.ldelm.paper_filters.LAYERS", (30, 200, 30))
    kind, _, preset = request.param.partition(", ")
    if kind == "objects":
        return es.ObjectRecognizer(preset or "default", 0), make_views
    return es.FaceRecognizer(preset or "default", 0), make_portraits


def test_it_names_new_views_the_same_way_for_the_same_seed(case):
    model, make = case
    images, labels = make(45)
    probabilities = model.fit(*make(35)).predict_proba(images)
    assert_array_equal(model.classes_[probabilities.argmax(1)], labels)
    assert [result.guess for result in model.identify(images)] == model.predict(images).tolist()
    assert_allclose(probabilities.sum(1), 1)
    assert_array_equal(clone(model).fit(*make(35)).predict_proba(images), probabilities)


def test_a_reloaded_model_is_identical_and_can_be_edited(case, tmp_path):
    model, make = case
    images, labels = make(45)
    es.save(model.fit(*make(35, [0, 1, 2])), path := tmp_path / "model.elm")
    loaded = es.load(path)
    assert loaded.identify(images) == model.identify(images)
    assert_array_equal(loaded.predict_proba(images), model.predict_proba(images))
    assert loaded.teach(make(35, [3])[0], "cone").score(images, labels) == 1
    es.save(loaded.forget("ball"), path)
    assert b'"ball"' not in path.read_bytes().replace(b"\\", b"")
    assert es.load(path).n_stored_.sum() == len(make(35, [0, 2, 3])[0])
    assert_array_equal(es.load(path).predict(images) == labels, labels != "ball")


@pytest.mark.parametrize("known", [[0, 1], [0, 1, 2]])
def test_unknowns_are_unknown_with_few_classes(known):
    for model, make in (
        (es.ObjectRecognizer(random_state=0), make_views),
        (es.FaceRecognizer(), make_portraits),
    ):
        model.fit(*make(35, known))
        images, labels = make(40, known)
        assert [result.label for result in model.identify(images)] == labels.tolist()
        unknowns = make(40, [3])[0]
        assert {result.label for result in model.identify(unknowns)} == {None}
        assert None not in {result.label for result in model.identify(unknowns, threshold=0)}
        model.teach(*make(35, [3]))
        assert {result.label for result in model.identify(unknowns)} == {"cone"}


def test_blanks_and_noise_are_unknown(objects):
    noise = np.random.default_rng(0).integers(0, 255, (60, 60, 3), np.uint8)
    frames = [es.Frame(rgb, np.full((60, 60), 0.8)) for rgb in (noise, 0 * noise, 0 * noise + 200)]
    for model in (objects, es.FaceRecognizer().fit(*make_portraits(0))):
        assert [result.label for result in model.identify(frames)] == [None] * 3


def test_one_image_a_class(case):
    model, make = case
    images, labels = make(35)
    firsts = np.unique(labels, return_index=True)[1]
    chosen = [images[i] for i in firsts]
    results = model.fit(chosen, labels[firsts]).identify(chosen)
    assert [result.label for result in results] == labels[firsts].tolist()


def test_frames_without_a_mask_train_and_predict(objects):
    frames, labels = make_views(35)
    bare = [es.Frame(frame.rgb, frame.depth) for frame in frames]
    assert objects.score(bare, labels) == 1
    mixed = [bare[i] if i % 5 == 0 else frames[i] for i in range(len(frames))]
    assert es.ObjectRecognizer(random_state=0).fit(mixed, labels).score(*make_views(45)) == 1


@pytest.mark.parametrize(
    "convert", [lambda f: f.rgb, lambda f: f.grey, lambda f: es.Frame(depth=f.depth)]
)
def test_color_gray_or_depth_alone(convert):
    (train, labels), (test, truth) = make_views(35), make_views(40)
    model = es.ObjectRecognizer(random_state=0).fit(map(convert, train), labels)
    assert model.score(map(convert, test), truth) > 0.95


def test_a_useless_modality_does_not_hurt():
    rng = np.random.default_rng(0)
    (train, labels), (test, truth) = make_views(35), make_views(40)
    train, test = (
        [es.Frame(rng.integers(0, 255, f.rgb.shape, np.uint8), f.depth) for f in part]
        for part in (train, test)
    )
    assert es.ObjectRecognizer(random_state=0).fit(train, labels).score(test, truth) > 0.95


def test_features_of_the_users_own_are_handed_back_on_load(tmp_path):
    own = FunctionTransformer(lambda frames: np.array([f.rgb[f.mask].mean(0) for f in frames]))
    model = es.ObjectRecognizer(features=own).fit(*make_views(35))
    images, labels = make_views(45)
    assert model.score(images, labels) == 1
    es.save(model, path := tmp_path / "head.elm")
    assert es.load(path, features=own).identify(images) == model.identify(images)
    with pytest.raises(ValueError, match="features=your_transformer"):
        es.load(path)
    with pytest.raises(ValueError, match="6400 columns"):
        es.load(path, features=es.LBPFeatures()).predict(images)


def test_a_photo_as_a_path_an_array_and_turned_by_exif(tmp_path):
    images, labels = make_views(35)
    model = es.ObjectRecognizer(random_state=0).fit([frame.rgb for frame in images], labels)
    photo, tag = Image.fromarray(images[0].rgb), Image.Exif()
    tag[0x0112] = 6
    photo.save(tmp_path / "a.png")
    photo.rotate(90).save(tmp_path / "b.JPG", exif=tag, quality=100, subsampling=0)
    array, path, turned = model.identify([images[0].rgb, tmp_path / "a.png", tmp_path / "b.JPG"])
    assert path == array
    assert (turned.label, turned.confidence) == (
        array.label,
        pytest.approx(array.confidence, abs=0.01),
    )


def test_eight_threads_get_the_single_threaded_results(objects):
    images = make_views(45)[0]
    with ThreadPoolExecutor(8) as pool:
        together = np.vstack(list(pool.map(objects.predict_proba, images)))
    assert_allclose(together, objects.predict_proba(images), atol=1e-4)


def test_predicting_changes_nothing(case, tmp_path):
    model, make = case
    es.save(model.fit(*make(35, [0, 1])), tmp_path / "model.elm")
    for one in (model, es.load(tmp_path / "model.elm")):
        before = pickle.dumps(one)
        one.identify(make(45, [0])[0])
        assert pickle.dumps(one) == before


def test_own_features_get_frames_whatever_was_given(turntable):
    kinds = set()

    def extract_mean_color(frames):
        kinds.update(map(type, frames))
        return np.array([frame.rgb.mean((0, 1)) for frame in frames])

    images, labels, groups = es.read_folder(turntable)
    model = es.ObjectRecognizer(features=FunctionTransformer(extract_mean_color))
    model.fit(images, labels, groups).teach([str(images[0])], labels[0])
    assert model.predict([images[0].read().rgb]) == labels[0]
    assert kinds == {es.Frame}


@pytest.mark.parametrize("size", [1e17, 1e-25])
def test_own_features_whose_squares_do_not_fit_are_refused(size):
    own = FunctionTransformer(lambda frames: [size * frame.rgb.mean((0, 1)) for frame in frames])
    with pytest.raises(ValueError, match="scale them"):
        es.ObjectRecognizer(features=own).fit(*make_views(35, [0, 1], 2))


def test_it_works_in_scikit_learn():
    images, labels = make_portraits(0)
    assert es.FaceRecognizer().fit(X=images, y=labels).score(X=images, y=labels) == 1
    assert cross_val_score(es.FaceRecognizer(), *make_portraits(0), cv=2).min() == 1


def test_faces_are_cut_from_photos_to_train_teach_and_predict():
    photo = astronaut()[:256, 100:356]
    other = np.ascontiguousarray(photo[:, ::-1, ::-1])
    model = es.FaceRecognizer().fit([photo, other], ["eileen", "other"], locate=True)
    assert model.teach([photo], "eileen").predict([photo, other]).tolist() == ["eileen", "other"]
    (sighting,) = model.locate(photo)
    left, top, right, bottom = sighting.box
    assert (sighting.label, sighting.mask) == ("eileen", None)
    assert left < 125 < right
    assert top < 120 < bottom
    assert model.locate(0 * photo) == []
    with pytest.raises(ValueError, match=r"No face was found in .* \(number 2\)"):
        model.teach([photo, 0 * photo], "eileen")


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda m, f: m.predict(f[0].rgb), "has no depth"),
        (lambda m, f: m.teach(f[0].rgb, "new"), "has no depth"),
        (lambda m, f: m.fit([f[0], f[1].rgb], [0, 1]), "has no depth"),
        (lambda m, f: m.fit(f[:2], [None, None]), "Every label is None"),
        (lambda m, f: m.fit(f[:2], ["a", np.nan]), "Unknown label type: nan"),
        (lambda m, f: m.fit(f[:2], [1, np.nan]), "Unknown label type: nan"),
        (lambda m, f: m.fit(f[:2], ["a", 1]), "all strings or all integers"),
        (lambda m, f: m.fit(f[:2], [0.5, 1]), "Unknown label type: 0.5"),
        (lambda m, f: m.fit(f[:1] * 4097, range(4097)), "limit of 4096"),
        (lambda m, f: m.fit(f, ["a", "b"]), "32 images but 2 labels"),
        (lambda m, f: m.fit([], []), "no images"),
        (lambda m, f: m.teach(f, 7), "string and number"),
        (lambda m, f: m.forget("cat"), "no class 'cat'"),
        (lambda m, f: m.identify(f, threshold=2), "from 0 to 1"),
        (lambda m, f: m.set_params(preset="best").fit(f, range(32)), "preset='best'"),
    ],
)
def test_a_mistake_is_named_and_leaves_the_model_whole(objects, call, words):
    model, frames = copy.copy(objects), make_views(45)[0]
    with pytest.raises(ValueError, match=words):
        call(model, frames)
    assert model.identify(frames) == objects.identify(frames)


def test_real_faces(data):
    images, labels, _ = es.read_folder(data / "orl")
    train, test = split_per_person(labels, 100)
    assert (
        es.FaceRecognizer().fit(images[train], labels[train]).score(images[test], labels[test])
        >= 0.99
    )


def test_real_scenes_give_masks_and_positions(data, objects):
    sightings = objects.locate(data / "scenes/table_1_17.png")
    assert len(sightings) >= 4
    for sighting in sightings:
        left, top, right, bottom = sighting.box
        assert sighting.mask.sum() == sighting.mask[top:bottom, left:right].sum() > 0
        assert 0.4 < sighting.position[2] < 2.5


@pytest.mark.parametrize(
    ("recognizer", "preset", "features"),
    [
        (es.ObjectRecognizer, "default", es.LDELMFeatures()),
        (es.FaceRecognizer, "paper", es.LBPFeatures()),
    ],
)
def test_naming_a_presets_own_features_changes_nothing(recognizer, preset, features):
    data, queries = make_views(35, [0, 1], 2), make_views(45, count=2)[0]
    named, default = (recognizer(preset, 0, each).fit(*data) for each in (features, None))
    assert named.identify(queries) == default.identify(queries)
