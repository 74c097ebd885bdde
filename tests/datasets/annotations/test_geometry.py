import numpy as np
import pytest
from exports import CUP, HEIGHT, SIZE, WIDTH, format_object, format_voc, write_files
from PIL import ExifTags, Image

from elmsight.datasets.annotations.reader import read_annotations

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def find_bright_box(frame):
    rows, columns = np.nonzero(frame.grey > 127)
    return columns.min(), rows.min(), columns.max() + 1, rows.max() + 1


@pytest.mark.parametrize("suffix", ["jpg", "png"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_box_stays_on_its_object_under_exif_orientation(tmp_path, orientation, suffix):
    image, exif = Image.new("L", SIZE), Image.Exif()
    image.paste(255, CUP.box)
    exif[ExifTags.Base.Orientation] = orientation
    image.save(tmp_path / f"a.{suffix}", exif=exif)
    frame = read_annotations(write_files(tmp_path, {"a.xml": format_voc()}))[0][0].read()
    expected = find_bright_box(frame)
    contents = [format_voc(format_object("cup", expected), size=frame.shape[::-1])]
    if orientation >= 5:  # labeled by a tool that ignores the orientation
        contents.append(format_voc(CUP))
    for content in contents:
        assert read_annotations(write_files(tmp_path, {"a.xml": content}))[1][0][0].box == expected


def test_boxes_follow_a_resized_image(read):
    xml = format_voc(format_object("cup", np.multiply(CUP.box, 10)), size=(2003, 1000))
    with pytest.warns(UserWarning, match=r"resized after labeling: 1, such as .*a\.jpg"):
        assert read({"a.jpg": None, "a.xml": xml}) == {"a.jpg": [CUP]}


@pytest.mark.parametrize("size", [(HEIGHT, WIDTH), (WIDTH, HEIGHT + 5), ("inf", HEIGHT)])
def test_changed_aspect_ratio_is_an_error(read, size):
    with pytest.raises(ValueError, match=r"a\.xml.*labeled at .* but is 200 x 100"):
        read({"a.jpg": None, "a.xml": format_voc(CUP, size=size)})


@pytest.mark.parametrize("size", [(0, 0), ("", "")])
def test_missing_size_is_that_of_the_image(read, size):
    assert read({"a.jpg": None, "a.xml": format_voc(CUP, size=size)}) == {"a.jpg": [CUP]}


@pytest.mark.parametrize(
    ("box", "expected"),
    [((-1, -0.3, 201, 102), (0, 0, 200, 100)), ((199.7, 5, 200, 9), (199, 5, 200, 9))],
)
def test_box_over_the_edge_by_rounding_is_clipped(read, box, expected):
    xml = format_voc(format_object("cup", box))
    assert read({"a.jpg": None, "a.xml": xml})["a.jpg"][0].box == expected


@pytest.mark.parametrize(
    ("box", "message"),
    [
        ((150, 0, 203, 50), "is outside the 200 x 100 image"),
        ((0, -3, 10, 50), "is outside"),
        ((200, 0, 201, 50), "is outside"),
        ((60, 10, 20, 50), "is invalid"),
        ((0, 0, "nan", 50), "is invalid"),
    ],
)
def test_bad_box_is_named_with_its_files(read, box, message):
    with pytest.raises(ValueError, match=rf"a\.xml, for .*a\.jpg: the box .* of 'cup' {message}"):
        read({"a.jpg": None, "a.xml": format_voc(format_object("cup", box))})


def test_box_without_area_is_skipped(read):
    xml = format_voc(CUP, format_object("tin", (5, 5, 5, 9)))
    with pytest.warns(UserWarning, match=r"zero width or height.*a\.xml"):
        assert read({"a.jpg": None, "a.xml": xml}) == {"a.jpg": [CUP]}


def test_corrupt_image_is_named(read):
    with pytest.raises(ValueError, match=r"cannot decode .*a\.jpg"):
        read({"a.jpg": "not an image", "a.xml": format_voc(CUP)})
