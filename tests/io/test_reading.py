import numpy as np
import pytest
from file_trees import create_files, get_paths
from PIL import Image

from elmsight.core.frame import Frame
from elmsight.io.reading import find_images, to_image_list

RGB = np.random.default_rng(0).integers(0, 256, (6, 8, 3), dtype=np.uint8)
DEPTH = np.arange(700, 748, dtype=np.uint16).reshape(6, 8)


def test_find_images_preserves_order_and_relative_paths_and_defers_errors(tmp_path, monkeypatch):
    create_files(tmp_path, "rgb/b.png", "depth/b.png", "rgb/a.png", "rgb/empty/notes.txt")
    monkeypatch.chdir(tmp_path / "rgb")
    found = find_images(["../depth/b.png", "missing.png", "a.png", "empty", "a.png"])
    assert [files.path.name for files in found] == ["b.png", "missing.png", "a.png", "empty"]
    assert get_paths(find_images("b.png")[0]) == ("b.png", "../depth/b.png", None)
    for files in found:
        with pytest.raises((ValueError, OSError), match=files.path.name):
            files.read()


def test_single_image_becomes_a_one_element_list(tmp_path):
    for image in ("a.png", tmp_path, Frame(RGB), RGB, RGB[..., 0], Image.fromarray(RGB)):
        (only,) = to_image_list(image)
        assert only is image


def test_image_collections():
    import pandas as pd

    names = ["a.png", "b.png"]
    for collection in (tuple(names), iter(names), np.array(names), pd.Series(names, [7, 3])):
        assert to_image_list(collection) == names
    assert to_image_list(pd.DataFrame({"path": names})) == names
    assert [p.shape for p in to_image_list(np.stack([RGB] * 3))] == [(6, 8, 3)] * 3
    assert [p.shape for p in to_image_list(np.stack([DEPTH] * 3))] == [(6, 8)] * 3
    assert to_image_list(np.array([])) == []
    with pytest.raises(ValueError, match="list of paths"):
        to_image_list(None)
