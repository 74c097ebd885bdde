import pickle
import tempfile
from pathlib import Path

import numpy as np
import pytest
from file_trees import create_files, get_paths, save_image
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from PIL import Image
from skimage.data import astronaut

from elmsight.datasets.directory import read_folder
from elmsight.io import pairing
from elmsight.io.reading import find_images, read_frame

BLOCK = np.zeros((48, 64), bool)
BLOCK[8:28, 8:32] = True  # off center, so that every orientation is distinct
RGB = np.where(BLOCK[..., None], (200, 30, 30), (200, 200, 190)).astype(np.uint8)
DEPTH = np.where(BLOCK, 700, 800).astype(np.uint16)
METERS = (DEPTH / 1000).astype(np.float32)
SCHEMES = [
    ("cup/{}_crop.png", "cup/{}_depthcrop.png", "cup/{}_maskcrop.png"),
    ("cup/{}.JPG", "cup/{}_depth.png", "cup/{}_mask.png"),
    ("cup/{}_rgb.png", "cup/{}_Depth.TIFF", "cup/{}-mask.png"),
    ("cup/color_{}.png", "cup/depth_{}.png", "cup/mask_{}.png"),
    ("cup/{}.color.jpg", "cup/{}.depth.pgm", "cup/{}.mask.png"),
    ("cup/a_rgb_{}.png", "cup/a_depth_{}.npy", "cup/a_mask_{}.png"),
    ("cup/{}.png", "cup/{}.npy", "cup/{}_mask.png"),
    ("cup/rgb/{}.jpg", "cup/depth/{}.png", "cup/mask/{}.png"),
    ("cup/{}.jpg", "cup/depth/{}_depth.png", "cup/masks/{}.png"),
    ("rgb/cup/{}.jpg", "depth/cup/{}.png", "mask/cup/{}.png"),
]
UNRELATED_FILES = [
    ".DS_Store",
    "._x.png",
    "Thumbs.db",
    "README",
    "x_loc.txt",
    "run.sh",
    "__MACOSX/x.png",
]
WORDS = ["x", "1", "rgb", "depth", "mask", "color", "crop", "depthcrop", "ſ", "İ", "_", ".", "-"]  # noqa: RUF001


def test_npz_pfm_and_16_bit_png_are_paired_as_depth(tmp_path):
    np.savez_compressed(tmp_path / "a_depth.npz", METERS)
    np.savez(tmp_path / "b.npz", depth=DEPTH, depth_scale=0.001)
    save_image(tmp_path / "c.pfm", METERS)
    save_image(tmp_path / "d.png", DEPTH)
    np.savez(tmp_path / "calibration.npz", np.eye(3))
    for stem in "abcd":
        save_image(tmp_path / f"{stem}.jpg", RGB)
    found = find_images(tmp_path)
    assert len(found) == 4
    for files in found:
        assert_array_equal(files.read().depth, METERS)


@pytest.mark.parametrize(
    "name", ["x_depth.raw", "x_depth.exr", "x.exr", "depth_x.csv", "x_depth.z16", "depth/x.bin"]
)
def test_unsupported_depth_format_is_reported(tmp_path, name):
    save_image(tmp_path / "cup/x.png", RGB)
    (tmp_path / "cup" / name).parent.mkdir(exist_ok=True)
    (tmp_path / "cup" / name).write_bytes(DEPTH.tobytes())
    for files in (*read_folder(tmp_path)[0], *find_images(tmp_path / "cup/x.png")):
        with pytest.raises(
            ValueError, match=f"cannot decode .*{name}: (unsupported|.*unknown)"
        ) as raised:
            files.read()
        assert "remove" not in str(raised.value)


