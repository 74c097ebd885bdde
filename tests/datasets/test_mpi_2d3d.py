import pickle

import numpy as np
import png
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from elmsight.datasets.mpi_2d3d import read_2d3d
from elmsight.io.reading import to_frame

RGB = np.random.default_rng(0).integers(1, 256, (6, 8, 3), dtype=np.uint8)
DEPTH = np.resize(np.uint16([700, 750, 0]), (6, 8))
METERS = np.resize(np.float32([0.7, 0.75, 0]), (6, 8))


def save_image(path, array, **options):
    if path.suffix == ".npy":
        np.save(path, array)
    else:
        Image.fromarray(array).save(path, **options)
    return path


def test_views_are_listed_and_decoded(tmp_path):
    rgb = RGB * (DEPTH > 0)[..., None]
    xyz = np.dstack([DEPTH, DEPTH + 1, DEPTH + 2]).reshape(6, -1)
    for subdirectory in ("Cup/1", "Cans/1"):
        (tmp_path / subdirectory).mkdir(parents=True)
        for view in (10, 2):
            save_image(tmp_path / subdirectory / f"v{view}_color_8UC3.png", rgb)
            png.from_array(xyz, "RGB;16").save(tmp_path / subdirectory / f"v{view}_xyz_16UC3.png")
    images, labels, groups = read_2d3d(tmp_path)
    assert [image.name[:3] for image in images] == ["v2_", "v10"] * 2
    assert labels.tolist() == ["Cans", "Cans", "Cup", "Cup"]
    assert groups.tolist() == ["Cans/1", "Cans/1", "Cup/1", "Cup/1"]
    frame = to_frame(pickle.loads(pickle.dumps(images[0])))
    assert_array_equal(frame.depth, METERS)
    assert_array_equal(frame.mask, DEPTH > 0)
    (tmp_path / "Cup/1/v2_xyz_16UC3.png").unlink()
    with pytest.raises(ValueError, match=r"v2_xyz_16UC3\.png is missing"):
        read_2d3d(tmp_path)
