"""Teaching and forgetting: class sizes, masks, lighting and concurrent edits."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from samples import make_portraits, make_views

import elmsight as es
from elmsight.pictures.synthetic import render

KINDS = pytest.mark.parametrize(
    ("kind", "make"), [(es.ObjectRecognizer, make_views), (es.FaceRecognizer, make_portraits)]
)


def remove_masks(frames):
    return [es.Frame(frame.rgb, frame.depth, intrinsics=frame.intrinsics) for frame in frames]


def test_one_image_with_depth_among_many_without_is_never_passed_over():
    frames, labels = make_views(35, [0, 1], count=30)
    with pytest.raises(ValueError, match="has no depth"):
        es.ObjectRecognizer(random_state=0).fit([f.rgb for f in frames[1:]] + frames[:1], labels)


@KINDS
def test_after_forget_the_file_is_that_of_a_model_that_never_knew(kind, make, tmp_path):
    es.save(kind(random_state=0).fit(*make(35, [3, 0, 2])).forget("cone"), tmp_path / "forgot")
    es.save(kind(random_state=0).fit(*make(35, [0, 2])), tmp_path / "never")
    assert (tmp_path / "forgot").read_bytes() == (tmp_path / "never").read_bytes()


@pytest.mark.filterwarnings("ignore:Masks are ignored")
def test_a_class_without_masks_is_not_recognized_by_the_absence_of_a_mask():
    (mqueries, labels), (other, _) = make_views(35, [0, 1]), make_views(35, [2])
    model = es.ObjectRecognizer(random_state=0).fit(mqueries, labels)
    queries, expected = make_views(45, range(3))
    assert model.identify(queries) != model.identify(remove_masks(queries))
    model.teach(remove_masks(other), "can")
    assert model.identify(queries) == model.identify(remove_masks(queries))
    assert model.score(remove_masks(queries), expected) == 1


def test_a_small_class_holds_its_own_beside_a_large_one():
    def render_views(instance, count, elevation):
        return remove_masks(
            [render(0, instance, 360 * i / count, elevation, 48) for i in range(count)]
        )

    large = [frame for instance in range(1, 11) for frame in render_views(instance, 10, 35)]
    model = es.ObjectRecognizer(random_state=0).fit(
        render_views(0, 3, 35) + large, [0] * 3 + [1] * 100
    )
    assert model.score(render_views(0, 10, 45), [0] * 10) >= 0.9
    assert model.score(render_views(4, 7, 45), [1] * 7) == 1


@pytest.mark.parametrize("exposure", [0.7, 1.4])
def test_another_exposure_gets_the_same_names(exposure):
    def render_views(elevation, gain):
        frames = [render(1, i // 6, 60 * i + elevation, elevation, 48) for i in range(24)]
        return [(frame.rgb * (0.7 * gain)).astype(np.uint8) for frame in frames], np.arange(24) // 6

    assert (
        es.ObjectRecognizer(random_state=0)
        .fit(*render_views(35, 1))
        .score(*render_views(40, exposure))
        == 1
    )


@KINDS
def test_one_class_is_a_model(kind, make, tmp_path):
    es.save(kind(random_state=0).fit(make(35, [1])[0], "mine"), tmp_path / "one.elm")
    model = es.load(tmp_path / "one.elm")
    assert {result.label for result in model.identify(make(40, [1])[0])} == {"mine"}
    assert {result.label for result in model.identify(make(40, [0, 2, 3])[0])} == {None}
    with pytest.raises(ValueError, match="every sample"):
        model.forget("mine")


def test_every_change_from_eight_threads_holds():
    model = es.FaceRecognizer().fit(
        make_portraits(0, [0])[0] + make_portraits(0, [1])[0], [98] * 5 + [99] * 5
    )

    def edit_model(number):
        return model.teach(make_portraits(number, [2])[0], number) if number else model.forget(99)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(edit_model, [1, 2, 3, 0, 4, 5, 6, 7]))
    assert model.classes_.tolist() == [1, 2, 3, 4, 5, 6, 7, 98]


def test_eight_threads_may_start_a_model_together():
    model = es.FaceRecognizer()
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda number: model.teach(make_portraits(number, [0])[0], number), range(8)))
    assert model.n_stored_.tolist() == [5] * 8


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_the_held_out_figures_show_a_mislabeled_image(preset):
    images, labels = make_portraits(0)
    labels[4] = "ball"
    figures = es.FaceRecognizer(preset, 0).fit(images[::-1], labels[::-1]).validation_
    assert figures.confusions[0] == ("ball", "box", 1)
    assert figures.right + figures.wrong + figures.unknown == pytest.approx(1)
    assert es.FaceRecognizer(preset).fit(images[::5], labels[::5]).validation_ is None