@pytest.mark.parametrize(
    ("color", "depth"),
    [
        ("color_images/{}", "depth_images/{}"),
        ("RGBFrames/{}", "DepthMaps/{}"),
        ("images/{}", "depth/{}"),
        ("rgb/images/{}", "depth/images/{}"),
        ("kinect_rgb/{}", "kinect_depth/{}"),
        ("rgb/{}", "depth_filled/{}"),
        ("_camera_color_image_raw/{}", "_camera_aligned_depth_to_color_image_raw/{}"),
        ("camera/color/image_raw/{}", "camera/depth/image_rect_raw/{}"),
        ("camera_color_image_raw_{}", "camera_aligned_depth_to_color_image_raw_{}"),
        ("colorImage{}", "depthImage{}"),
        ("image{}", "depthimage{}"),
        ("kinectColor{}", "kinectDepth{}"),
        ("frame00{}", "depth00{}"),
        ("{}", "{}_depth_map"),
    ],
)
def test_naming_schemes_of_capture_tools(tmp_path, color, depth):
    expected = [
        tuple(
            str(save_image(tmp_path / label / f"{name.format(index)}.png", array))
            for name, array in ((color, RGB), (depth, DEPTH))
        )
        for label in ("cup", "tin")
        for index in (1, 11)
    ]
    images, labels, _ = read_folder(tmp_path)
    assert [(files.rgb, files.depth) for files in images] == expected
    assert labels.tolist() == ["cup", "cup", "tin", "tin"]
    for files in images:
        assert find_images(files.rgb) == find_images(files.depth) == [files]


def test_class_names_may_contain_modality_words(tmp_path):
    classes = ["color_pencil", "depth_gauge", "face_mask", "images"]
    for label in classes:
        save_image(tmp_path / label / "FaceMask1.png", RGB)
    images, labels, _ = read_folder(tmp_path)
    assert labels.tolist() == classes
    assert all(files.rgb and not files.depth and not files.mask for files in images)


def test_pickled_paths_are_independent_of_the_working_directory(tmp_path, monkeypatch):
    save_image(tmp_path / "here/x.png", RGB)
    save_image(tmp_path / "here/x_depth.png", DEPTH)
    monkeypatch.chdir(tmp_path / "here")
    payload = pickle.dumps(find_images("x.png")[0])
    monkeypatch.chdir(tmp_path)
    assert_array_equal(pickle.loads(payload).read().depth, METERS)


def test_photo_with_a_mask_name_is_not_a_mask(tmp_path):
    photo = astronaut()[::4, ::4]
    paths = [save_image(tmp_path / name, photo) for name in ("alice_1.jpg", "alice_mask_1.jpg")]
    assert [(f.path, f.mask) for f in find_images(tmp_path)] == [(p, None) for p in paths]
    assert read_frame(paths[1]).name == str(paths[1])
    save_image(tmp_path / "alice_mask_1.png", photo)
    with pytest.raises(ValueError, match=r"alice_mask_1\.png .* looks like a photo"):
        read_frame(paths[0])


@settings(max_examples=120, deadline=None, derandomize=True, database=None)
@given(
    scheme=st.sampled_from(SCHEMES),
    frames=st.dictionaries(
        st.from_regex(r"[abé0-9]([abé0-9 ._-]{0,5}[abé0-9])?", fullmatch=True),
        st.tuples(st.booleans(), st.booleans()),
        min_size=1,
        max_size=5,
    ),
    unrelated_files=st.sets(st.sampled_from(UNRELATED_FILES)),
)
def test_every_naming_scheme_is_paired(scheme, frames, unrelated_files):
    with tempfile.TemporaryDirectory() as directory:
        root, expected = Path(directory), set()
        for stem, (has_depth, has_mask) in frames.items():
            names = zip(scheme, (True, has_depth, has_mask), strict=True)
            paths = tuple(str(root / name.format(stem)) if has else None for name, has in names)
            create_files(root, *filter(None, paths))
            create_files(Path(paths[0]).parent, *unrelated_files)
            expected.add(paths)
        images, labels, _ = read_folder(root)
        assert sorted(map(get_paths, images), key=str) == sorted(expected, key=str)
        assert set(labels) == {"cup"}
        for files in images:
            assert all(find_images(path) == [files] for path in filter(None, get_paths(files)))


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(
    st.sets(
        st.tuples(
            st.lists(st.sampled_from(["a", "b", "rgb", "depth", "mask"]), max_size=3).map(tuple),
            st.lists(st.sampled_from(WORDS), min_size=1, max_size=3).map("".join),
            st.sampled_from([".png", ".jpg", ".npy"]),
        ).map(lambda name: "/".join([*name[0], name[1].lstrip(".") or "y"]) + name[2]),
        max_size=6,
    )
)
def test_any_tree_is_rejected_or_uses_each_file_once(names):
    with tempfile.TemporaryDirectory() as directory:
        root = Path(directory)
        create_files(root, *names)
        found = find_images(root)
        if names and not any(files.error for files in found):
            used = [path for files in found for path in get_paths(files) if path]
            assert sorted(used) == sorted(str(root / name) for name in names)
        try:
            images, _, _ = read_folder(root)
        except ValueError as error:
            assert directory in str(error)  # noqa: PT017 - either outcome is valid
        else:
            assert list(images) == found
        for files in found:  # a single path is paired like its directory
            if not files.error:
                assert all(find_images(path) == [files] for path in filter(None, get_paths(files)))


