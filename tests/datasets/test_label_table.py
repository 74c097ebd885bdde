import numpy as np
import pytest
from PIL import Image

from elmsight.datasets.label_table import list_labeled_images

EXPECTED = [("a.png", "cup"), ("b.png", "Café, large")]


@pytest.fixture
def read(tmp_path):
    """Return a function from a table's content to its (file name, label) pairs and groups."""
    (tmp_path / "photos").mkdir()
    for name in ("a", "b"):
        Image.new("RGB", (8, 8)).save(tmp_path / f"photos/{name}.png")
    np.save(tmp_path / "photos/b_depth.npy", np.ones((8, 8)))

    def read_table(content, split="train", encoding="utf-8"):
        content = content.replace("<a>", "photos/a.png").replace("<b>", "photos/b.png")
        (tmp_path / "t.csv").write_bytes(content.encode(encoding))
        read_table.dataset = list_labeled_images(tmp_path / "t.csv", split, None, None, False)
        images, labels, _ = read_table.dataset
        return [(image.name, label) for image, label in zip(images, labels, strict=True)]

    return read_table


@pytest.mark.parametrize(
    "content",
    [
        'path,label\n<a>,cup\n<b>,"Café, large"\n',
        '<a>,cup\n<b>,"Café, large"',
        "\ufeffFile Name;Class\r\n<a>;cup\r\n<b>;Café, large\r\n;\r\n",
        "sep=;\rProdukt;Bild\rcup;<a>\rCafe\u0301, large;<b>\r",
        "Shop\t\t\n\nid\tlabel\timage\tcategory\n1\t cup \t<a>\tx\n\n2\tCafé, large\t<b>\tx\t\n",
        'path, label\nphotos\\a.png, ="cup"\npath,label\n./<b>, "Café, large"\n<a>,cup\n',
        'path,label\n<a>,cup\n<b>,"Café, large"\nphotos/b_depth.npy,"Café, large"\n',
        'thumbnail,path,label\n<b>,<a>,cup\n<b>,<b>,"Café, large"\n',
    ],
)
def test_forms_of_one_table_give_one_data_set(read, content):
    assert read(content) == EXPECTED
    assert read.dataset[0][1].read().depth is not None


def test_labels_stay_text(read):
    assert read("<a>,007\n<b>,'=1+1\n") == [("a.png", "007"), ("b.png", "=1+1")]


def test_columns_select_the_split_and_give_the_groups(read):
    content = "path,product,split,group\n<a>,cup,Train,monday\n<b>,tin,test,\n"
    assert (read(content), read.dataset[2].tolist()) == ([("a.png", "cup")], ["monday"])
    assert (read(content, "test"), read.dataset[2].tolist()) == ([("b.png", "tin")], ["tin"])


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("", "has no such rows"),
        ("path\n<a>\n", "has no such rows"),
        ("path,label\nc.png,cup\n", "no file that exists, such as c.png"),
        ("path,label\nc.png,cup\n<a>,cup\n", "line 2: 'c.png' is not a file"),
        ("photos/b.pgn,cup\n<a>,cup\n", "line 1: 'photos/b.pgn' is not a file"),
        ("path,label\n<a>,cup\n\n<b>,\n", "line 4: the label is empty"),
        ("path,label\n<a>,cup\n<b>,Café, large\n", "line 3: 'large' is in a column without"),
        ("<a>,cup\n<b>,Café, large\n", "line 2: 'large' is in a column without"),
        ('path,label\n<a>,"cup\n<b>,tin\n', "spans several lines"),
        ("path,label\n<a>,4.00638E+12\n", "rounded number"),
        ("path,label\n<a>,#N/A\n", "line 2: the label '#N/A'"),
        ("path,label\n<a>,cup\n<a>,tin\n", "line 3: .* 'tin', but 'cup' on line 2"),
        ("path,product,brand\n<a>,cup,x\n", "names its column of labels"),
        ("path,class,category\n<a>,cup,x\n", "columns 'class' and 'category'"),
        ("front,back,label\n<a>,<b>,x\n", "several columns of files"),
        ("filename,class,xmin\n<a>,cup,3\n", "has boxes"),
        ("path,label,split\n<a>,cup,test\n<b>,cup,val\n", "no train split"),
        ("<a>,\n<b>,cup\n", "line 1: the label is empty"),
        ("path,label,split\n<a>,cup,2\n", "line 2: the split '2'"),
    ],
)
def test_an_ambiguous_table_is_rejected_with_its_cause(read, content, expected):
    with pytest.raises(ValueError, match=expected):
        read(content)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_rejected(read, encoding):
    with pytest.raises(ValueError, match="CSV UTF-8"):
        read("<a>,Café\n", encoding=encoding)


def test_workbook_gets_the_remedy(tmp_path):
    (tmp_path / "t.xlsx").write_bytes(b"PK\x03\x04\x14\x00\xa7\xff")
    with pytest.raises(ValueError, match="CSV UTF-8"):
        list_labeled_images(tmp_path / "t.xlsx", "train", None, None, False)
