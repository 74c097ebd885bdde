"""Create image files for tests, and list the paths of a frame."""

from PIL import Image


def save_image(path, array, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (array if isinstance(array, Image.Image) else Image.fromarray(array)).save(path, **options)
    return path


def create_files(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def get_paths(files):
    return files.rgb, files.depth, files.mask