def test_single_lookup_parses_only_matching_names(tmp_path, monkeypatch):
    create_files(
        tmp_path, *(f"{index:04}{end}.png" for index in range(500) for end in ("", "_depth"))
    )
    parse, parsed = pairing.parse_filename, []
    monkeypatch.setattr(pairing, "parse_filename", lambda name: parsed.append(name) or parse(name))
    assert find_images(tmp_path / "0123.png")[0].depth == str(tmp_path / "0123_depth.png")
    assert set(parsed) == {"0123.png", "0123_depth.png"}


@pytest.mark.parametrize(
    ("suffix", "mode"), [("png", "L"), ("gif", "L"), ("gif", "P"), ("bmp", "L")]
)
@pytest.mark.parametrize("divisor", [1, 4])
def test_gray_or_palette_photo_with_a_mask_name_is_reported(tmp_path, suffix, mode, divisor):
    photo = Image.fromarray(astronaut()[:256:2, 128:384:2] // divisor).convert(mode)
    save_image(tmp_path / f"alice_mask.{suffix}", photo)
    with pytest.raises(ValueError, match=rf"alice_mask\.{suffix} .* looks like a photo"):
        read_frame(save_image(tmp_path / f"alice.{suffix}", photo))


def test_soft_mask_and_label_image_are_not_photos(tmp_path):
    rows, columns = np.indices((200, 200))
    soft = (255 * (108 - np.hypot(rows - 100, columns - 100)) / 4).clip(0, 255)
    for mask in (soft, rows // 20 * 10 + columns // 20):
        save_image(tmp_path / "x_mask.png", mask.astype(np.uint8))
        frame = read_frame(save_image(tmp_path / "x.png", np.zeros((200, 200), np.uint8)))
        assert_array_equal(frame.mask, mask >= 1)


def test_photo_with_a_black_border_is_not_a_mask(tmp_path):
    photo = np.pad(astronaut()[:256:2, 128:384:2], [(30, 30), (0, 0), (0, 0)])
    save_image(tmp_path / "alice_mask.png", photo)
    with pytest.raises(ValueError, match="looks like a photo"):
        read_frame(save_image(tmp_path / "alice.png", photo[::-1]))


def test_soft_jpeg_mask_is_not_a_separate_photo(tmp_path):
    radii = np.hypot(*(np.indices((64, 64)) - 32))
    save_image(tmp_path / "x_mask.jpg", (255 * (26 - radii) / 10).clip(0, 255).astype(np.uint8))
    save_image(tmp_path / "x.png", np.zeros((64, 64), np.uint8))
    (files,) = find_images(tmp_path)
    assert np.mean(files.read().mask != (radii < 21)) < 0.03


def test_small_label_image_is_not_a_photo(tmp_path):
    labels = np.tile(np.uint8([0, 0, 2, 1, 2, 1, 2]).repeat(6), (36, 1))
    save_image(tmp_path / "x_mask.png", labels)
    assert_array_equal(read_frame(save_image(tmp_path / "x.png", labels * 0)).mask, labels > 0)
