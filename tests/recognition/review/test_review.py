import io
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from color_scenes import get_dense_model, render_training_scenes
from PIL import Image
from samples import make_portraits, make_views
from sklearn.kernel_ridge import KernelRidge

import elmsight as es
from elmsight.pictures.synthetic import render
from elmsight.recognition.review import held_out
from elmsight.recognition.review.feature_space import FeatureSpace
from elmsight.recognition.review.label_issues import find_label_issues
from elmsight.recognition.samples import NO_GROUP, SampleTable

FIXTURES = Path(__file__).parents[2] / "persistence/fixtures"


def reencode_image(rgb):
    Image.fromarray(rgb).save(buffer := io.BytesIO(), "JPEG", quality=95, subsampling=0)
    return np.asarray(Image.open(buffer))


def make_table(X, y):
    """Return a table whose sample `i` has the ID `i`, and its single block."""
    zeros, indices = np.zeros(len(y), bool), np.arange(len(y))
    table = SampleTable(
        np.unique(y),
        np.asarray(X, np.float32),
        1.0,
        np.asarray(y),
        indices.astype(np.uint64),
        indices,
        np.full(len(y), NO_GROUP),
        zeros,
        zeros,
        zeros.astype(np.int8),
        zeros,
    )
    return table, np.array([[0, table.n_features]])


def make_blobs(class_size, class_count=3):
    rng, y = np.random.default_rng(0), np.repeat(np.arange(class_count), class_size)
    return rng.normal(size=(class_count, 40))[y] + 0.7 * rng.normal(size=(len(y), 40)), y


def summarize_issues(X, y):
    return [
        (int(i.sample.id, 16), i.suggested_label, i.duplicate_of and int(i.duplicate_of.id, 16))
        for i in find_label_issues(*make_table(X, y))
    ]


@pytest.fixture(scope="module")
def images():
    return [render(kind, 0, 21 * i + 7, 30).rgb for kind in range(3) for i in range(8)]


def test_held_out_scores_equal_a_refit_without_the_cluster():
    X, y = make_blobs(8)
    space = FeatureSpace.from_samples(*make_table(X, y))
    clusters = np.split(np.random.default_rng(0).permutation(len(y)), [3, 5, *range(6, len(y))])
    scores = held_out.HeldOutRidge.fit(space, clusters).compute_scores(slice(None))
    vectors = space.get_vectors(slice(None)).astype(float)
    for cluster in clusters:
        reference = KernelRidge(held_out.ALPHA, kernel="rbf", gamma=held_out.GAMMA)
        reference.fit(np.delete(vectors, cluster, 0), np.delete(np.eye(3)[y], cluster, 0))
        np.testing.assert_allclose(scores[cluster], reference.predict(vectors[cluster]), atol=1e-3)


def test_clean_samples_have_no_issues():
    assert summarize_issues(*make_blobs(10)) == []


@pytest.mark.parametrize(("class_size", "class_count"), [(5, 2), (10, 3), (700, 2)])
def test_a_flipped_label_is_the_only_issue(class_size, class_count):
    X, y = make_blobs(class_size, class_count)
    y[2] = 1
    assert summarize_issues(X, y) == [(2, 0, None)]


def test_near_copies_of_a_mislabeled_image_do_not_support_its_label():
    X, y = make_blobs(10)
    y[2] = 1
    noise = 0.01 * np.random.default_rng(1).normal(size=(2, 40))
    issues = summarize_issues(np.vstack([X, X[2] + noise]), np.r_[y, 1, 1])
    assert issues[0] == (2, 0, None)
    assert sorted(issues[1:]) == [(30, None, 2), (31, None, 2)]


@pytest.mark.parametrize("wrong_label", [1, 3])
def test_a_near_copy_under_another_label_is_a_label_issue_even_if_it_is_first(wrong_label):
    X, y = make_blobs(10)
    assert summarize_issues(np.vstack([X[2] + 0.01, X]), np.r_[wrong_label, y]) == [(0, 0, 3)]


