import unicodedata

import pytest
from file_trees import create_files, get_paths
from PIL import Image

from elmsight.datasets.directory import read_folder
from elmsight.io.images.filenames import parse_washington


def test_washington_layout(tmp_path):
    stems = ["1_1_6", "1_1_11", "1_2_1", "2_1_1", "10_1_1"]
    for stem in stems:
        start = f"soda_can/soda_can_{stem.split('_')[0]}/soda_can_{stem}"
        create_files(tmp_path, f"{start}_crop.png", f"{start}_depthcrop.png", f"{start}_loc.txt")
    images, labels, groups = read_folder(tmp_path, depth_unit=0.002)
    assert [p.name for p in images] == [f"soda_can_{stem}_crop.png" for stem in stems]
    assert {p.depth_unit for p in images} == {0.002}
    assert set(labels) == {"soda_can"}
    assert groups.tolist() == ["soda_can_1"] * 3 + ["soda_can_2", "soda_can_10"]
    _, instances, videos = read_folder(tmp_path, by_instance=True)
    assert instances.tolist() == groups.tolist()
    assert videos[:3].tolist() == ["soda_can_1_1", "soda_can_1_1", "soda_can_1_2"]
    assert parse_washington(images[1].name) == ("soda_can", 1, 1, 11)
    assert parse_washington("color_0_0002.png") is None


def test_colliding_instance_names_include_the_class(tmp_path):
    create_files(tmp_path, "can/1/x.png", "cup/1/x.png", "cup/2/rgb/x.png")
    assert read_folder(tmp_path)[2].tolist() == ["can/1", "cup/1", "cup/2"]
    assert read_folder(tmp_path, by_instance=True)[1].tolist() == ["can/1", "cup/1", "cup/2"]


def test_labels_are_nfc_directory_names(tmp_path):
    labels = ["[red]x", "café au lait", "mask", "no_mask"]
    create_files(
        tmp_path, *(unicodedata.normalize("NFD", f"{label}/mask_1.jpg") for label in labels)
    )
    images, found, groups = read_folder(tmp_path)
    assert found.tolist() == groups.tolist() == labels
    assert all(image.rgb for image in images)


def test_class_named_mask_may_have_modality_subdirectories(tmp_path):
    create_files(tmp_path, "mask/rgb/x.png", "mask/depth/x.png", "cup/x.png")
    images, labels, _ = read_folder(tmp_path)
    assert labels.tolist() == ["cup", "mask"]
    assert tuple(map(bool, get_paths(images[1]))) == (1, 1, 0)


def test_depth_only_data_set(tmp_path):
    create_files(tmp_path, "a/x_depth.png", "a/x_mask.png", "b/depth/x.png")
    assert [tuple(map(bool, get_paths(p))) for p in read_folder(tmp_path)[0]] == [
        (0, 1, 1),
        (0, 1, 0),
    ]


def test_flat_layout_lists_a_corrupt_image(tmp_path):
    for name in ("subject01.happy", "subject01.sad", "subject02.sad.gif"):
        Image.new("L", (4, 4)).save(tmp_path / name, "GIF")
    create_files(tmp_path, "subject02.happy", "Readme.txt")
    images, labels, _ = read_folder(tmp_path)
    assert labels.tolist() == ["subject01"] * 2 + ["subject02"] * 2
    assert images[0].read().shape == (4, 4)
    with pytest.raises(ValueError, match=r"subject02\.happy: the file is empty"):
        images[2].read()


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["README"], "contains no images"),
        (["a/x.png", "b/notes.txt"], "b contains no images"),
        (["x.png"], "x.png has no class"),
        (["a/x.png", "cover.v2.png"], "cover.v2.png has no class"),
        (["a/x.png", "a/x.jpg", "a/x_depth.png"], "x.jpg and .*x.png are both the color"),
        (["a/x.png", "a/x_depth.png", "a/depth_x.png"], "both the depth"),
        (["a/x.png", "a/y_mask.png"], "y_mask.png is named as a mask"),
        (["a/x.png", "a/masks/y.png"], "y.png is named as a mask"),
        (["rgb/a/x.png", "depth/a/x.png", "depth/b/y.png"], "y.png is named as depth"),
        (["a/x.png", "a/y_depth.png"], "y_depth.png is named as depth"),
    ],
)
def test_invalid_layout_is_rejected(tmp_path, names, message):
    create_files(tmp_path, *names)
    with pytest.raises(ValueError, match=message):
        read_folder(tmp_path)


def test_missing_directory_and_missing_instances_are_rejected(tmp_path):
    with pytest.raises(FileNotFoundError, match="missing"):
        read_folder(tmp_path / "missing")
    create_files(tmp_path, "a/x.png")
    with pytest.raises(ValueError, match="class/instance/image"):
        read_folder(tmp_path, by_instance=True)


@pytest.mark.parametrize(
    ("name", "frames", "classes", "groups", "present"),
    [
        ("washington", 1008, 2, 8, (1, 1, 1)),
        ("hands/train", 288, 24, 24, (1, 1, 0)),
        ("eth80", 800, 8, 80, (1, 0, 1)),
        ("orl", 400, 40, 40, (1, 0, 0)),
        ("yale", 165, 15, 15, (1, 0, 0)),
    ],
)
def test_real_data_sets(data, name, frames, classes, groups, present):
    found = read_folder(data / name)
    assert [len(set(column)) for column in found] == [frames, classes, groups]
    assert {tuple(map(bool, get_paths(files))) for files in found[0]} == {present}


def test_system_directories_are_skipped_but_similar_classes_are_not(tmp_path):
    classes = ["#1", "Recycle", "Recycled", "snapshot", "trash"]
    system = ["#recycle", "#snapshot", "@Recycle", "@Recently-Snapshot", "@eaDir", "$Recycle.Bin"]
    system += ["RECYCLER", "System Volume Information", "lost+found", "LOST.DIR", "FOUND.000"]
    create_files(tmp_path, *(f"{name}/x.png" for name in classes + system), "trash/#recycle/x.png")
    assert read_folder(tmp_path)[1].tolist() == classes


def test_output_of_annotate_is_neither_a_class_nor_a_sample(tmp_path):
    create_files(tmp_path, "cup/1.png", "cup/1-located-2.png", "checked/1-located.png")
    with pytest.warns(UserWarning, match="Skipped the output of --annotate: 2"):
        images, labels, _ = read_folder(tmp_path)
    assert ([files.name for files in images], labels.tolist()) == (["1.png"], ["cup"])


def test_label_file_overrides_the_directory_name(tmp_path):
    create_files(tmp_path, "test/monday/1.png")
    (tmp_path / "test/.label").write_text("é/b\n", "utf-8")
    assert [column.tolist() for column in read_folder(tmp_path)[1:]] == [["é/b"], ["monday"]]
