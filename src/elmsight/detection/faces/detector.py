"""Face detection with the cascade or with YuNet."""

import os
from typing import TypeAlias

from elmsight.core.region import Detections, Region
from elmsight.detection.faces.cascade_search import detect_faces
from elmsight.detection.faces.yunet_search import YuNetDetector
from elmsight.io.reading import ImageLike, to_frame

FaceDetectorLike: TypeAlias = str | os.PathLike[str] | YuNetDetector


def find_faces(picture: ImageLike, detector: FaceDetectorLike = "cascade") -> Detections[Region]:
    """Detect the faces in an image, and crop each one upright.

    Parameters
    ----------
    picture : path, `Frame` or array
        Color or grayscale.
    detector : "cascade", "yunet" or path
        The cascade needs no download, and finds roughly frontal faces. "yunet" is a small network
        that also finds profiles, and gives `landmarks` and aligned crops of 112 x 112 pixels. The
        name downloads its file once; a path is that file, or its directory.

    Returns
    -------
    list of Region
        Sorted from left to right. If the list is empty, its attribute `reason` gives the cause.

    Examples
    --------
    >>> from skimage.data import astronaut
    >>> len(find_faces(astronaut()))
    1
    """
    if detector == "cascade":
        return detect_faces(to_frame(picture))
    return YuNetDetector.from_source(detector).detect_regions(to_frame(picture))
