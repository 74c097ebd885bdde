import numpy as np
from scipy import ndimage

from elmsight.core.annotation import compute_iou
from elmsight.detection.dense.proposals import _bound_components, propose_boxes
from elmsight.detection.dense.rating import BoxRater, select_boxes

SHAPES = np.array([[0, 8, 12.0]])


def make_rater(*boxes):
    maps = np.zeros((1, 40, 60), np.float32)
    for left, top, right, bottom in boxes:
        maps[0, top:bottom, left:right] = 0.8
    return BoxRater(maps, SHAPES)


def test_components_equal_those_of_scipy():
    planes = ndimage.gaussian_filter(np.random.default_rng(0).random((2, 40, 60), "f4"), (0, 1, 1))
    levels = np.array([0.5, 0.56], np.float32)
    expected = [
        [columns.start, rows.start, columns.stop, rows.stop, index]
        for index, plane in enumerate(planes)
        for level in levels
        for rows, columns in ndimage.find_objects(ndimage.label(plane > level)[0])
        if min(plane[rows, columns].shape) >= 3
    ]
    assert len(expected) > 20
    assert _bound_components(planes, levels).tolist() == expected


def test_exact_box_is_proposed_and_rated_best():
    rater = make_rater(box := (21, 9, 29, 21))
    boxes = propose_boxes(rater, SHAPES)
    assert tuple(boxes[rater.rate_boxes(boxes).argmax(), :4]) == box


def test_anchors_split_a_component_of_two_objects():
    pair = (20, 9, 28, 21), (28, 11, 36, 23)
    assert compute_iou(pair, propose_boxes(make_rater(*pair), SHAPES)[:, :4]).max(1).min() > 0.55


def test_empty_map_has_no_proposal():
    assert propose_boxes(make_rater(), SHAPES).shape == (0, 5)


def test_weaker_object_is_selected_before_a_second_box_of_a_stronger_one():
    boxes = np.array([(0, 0, 10, 10), (0, 0, 10, 9), (0, 0, 10, 6), (20, 0, 30, 10)], float)
    logits = np.array([3, 2.9, 2.5, 1.5])
    assert select_boxes(boxes, logits, 0.7, 4, 4, 0.0).tolist() == [0, 3, 2]
    assert select_boxes(boxes, logits, 0.7, 1, 4, 1.0).tolist() == [0, 3]
