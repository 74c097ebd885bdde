import numpy as np
import pytest
from face_networks import make_photo, pin_networks
from sklearn.metrics import pair_confusion_matrix
from sklearn.preprocessing import FunctionTransformer

from elmsight.recognition.grouping.album import group_faces


def test_a_transformer_groups_the_faces_and_a_missing_photo_is_skipped(tmp_path, monkeypatch):
    photos = [make_photo([seed % 4, 4 + seed % 2], seed) for seed in range(16)]
    features = FunctionTransformer(lambda frames: [f.rgb[::4, ::4].ravel() for f in frames])
    with pytest.warns(UserWarning, match=r"Skipped image 1 of 17: .*missing\.jpg"):
        groups = group_faces(
            ["missing.jpg", *photos], features, pin_networks(tmp_path, monkeypatch)
        )
    actual = [[(index - 1, region.box[0]) for index, region in group] for group in groups]
    assert actual == [
        *([(index, 124) for index in range(start, 16, 2)] for start in range(2)),
        *([(index, 28) for index in range(start, 16, 4)] for start in range(4)),
    ]


def test_default_groups_are_pure_on_lfw(data):
    paths = sorted(data.glob("lfw/*/*.jpg"))[-150:]
    labels = -1 - np.arange(150)
    for label, group in enumerate(group_faces(paths)):
        labels[[index for index, face in group if face.box[0] < 125 < face.box[2]]] = label
    false_pairs, true_pairs = pair_confusion_matrix(np.arange(150) // 10, labels)[:, 1]
    assert true_pairs >= 9 * false_pairs
    assert np.mean(labels >= 0) >= 1 / 3
