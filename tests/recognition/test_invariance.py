"""What augmentation makes a recognizer ignore, and what it must not."""

import numpy as np
import pytest
from PIL import Image, ImageDraw
from samples import make_views

import elmsight as es
from elmsight.pictures.synthetic import render
from elmsight.recognition.head.screening import drop_confusing_augmentations

ARROW = np.array([(-24, -5), (4, -5), (4, -16), (24, 0), (4, 16), (4, 5), (-24, 5)])


def draw_arrows(seed, count, directions=(-1, 1), levels=(40, 40)):
    rng, images = np.random.default_rng(seed), []
    for direction, level in zip(directions, levels, strict=True):
        for _ in range(count):
            image = Image.new("RGB", (64, 64), tuple(rng.integers(190, 230, 3)))
            points = ARROW * (direction, 1) * rng.uniform(0.9, 1.1) + rng.uniform(29, 35, 2)
            ImageDraw.Draw(image).polygon(points.ravel().tolist(), (level, level, 2 * level))
            images.append(image)
    return images, ["first"] * count + ["second"] * count


def list_retained_variants(model):
    state = model._state
    table = drop_confusing_augmentations(state.samples, state.components.pipeline.blocks)
    return [np.unique(table.augmentation[table.y == index]).tolist() for index in (0, 1)]


def compute_accept_rate(model, images, labels):
    return np.mean([each.label for each in model.identify(images)] == np.array(labels))


@pytest.mark.parametrize("count", [3, 10])
def test_mirror_images_are_two_classes(count):
    model = es.ObjectRecognizer(random_state=0).fit(*draw_arrows(0, count))
    assert count < 10 or list_retained_variants(model) == [[0, 1, 2], [0, 1, 2]]
    assert compute_accept_rate(model, *draw_arrows(1, 10)) >= 0.9


def test_a_mirror_image_can_be_taught_as_background():
    (images, _), (queries, _) = draw_arrows(0, 10), draw_arrows(1, 10)
    model = es.ObjectRecognizer(random_state=0).fit(images, ["left"] * 10 + [None] * 10)
    assert compute_accept_rate(model, queries, ["left"] * 10 + [None] * 10) >= 0.9


def test_mirroring_stays_where_it_imitates_no_class():
    model = es.ObjectRecognizer(random_state=0).fit(*make_views(35, [0, 2], 4))
    assert list_retained_variants(model) == [[0, 1, 2, 3, 4]] * 2


def test_an_object_with_a_mask_is_named_on_another_background():
    def render_views(elevation, colors=None):
        frames = [render(1, i // 4, 90 * i + elevation, elevation, 48) for i in range(16)]
        if colors is None:
            return [es.Frame(frame.rgb, mask=frame.mask) for frame in frames]
        return [np.where(f.mask[..., None], f.rgb, c) for f, c in zip(frames, colors, strict=True)]

    labels, colors = np.arange(16) // 4, np.random.default_rng(0).integers(256, size=(16, 3))
    model = es.ObjectRecognizer(random_state=0).fit(render_views(35), labels)
    assert model.score(render_views(40, np.uint8(colors)), labels) > 0.9
