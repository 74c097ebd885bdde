import numpy as np
import pytest
from face_networks import HEAD_WIDTHS, IDENTITY_KERNEL, build_yunet
from networks import write_network

from elmsight.detection.faces import yunet

cv2 = pytest.importorskip("cv2")


def test_decoding_equals_opencv_on_a_generated_network(tmp_path):
    rng = np.random.default_rng(0)
    network = build_yunet(
        lambda head, _: (rng.normal(0, 0.004, (HEAD_WIDTHS[head], 3)), 0.5),
        smoothing=IDENTITY_KERNEL + np.arange(9).reshape(3, 3) / 200,
    )
    images = rng.integers(0, 256, (2, 7, 10, 3), np.uint8).repeat(10, 1).repeat(15, 2)
    session = yunet.get_session(network.SerializeToString())
    image_indices, scores, points = yunet.run_network(session, images, 0.6)

    opencv = cv2.FaceDetectorYN.create(str(write_network(network, tmp_path)), "", (150, 70), 0.6, 1)
    for index, image in enumerate(images):
        expected = opencv.detect(image[..., ::-1].copy())[1]
        expected[:, 2:4] += expected[:, :2]
        actual = np.c_[points.view(float), scores][image_indices == index]
        assert 20 < len(actual) == len(expected) < 315  # some cells are below the threshold
        assert np.abs(expected[:, None] - actual).max(2).min(1).max() < 1e-2
