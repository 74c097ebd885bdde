import numpy as np
import pytest

from elmsight.evaluation.scoring import Evaluation


def make_evaluation(confidence):
    """Three images of known classes, the last misclassified, and one of an unknown class."""
    labels = np.array(["cup", "cup", "can", "new"])
    return Evaluation([], labels, np.full(4, "cup"), np.array(confidence), labels == "new", 0.5)


@pytest.mark.parametrize(
    ("confidence", "expected"),
    [(1.23e-5, 1.3e-5), (0.3, 0.31), (0.0995, 0.1), (0, 1.1e-12), (1, 1)],
)
def test_suggested_threshold_rounds_up_to_two_significant_digits(confidence, expected):
    assert make_evaluation([0.02, 0.9, 0.9, confidence]).suggested_threshold == expected


@pytest.mark.parametrize(
    ("threshold", "expected"),
    [(0, (2 / 3, 1 / 3, 0, 1)), (0.6, (1 / 3, 1 / 3, 1 / 3, 0)), (1, (0, 0, 1, 0))],
)
def test_rates_count_known_and_unknown_classes_separately(threshold, expected):
    assert make_evaluation([0.02, 0.9, 0.6, 0.5]).compute_rates(threshold) == pytest.approx(
        expected
    )
