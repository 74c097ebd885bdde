import pytest
from file_trees import create_files

import elmsight as es


def list_names(root, **options):
    images, labels, _ = es.read_folder(root, **options)
    return [f"{label}/{files.path.stem}" for files, label in zip(images, labels, strict=True)]


def create_splits(root, layout, *splits):
    """Create one image per class and split, named by the index of its split."""
    for index, split in enumerate(splits):
        directories = (layout.format(split=split, label=label) for label in ("cup", "tin"))
        create_files(root, *(f"{directory}/{index}.png" for directory in directories))


@pytest.mark.parametrize(
    "splits",
    [
        ("train", "valid", "test"),
        ("Training", "Validation", "Testing"),
        ("train_set", "dev_set", "test_set"),
        ("TrainSet", "EvalSet", "TestSet"),
        ("seg_train", "seg_val", "seg_test"),
        ("Train Images", "val-data", "holdout"),
        ("PetsTrain", "PetsVal", "PetsTest"),
        ("train_color", "val_color", "test_color"),
        ("train2017", "val2017", "test2017"),
    ],
)
@pytest.mark.parametrize(
    "layout",
    ["{split}/{label}", "{label}/{split}", "{split}/{split}/{label}", "pets/{split}/{label}"],
)
def test_each_split_is_read_alone(tmp_path, splits, layout):
    create_splits(tmp_path, layout, *splits)
    assert list_names(tmp_path) == ["cup/0", "tin/0"]
    assert list_names(tmp_path, split="val") == ["cup/1", "tin/1"]
    assert list_names(tmp_path, split="test") == ["cup/2", "tin/2"]
    assert len(list_names(tmp_path, split=None)) == 6


@pytest.mark.parametrize("layout", ["{split}/MODALITY/{label}", "MODALITY/{split}/{label}"])
def test_splits_combine_with_modality_directories(tmp_path, layout):
    for modality in ("rgb", "depth"):
        create_splits(tmp_path, layout.replace("MODALITY", modality), "train", "test")
    assert list_names(tmp_path) == ["cup/0", "tin/0"]
    assert all(files.depth for files in es.read_folder(tmp_path)[0])


@pytest.mark.parametrize(
    "directories",
    [
        ["bus", "car", "train"],
        ["bus/red", "train/red"],
        ["invalid", "valid"],
        ["cup", "pregnancy_test", "toy_train"],
        ["steam_train", "toy_train"],
        ["test"],
        ["pregnancy_test", "toy_train"],
        ["pregnancy_test/blue", "toy_train/red"],
        ["toy_train/red"],
        ["test_tube/1", "train_station/1"],
        ["cup/cup_1", "test/test_1", "train/train_1"],
        ["cup/rgb", "test/rgb", "train/rgb"],
    ],
)
def test_classes_may_be_named_like_splits(tmp_path, directories):
    create_files(tmp_path, *(f"{directory}/0.png" for directory in directories))
    assert list_names(tmp_path) == [f"{name.split('/')[0]}/0" for name in directories]


def test_class_may_have_only_one_of_the_splits(tmp_path):
    create_files(tmp_path, "cup/train/0.png", "cup/test/1.png", "tin/train/0.png", "toy/test/1.png")
    assert list_names(tmp_path) == ["cup/0", "tin/0"]
    assert list_names(tmp_path, split="test") == ["cup/1", "toy/1"]


def test_missing_test_split_falls_back_with_a_warning(tmp_path):
    create_splits(tmp_path, "{split}/{label}", "train", "val")
    with pytest.warns(UserWarning, match="no test split; using its val split"):
        assert list_names(tmp_path, split="test") == ["cup/1", "tin/1"]


def test_only_the_selected_split_needs_classes(tmp_path):
    create_splits(tmp_path, "{split}/{label}", "train")
    create_files(tmp_path, "test/1.png", "val/cup/2.png", "val/tin/notes.txt", "predict/3.png")
    with pytest.warns(UserWarning, match=r"in no split .*: 1, such as .*3\.png"):  # noqa: PT031
        assert list_names(tmp_path) == ["cup/0", "tin/0"]
        assert list_names(tmp_path, split="val") == ["cup/2"]
        with pytest.raises(ValueError, match=r"1\.png has no class"):
            list_names(tmp_path, split="test")
        create_files(tmp_path, "train/bowl/notes.txt")
        with pytest.raises(ValueError, match="bowl contains no images"):
            list_names(tmp_path)


@pytest.mark.parametrize("splits", [("trainval", "test"), ("train_val", "public_test")])
def test_training_split_may_include_the_validation_images(tmp_path, splits):
    create_splits(tmp_path, "{split}/{label}", *splits)
    assert list_names(tmp_path) == ["cup/0", "tin/0"]
    assert list_names(tmp_path, split="test") == ["cup/1", "tin/1"]
