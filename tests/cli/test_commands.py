import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from skimage.data import astronaut

import elmsight as es

ELMSIGHT = Path(sys.executable).with_name("elmsight")


def test_demo_reports_accuracy_on_synthetic_data(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = run("demo").out
    assert "synthetic" in text
    assert float(text.split("45 degrees: ")[1].split("%")[0]) > 95
    assert "without depth: ball, box, can." in text
    assert (tmp_path / "elmsight-demo-located.png").exists()


def test_progress_bars_are_shown_on_a_terminal(run, turntable, tmp_path, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    result = run("train", turntable, "-o", tmp_path / "model.elm")
    assert "Features" in result.err
    assert result.out == ""


def test_help_imports_no_numerical_library():
    script = (
        "import sys; from elmsight.cli import app; app(['--help'], standalone_mode=False); "
        "print({'numpy', 'sklearn', 'numba'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).endswith("\nset()\n")


def test_predict_matches_the_library_and_continues_after_a_bad_file(run, model, turntable):
    (bad := model.with_name("bad.png")).write_text("not an image")
    files = sorted(turntable.glob("ball/ball_1/*_1_1_1_*"))  # color, depth and mask of one frame
    result = run(
        "predict", model, bad, *files, turntable / "can", "missing.png", "--json", status=1
    )
    assert [record["label"] for record in result.records] == ["ball"] + ["can"] * 24
    confidence = pytest.approx(es.load(model).identify(files[0])[0].confidence, abs=1e-4)
    assert result.records[0] == {
        "path": str(files[0]),
        "label": "ball",
        "confidence": confidence,
        "box": None,
        "guess": "ball",
    }
    assert str(bad) in result.err
    assert "missing.png" in result.err
    assert result.err.count("\n") == 2
    _, label, _, guess = run("predict", model, files[0], "--threshold", 1).out.split("\t")
    assert (label, guess) == ("unknown", "ball\n")


def test_class_named_unknown_is_distinct_from_a_rejection(run, turntable, tmp_path):
    shutil.copytree(turntable / "ball", tmp_path / "set/Unknown")
    stderr = run("train", tmp_path / "set", "-o", tmp_path / "m.elm").err
    assert "Learned 1 class from 24 images" in stderr
    lines = run("predict", tmp_path / "m.elm", turntable / "ball", turntable / "box").out
    labels = [line.split("\t")[1] for line in lines.splitlines()]
    assert labels == ['"Unknown"'] * 24 + ["unknown"] * 24


def test_train_prints_cross_validation_rates_and_confusions(run, turntable, tmp_path):
    for name, source in (("ball", "ball/ball_1"), ("can", "can/can_1"), ("tin", "can/can_1")):
        shutil.copytree(turntable / source, tmp_path / "set" / name)
    for path in (tmp_path / "set/tin").glob("*_crop.png"):  # nearly the same images as "can"
        Image.open(path).point(lambda level: level ^ 1).save(path)
    stderr = run("train", tmp_path / "set", "-o", tmp_path / "m.elm").err
    validation = (
        es.ObjectRecognizer(random_state=0).fit(*es.read_folder(tmp_path / "set")).validation_
    )
    assert f"Cross-validation on 36 images: correct accept rate {validation.right:.1%}" in stderr
    assert "can with tin" in stderr or "tin with can" in stderr
    assert "ball with" not in stderr


def test_evaluate_matches_predict_and_suggests_a_threshold(run, turntable, tmp_path):
    for name in ("ball", "box"):
        shutil.copytree(turntable / name / f"{name}_1", tmp_path / "set" / name)
    run("train", tmp_path / "set", "-o", model := tmp_path / "m.elm")

    def check_summary(*options):
        records = run("predict", model, turntable, "--json", *options).records
        pairs = [(Path(record["path"]).parts[-3], record["label"]) for record in records]
        known = [(true_label, label) for true_label, label in pairs if true_label != "can"]
        summary = json.loads(run("evaluate", model, turntable, "--json", *options).out)
        assert [summary[key] for key in ("right", "wrong", "unknown_rate", "strangers_named")] == [
            np.mean([label == true_label for true_label, label in known]),
            np.mean([label not in (true_label, None) for true_label, label in known]),
            np.mean([label is None for _, label in known]),
            np.mean([label is not None for true_label, label in pairs if true_label == "can"]),
        ]
        return summary

    suggested = check_summary()["suggested_threshold"]
    assert check_summary("--threshold", suggested)["strangers_named"] <= 0.05
    assert suggested < 0.01  # the unknown class is far from the known ones
    assert f"--threshold {suggested:g}," in run("evaluate", model, turntable).out


def test_instance_model_is_evaluated_by_instance(run, turntable, tmp_path):
    run("train", turntable, "-o", tmp_path / "m.elm", "--by-instance")
    summary = json.loads(run("evaluate", tmp_path / "m.elm", turntable, "--json").out)
    assert (summary["accuracy"], summary["pictures"], summary["strangers"]) == (1, 72, 0)
    assert json.loads(run("info", tmp_path / "m.elm", "--json").out)["classes"]["can_2"] == 12


def test_labels_are_escaped_in_the_report_and_the_terminal(run, model, turntable, tmp_path):
    name = "<b onload=x>[red]\x1b[2J"
    shutil.copytree(turntable / "ball", tmp_path / "set/ball")
    shutil.copytree(turntable / "can", tmp_path / "set" / name)
    result = run("evaluate", model, tmp_path / "set", "--report", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "Unknown classes, 24 images: false accept rate 100.0%" in result.out
    assert "[red]\\x1b[2J" in result.err
    assert "<b onload" not in page
    assert "&lt;b onload" in page
    assert "http" not in page[:3000]
    assert page.count("data:image/png") == 24 + 4


def test_concurrent_edits_are_all_saved(run, model, turntable):
    run("forget", model, "can")
    changes = (
        ["teach", model, "cup", turntable / "can/can_1"],
        ["teach", model, "mug", turntable / "can/can_2"],
        ["forget", model, "box"],
    )
    processes = [subprocess.Popen([ELMSIGHT, *change]) for change in changes]
    assert [process.wait() for process in processes] == [0] * 3
    run("teach", model, "cup", turntable / "can/can_1")
    assert "classes: ball (24), cup (12), mug (12)" in run("info", model).out


def test_photos_are_cropped_located_and_annotated(run, tmp_path):
    photo = astronaut()[:256, 100:356]
    for name, pixels in (("Zoë B", photo), ("other", photo[:, ::-1, ::-1])):
        (tmp_path / "set" / name).mkdir(parents=True)
        Image.fromarray(pixels).save(tmp_path / "set" / name / "photo.PNG")
    run("train", tmp_path / "set", "-o", tmp_path / "m.elm", "--faces", "--locate")
    result = run("predict", tmp_path / "m.elm", tmp_path / "set", "--json", "--annotate", tmp_path)
    boxes = {record["label"]: record["box"] for record in result.records}
    assert set(boxes) == {"Zoë B", "other"}
    annotated = [np.array(Image.open(path)) for path in tmp_path.glob("photo-located*.png")]
    left, _, _, bottom = boxes["Zoë B"]
    assert len(annotated) == 2
    assert [0, 0x75, 0x4A] in [image[bottom - 1, left].tolist() for image in annotated]


def test_depth_unit_is_passed_to_the_reader(run, model, turntable, tmp_path):
    color_path = min(turntable.glob("box/*/*_crop.png"))
    frame = es.read_frame(color_path)
    shutil.copy(color_path, tmp_path / "a.png")
    np.save(tmp_path / "a_depth.npy", 1000 * frame.depth)
    assert "depth_unit" in run("predict", model, tmp_path / "a.png", status=1).err
    options = ("--depth-unit", 0.001, "--intrinsics", "570,570,24,24")
    assert "\tbox\t" in run("predict", model, tmp_path / "a.png", *options).out


def test_invalid_input_prints_one_line_and_preserves_the_model(run, model, turntable, tmp_path):
    (tmp_path / "empty").mkdir()
    shutil.copy(min(turntable.glob("box/*/*_crop.png")), color_path := tmp_path / "color.png")
    es.save(es.ELMRegressor().fit([[0], [1]], [0, 1]), table := tmp_path / "table.elm")
    before = model.read_bytes()
    for arguments, expected in [
        (["train", tmp_path / "empty", "-o", model], "empty"),
        (["train", turntable, "-o", tmp_path / "no/m.elm"], str(tmp_path / "no")),
        (["train", turntable, "-o", model, "--preset", "best"], "'paper-fast'"),
        (["predict", model, color_path], "color.png has no depth"),
        (["predict", color_path, color_path], "color.png is not an elmsight model"),
        (["predict", table, color_path], "table.elm is a model of tables"),
        (["teach", model, "new", color_path], "color.png has no depth"),
        (["teach", tmp_path / "no/m.elm", "new", color_path], str(tmp_path / "no")),
        (["teach", color_path, "new", color_path], "color.png is not an elmsight model"),
        (["forget", model, "cat"], "no class 'cat'"),
        (["reproduce", "2d3d", turntable], str(turntable)),
    ]:
        result = run(*arguments, status=1)
        assert expected in result.err
        assert (result.err.count("\n"), result.out) == (1, "")
    assert model.read_bytes() == before


def test_reproduce_prints_and_writes_its_tables(run, turntable, tmp_path):
    options = ("--trials", 1, "--out", tmp_path)
    text = run("reproduce", "washington", turntable, "--modality", "rgb", *options).out
    assert text == (tmp_path / "washington.md").read_text()
    assert "Seeded trials" in text
    text = run("reproduce", "faces", turntable, "--experiment", "rounds", *options).out
    assert "MAELM-PCA" in text


def test_scheduler_gives_the_same_model(run, cluster, model, turntable, tmp_path, monkeypatch):
    def fail_extraction(*_, **__):
        raise AssertionError("only the workers may extract features")

    monkeypatch.setattr(es.LDELMFeatures, "extract_features", fail_extraction)
    remote = ("--scheduler", cluster.scheduler_address)
    monkeypatch.chdir(turntable.parent)  # the workers keep their own working directory
    run("train", turntable.name, "-o", tmp_path / "remote.elm", *remote)
    assert "Accuracy 100.0%" in run("evaluate", model, turntable, *remote).out
    monkeypatch.undo()
    images = es.read_folder(turntable)[0]
    remote_scores, local_scores = (
        es.load(path).predict_proba(images) for path in (tmp_path / "remote.elm", model)
    )
    assert remote_scores == pytest.approx(local_scores, abs=1e-4)


def test_only_control_characters_in_labels_are_escaped(run, turntable, tmp_path):
    names = {"ball": "می\u200cبینم", "can": "山田\u3000太郎", "box": "a\x1b[2J\u202eb"}
    (tmp_path / "set").mkdir()
    for directory, name in names.items():
        (tmp_path / "set" / name).symlink_to(turntable / directory)
    model, report = tmp_path / "model.elm", tmp_path / "report.html"
    run("train", tmp_path / "set", "-o", model)
    run("evaluate", model, tmp_path / "set", "--report", report)
    for text in (run("predict", model, tmp_path / "set").out, report.read_text("utf-8")):
        assert all(
            expected in text for expected in (names["ball"], names["can"], r"a\x1b[2J\u202eb")
        )
        assert not {"\x1b", "\u202e"} & set(text)


def test_forget_reports_remaining_learned_filters(run, model, monkeypatch):
    assert "filters" not in run("forget", model, "can").err
    monkeypatch.setattr(es.ObjectRecognizer, "keeps_patches_", True)
    assert "only retraining" in run("forget", model, "box").err
