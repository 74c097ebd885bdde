import numpy as np
import pytest
from numpy.testing import assert_array_equal

from elmsight.datasets.directory import read_folder
from elmsight.io.images.filenames import parse_washington
from elmsight.pictures.synthetic import get_category_name, render, write_turntable


def compute_points(frame, mask):
    fx, fy, cx, cy = frame.intrinsics
    rows, columns = np.nonzero(mask & (frame.depth > 0))
    z = frame.depth[rows, columns].astype(float)
    return np.column_stack([(columns - cx) / fx * z, (rows - cy) / fy * z, z])


def test_render_is_deterministic_and_depends_on_every_argument():
    view = {"category": 2, "instance": 1, "azimuth": 10, "elevation": 45, "seed": 0}
    assert_array_equal(render(**view).rgb, render(**view).rgb)
    for name in view:
        assert np.any(render(**view).rgb != render(**view | {name: view[name] + 1}).rgb)


@pytest.mark.parametrize("elevation", [30, 60])
def test_table_is_planar_at_the_given_elevation_and_supports_the_solid(elevation):
    frame = render(0, 1, 25, elevation)
    up = -np.array([0, np.cos(np.radians(elevation)), np.sin(np.radians(elevation))])
    table, solid = compute_points(frame, ~frame.mask) @ up, compute_points(frame, frame.mask) @ up
    assert 1e-4 < table.std() < 2e-3
    assert solid.min() - table.mean() == pytest.approx(0, abs=0.005)
    assert 0.06 < np.ptp(solid) < 0.12
    assert 0 < np.mean(frame.depth == 0) < 0.15


def test_categories_have_unique_names_and_silhouettes_within_the_image():
    assert len({get_category_name(index) for index in range(200)}) == 200
    masks = np.array([render(index, 1, 20, 30, size=48).mask for index in range(130)])
    assert len({mask.tobytes() for mask in masks}) == len(masks)
    assert masks.mean(axis=(1, 2)).min() > 0.05
    assert not masks[:, [0, -1]].any()
    assert not masks[:, :, [0, -1]].any()


def test_turntable_round_trips_in_the_washington_layout(tmp_path):
    write_turntable(tmp_path, 2, [1, 2], 3, size=32)
    images, labels, groups = read_folder(tmp_path)
    assert labels.tolist() == ["ball"] * 18 + ["box"] * 9
    assert set(groups) == {"ball_1", "ball_2", "box_1"}
    views = [parse_washington(image.name)[2:] for image in images[:9]]
    assert views == [(video, frame) for video in (1, 2, 4) for frame in (1, 6, 11)]
    read, rendered = images[0].read(), render(1, 1, 24.0, 30, size=32)
    for modality in ("rgb", "depth", "mask"):
        assert_array_equal(getattr(read, modality), getattr(rendered, modality))
    with pytest.raises(ValueError, match="n_instances"):
        write_turntable(tmp_path, 3, [1, 2], 3)
