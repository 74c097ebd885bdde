from dataclasses import replace

import pytest
from exports import CUP, TIN, format_coco

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def test_roboflow_export(read):
    crowd = replace(TIN, ignore=True)
    files = {
        "README.roboflow.txt": "This dataset was exported via roboflow.com",
        "train/_annotations.coco.json": format_coco({"a.jpg": [CUP, crowd], "b.jpg": []}),
        "test/_annotations.coco.json": format_coco({"a.jpg": [TIN]}),
    } | dict.fromkeys(["train/a.jpg", "train/b.jpg", "test/a.jpg"])
    assert read(files) == {"train/a.jpg": [CUP, crowd], "train/b.jpg": []}
    expected = {"test/a.jpg": [TIN]}
    assert read({}, split="test") == read({}, "test") == expected
    assert read({}, "test/_annotations.coco.json") == expected


@pytest.mark.parametrize(
    ("json_path", "file_name", "image"),
    [
        ("annotations/instances_default.json", "a.jpg", "images/a.jpg"),
        ("annotations/instances_default.json", "day/a.jpg", "images/default/day/a.jpg"),
        ("annotations/instances_train2017.json", "a.jpg", "train2017/a.jpg"),
        ("result.json", "C:\\export\\images\\a.JPG", "images/a.jpg"),
        ("result.json", "/home/ann/train/a.jpg", "a.jpg"),
    ],
)
def test_image_is_found(read, json_path, file_name, image):
    files = {json_path: "\ufeff" + format_coco({file_name: [CUP]}), image: None}
    assert read(files) == read({}, json_path) == {image: [CUP]}


def test_cvat_subsets_with_equal_file_names(read):
    files = {
        "annotations/instances_Train.json": format_coco({"0.png": [CUP]}),
        "annotations/instances_Test.json": format_coco({"0.png": [TIN]}),
        "annotations/person_keypoints_Train.json": format_coco({"0.png": []}),
    } | dict.fromkeys(["images/Train/0.png", "images/Test/0.png"])
    assert read(files) == {"images/Train/0.png": [CUP]}
    assert read({}, split="test") == {"images/Test/0.png": [TIN]}


def test_strings_for_numbers_and_cvat_rotation(read):
    overrides = {"bbox": ["50", "40", "60", "20"], "image_id": "0", "iscrowd": "0"}
    content = format_coco({"a.jpg": [CUP]}, attributes={"rotation": 270.0}, **overrides)
    expected = replace(CUP, box=(70, 20, 90, 80))
    assert read({"a.jpg": None, "boxes.json": content}) == {"a.jpg": [expected]}


def test_unlisted_image_is_not_background(read):
    files = {"a.jpg": None, "b.jpg": None, "boxes.json": format_coco({"a.jpg": [CUP]})}
    with pytest.warns(UserWarning, match=r"no annotation: 1, such as .*b\.jpg"):
        assert read(files) == {"a.jpg": [CUP]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (format_coco({"a.jpg": [], "b.jpg": []}), r"the image b\.jpg, which is missing"),
        (format_coco({"a.jpg": [CUP]}, image_id=7), "annotation 0 has the unknown image_id 7"),
        (format_coco({"a.jpg": [CUP]}, category_id=7), "the unknown category_id 7"),
        (format_coco({"a.jpg": [CUP]}, bbox=[]), r"bbox=\[\], expected"),
        (format_coco({"a.jpg": [CUP]}, bbox=[150, 0, 90, 9]), r"a\.jpg.* is outside"),
        (format_coco({"a.jpg": []}).replace("file_name", "name"), "'file_name' is missing"),
        (format_coco({"a.jpg": [], "b.jpg": []}).replace('"id": 1', '"id": 0'), "two images"),
        (format_coco({"a.jpg": [CUP]})[:-5], "line 1 column"),
    ],
)
def test_invalid_file_is_named(read, content, message):
    with pytest.raises(ValueError, match=rf"boxes\.json.*{message}"):
        read({"a.jpg": None, "boxes.json": content})


def test_image_in_two_files_is_an_error(read):
    content = format_coco({"a.jpg": [CUP]})
    with pytest.raises(ValueError, match=r"annotated twice, in .*new\.json and in .*old\.json"):
        read({"a.jpg": None, "new.json": content, "old.json": content})
