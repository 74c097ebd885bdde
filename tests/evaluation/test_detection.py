from fractions import Fraction

import numpy as np
import pytest
from locators import ScriptedLocator

from elmsight.core.annotation import Annotation
from elmsight.evaluation.detection import evaluate_detector

LEFT, MIDDLE, RIGHT = (0, 0, 10, 10), (20, 0, 30, 10), (40, 0, 50, 10)


def evaluate_image(annotations, candidates, classes=("cup",), threshold=None):
    model = ScriptedLocator(classes, {"image": candidates})
    return evaluate_detector(model, ["image"], [annotations], threshold)


def test_worked_example():
    annotations = [Annotation("cup", box) for box in (LEFT, MIDDLE, RIGHT)]
    # By rank: true, duplicate, false, true, true. Precision 1/1, 2/4 and 3/5 at each recall step.
    boxes = LEFT, LEFT, (60, 0, 70, 10), MIDDLE, RIGHT
    candidates = list(zip(["cup"] * 5, [0.9, 0.8, 0.7, 0.5, 0.2], boxes, strict=True))[::-1]
    expected = (1 + 3 / 5 + 3 / 5) / 3, 2 / 4, 2 / 3, 2, 2, 1
    assert evaluate_image(annotations, candidates).metrics == pytest.approx(expected)
    assert evaluate_image(annotations, candidates, threshold=0.85).metrics[1:3] == (1, 1 / 3)


@pytest.mark.parametrize(("box", "expected"), [((0, 0, 20, 10), 1), ((0, 0, 21, 10), 0)])
def test_iou_of_one_half_matches(box, expected):
    assert evaluate_image([Annotation("cup", LEFT)], [("cup", 1, box)]).metrics.recall == expected


def test_detection_takes_the_best_unmatched_annotation():
    annotations = [Annotation("cup", LEFT), Annotation("cup", (2, 0, 12, 10))]
    result = evaluate_image(annotations, [("cup", 0.9, LEFT), ("cup", 0.8, LEFT)])
    assert result.metrics == (1, 1, 1, 2, 0, 0)


def test_ignored_box_counts_neither_way_for_its_own_class():
    annotations = [Annotation("cup", LEFT), Annotation("cup", MIDDLE, ignore=True)]
    annotations.append(Annotation("cup", RIGHT, ignore=True))
    candidates = [("cup", 0.9, MIDDLE), ("cup", 0.8, MIDDLE), ("cup", 0.7, LEFT), ("tin", 1, RIGHT)]
    result = evaluate_image(annotations, candidates, ["cup", "tin"])
    assert result.class_metrics == {"cup": (1, 1, 1, 1, 0, 0), "tin": (None, 0, None, 0, 1, 0)}
    assert result.metrics == (1, 0.5, 1, 1, 1, 0)


def test_unknown_class_is_background_and_an_undetected_class_scores_zero():
    annotations = [Annotation("1", LEFT), Annotation(2, MIDDLE), Annotation("alien", RIGHT)]
    result = evaluate_image(annotations, [(1, 0.9, RIGHT), (1, 0.8, LEFT)], [1, 2])
    assert result.metrics == ((0.5 + 0) / 2, 0.5, 0.5, 1, 1, 1)
    assert result.unknown_counts == {"alien": 1}


def test_rates_are_undefined_without_boxes():
    assert evaluate_image([], []).metrics == (None, None, None, 0, 0, 0)


def count_reference(script, truth, label, threshold):
    """Match from scratch at one threshold, with sets of pixels. Return (true, false) counts."""

    def measure_iou(*boxes):
        a, b = ({(x, y) for x in range(*box[::2]) for y in range(*box[1::2])} for box in boxes)
        return Fraction(len(a & b), len(a | b))

    true_count = false_count = 0
    for name, annotations in truth.items():
        remaining = [a.box for a in annotations if a.label == label and not a.ignore]
        ignored = [a.box for a in annotations if a.label == label and a.ignore]
        for guess, confidence, box in sorted(script[name], key=lambda item: -item[1]):
            if guess == label and confidence >= threshold:
                if matches := [other for other in remaining if measure_iou(box, other) >= 0.5]:
                    remaining.remove(max(matches, key=lambda other: measure_iou(box, other)))
                    true_count += 1
                elif all(measure_iou(box, other) < 0.5 for other in ignored):
                    false_count += 1
    return true_count, false_count


@pytest.mark.parametrize("seed", range(5))
def test_metrics_equal_a_slow_reference(seed):
    rng = np.random.default_rng(seed)

    def draw_items():
        boxes = rng.integers(0, 4, (rng.integers(7), 4)) + np.array([0, 0, 6, 6])
        return [(str(rng.choice(["cup", "tin"])), tuple(box)) for box in boxes.tolist()]

    names = [str(index) for index in range(12)]
    truth = {
        n: [Annotation(*item, ignore=rng.random() < 0.2) for item in draw_items()] for n in names
    }
    # One decimal gives many equal confidences.
    script = {n: [(g, round(rng.random(), 1), box) for g, box in draw_items()] for n in names}
    result = evaluate_detector(ScriptedLocator(["cup", "tin"], script), names, list(truth.values()))
    scores = []
    for label in ("cup", "tin"):
        total = sum(a.label == label and not a.ignore for items in truth.values() for a in items)
        points = [count_reference(script, truth, label, step / 10) for step in range(11)]
        precisions = [
            max((true / (true + false) for true, false in points if true >= found), default=0)
            for found in range(1, total + 1)
        ]
        scores.append(sum(precisions) / total)
        true, false = points[5]
        expected = scores[-1], true / (true + false), true / total, true, false, total - true
        assert result.class_metrics[label] == pytest.approx(expected)
    assert 0 < result.metrics.average_precision == pytest.approx(np.mean(scores))
