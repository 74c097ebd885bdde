"""The classical peer for detection: SIFT, Lowe's ratio test, and a RANSAC homography per view."""

from typing import NamedTuple

import cv2
import numpy as np

import elmsight as es
from elmsight.core.annotation import compute_iou
from elmsight.io.reading import to_frame

MAX_DISTANCE_RATIO = 0.8  # of the nearest to the second nearest descriptor, as in Lowe (2004)
CONTRAST_THRESHOLD = 0.02  # half of OpenCV's default, for objects with little texture
MAX_REPROJECTION_PIXELS = 5.0
MIN_INLIERS = 6  # any four matches fit a homography
HALF_CONFIDENCE_INLIERS = 10  # the usual minimum for accepting a match
MAX_SCALE_CHANGE = 5.0
MAX_SAME_OBJECT_IOU = 0.3  # for non-maximum suppression among the views of one class


class View(NamedTuple):
    """The keypoints of one taught object in one image."""

    label: str
    points: np.ndarray
    descriptors: np.ndarray
    outline: np.ndarray  # the convex hull of the mask, or the corners of the box


class SiftDetector:
    """Has the `fit` and `locate` of a recognizer. Each view finds at most one object per image."""

    def __init__(self, threshold=0.5):
        self.threshold = threshold
        self._sift = cv2.SIFT_create(contrastThreshold=CONTRAST_THRESHOLD)

    def fit(self, images, targets):
        """Store a view for each annotation of a scene, or for each labeled cut-out."""
        self.views_ = []
        for image, target in zip(images, targets, strict=True):
            frame = to_frame(image)
            points, descriptors = self._extract_keypoints(frame)
            columns, rows = points.astype(int).T
            for label, mask in _iter_object_masks(frame, target):
                outline = cv2.convexHull(cv2.findNonZero(mask.astype(np.uint8))).astype(np.float32)
                inside = mask[rows, columns]
                self.views_.append(View(label, points[inside], descriptors[inside], outline))
        self.classes_ = np.unique([view.label for view in self.views_])
        return self

    def locate(self, image, threshold=None):
        """Return a `Sighting` for each object, with a confidence that grows with its inliers."""
        threshold = self.threshold if threshold is None else threshold
        frame = to_frame(image)
        points, descriptors = self._extract_keypoints(frame)
        matches = (_match_view(view, points, descriptors, frame.shape) for view in self.views_)
        sightings = []
        for inlier_count, label, box in sorted(filter(None, matches), reverse=True):
            boxes = [sighting.box for sighting in sightings if sighting.guess == label]
            if compute_iou([box], boxes).max(initial=0) <= MAX_SAME_OBJECT_IOU:
                confidence = inlier_count / (inlier_count + HALF_CONFIDENCE_INLIERS)
                identity = es.Identity.from_guess(label, confidence, threshold)
                sightings.append(es.Sighting(**vars(identity), box=box, mask=None, position=None))
        return sightings

    def _extract_keypoints(self, frame):
        """Return positions and RootSIFT descriptors, which have unit length."""
        keypoints, descriptors = self._sift.detectAndCompute(frame.grey, None)
        if not keypoints:
            return np.empty((0, 2), np.float32), np.empty((0, 128), np.float32)
        descriptors /= np.maximum(descriptors.sum(axis=1, keepdims=True), 1)
        return cv2.KeyPoint_convert(keypoints), np.sqrt(descriptors)


def _iter_object_masks(frame, target):
    if not isinstance(target, list | tuple):
        yield target, np.ones(frame.shape, bool) if frame.mask is None else frame.mask
        return
    for annotation in target:
        if not annotation.ignore:
            left, top, right, bottom = annotation.box
            mask = np.zeros(frame.shape, bool)
            mask[top:bottom, left:right] = True
            yield annotation.label, mask


def _match_view(view, points, descriptors, shape):
    """Return (inlier count, label, box) if `view` has a plausible homography into the scene."""
    if min(len(view.points), len(points)) < MIN_INLIERS:
        return None
    # One matrix product is exact, and several times faster than OpenCV's brute-force matcher.
    similarity, rows = view.descriptors @ descriptors.T, np.arange(len(view.points))
    nearest = similarity.argmax(axis=1)
    best = similarity[rows, nearest]
    similarity[rows, nearest] = -1
    is_distinct = 1 - best < MAX_DISTANCE_RATIO**2 * (1 - similarity.max(axis=1))
    if is_distinct.sum() < MIN_INLIERS:
        return None
    source, target = view.points[is_distinct], points[nearest[is_distinct]]
    homography, is_inlier = cv2.findHomography(source, target, cv2.RANSAC, MAX_REPROJECTION_PIXELS)
    if homography is None:
        return None
    # Many keypoints that match one scene point are no evidence.
    inlier_count = len(np.unique(target[is_inlier.ravel() > 0].round(), axis=0))
    outline = cv2.perspectiveTransform(view.outline, homography)
    is_in_front = view.outline[:, 0] @ homography[2, :2] + homography[2, 2] > 0
    area_ratio = cv2.contourArea(outline, True) / (cv2.contourArea(view.outline, True) or 1)
    is_plausible = MAX_SCALE_CHANGE**-2 < area_ratio < MAX_SCALE_CHANGE**2  # negative if mirrored
    if inlier_count < MIN_INLIERS or not is_plausible or len(set(is_in_front)) > 1:
        return None
    corners = np.clip([outline[:, 0].min(axis=0), outline[:, 0].max(axis=0) + 1], 0, shape[::-1])
    return inlier_count, view.label, tuple(corners.round().astype(int).ravel().tolist())
