import pytest
from exports import write_files

from elmsight.datasets.annotations.reader import has_annotations, read_annotations


@pytest.fixture
def read(tmp_path):
    """Write files, read `path` among them, and map each image's relative path to its boxes."""

    def read_files(contents, path=".", **options):
        path = write_files(tmp_path, contents) / path
        images, annotation_lists = read_annotations(path, **options)
        assert has_annotations(path)
        names = [image.path.relative_to(tmp_path).as_posix() for image in images]
        return dict(zip(names, annotation_lists, strict=True))

    return read_files
