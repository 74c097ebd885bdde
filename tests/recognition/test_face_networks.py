import numpy as np
import pytest
from face_networks import make_photo, pin_networks
from sklearn.base import clone

import elmsight as es
from elmsight.detection.faces.yunet import YUNET
from elmsight.features.onnx.pinned_file import PinnedFile
from elmsight.features.onnx.pretrained import NETWORKS

SFACE = NETWORKS["sface"]
PEOPLE = [0, 1, 2] * 3
PHOTOS = [make_photo([person], seed) for seed, person in enumerate(PEOPLE)]


@pytest.fixture
def weights(tmp_path, monkeypatch):
    monkeypatch.setattr(PinnedFile, "download_weights", lambda _: tmp_path)
    return pin_networks(tmp_path, monkeypatch)


def test_the_path_from_photo_to_features_equals_opencvs(weights):
    cv2 = pytest.importorskip("cv2")
    detector = cv2.FaceDetectorYN.create(str(weights / YUNET.filename), "", (96, 96))
    network = cv2.FaceRecognizerSF.create(str(weights / SFACE.filename), "")
    bgr = PHOTOS[0][..., ::-1].copy()
    aligned = network.alignCrop(bgr, detector.detect(bgr)[1][0])
    expected = network.feature(aligned)

    model = es.FaceRecognizer(features="sface").fit(PHOTOS, PEOPLE, locate=True)
    (face,) = model.find(PHOTOS[0])
    assert np.abs(face.frame.rgb - aligned[..., ::-1].astype(int)).max() <= 4
    actual = model.features_.transform([face.frame])
    np.testing.assert_allclose(actual, expected / np.linalg.norm(expected), atol=5e-3)


@pytest.mark.parametrize("relative_path", ["", SFACE.filename])
def test_a_saved_model_needs_no_weights_file(weights, relative_path):
    model = es.FaceRecognizer(features=weights / relative_path, detector=weights / YUNET.filename)
    es.save(model.fit(PHOTOS, PEOPLE), path := weights / "model.elm")
    assert str(weights).encode() not in path.read_bytes()
    for file in weights.glob("*.onnx"):
        file.unlink()
    es.save(es.load(path), path)
    for loaded in (es.load(path), clone(es.load(path)).fit(PHOTOS, PEOPLE)):
        assert loaded.detector_ == "yunet"
        assert [face.guess for face in loaded.locate(make_photo([2, 0], 99))] == [2, 0]


def test_a_model_with_other_detector_weights_is_rejected(weights, monkeypatch):
    es.save(es.FaceRecognizer(detector="yunet").fit(PHOTOS, PEOPLE), path := weights / "model.elm")
    monkeypatch.setitem(vars(YUNET), "sha256", "0" * 64)
    with pytest.raises(ValueError, match="is corrupt"):
        es.load(path)


def test_loose_crops_are_aligned_and_aligned_crops_are_not(weights):
    model = es.FaceRecognizer(detector="yunet")
    aligned = [model.find(photo)[0].frame.rgb for photo in PHOTOS]
    expected = clone(model).fit(PHOTOS, PEOPLE, locate=True).samples_
    assert clone(model).fit(aligned, PEOPLE).samples_ == expected
    assert model.fit(PHOTOS[:3], PEOPLE[:3]).teach(PHOTOS[3:], PEOPLE[3:]).samples_ == expected
    np.testing.assert_array_equal(model.predict_proba(PHOTOS), model.predict_proba(aligned))


def test_sface_rejects_the_cascade_and_a_truncated_file(weights):
    with pytest.raises(ValueError, match="SFace needs YuNet"):
        es.FaceRecognizer(features="sface", detector="cascade").fit(PHOTOS, PEOPLE)
    (path := weights / SFACE.filename).write_bytes(path.read_bytes()[:-1])
    with pytest.raises(ValueError, match="SFace's SHA-256"):
        es.FaceRecognizer(features=path).fit(PHOTOS, PEOPLE)
