"""Color scenes of rendered solids, with boxes from the depth that is then dropped."""

from functools import cache

import elmsight as es
from elmsight.core.annotation import compute_iou
from elmsight.pictures.synthetic import render_scene

LABELS = "box", "ball", "can"
TEST_SOLIDS = (0, -0.2, 0.05, 25), (1, 0.01, -0.08, 100)


@cache
def render_annotated(*solids):
    """Return a frame without depth and its annotations. `solids` are ordered left to right."""
    frame = render_scene(solids, width=320)
    boxes = sorted(region.box for region in es.find_objects(frame))
    labels = [LABELS[solid[0]] for solid in solids]
    return es.Frame(frame.rgb), [es.Annotation(*pair) for pair in zip(labels, boxes, strict=True)]


def render_training_scenes(*categories):
    """Return four scenes of each category at the table's center, and their annotation lists."""
    pairs = [render_annotated((kind, 0, 0, 70 * i + 10)) for kind in categories for i in range(4)]
    return tuple(map(list, zip(*pairs, strict=True)))


@cache
def _fit_model():
    return es.ObjectRecognizer(random_state=0).fit(*render_training_scenes(0, 1))


def get_dense_model():
    """Return a model of boxes and balls, which the caller may edit."""
    model = es.ObjectRecognizer(random_state=0)
    model._state = _fit_model()._state
    return model


def assert_found(sightings, annotations):
    assert sorted(each.label for each in sightings) == sorted(each.label for each in annotations)
    iou = compute_iou([each.box for each in sightings], [each.box for each in annotations])
    assert iou.max(0).min() > 0.5
    assert [annotations[i].label for i in iou.argmax(1)] == [each.label for each in sightings]
