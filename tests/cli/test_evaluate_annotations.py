import re

import pytest
from exports import CUP, TIN, format_coco, format_voc, write_files
from locators import ScriptedLocator

from elmsight.core.annotation import Annotation
from elmsight.evaluation.detection_report import MAX_BOXES_PER_OUTCOME, MAX_THUMBNAILS

EMPTY_BOX = (150, 0, 190, 30)


@pytest.fixture
def evaluate(run, tmp_path, monkeypatch):
    """Write `files`, and run `evaluate` on them with a model that returns `script`."""

    def run_evaluate(files, script, *options, classes=("cup", "tin"), path=".", status=0):
        model = ScriptedLocator(classes, script)
        monkeypatch.setattr("elmsight.persistence.model_store.load_recognizer", lambda *_: model)
        data_path = write_files(tmp_path / "data", files) / path
        return run("evaluate", "model.elm", data_path, *options, status=status)

    return run_evaluate


FILES = {
    "train/a.jpg": None,
    "train/a.xml": format_voc(),
    "test/a.jpg": None,
    "test/a.xml": format_voc(CUP, TIN, Annotation("pen", (0, 60, 40, 70))),
    "test/b.jpg": None,
    "test/b.xml": format_voc(),
}
SCRIPT = {
    "a.jpg": [("cup", 0.8, CUP.box), ("tin", 0.3, TIN.box)],
    "b.jpg": [("cup", 0.9, EMPTY_BOX)],
}


def test_metrics_of_the_test_split_are_printed(evaluate):
    output = evaluate(FILES, SCRIPT)
    assert output.out.splitlines() == [
        "Mean average precision 75.0% at IoU 0.5, on 2 images.",
        "At threshold 0.5: precision 50.0%, recall 50.0%.",
        "",
        "Average precision  Precision  Recall  Found  False  Missed  Class",
        "            50.0%      50.0%  100.0%      1      1       0  cup",
        "           100.0%        n/a    0.0%      0      0       1  tin",
    ]
    assert "not trained on 1 of these classes, such as pen" in output.err


def test_json_and_threshold(evaluate):
    keys = "average_precision precision recall true_positives false_positives false_negatives"
    rows = (0.75, 2 / 3, 1, 2, 1, 0), (0.5, 0.5, 1, 1, 1, 0), (1, 1, 1, 1, 0, 0)
    total, cup, tin = (dict(zip(keys.split(), row, strict=True)) for row in rows)
    expected = total | {"images": 2, "threshold": 0.2, "classes": {"cup": cup, "tin": tin}}
    records = evaluate(FILES, SCRIPT, "--json", "--threshold", 0.2).records
    assert records == [expected | {"unknown_classes": {"pen": 1}}]


def test_data_may_be_one_annotation_file(evaluate):
    files = {"a.jpg": None, "boxes.json": format_coco({"a.jpg": [CUP]})}
    assert evaluate(files, SCRIPT, "--json", path="boxes.json").records[0]["recall"] == 1


def test_invalid_input_is_an_error(evaluate):
    assert "--by-instance" in evaluate(FILES, SCRIPT, "--by-instance", status=1).err
    output = evaluate({"test/c.xml": format_voc(CUP)}, SCRIPT, status=1)
    assert re.fullmatch(r"elmsight: .*c\.xml refers to the image c\.\*.*\n", output.err)


def test_report_draws_misses_and_false_positives(evaluate, tmp_path):
    for _ in range(2):  # a report may replace a report
        evaluate(FILES, SCRIPT, "--report", path := tmp_path / "report.html")
    pattern = r'<title>([^<]*)</title><rect x="(\d+)" y="(\d+)" width="(\d+)" height="(\d+)"'
    assert re.findall(pattern, path.read_text("utf-8")) == [
        ("found: cup 0.80", "20", "10", "40", "40"),
        ("missed: tin", "100", "40", "100", "60"),
        ("false: cup 0.90", "150", "0", "40", "30"),
    ]


def test_report_is_bounded_and_text_is_escaped(evaluate, tmp_path):
    label, names = "<b>R&D\x1b", [f"R&D {index}.jpg" for index in range(MAX_THUMBNAILS + 2)]
    files = dict.fromkeys(names) | {"boxes.json": format_coco({name: [] for name in names})}
    script = {name: [(label, 0.9, EMPTY_BOX)] * (30 + index) for index, name in enumerate(names)}
    output = evaluate(files, script, "--report", path := tmp_path / "report.html", classes=[label])
    page = path.read_text("utf-8")
    assert page.count("<image ") == MAX_THUMBNAILS
    assert page.count("<rect ") == MAX_THUMBNAILS * MAX_BOXES_PER_OUTCOME
    assert re.findall(r"R&amp;D (\d+)\.jpg</small>", page)[0] == str(len(names) - 1)
    assert "&lt;b&gt;R&amp;D\\x1b" in page
    assert "R&D" not in page
    assert "\x1b" not in page + output.out
