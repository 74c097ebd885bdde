"""Choose between an object and a face model, from --faces, --detector and --features."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

import elmsight as es

if TYPE_CHECKING:
    from elmsight.recognition.recognizer import Recognizer

_OBJECT_DETECTORS, _FACE_DETECTORS = ("auto", "tabletop", "dense"), ("cascade", "yunet")
_FACE_DETECTOR_HELP = "For faces: cascade, yunet (finds far more), or the path of YuNet's file."
YUNET_HINT = "The cascade misses many faces in ordinary photos; try --detector yunet."

FaceDetector = Annotated[str | None, Option(metavar="NAME", help=_FACE_DETECTOR_HELP)]


def create_network(
    features: str | None, mean: tuple | None, scale: tuple | None
) -> "es.ONNXFeatures | None":
    if features is None and (mean or scale):
        raise ValueError("--mean and --scale require a network; give one with --features.")
    return None if features is None else es.ONNXFeatures(features, mean, scale)


def implies_faces(detector: str, network: "es.ONNXFeatures | None") -> bool:
    """Whether `detector` or `network` is for faces only."""
    from elmsight.recognition.faces import is_sface

    # A name takes precedence over a path: the working directory may hold a class named "auto".
    if detector in _OBJECT_DETECTORS:
        return is_sface(network)
    if detector in _FACE_DETECTORS or os.path.exists(detector):  # noqa: PTH110
        return True
    names = ", ".join(_OBJECT_DETECTORS + _FACE_DETECTORS)
    raise ValueError(f"--detector {detector} must be one of {names}, or the path of YuNet's file.")


def create_recognizer(faces: bool, face_detector: str | None, device: str) -> "Recognizer":
    """Return the model that a missing MODEL starts as."""
    if not faces and face_detector is None:
        return es.ObjectRecognizer(random_state=0, device=device)
    return es.FaceRecognizer(random_state=0, device=device, detector=face_detector or "auto")


def check_model_kind(
    model: "Recognizer", path: Path, faces: bool, face_detector: str | None
) -> None:
    """Raise if `model`, which may be new, is not what --faces and --detector ask for."""
    if (faces or face_detector) and not isinstance(model, es.FaceRecognizer):
        option = "--faces" if faces else "--detector"
        raise ValueError(f"{path} is an object model; omit {option}, or give a new path.")
    if not model.__sklearn_is_fitted__():
        model._build_preset()  # a detector that cannot be loaded fails now, and not in each frame
    elif face_detector and (face_detector == "cascade") != (model.detector_ == "cascade"):
        raise ValueError(
            f"{path} was trained on the crops of --detector {model.detector_}; omit --detector, or "
            "train it again."
        )
