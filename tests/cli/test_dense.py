import json

from color_scenes import (
    LABELS,
    TEST_SOLIDS,
    get_dense_model,
    render_annotated,
    render_training_scenes,
)
from PIL import Image

import elmsight as es
from elmsight.persistence.image_directory import ImageDirectory
from elmsight.persistence.sample_image import SampleImage, Scene


def write_yolo(directory, scenes, annotation_lists):
    directory.mkdir()
    (directory / "classes.txt").write_text("\n".join(LABELS))
    for index, (scene, annotations) in enumerate(zip(scenes, annotation_lists, strict=True)):
        Image.fromarray(scene.rgb).save(directory / f"{index}.png")
        lines = [
            f"{LABELS.index(each.label)} {(left + right) / 640} {(top + bottom) / 480} "
            f"{(right - left) / 320} {(bottom - top) / 240}"
            for each in annotations
            for left, top, right, bottom in [each.box]
        ]
        (directory / f"{index}.txt").write_text("\n".join(lines))
    return directory


def test_train_predict_and_evaluate_on_annotated_scenes(run, tmp_path):
    scene, annotations = render_annotated(*TEST_SOLIDS)
    train = write_yolo(tmp_path / "first", *render_training_scenes(0, 1))
    test, model = write_yolo(tmp_path / "second", [scene], [annotations]), tmp_path / "m.elm"
    assert "8 objects in 8 scenes" in run("train", train, "-o", model).err
    assert json.loads(run("info", model, "--json").out)["detector"] == "dense"
    records = run("predict", model, test / "0.png", "--json").records
    assert sorted(record["label"] for record in records) == ["ball", "box"]
    assert json.loads(run("evaluate", model, test, "--json").out)["average_precision"] == 1

    stderr = run("teach", model, "box", test).err
    assert "1 class (0 new) from 1 object in 1 scene" in stderr
    assert "2 objects (1 duplicate counted once)" in run("teach", model, test).err
    assert "no class 'can'" in run("teach", model, "can", test, status=1).err
    Image.new("RGB", (320, 240), "gray").save(tmp_path / "wall.png")
    run("teach", model, "--background", tmp_path / "wall.png")
    labels = [record["label"] for record in run("samples", model, "--json").records]
    assert labels[8:] == ["box", "ball", None]


def test_train_does_not_drop_a_dense_detector(run, tmp_path):
    scene, annotations = render_annotated(*TEST_SOLIDS)
    for annotation in annotations:
        (directory := tmp_path / "crops" / annotation.label).mkdir(parents=True)
        Image.fromarray(scene.crop(annotation.box).rgb).save(directory / "0.png")
    run("train", tmp_path / "crops", "-o", model := tmp_path / "m.elm", "--detector", "dense")
    assert "--detector dense" in run("train", tmp_path / "crops", "-o", model, status=1).err
    assert run("predict", model, directory, "--no-locate", "--json").records[0]["guess"] == "ball"


def test_recorded_scenes_stay_a_correct_data_set_after_edits(run, tmp_path):
    model, directory = get_dense_model(), ImageDirectory(path := tmp_path / "m.elm")
    rows = zip(model.samples_, *render_training_scenes(0, 1), strict=True)
    images = {s.id: SampleImage.from_frame(f, "1", Scene(boxes[0].box)) for s, f, boxes in rows}
    directory.prepare_save(model, images)
    es.save(model, path)
    first_id, second_id, *_ = images
    run("rename", path, "box", "a/b")
    run("samples", path, "--relabel", "ball", first_id)
    run("samples", path, "--remove", second_id)
    files, annotation_lists = es.read_annotations(directory.path)
    pairs = zip(files, annotation_lists, strict=True)
    assert sorted((file.path.stem, boxes[0].label) for file, boxes in pairs) == sorted(
        (sample.id, sample.label) for sample in es.load(path).samples_
    )