@pytest.mark.parametrize("speed", [0, 0.02])
def test_video_frames_are_not_duplicates(speed):
    rng, y = np.random.default_rng(0), np.repeat([0, 1], 100)
    motion = speed * np.arange(200)[:, None] % 2 * rng.normal(size=40)
    X = rng.normal(size=(2, 40))[y] + motion + 0.005 * rng.normal(size=(200, 40))
    assert summarize_issues(X, y) == []


@pytest.mark.parametrize("y", [[0], [0, 0], [0, 1], [0, 0, 0], [0, 1, 2], [0, 0, 1, 1]])
def test_a_few_samples_have_no_issues(y):
    assert summarize_issues(make_blobs(10)[0][10 * np.array(y) + range(len(y))], y) == []


def test_memory_is_not_quadratic():
    table, blocks = make_table(*make_blobs(4000))
    tracemalloc.start()
    find_label_issues(table, blocks)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 12_000**2 * 4 / 3


def test_issues_of_images_are_the_same_after_load(images, tmp_path):
    labels = ["ball"] + ["box"] * 7 + ["ball"] * 8 + ["can"] * 8
    resized = np.asarray(Image.fromarray(images[2]).resize((150, 150), Image.LANCZOS))
    model = es.ObjectRecognizer(random_state=0).fit([*images, resized], [*labels, "box"])
    issues, samples = model.find_label_issues(), model.samples_
    assert replace(issues[0], score=1) == es.LabelIssue(samples[0], "label", 1, "box", None)
    expected = es.LabelIssue(samples[-1], "duplicate", 0, None, samples[2])
    assert expected in [replace(issue, score=0) for issue in issues]
    es.save(model, tmp_path / "model.elm")
    assert es.load(tmp_path / "model.elm").find_label_issues() == issues


def test_faces_have_issues_and_similar_samples():
    portraits, labels = make_portraits(0)
    labels[0] = labels[5]
    model = es.FaceRecognizer(random_state=0).fit(portraits, labels)
    assert model.find_label_issues()[0].sample == model.samples_[0]
    assert model.find_similar(reencode_image(portraits[7]), 1)[0][0] == model.samples_[7]


def test_a_dense_model_has_issues_and_similar_samples():
    model, (scenes, annotations) = get_dense_model(), render_training_scenes(0)
    crop = scenes[1].crop(annotations[1][0].box)
    assert model.find_similar(crop)[0] == (model.samples_[1], pytest.approx(1, abs=1e-4))
    first = model.relabel_samples([model.samples_[1].id], "ball").find_label_issues()[0]
    assert (first.sample, first.suggested_label) == (model.samples_[1], "box")


@pytest.mark.parametrize("name", ["format-1-pictures/objects", "format-1-pictures/faces"])
def test_a_migrated_model_finds_a_wrong_label(name):
    model = es.load(FIXTURES / f"{name}.elm")
    sample = model.samples_[0]
    other_label = next(label for label in model.classes_.tolist() if label != sample.label)
    first = model.relabel_samples([sample.id], other_label).find_label_issues()[0]
    assert (first.sample.id, first.suggested_label) == (sample.id, sample.label)


def test_similarities_are_the_cosines_of_the_features():
    frames, labels = make_views(30, range(2), 4)
    frames = [es.Frame(frame.rgb) for frame in frames]
    model = es.ObjectRecognizer(random_state=0).fit(frames, labels)
    X = model.features_.transform(frames)  # its blocks have unit length
    cosines = X @ X[2] / (X[2] @ X[2])
    samples, similarities = zip(*model.find_similar(frames[2], count=99), strict=True)
    expected = dict(zip(model.samples_, cosines, strict=True))
    np.testing.assert_allclose(similarities, [expected[sample] for sample in samples], atol=1e-4)
    np.testing.assert_allclose(similarities, np.sort(cosines)[::-1], atol=1e-4)
    assert len(model.find_similar(frames[2])) == 5
    with pytest.raises(ValueError, match="count=0"):
        model.find_similar(frames[2], 0)
