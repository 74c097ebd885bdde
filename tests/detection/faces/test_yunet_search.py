import json

import numpy as np
import pytest
from face_networks import LANDMARKS, make_photo, pin_networks
from PIL import Image
from skimage.data import astronaut

import elmsight as es
from elmsight.core.annotation import compute_iou
from elmsight.detection.faces.yunet import YUNET


@pytest.fixture
def weights(data):
    return data / "models" / YUNET.filename


def test_regions_have_the_boxes_and_landmarks_of_the_network(tmp_path, monkeypatch):
    first, second = es.find_faces(make_photo([0, 1], 0), pin_networks(tmp_path, monkeypatch))
    assert (first.box, second.box) == ((28, 28, 76, 76), (124, 28, 172, 76))
    np.testing.assert_allclose(second.landmarks, np.add(LANDMARKS, (148, 52)), atol=1e-4)
    assert first.frame.shape == (112, 112)


@pytest.mark.parametrize("shape", [(1, 1), (3, 70_000), (500, 33)])
def test_a_blank_image_of_any_shape_has_a_reason(shape, tmp_path, monkeypatch):
    faces = es.find_faces(np.zeros(shape), pin_networks(tmp_path, monkeypatch))
    assert faces == []
    assert "must span" in faces.reason


def test_other_weights_are_rejected(tmp_path):
    (tmp_path / YUNET.filename).write_bytes(bytes(YUNET.file_bytes))
    with pytest.raises(ValueError, match="YuNet's SHA-256"):
        es.find_faces(astronaut(), tmp_path)
    with pytest.raises(ValueError, match="detector='unet' must be 'cascade', 'yunet', or the path"):
        es.find_faces(astronaut(), "unet")


def test_a_failed_download_names_the_file_and_the_option(monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(OSError, match=rf"{YUNET.filename} from https.*--detector \./DIRECTORY"):
        es.find_faces(astronaut(), "yunet")


def test_a_face_equals_opencvs(weights):
    cv2 = pytest.importorskip("cv2")
    photo = astronaut()[:500, :450]
    opencv = cv2.FaceDetectorYN.create(str(weights), "", (450, 500))
    (expected,) = opencv.detect(photo[..., ::-1].copy())[1]
    (face,) = es.find_faces(photo, weights)
    np.testing.assert_allclose(face.box, [*expected[:2], *expected[:2] + expected[2:4]], atol=0.51)
    np.testing.assert_allclose(face.landmarks.ravel(), expected[4:14], atol=0.01)


@pytest.mark.parametrize(("turns", "side"), [(1, 256), (2, 256), (3, 256), (0, 400), (2, 3000)])
def test_rotation_and_size_do_not_change_the_crop(weights, turns, side):
    photo = Image.fromarray(astronaut()[:256, 96:352])
    (upright,) = es.find_faces(photo, weights)
    (face,) = es.find_faces(np.rot90(photo.resize((side, side)), turns), weights)
    assert abs((face.tilt - upright.tilt + 90 * turns + 180) % 360 - 180) < 6
    assert np.corrcoef(face.frame.grey.ravel(), upright.frame.grey.ravel())[0, 1] > 0.85


def test_faces_in_one_photo_may_differ_in_rotation(weights):
    photo = np.hstack([np.rot90(astronaut()[:256, 96:352], turns) for turns in range(4)])
    tilts = [face.tilt for face in es.find_faces(photo, weights)]
    assert [round(-tilt / 90) % 4 for tilt in tilts] == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("is_yunet", "min_recall", "max_false_count"), [(True, 0.88, 5), (False, 0.55, 6)]
)
def test_recall_on_wider(data, weights, is_yunet, min_recall, max_false_count):
    is_found, false_count = [], 0
    for name, faces in sorted(json.loads((data / "wider/boxes.json").read_text()).items())[1::4]:
        regions = es.find_faces(data / "wider" / name, weights if is_yunet else "cascade")
        boxes = [[face[edge] for edge in ("left", "top", "right", "bottom")] for face in faces]
        matches = compute_iou([region.box for region in regions], boxes) >= 0.4
        is_found += list(matches.any(0)[[not face.get("ignore") for face in faces]])
        false_count += np.sum(~matches.any(1))
    assert np.mean(is_found) >= min_recall
    assert false_count <= max_false_count
