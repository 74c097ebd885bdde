from dataclasses import replace

import pytest
from exports import CUP, TIN, format_object, format_voc

from elmsight.datasets.annotations.reader import read_annotations

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def test_labelimg_files_beside_images_override_their_stale_filename(read):
    difficult = replace(TIN, ignore=True)
    files = {
        "10.JPG": None,
        "10.xml": format_voc(CUP, difficult, filename="2.png"),
        "2.png": None,
        "2.XML": format_voc(),
    }
    assert list(read(files).items()) == [("2.png", []), ("10.JPG", [CUP, difficult])]
    assert read({}, "10.xml") == {"10.JPG": [CUP, difficult]}


@pytest.mark.parametrize(
    ("image", "annotation", "path"),
    [
        ("JPEGImages/a.jpg", "Annotations/a.xml", "."),
        ("JPEGImages/a.jpg", "Annotations/a.xml", "Annotations"),
        ("JPEGImages/a.jpg", "Annotations/a.xml", "Annotations/a.xml"),
        ("task/JPEGImages/day/a.jpg", "task/Annotations/day/a.xml", "."),
        ("photos/a.jpg", "xml/a.xml", "."),
        ("a.jpg", "boxes/a.xml", "."),
        ("images/a.jpg", "a.xml", "."),
        ("A.jpg", "a.xml", "."),
        ("cafe\u0301.jpg", "caf\u00e9.xml", "."),
        ("a.b_jpg.rf.1f.jpg", "a.b_jpg.rf.1f.xml", "."),
        ("mask_1.png", "mask_1.xml", "."),
        ("stale.jpg", "renamed.xml", "."),
    ],
)
def test_image_is_found(read, image, annotation, path):
    assert read({image: None, annotation: format_voc(CUP)}, path) == {image: [CUP]}


def test_filename_selects_among_images_with_one_stem(read):
    with pytest.raises(ValueError, match=r"a\.xml matches both .*a\.jpg and .*a\.png"):
        read({"a.jpg": None, "a.png": None, "a.xml": format_voc(CUP)})
    with pytest.warns(UserWarning, match=r"no annotation: 1, such as .*a\.jpg"):
        assert read({"a.xml": format_voc(CUP, filename="a.png")}) == {"a.png": [CUP]}


def test_stale_filename_does_not_replace_a_missing_image(read):
    files = {"a.jpg": None, "a.xml": format_voc(), "b.xml": format_voc(CUP, filename="a.jpg")}
    with pytest.raises(ValueError, match=r"b\.xml refers to the image b\.\*, which is missing"):
        read(files)


@pytest.mark.parametrize(
    ("database", "box"),
    [
        ("Unknown", (19.6, "10.0", " 60 ", 50.4)),
        ("roboflow.com", (21, 11, 61, 51)),
        ("The VOC2007 Database", (21, 11, 60, 50)),
    ],
)
def test_coordinate_conventions(read, database, box):
    xml = format_voc(format_object("cup", box), database=database)
    assert read({"a.jpg": None, "a.xml": xml}) == {"a.jpg": [CUP]}


def test_parts_of_an_object_are_not_objects(read):
    part = format_object("handle", (1, 1, 5, 5)).replace("object>", "part>")
    xml = format_voc(format_object("cup", CUP.box, part))
    assert read({"a.jpg": None, "a.xml": xml}) == {"a.jpg": [CUP]}


def test_cvat_rotation_gives_the_enclosing_box(read):
    rotation = "<attribute><name>rotation</name><value>90.0</value></attribute>"
    xml = format_voc(format_object("cup", (50, 0, 110, 20), f"<attributes>{rotation}</attributes>"))
    assert read({"a.jpg": None, "a.xml": xml})["a.jpg"][0].box == (70, 0, 90, 40)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_encodings_and_crlf(read, encoding):
    annotation = replace(CUP, label="tasse à café")
    content = format_voc(annotation).replace("\n", "\r\n").encode(encoding)
    assert read({"a.jpg": None, "a.xml": content}) == {"a.jpg": [annotation]}


def test_image_sets_define_the_splits(read):
    files = {f"JPEGImages/{name}.jpg": None for name in ("a", "b.1", "day/a")}
    files |= {f"Annotations/{name}.xml": format_voc(CUP) for name in ("a", "b.1", "day/a")}
    files |= {"SegmentationClass/a.png": None, "ImageSets/Main/cup_test.txt": "a -1\n"}
    files |= {"ImageSets/Main/Train.txt": "a\r\nb.1\r\n", "ImageSets/Main/Test.txt": "day/a\n"}
    assert list(read(files)) == ["JPEGImages/a.jpg", "JPEGImages/b.1.jpg"]
    assert list(read({}, split="test")) == ["JPEGImages/day/a.jpg"]


def test_cvat_default_subset_is_no_split(read):
    files = {"JPEGImages/a.PNG": None, "Annotations/a.xml": format_voc(CUP)}
    files |= {"ImageSets/Main/default.txt": "a\n", "labelmap.txt": "background:0,0,0::\ncup:::\n"}
    assert read(files) == read({}, split="test") == {"JPEGImages/a.PNG": [CUP]}


@pytest.mark.parametrize(
    ("xml", "message"),
    [
        (format_voc(CUP)[:-30], "line 4"),
        ("", "no element found"),
        ("<metadata/>", "the root element is <metadata>"),
        (format_voc(format_object("cup", (1, 2, "", 4))), "<bndbox/xmax> is ''"),
        (format_voc(format_object("", CUP.box)), "label '' is empty"),
        ('<!DOCTYPE annotation [<!ENTITY a "cup">]>' + format_voc(CUP), "DOCTYPE"),
    ],
)
def test_invalid_file_is_named(read, xml, message):
    with pytest.raises(ValueError, match=rf"b\.xml.*{message}"):
        read({"a.jpg": None, "a.xml": format_voc(), "b.jpg": None, "b.xml": xml})


def test_labelimg_files_of_the_cards_data_set(data):
    images, annotation_lists = read_annotations(data / "cards", "test")
    assert (len(images), sum(map(len, annotation_lists))) == (67, 143)
    assert len(read_annotations(data / "cards")[0]) == 296
