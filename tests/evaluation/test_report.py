import re
from types import SimpleNamespace

import numpy as np
import pytest

from elmsight.core.frame import Frame
from elmsight.evaluation.page import check_replaceable
from elmsight.evaluation.report import write_report
from elmsight.evaluation.scoring import Evaluation


@pytest.fixture
def report_path(tmp_path):
    labels = np.array(["cup", "cup", "can", "alien"])
    images, confidence = [np.zeros((8, 8, 3), np.uint8)] * 4, np.array([0.02, 0.9, 0.8, 1e-5])
    result = Evaluation(images, labels, np.full(4, "cup"), confidence, labels == "alien", 0.5)
    write_report(tmp_path / "report.html", "title", SimpleNamespace(features_=None), result)
    return tmp_path / "report.html"


def test_classes_are_sorted_worst_first_with_a_rejected_unknown_class_last(report_path):
    page = report_path.read_text("utf-8")
    assert [
        row.split("<td>") for row in re.findall(r"<tr><td>([a-z].*?)\s*(?=<tr>|</table>)", page)
    ] == [
        ["can", "1", "0.0%", "100.0%", "0.0%", "cup (1)"],
        ["cup", "2", "50.0%", "0.0%", "50.0%", ""],
        ["alien", "1", "unknown class", "0.0%", "100.0%", ""],
    ]
    assert "1.1e-05 is the lowest" in page


def test_only_a_page_with_the_generator_tag_is_replaceable(report_path):
    check_replaceable(report_path)
    page = report_path.read_text("utf-8")
    report_path.write_text(re.sub(r'<meta name="generator".*', "", page), "utf-8")
    with pytest.raises(ValueError, match="is not a report"):
        check_replaceable(report_path)


def test_errors_and_rejected_known_images_are_shown_with_their_paths(tmp_path):
    labels, pixels = np.array(["cup", "cup", "can", "alien"]), np.zeros((8, 8, 3), np.uint8)
    names = [tmp_path / "test" / label / f"{i}.png" for i, label in enumerate(labels)]
    images, confidence = [Frame(pixels, name=str(n)) for n in names], np.array([0, 0.9, 0.8, 0])
    result = Evaluation(images, labels, np.full(4, "cup"), confidence, labels == "alien", 0.5)
    write_report(tmp_path / "report.html", "title", SimpleNamespace(features_=None), result)
    sections = (tmp_path / "report.html").read_text("utf-8").split("Rejected images of known")
    captions = [re.findall("<small>(.*?)</small>", section) for section in sections]
    assert captions == [["test/can/2.png"], ["test/cup/0.png"]]
