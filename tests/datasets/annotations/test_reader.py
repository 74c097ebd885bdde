import numpy as np
import pytest
from exports import CUP, HEIGHT, WIDTH, YOLO_CUP, YOLO_TIN, format_voc, write_files
from PIL import Image

from elmsight.datasets.annotations.reader import has_annotations, read_annotations

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def make_voc_files(*directories):
    pairs = [("jpg", None), ("xml", format_voc(CUP))]
    return {f"{name}/a.{suffix}": content for name in directories for suffix, content in pairs}


@pytest.mark.parametrize(("name", "content"), [("a.xml", format_voc(CUP)), ("a.txt", YOLO_CUP)])
def test_depth_is_a_companion_and_not_an_image(tmp_path, monkeypatch, name, content):
    monkeypatch.chdir(write_files(tmp_path, {"a.jpg": None, "classes.txt": "cup", name: content}))
    Image.fromarray(np.full((HEIGHT, WIDTH), 3500, np.uint16)).save("a_depth.png")
    (image,), _ = read_annotations(".", depth_unit=0.0002, intrinsics=(300, 300, 100, 50))
    frame = image.read()
    np.testing.assert_allclose(frame.depth, 0.7)
    assert frame.intrinsics == (300, 300, 100, 50)


def test_image_without_annotation_is_skipped_with_a_warning(read):
    with pytest.warns(UserWarning, match=r"no annotation: 1, such as .*b\.jpg") as records:
        assert read(make_voc_files("x") | {"x/b.jpg": None}) == {"x/a.jpg": [CUP]}
    assert records[0].filename.endswith("conftest.py")


def test_voc_takes_precedence_over_converted_yolo_files(read):
    assert read(make_voc_files("x") | {"x/a.txt": YOLO_TIN}) == {"x/a.jpg": [CUP]}


def test_each_split_is_read_alone(read):
    files = make_voc_files("train", "valid", "test")
    assert list(read(files, split=None)) == ["test/a.jpg", "train/a.jpg", "valid/a.jpg"]
    assert list(read({}, split="test")) == ["test/a.jpg"]
    assert list(read({}, split="validation")) == ["valid/a.jpg"]
    invalid = {"test/b.xml": format_voc(CUP), "test/c.jpg": None, "valid/a.xml": "<annotation>"}
    assert list(read(invalid)) == ["train/a.jpg"]


@pytest.mark.parametrize("names", [("bus", "train"), ("beaker", "test_tube")])
def test_class_names_are_not_splits(read, names):
    assert len(read(make_voc_files(*names))) == 2


def test_images_outside_the_splits_train_only_without_a_train_split(read):
    assert list(read(make_voc_files("extra", "test"))) == ["extra/a.jpg"]
    with pytest.warns(UserWarning, match="in no split"):
        assert list(read(make_voc_files("train"))) == ["train/a.jpg"]


def test_missing_or_invalid_split_is_an_error(read):
    with pytest.raises(ValueError, match="has no train split, only test and val"):
        read(make_voc_files("valid", "test"))
    with pytest.raises(ValueError, match="split='all' must be"):
        read({}, split="all")


@pytest.mark.parametrize(
    "files",
    [
        {},
        {"cup/a.txt": "A cup on a table"},
        {"cup/a.txt": ""},
        {"cup/a.txt": "525 0 319.5 0 525 239.5"},
        {"cup/a_loc.txt": "304,211"},
        {"cup/a.xml": "<metadata/>", "cup/a.json": '{"images": 1}', "cup/empty.json": ""},
        {"classes.txt": "cup\n", "bounding_boxes.txt": "1 60.0 27.0 325.0 304.0\n"},
        {"labels/a.jpg": None, "labels/notes.txt": "Printed labels"},
    ],
)
def test_class_directories_have_no_annotations(tmp_path, files):
    assert not has_annotations(write_files(tmp_path, {"cup/a.jpg": None} | files))
    with pytest.raises(ValueError, match="contains no Pascal VOC, COCO or YOLO annotations"):
        read_annotations(tmp_path)


def test_missing_path(tmp_path):
    assert not has_annotations(tmp_path / "missing")
    with pytest.raises(FileNotFoundError, match=r"cannot open .*missing"):
        read_annotations(tmp_path / "missing")
