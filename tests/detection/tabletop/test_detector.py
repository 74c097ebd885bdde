import json

import numpy as np
import pytest
from PIL import Image
from scenes import BOOK, CARTON, FLOOR, TABLE, TIN, WALL, Block, Vessel, render_blocks

import elmsight as es
from elmsight import Frame, find_objects

RED, GREEN, BLUE, WHITE = (200, 30, 30), (40, 170, 60), (30, 60, 190), (235, 235, 235)


def assert_detects(objects, background, color=True, **camera):
    frame, solid_indices, points = render_blocks([*background, *objects], **camera)
    regions = find_objects(frame if color else Frame(depth=frame.depth))
    assert len(regions) == len(objects)
    for index in range(len(objects)):
        expected = solid_indices == len(background) + index
        region = max(regions, key=lambda region: (region.mask & expected).sum())
        assert (region.mask & expected).sum() / (region.mask | expected).sum() > 0.75
        np.testing.assert_allclose(region.position, points[expected].mean(axis=0), atol=0.02)
    assert np.sum([region.mask for region in regions], axis=0).max() == 1


@pytest.mark.parametrize("color", [True, False])
@pytest.mark.parametrize("pitch", [12, 25, 45, 70, 90])
def test_detection_at_any_camera_pitch(pitch, color):
    assert_detects([TIN, CARTON, BOOK], [FLOOR, WALL, TABLE], color, pitch=pitch)


@pytest.mark.parametrize("width", [160, 848, 1281])
def test_detection_at_other_resolutions(width):
    assert_detects([TIN, CARTON, BOOK], [FLOOR, TABLE], width=width)


@pytest.mark.parametrize(("noise", "blur"), [(0, 0), (0.004, 0), (0.003, 2)])
def test_detection_at_other_noise_levels(noise, blur):
    assert_detects([TIN, CARTON, BOOK], [FLOOR, TABLE], noise=noise, blur=blur, width=640)


def test_minimum_height_adapts_to_depth_noise():
    card = Block((-0.05, -0.05, 0), (0.05, 0.05, 0.009), BLUE)
    assert_detects([card], [TABLE], noise=0.0002, pitch=70)
    assert find_objects(render_blocks([TABLE, card], noise=0.004, pitch=70)[0]) == []


def test_positions_use_the_given_intrinsics():
    assert_detects([TIN, BOOK], [FLOOR, TABLE], focal=170)


@pytest.mark.parametrize("pitch", [45, 90])
def test_single_object_at_close_range(pitch):
    assert_detects([CARTON], [TABLE], pitch=pitch, distance=0.45)


@pytest.mark.parametrize("table_height", [0.3, 0.75])
def test_small_table_is_preferred_to_a_cluttered_floor(table_height):
    stool = Block((-0.25, -0.25, -0.04), (0.25, 0.25, 0))
    floor = Block((-9, -9, -1), (9, 9, -table_height), FLOOR.color)
    bag = Block((0.4, -0.2, -table_height), (0.7, 0.2, 0.2 - table_height), BLUE)
    assert_detects([CARTON], [floor, bag, stool], pitch=65, distance=1.2)


def test_object_is_separated_from_an_adjacent_wall():
    assert_detects([Block((-0.1, 0.3, 0), (0.1, 0.4, 0.2), RED)], [FLOOR, WALL, TABLE], pitch=25)


@pytest.mark.parametrize("color", [True, False])
def test_stacked_and_touching_objects_are_split_at_concave_edges(color):
    below = Block((-0.12, -0.08, 0), (0.08, 0.08, 0.05), BLUE)
    above = Block((-0.07, -0.03, 0.05), (0.02, 0.04, 0.13), RED)
    beside = Block((0.08, -0.03, 0), (0.16, 0.12, 0.16), GREEN)
    assert_detects([below, above, beside], [TABLE], color, width=640)


def test_grayscale_frame_matches_depth_only_frame():
    frame = render_blocks([TABLE, TIN, CARTON, BOOK])[0]
    gray, depth_only = (find_objects(Frame(pixels, frame.depth)) for pixels in (frame.grey, None))
    np.testing.assert_array_equal([r.mask for r in gray], [r.mask for r in depth_only])


