"""Run YuNet on a photo of any size, shape and rotation.

The network finds upright faces of 10 to 500 pixels. It also responds to many that are upside down,
with upright and therefore wrong landmarks. So a small crop of each uncertain face is scored in all
four rotations.
"""

import math
import os
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import repeat
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from elmsight.core.annotation import compute_iou
from elmsight.core.frame import Frame
from elmsight.core.region import Detections, Region
from elmsight.detection.faces import yunet
from elmsight.detection.faces.alignment import align_face, warp_square
from elmsight.detection.faces.yunet import YUNET
from elmsight.features.onnx.graph import Graph

_MAX_SCAN_PIXELS = 2_000_000  # larger photos are downscaled
_OVERVIEW_PIXELS = 160 * 160  # for the largest faces, in every rotation
_FALLBACK_PIXELS = 448 * 448  # for the other rotations, if no upright face is confident
_MIN_PARALLEL_PIXELS = 100_000  # a smaller scan does not repay waking threads
_MIN_PROPOSAL_SCORE = 0.5
_MIN_SCORE = 0.75
_CONFIDENT_SCORE = 0.85  # required of a face whose rotation differs from the photo's
_LIKELY_SCORE, _CERTAIN_SCORE = 0.88, 0.92  # rarely, and never, reached in a wrong rotation
_LOW_RESOLUTION_PENALTY = 0.03  # favors the full scan, whose landmarks are more precise
_ROTATION_PRIOR = 0.02  # the score by which another rotation than the photo's must win
_CROP_PIXELS, _CROP_FACE_PIXELS = 96, 56
_MAX_IOU = 0.3
_ROTATIONS = range(4)  # counterclockwise quarter turns


class _Face(NamedTuple):
    score: float
    points: np.ndarray  # as in `Candidates`, in the photo's coordinates
    rotation: int  # that makes it upright

    @property
    def box(self) -> np.ndarray:
        return _compute_boxes(self.points)


@dataclass(frozen=True)
class YuNetDetector:
    """`find_faces` with YuNet. It holds the network, so a saved model needs no other file."""

    graph: Graph

    @classmethod
    def from_source(cls, source: "str | os.PathLike[str] | YuNetDetector") -> "YuNetDetector":
        """Load and verify the network: "yunet", or the path of its file or directory."""
        if isinstance(source, YuNetDetector):
            return source
        if source == "yunet":
            source = YUNET.download_weights()
        is_path = isinstance(source, str | os.PathLike)
        if not is_path or not YUNET.resolve_file(path := Path(source).expanduser()).is_file():
            raise ValueError(
                f"detector={str(source)!r} must be 'cascade', 'yunet', or the path of "
                f"{YUNET.source}."
            )
        data = YUNET.read_verified(path)
        yunet.get_session(data)  # a missing dependency fails now, and not for each image
        return cls(Graph(YUNET.repository, YUNET.license, np.frombuffer(data, np.uint8)))

    def has_pinned_hash(self) -> bool:
        return YUNET.matches_hash(self.graph.data.tobytes())

    def detect_regions(self, frame: Frame) -> Detections[Region]:
        search = _Search(self.graph, frame)
        regions = [search.build_region(face) for face in search.detect_faces()]
        reason = "a face must span 20 pixels and a seventieth of the image"
        return Detections(sorted(regions, key=lambda region: region.box), reason)


