import numpy as np
import pytest
from PIL import Image
from scenes import BOOK, CARTON, PAIR, TABLE, TIN, render_blocks
from skimage.data import astronaut

import elmsight as es

GREEN = [0, 0x75, 0x4A]


def write_scene(path, *blocks, **camera):
    frame = render_blocks([TABLE, *blocks], **camera)[0]
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(frame.rgb).save(path)
    np.save(path.with_name(f"{path.stem}_depth.npy"), frame.depth)
    return path


@pytest.fixture
def scene(tmp_path):
    return write_scene(tmp_path / "scene.png", TIN, CARTON, BOOK)


@pytest.fixture
def dataset(tmp_path):
    """Two classes with two valid scenes each, plus one empty and one ambiguous scene."""
    for name, block in (("carton", CARTON), ("book", BOOK)):
        for pitch in (35, 50):
            write_scene(tmp_path / "set" / name / f"{pitch}.png", block, pitch=pitch)
    write_scene(tmp_path / "set/book/empty.png")
    write_scene(tmp_path / "set/carton/pair.png", *PAIR)
    return tmp_path / "set"


def test_find_matches_the_library_and_continues_after_a_bad_file(run, scene, tmp_path):
    result = run("find", "missing.png", scene, "--json", "--annotate", tmp_path / "out", status=1)
    assert "missing.png" in result.err
    regions = es.find_objects(scene)
    assert [record["number"] for record in result.records] == [1, 2, 3]
    annotated = np.array(Image.open(tmp_path / "out/scene-located.png"))
    changed = (annotated != es.read_frame(scene).rgb).any(axis=2)
    for record, region in zip(result.records, regions, strict=True):
        assert [record["box"], record["size"]] == [list(region.box), list(region.size)]
        assert region.mask[record["at"][1], record["at"][0]]
        assert changed[region.mask].mean() > 0.9
    assert changed.mean() < 0.2
    assert set(record) == {"path", "number", "box", "at", "position", "size", "tilt"}


def test_find_applies_bounds_and_explains_an_empty_result(run, scene):
    assert run("find", scene, "--min-size", 0.17).out.count("\n") == 1
    assert "--depth-unit" in run("find", scene, "--depth-unit", 10).err
    assert "omit them" in run("find", scene, "--faces", "--max-size", 1, status=1).err
    other = write_scene(scene.with_name("other.png"))
    assert run("find", scene, other, "--min-size", 9, status=1).err.count("\n") == 1


def test_teach_at_creates_a_model_from_the_selected_region(run, scene, tmp_path):
    model = tmp_path / "new.elm"
    for record, name in zip(run("find", scene, "--json").records, ("tin", "", "book"), strict=True):
        if name:
            at = "{},{}".format(*record["at"])
            run("teach", model, name, scene, "--at", at, "--annotate", tmp_path / name)
            annotated = np.array(Image.open(tmp_path / name / "scene-located.png"))
            assert annotated[record["box"][3] - 1, record["box"][0]].tolist() == GREEN
    predictions = run("predict", model, scene, "--locate", "--json").records
    assert [predictions[0]["label"], predictions[2]["label"]] == ["tin", "book"]
    for prediction, region in zip(predictions, run("find", scene, "--json").records, strict=True):
        assert all(prediction[key] == region[key] for key in ("box", "position", "size"))
    assert (
        "nothing stands"
        in run("predict", model, write_scene(tmp_path / "bare.png"), "--locate").err
    )
    assert "is an object model" in run("teach", model, "x", scene, "--faces", status=1).err


def test_teach_at_a_background_pixel_creates_no_model(run, scene, tmp_path):
    model = tmp_path / "new.elm"
    assert "No object is at 5,5" in run("teach", model, "x", scene, "--at", "5,5", status=1).err
    assert "320,240" in run("teach", model, "x", scene, "--at", "5", status=2).err
    assert not model.exists()


def test_train_and_evaluate_list_skipped_images_and_continue(run, dataset, tmp_path):
    model = tmp_path / "m.elm"
    stderr = run("train", dataset, "-o", model, "--locate", "--annotate", tmp_path / "out").err
    assert "empty.png: it shows a support, but nothing stands on it" in stderr
    assert "pair.png, none is clearly the central one" in stderr
    assert es.load(model).n_stored_.tolist() == [2, 2]
    assert es.load(model).locates_
    assert len(list((tmp_path / "out").iterdir())) == 6
    write_scene(dataset / "carton/bare.png")
    result = run("evaluate", model, dataset, "--json", "--report", tmp_path / "report.html")
    assert all(name in result.err for name in ("empty.png", "bare.png"))
    assert [result.records[0][key] for key in ("pictures", "skipped")] == [5, 2]
    (dataset / "undetected").mkdir()
    for file in list(dataset.glob("carton/bare*")):
        file.rename(dataset / "undetected" / file.name)
    assert "exclude 2 images" in run("evaluate", model, dataset).out


def test_class_without_any_crop_stops_training(run, dataset, tmp_path):
    write_scene(dataset / "pairs/only.png", *PAIR)
    stderr = run("train", dataset, "-o", tmp_path / "m.elm", "--locate", status=1).err
    assert all(expected in stderr for expected in ("empty.png", "only.png", "No image of 'pairs'"))
    assert not (tmp_path / "m.elm").exists()


def test_train_rejects_an_annotation_directory_inside_the_data(run, dataset, tmp_path):
    arguments = "train", dataset, "-o", tmp_path / "m.elm", "--annotate", dataset / "annotated"
    assert "choose a directory outside" in run(*arguments, status=1).err


def test_predict_suggests_locate_for_a_group_photo(run, tmp_path):
    photo = astronaut()[:256, 100:356]
    Image.fromarray(photo).save(one := tmp_path / "one.png")
    Image.fromarray(np.hstack([photo, photo])).save(two := tmp_path / "two.png")
    run("teach", tmp_path / "m.elm", "eileen", one, "--faces")
    assert "shows 2 faces" in run("predict", tmp_path / "m.elm", two).err
    assert "--locate" not in run("predict", tmp_path / "m.elm", one).err
    assert run("find", two, "--faces").out.count("\n") == 2


def test_annotation_directory_may_not_overlap_the_input(run, dataset, tmp_path):
    before = sorted(dataset.rglob("*"))
    for command in (["find"], ["predict", tmp_path / "m.elm"]):
        assert "outside" in run(*command, dataset, "--annotate", dataset, status=1).err
    teach = "teach", tmp_path / "m.elm", "book", dataset / "book/35.png"
    assert "does not contain" in run(*teach, "--annotate", dataset / "book", status=1).err
    assert sorted(dataset.rglob("*")) == before