def test_segments_are_merged_across_an_occlusion():
    occluded = Block((-0.15, 0.08, 0), (0.15, 0.14, 0.07), BLUE)
    occluder = Block((-0.03, -0.04, 0), (0.03, 0.02, 0.25), RED)
    assert_detects([occluder, occluded], [FLOOR, TABLE], pitch=30)


def make_box_row(*colors):
    return [
        Block((0.08 * i - 0.1, -0.05, 0), (0.08 * i - 0.02, 0.05, 0.07), color)
        for i, color in enumerate(colors)
    ]


@pytest.mark.parametrize("pitch", [25, 50, 90])
@pytest.mark.parametrize("colors", [(RED, BLUE), (WHITE, (40, 40, 40)), (RED, GREEN, BLUE)])
def test_flush_boxes_of_equal_height_are_split_by_color(colors, pitch):
    assert_detects(make_box_row(*colors), [TABLE], pitch=pitch)


def test_lid_and_label_do_not_split_a_box():
    tub, lid = (
        BOOK._replace(high=(0.27, 0.1, 0.07)),
        Block((0.12, -0.1, 0.07), (0.27, 0.1, 0.08), RED),
    )
    label = Block((0.15, -0.04, 0.07), (0.24, 0.04, 0.0801), WHITE)
    assert len(find_objects(render_blocks([TABLE, tub, lid, label])[0])) == 1


@pytest.mark.parametrize("color", [True, False])
@pytest.mark.parametrize("pitch", [25, 45, 65])
def test_vessel_walls_are_merged(pitch, color):
    bowl, mug = Vessel(-0.1, 0, 0.035, 0.09, 0.06), Vessel(0.1, 0, 0.04, 0.04, 0.1, BLUE)
    assert_detects([bowl, mug], [TABLE], color, pitch=pitch, width=640, distance=0.7)


def test_identical_adjacent_mugs_are_not_merged():
    mugs = [Vessel(x, 0, 0.04, 0.04, 0.1) for x in (-0.045, 0.045)]
    assert_detects(mugs, [TABLE], width=640, distance=0.7)


@pytest.mark.parametrize("half_width", [0.18, 0.3])
@pytest.mark.parametrize(("pitch", "height"), [(90, 0.2), (75, 0.15), (90, 0.04), (55, 0.04)])
def test_bin_or_tray_is_not_detected(pitch, height, half_width):
    gray, x, y = (120, 120, 125), half_width, 0.8 * half_width
    bottom = Block((-x, -y, -0.01), (x, y, 0.002), gray)
    sides = [Block((offset, -y, 0), (offset + 0.01, y, height), gray) for offset in (-x, x - 0.01)]
    sides += [Block((-x, offset, 0), (x, offset + 0.01, height), gray) for offset in (-y, y - 0.01)]
    objects = [CARTON, Block((-0.13, -0.05, 0), (-0.07, 0.03, 0.05), BLUE)]
    assert_detects(objects, [TABLE, bottom, *sides], pitch=pitch, width=640)


def test_segment_count_is_bounded():
    rows, columns = np.mgrid[:480, :640]
    studs = (rows % 18 < 7) & (columns % 18 < 7) & (rows > 120)
    frame = Frame(depth=np.where(studs, 0.75, 0.8), intrinsics=(200, 200, 320, 240))
    assert 300 < len(find_objects(frame)) <= 400  # of 700 studs


def test_region_frame_is_the_crop_of_its_box():
    frame, _, _ = render_blocks([TABLE, CARTON])
    (region,), (repeated,) = find_objects(frame), find_objects(frame)
    left, top, right, bottom = region.box
    rows, columns = np.nonzero(region.mask)
    assert isinstance(region, es.Region)
    assert region.box == (columns.min(), rows.min(), columns.max() + 1, rows.max() + 1)
    serialized = [json.dumps([r.box, r.position, r.size]) for r in (region, repeated)]
    assert serialized[0] == serialized[1]
    np.testing.assert_array_equal(region.frame.depth, frame.depth[top:bottom, left:right])
    np.testing.assert_array_equal(region.frame.mask, region.mask[top:bottom, left:right])


@pytest.mark.parametrize("pitch", [45, 90])
def test_sizes_are_in_meters_and_relative_to_the_supporting_object(pitch):
    on_book = Block((0.16, -0.04, 0.04), (0.22, 0.04, 0.09), RED)
    regions = find_objects(render_blocks([TABLE, BOOK, on_book], pitch, width=640)[0])
    sizes = sorted(region.size for region in regions)
    np.testing.assert_allclose(sizes, [(0.08, 0.06, 0.05), (0.2, 0.15, 0.04)], atol=0.008)