class _Search:
    def __init__(self, graph: Graph, frame: Frame) -> None:
        self.network, self.frame = graph.data.tobytes(), frame
        self.pixels = np.dstack([frame.grey] * 3) if frame.rgb is None else frame.rgb
        self.image = Image.fromarray(self.pixels)

    def detect_faces(self) -> list[_Face]:
        overview = self.scan_image(_OVERVIEW_PIXELS, _ROTATIONS)
        faces = self.verify_faces(self.scan_image(_MAX_SCAN_PIXELS, [0]) + overview, 0)
        if not faces or faces[0].score < _CONFIDENT_SCORE:
            faces = self.verify_faces(self.scan_image(_FALLBACK_PIXELS, _ROTATIONS[1:]) + faces, 0)
        if faces and (rotation := faces[0].rotation):  # the best face gives the photo's rotation
            proposals = self.scan_image(_MAX_SCAN_PIXELS, [rotation]) + overview + faces
            return self.verify_faces(proposals, rotation)
        return faces

    def scan_image(self, max_pixels: int, rotations: Iterable[int]) -> list[_Face]:
        """Return the proposals in each rotation of the photo, downscaled to `max_pixels`."""
        pixels, (width, height) = self.pixels, self.image.size
        padded_area = max(width, yunet.STRIDES[-1]) * max(height, yunet.STRIDES[-1])
        if (scale := math.sqrt(max_pixels / padded_area)) < 1:
            size = math.ceil(width * scale), math.ceil(height * scale)
            bilinear = Image.Resampling.BILINEAR
            pixels = np.asarray(self.image.resize(size, bilinear, reducing_gap=1))
        rows, columns = pixels.shape[:2]
        session = yunet.get_session(self.network, rows * columns > _MIN_PARALLEL_PIXELS)
        faces: list[_Face] = []
        for rotation in rotations:
            batch = np.rot90(pixels, rotation)[None]
            _, scores, points = yunet.run_network(session, batch, _MIN_PROPOSAL_SCORE)
            points = _undo_rotation(points, rotation, columns, rows)
            points = points.real * (width / columns) + points.imag * (1j * height / rows)
            scores -= _LOW_RESOLUTION_PENALTY * (max_pixels < _MAX_SCAN_PIXELS)
            faces += map(_Face, scores, points, repeat(rotation))
        return faces

    def verify_faces(self, proposals: list[_Face], photo_rotation: int) -> list[_Face]:
        """Return the accepted `proposals`, best first, each in its correct rotation."""
        faces = []
        proposals = _suppress_non_maxima(proposals)
        is_certain = any(
            face.score >= _CERTAIN_SCORE and face.rotation == photo_rotation for face in proposals
        )
        for face in proposals:
            # Once the photo's rotation is certain, only a borderline face is worth a crop.
            is_settled = is_certain and not _MIN_SCORE <= face.score < _LIKELY_SCORE
            if face.score < _CERTAIN_SCORE and not (is_settled and face.rotation == photo_rotation):
                match = self.match_crop(face, photo_rotation)
                if match.score >= _CONFIDENT_SCORE:
                    if match.rotation != face.rotation:
                        face = match._replace(score=match.score - _LOW_RESOLUTION_PENALTY)
                elif face.rotation != photo_rotation:
                    continue
            if face.score >= _MIN_SCORE:
                faces.append(face)
        return _suppress_non_maxima(faces)

    def match_crop(self, face: _Face, photo_rotation: int) -> _Face:
        """Return the best response to `face` among the four rotations of a crop around it."""
        step = np.ptp(face.box.reshape(2, 2), axis=0).max() / _CROP_FACE_PIXELS
        origin = face.points[:2].mean() - step * _CROP_PIXELS * (0.5 + 0.5j)
        crop = warp_square(self.image, origin, step, _CROP_PIXELS)
        batch = np.stack([np.rot90(crop, rotation) for rotation in _ROTATIONS])
        rotations, scores, points = yunet.run_network(
            yunet.get_session(self.network), batch, _MIN_SCORE
        )
        for index in np.argsort(-scores - _ROTATION_PRIOR * (rotations == photo_rotation)):
            rotation = int(rotations[index])
            in_crop = _undo_rotation(points[index], rotation, _CROP_PIXELS, _CROP_PIXELS)
            match = _Face(scores[index], origin + step * in_crop, rotation)
            if compute_iou(face.box, match.box).item() > _MAX_IOU:  # else it is a neighbor
                return match
        return face._replace(score=0)

    def build_region(self, face: _Face) -> Region:
        left, top, right, bottom = (
            np.rint(face.box).clip(0, self.image.size * 2).astype(int).tolist()
        )
        landmarks = np.c_[face.points[2:].real, face.points[2:].imag]
        pixels, tilt = align_face(self.image, landmarks)
        crop = Frame(pixels, name=self.frame.name, time=self.frame.time)
        return Region((left, top, right, bottom), crop, tilt=tilt, landmarks=landmarks)


def _undo_rotation(points: np.ndarray, rotation: int, width: int, height: int) -> np.ndarray:
    """Map `points` of ``np.rot90(image, rotation)`` to the image of `width` by `height`."""
    return points * 1j**rotation + (0, width, width + 1j * height, 1j * height)[rotation]


def _suppress_non_maxima(faces: list[_Face]) -> list[_Face]:
    faces = sorted(faces, key=lambda face: -face.score)
    boxes = _compute_boxes(np.reshape([face.points for face in faces], (-1, 7)))
    maxima, indices = [], np.arange(len(faces))
    while len(indices):
        best, indices = indices[0], indices[1:]
        maxima.append(faces[best])
        indices = indices[compute_iou(boxes[best], boxes[indices])[0] <= _MAX_IOU]
    return maxima


def _compute_boxes(points: np.ndarray) -> np.ndarray:
    """Return (left, top, right, bottom) from the two corners that start each row of `points`."""
    corners = np.stack([points[..., :2].real, points[..., :2].imag], axis=-1)
    return np.sort(corners, axis=-2).reshape(*points.shape[:-1], 4)
