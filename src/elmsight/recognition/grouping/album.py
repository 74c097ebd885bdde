"""Detect, embed and group the faces of many photos."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from PIL import Image
from sklearn.base import clone

from elmsight.compute import thread_pool
from elmsight.compute.progress import track_progress
from elmsight.core.frame import Frame
from elmsight.core.region import Region
from elmsight.detection.base import Detector
from elmsight.detection.faces.detector import FaceDetectorLike
from elmsight.features.base import FeatureExtractor
from elmsight.features.lbp.face_features import FaceFeatures
from elmsight.io.reading import ImageLike, to_frame, to_image_list
from elmsight.recognition.faces import FaceRecognizer, is_sface
from elmsight.recognition.grouping.clustering import cluster_embeddings
from elmsight.recognition.presets import Features

_MIN_FACE_PIXELS = 24  # smaller faces resemble each other by their blur
_MAX_CROP_PIXELS = 160  # bounds the memory for each face, whatever the photo's size
# OpenCV accepts a pair from 0.363. This is stricter, since relatives look alike.
_SFACE_MIN_COSINE = 0.45

AlbumFace = tuple[int, Region]  # the index of its image, and its region there


class Album(NamedTuple):
    groups: list[list[AlbumFace]]
    ungrouped: list[AlbumFace]
    photo_count: int  # without those that could not be read


def group_faces(
    images: Iterable[ImageLike], features: Features = None, detector: FaceDetectorLike | None = None
) -> list[list[AlbumFace]]:
    """Group the faces in unlabeled photos by person, preferring pure groups to large ones.

    Parameters
    ----------
    images : sequence of images
        One that cannot be read is skipped with a warning.
    features, detector : as in `FaceRecognizer`
        Ordinary photos need a face network, such as "sface". Any other features take their
        similarity scale from the album, which must then show several people.

    Returns
    -------
    groups : list of lists of (image_index, Region)
        The largest first. A face that matches no other is left out.

    Examples
    --------
    >>> from skimage.data import astronaut
    >>> group_faces([astronaut()])
    []
    """
    return build_album(to_image_list(images), features, detector).groups


def build_album(
    images: Sequence[ImageLike], features: Features, detector: FaceDetectorLike | None
) -> Album:
    """As `group_faces`, and also return the faces that are in no group."""
    model = FaceRecognizer(features=features).set_params(detector=detector or "auto")
    preset = model._build_preset()
    extractor = clone(preset.extractor)
    if extractor.pretrained:
        extractor.fit([])  # a network that cannot be loaded fails before detection
    faces, photo_count = _detect_faces(images, preset.detector)
    labels = _cluster_faces(faces, extractor)
    clusters: dict[int, list[AlbumFace]] = {}
    for label, face in zip(labels.tolist(), faces, strict=True):
        clusters.setdefault(label, []).append(face)
    groups = [cluster for cluster in clusters.values() if len(cluster) > 1]
    ungrouped = [cluster[0] for cluster in clusters.values() if len(cluster) == 1]
    return Album(sorted(groups, key=len, reverse=True), ungrouped, photo_count)


def _detect_faces(images: Sequence[ImageLike], detector: Detector) -> tuple[list[AlbumFace], int]:
    """Return the faces, and the number of images that could be read."""

    def detect_regions(image: ImageLike) -> list[Region] | Exception:
        try:
            return list(map(_shrink_crop, detector.detect_regions(to_frame(image))))
        except (ValueError, OSError) as error:
            return error

    faces: list[AlbumFace] = []
    photo_count = 0
    results = thread_pool.map_ordered(detect_regions, images)
    for index, result in enumerate(track_progress(results, "Finding faces", len(images))):
        if isinstance(result, Exception):
            warnings.warn(f"Skipped image {index + 1} of {len(images)}: {result}", stacklevel=4)
        else:
            faces += [(index, region) for region in result]
            photo_count += 1
    return faces, photo_count


def _shrink_crop(region: Region) -> Region:
    if max((frame := region.frame).shape) <= _MAX_CROP_PIXELS or frame.rgb is None:
        return region
    image = Image.fromarray(frame.rgb)
    image.thumbnail((_MAX_CROP_PIXELS, _MAX_CROP_PIXELS))
    return replace(region, frame=Frame(image, name=frame.name, time=frame.time))


def _cluster_faces(faces: list[AlbumFace], extractor: FeatureExtractor) -> np.ndarray:
    """Return each face's cluster. One that is too small has its own."""
    labels = -1 - np.arange(len(faces))
    boxes = np.reshape([region.box for _, region in faces], (-1, 4))
    (indices,) = np.nonzero((boxes[:, 2:] - boxes[:, :2]).max(axis=1) >= _MIN_FACE_PIXELS)
    if len(indices) > 1:
        crops = [faces[index][1].frame for index in indices]
        photos = np.array([faces[index][0] for index in indices])
        embeddings = (extractor.pretrained or extractor.fit(crops)).transform(crops)
        min_cosine = _SFACE_MIN_COSINE if is_sface(extractor) else None
        joins_groups = not isinstance(extractor, FaceFeatures)
        labels[indices] = cluster_embeddings(embeddings, photos, min_cosine, joins_groups)
    return labels