def test_size_and_distance_ranges_filter_regions():
    far = Block((-0.15, 0.25, 0), (-0.05, 0.35, 0.1), RED)
    frame = render_blocks([TABLE, TIN, far, BOOK])[0]
    tin, far_box, book = (region.box for region in find_objects(frame))
    assert [region.box for region in find_objects(frame, min_size=0.15)] == [book]
    assert [region.box for region in find_objects(frame, max_size=0.15)] == [tin, far_box]
    assert len(find_objects(frame, max_distance=1.0)) == 2
    assert len(find_objects(frame, min_distance=0.95)) == 1
    assert "from 0.3 to 0.8 m in size" in find_objects(frame, min_size=0.3).reason
    assert "search range of 0 to 0.3 m" in find_objects(frame, max_distance=0.3).reason


def test_tall_object_requires_a_larger_max_size():
    pole = Block((-0.04, -0.04, 0), (0.04, 0.04, 0.7), RED)
    frame = render_blocks([TABLE, pole], 30, 640, distance=2, noise=0.0003)[0]
    assert find_objects(frame) == []
    assert find_objects(frame, max_size=np.inf)[0].size[2] == pytest.approx(0.7, abs=0.04)


@pytest.mark.parametrize("bounds", [{"min_size": 1}, {"min_distance": -1}, {"max_size": np.nan}])
def test_invalid_range_raises(bounds):
    with pytest.raises(ValueError, match=r"0 <= min_(size|distance) < max_"):
        find_objects(Frame(depth=np.ones((9, 9))), **bounds)


def test_empty_result_has_a_reason():
    depth = render_blocks([TABLE, CARTON])[0].depth
    assert find_objects(Frame(depth=depth)).reason is None
    for frame, reason in [
        (render_blocks([FLOOR, WALL, TABLE])[0], "nothing stands on it"),
        (Frame(depth=np.random.default_rng(0).uniform(1, 3, depth.shape)), "no table"),
        (Frame(depth=depth * 0), "no valid pixels"),
        (Frame(depth=depth * 10), "--depth-unit"),
        (Frame(depth=depth / 1000), "--depth-unit"),
    ]:
        regions = find_objects(frame)
        assert regions == []
        assert reason in regions.reason


@pytest.mark.parametrize("shape", [(1, 1), (2, 300), (300, 1), (5, 5), (12, 9), (120, 160)])
def test_frame_without_a_support_plane_has_no_regions(shape):
    for depth in (np.zeros(shape), np.ones(shape), np.random.default_rng(0).uniform(1, 4, shape)):
        assert find_objects(Frame(depth=depth)) == []


def test_missing_depth_raises():
    with pytest.raises(ValueError, match=r"desk\.jpg has no depth"):
        find_objects(Frame(np.zeros((9, 9, 3)), name="desk.jpg"))


def test_recall_and_precision_on_osd(data):
    ious, region_count = [], 0
    for name in ("test21", "test45", "test53", "test57", "learn37"):
        expected = np.asarray(Image.open(data / f"osd/truth/{name}.png"))
        masks = [region.mask for region in find_objects(data / f"osd/frames/{name}.jpg")]
        region_count += len(masks)
        for object_mask in (expected == label for label in np.unique(expected)[1:]):
            ious.append(
                max((object_mask & mask).sum() / (object_mask | mask).sum() for mask in masks)
            )
    assert np.mean(np.array(ious) >= 0.75) >= 0.78
    assert np.sum(np.array(ious) >= 0.5) >= 0.85 * region_count


def test_recall_on_realsense_without_intrinsics(data):
    detected, region_count = [], 0
    for name, entry in json.loads((data / "realsense/points.json").read_text()).items():
        regions = find_objects(data / "realsense" / name)
        contains = np.array([[r.mask[o["y"], o["x"]] for o in entry["objects"]] for r in regions])
        detected += list(contains[contains.sum(axis=1) == 1].any(axis=0))
        region_count += len(regions)
    assert np.mean(detected) >= 0.85
    assert region_count <= 1.5 * len(detected)
