from dataclasses import replace

import pytest
from exports import CUP, TIN, YOLO_CUP, YOLO_TIN

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def test_labelimg_export_with_bom_crlf_and_background(read):
    files = {
        "classes.txt": "\ufeffcup\r\ntin\r\n\r\n",
        "notes.txt": "Labeled on Monday",
        "a.txt": "\ufeff" + (YOLO_CUP + "\n" + YOLO_TIN).replace("\n", "\r\n"),
        "b.txt": "",
    } | dict.fromkeys(["a.JPG", "b.jpg", "c.jpg"])
    assert read(files) == {"a.JPG": [CUP, TIN], "b.jpg": [], "c.jpg": []}
    assert read({}, "a.txt") == {"a.JPG": [CUP, TIN]}


def test_cvat_darknet_export(read):
    files = {
        "obj.data": "classes = 2\ntrain = data/train.txt\nnames = data/obj.names\n",
        "obj.names": "cup\ntin\n",
        "train.txt": "data/obj_train_data/frame_0.PNG\n",
        "obj_train_data/frame_0.PNG": None,
        "obj_train_data/frame_0.txt": YOLO_TIN,
    }
    assert read(files) == {"obj_train_data/frame_0.PNG": [TIN]}
    with pytest.warns(UserWarning, match="no test split; using its train split"):
        assert read({}, split="test") == {"obj_train_data/frame_0.PNG": [TIN]}
    with pytest.raises(ValueError, match=r"train\.txt lists the image data/b\.jpg, which is miss"):
        read({"train.txt": "data/b.jpg"})


def test_cvat_ultralytics_export(read):
    files = {
        "data.yaml": "Train: Train.txt\nValidation: Validation.txt\nnames:\n  0: cup\n  1: tin\n",
        "Train.txt": "data/images/Train/a.jpg\n",
        "Validation.txt": "data/images/Validation/a.jpg\n",
        "labels/Train/a.txt": YOLO_CUP,
        "labels/Validation/a.txt": YOLO_TIN,
    } | dict.fromkeys(["images/Train/a.jpg", "images/Validation/a.jpg"])
    assert read(files) == {"images/Train/a.jpg": [CUP]}
    expected = {"images/Validation/a.jpg": [TIN]}
    assert read({}, split="val") == read({}, "labels/Validation") == expected


def test_roboflow_ultralytics_export(read):
    files = {
        "data.yaml": "train: ../train/images\nval: ../valid/images\ntest: ../test/images\n\n"
        "nc: 2\nnames: ['cup', 'tin']\nroboflow:\n  version: 1\n",
        "train/labels/a.txt": YOLO_CUP.strip(),
        "valid/labels/a.txt": YOLO_TIN.strip(),
    } | dict.fromkeys(["train/images/a.jpg", "train/images/b.jpg", "valid/images/a.jpg"])
    expected = {"train/images/a.jpg": [CUP], "train/images/b.jpg": []}
    assert read(files) == read({}, "data.yaml") == expected
    assert read({}, "valid") == read({}, "valid/labels/a.txt") == {"valid/images/a.jpg": [TIN]}
    with pytest.warns(UserWarning, match="no test split; using its val split"):
        assert read({}, split="test") == {"valid/images/a.jpg": [TIN]}


def test_roboflow_darknet_export(read):
    files = {"train/_darknet.labels": "cup\ntin", "train/a.txt": YOLO_TIN, "train/a.jpg": None}
    assert read(files) == {"train/a.jpg": [TIN]}


def test_yaml_outside_the_data_set_defines_its_splits(read):
    files = {
        "config/cups.yaml": "path: ../cups\ntrain: [images/day]\nval: images/night\nnames: [cup]",
        "cups/labels/day/a.txt": YOLO_CUP,
        "cups/labels/night/a.txt": "",
    } | dict.fromkeys(["cups/images/day/a.jpg", "cups/images/night/a.jpg"])
    assert read(files, "config/cups.yaml") == {"cups/images/day/a.jpg": [CUP]}
    assert read({}, "config/cups.yaml", split="val") == {"cups/images/night/a.jpg": []}


def test_lists_split_one_directory(read):
    files = {"classes.txt": "cup", "train.txt": "/old/a.jpg\n", "test.txt": "./b.jpg\n"}
    files |= {"a.jpg": None, "a.txt": YOLO_CUP, "b.jpg": None}
    assert (read(files), read({}, split="test")) == ({"a.jpg": [CUP]}, {"b.jpg": []})


def test_directory_without_any_labels_is_not_background(read):
    files = {"labels/day/a.txt": YOLO_CUP, "images/day/a.jpg": None, "images/night/a.jpg": None}
    with pytest.warns(UserWarning, match=r"no annotation: 1, such as .*night"):
        assert read(files | {"classes.txt": "cup"}) == {"images/day/a.jpg": [CUP]}


def test_labels_without_names_are_class_indices(read):
    with pytest.warns(UserWarning, match="has no class names"):
        assert read({"a.jpg": None, "a.txt": YOLO_CUP}) == {"a.jpg": [replace(CUP, label=0)]}


@pytest.mark.parametrize("name", ["no", "010", "1.10"])
def test_yaml_names_stay_text(read, name):
    files = {"data.yaml": f"names: [{name}]", "a.jpg": None, "a.txt": YOLO_CUP}
    assert read(files)["a.jpg"][0].label == name


@pytest.mark.parametrize(
    ("line", "settings"),
    [
        ("0 0.1 0.1 0.3 0.2 0.2 0.5", ""),  # polygon
        ("0 0.2 0.1 0.3 0.3 0.2 0.5 0.1 0.3", ""),  # oriented box
        ("0 0.2 0.3 0.2 0.4 17", ""),  # track ID
        ("0 0.2 0.3 0.2 0.4 0.9 0.9", "kpt_shape: [1, 2]"),
        ("0.0\t2e-1  0.3 0.2 0.4 ", ""),
    ],
)
def test_line_formats(read, line, settings):
    files = {"data.yaml": f"names: [cup]\n{settings}", "images/a.jpg": None, "labels/a.txt": line}
    assert read(files) == {"images/a.jpg": [CUP]}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"b.txt": YOLO_CUP}, r"b\.txt refers to the image b\.\*, which is missing"),
        ({"a.txt": YOLO_CUP + YOLO_TIN}, r"line 2 of .*a\.txt: .*1 has no name in .*classes\.txt"),
        ({"a.txt": "0 40 30 40 40"}, r"line 1 of .*a\.txt: .* is not normalized"),
        ({"a.txt": "0 0,2 0,3 0,2 0,4"}, r"line 1 of .*a\.txt: cannot parse"),
        ({"a.txt": "0 0.2 0.3 0.2"}, r"line 1 of .*a\.txt: cannot parse"),
        ({"a.txt": "0.5 0.2 0.3 0.2 0.4"}, "the class index is 0.5"),
        ({"a.txt": "0 0.95 0.3 0.2 0.4"}, r"a\.txt.* is outside the 200 x 100 image"),
        ({"a.txt": YOLO_CUP.encode("utf-16")}, r"a\.txt.*save it as UTF-8"),
        ({"obj.names": "tin"}, r"classes\.txt and .*obj\.names list different classes"),
        ({"data.yaml": "names: [cup"}, r"cannot decode .*data\.yaml"),
        ({"data.yaml": "names: cup"}, r"data\.yaml has names: 'cup'; expected a list"),
    ],
)
def test_invalid_file_is_named(read, files, message):
    with pytest.raises(ValueError, match=message):
        read({"classes.txt": "cup\n", "a.jpg": None, "a.txt": YOLO_CUP} | files)
