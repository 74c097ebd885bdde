"""dlib's face network, as a user-defined transformer."""

from functools import cache
from importlib.metadata import distribution

import dlib
import numpy as np
from sklearn.preprocessing import FunctionTransformer


@cache
def _load_models():
    # The package itself imports pkg_resources, which setuptools no longer has.
    directory = distribution("face_recognition_models").locate_file(
        "face_recognition_models/models"
    )
    landmarks = dlib.shape_predictor(f"{directory}/shape_predictor_5_face_landmarks.dat")
    network = dlib.face_recognition_model_v1(
        f"{directory}/dlib_face_recognition_resnet_model_v1.dat"
    )
    return dlib.get_frontal_face_detector(), landmarks, network


def _compute_embedding(frame):
    """Embed the most central face that dlib detects, or else the central half of the frame."""
    (detector, landmarks, network), (height, width) = _load_models(), frame.shape
    central_box = dlib.rectangle(width // 4, height // 4, 3 * width // 4, 3 * height // 4)
    boxes = list(detector(frame.rgb)) or [central_box]
    box = min(boxes, key=lambda box: dlib.length(box.center() - central_box.center()))
    return np.array(network.compute_face_descriptor(frame.rgb, landmarks(frame.rgb, box)))


def _compute_embeddings(frames):
    for frame in frames:
        if frame.name not in _EMBEDDING_CACHE:
            _EMBEDDING_CACHE[frame.name] = _compute_embedding(frame)
    return np.array([_EMBEDDING_CACHE[frame.name] for frame in frames])


_EMBEDDING_CACHE = {}  # by image path, since hundreds of galleries share them
FEATURES = FunctionTransformer(_compute_embeddings)


@cache
def _embed_aligned_pixels(pixels):
    rgb = np.frombuffer(pixels, np.uint8).reshape(112, 112, 3).copy()
    _, landmarks, network = _load_models()
    return np.array(network.compute_face_descriptor(rgb, landmarks(rgb, _ALIGNED_BOX)))


def _embed_aligned_crops(frames):
    return np.array([_embed_aligned_pixels(frame.rgb.tobytes()) for frame in frames])


_ALIGNED_BOX = dlib.rectangle(12, 22, 100, 110)  # where dlib's detector would put the face
ALIGNED_FEATURES = FunctionTransformer(_embed_aligned_crops)  # for YuNet's crops
