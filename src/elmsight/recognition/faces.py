"""The face recognizer."""

from dataclasses import replace

from sklearn.base import BaseEstimator

from elmsight.compute import thread_pool
from elmsight.compute.progress import track_progress
from elmsight.core.region import RegionFrame
from elmsight.detection.base import Detector
from elmsight.detection.faces.alignment import ALIGNED_SIDE_PIXELS
from elmsight.detection.faces.detector import FaceDetectorLike
from elmsight.detection.faces.yunet_search import YuNetDetector
from elmsight.detection.selection import find_clearly_central
from elmsight.features.augmentation import AffineAugmenter
from elmsight.features.lbp.face_features import FaceFeatures
from elmsight.features.onnx.extractor import ONNXFeatures
from elmsight.features.onnx.pretrained import NETWORKS, find_pretrained_network
from elmsight.io.reading import ImageLike, to_frame
from elmsight.recognition.presets import Preset
from elmsight.recognition.recognizer import Recognizer

# An aligned crop shows the whole head. Local patterns do better on the brows to the chin alone,
# and the augmentation shrinks with that window, since rejection measures distances in its units.
_ALIGNED_WINDOW = 0.2, 0.27, 0.8, 0.96
_ALIGNED_AUGMENTER = AffineAugmenter(
    count=7, rotation=4, zoom=0.05, stretch=0.03, shift=0.028, is_gray=True
)


class FaceRecognizer(Recognizer):
    """Recognize a small gallery of faces. It is not for authentication.

    Parameters
    ----------
    preset : {"default", "paper"}
        "paper" is `LBPFeatures` in 5 x 5 windows under 20 boosted ELMs of 1000 neurons. "default"
        is ridge regression on ternary patterns of lighting-normalized images.
    features : "sface", path, `ONNXFeatures` or scikit-learn transformer, optional
        Replaces the preset's features. Faces in ordinary photos need a face network.
    detector : "auto", "cascade", "yunet" or path
        As in `find_faces`. "auto" is YuNet for SFace, and otherwise the cascade. With YuNet, crops
        are aligned too, except those of 112 x 112 pixels, which are assumed to be aligned already.
    random_state, threshold, device, scheduler : as in `ObjectRecognizer`

    Attributes
    ----------
    detector_ : {"cascade", "yunet"}
        The others are as in `ObjectRecognizer`.

    Examples
    --------
    >>> import numpy as np
    >>> ada, bob = np.random.default_rng(0).integers(0, 200, (2, 64, 64), dtype=np.uint8)
    >>> FaceRecognizer().fit([ada, bob], ["ada", "bob"]).predict([bob + 20]).tolist()
    ['bob']
    """

    _subject = "face"
    detector: FaceDetectorLike  # type: ignore[assignment]

    @property
    def detector_(self) -> str:
        is_yunet = isinstance(self._get_state().components.detector, YuNetDetector)
        return "yunet" if is_yunet else "cascade"

    def _build_preset(self) -> Preset:
        preset, source = super()._build_preset(), self.detector
        needs_yunet = is_sface(preset.extractor)
        if source == "cascade" and needs_yunet:
            raise ValueError("SFace needs YuNet's landmarks; omit detector='cascade'.")
        if source == "cascade" or (source == "auto" and not needs_yunet):
            return preset
        detector = YuNetDetector.from_source("yunet" if source == "auto" else source)
        if self.features is None and isinstance(preset.extractor, FaceFeatures):
            extractor = replace(preset.extractor, window=_ALIGNED_WINDOW)
            preset = replace(preset, extractor=extractor, augmenter=_ALIGNED_AUGMENTER)
        return replace(preset, detector=detector)

    def _select_preset(self, has_annotations: bool, seed: int) -> Preset:
        if has_annotations:
            raise ValueError("A FaceRecognizer learns from labeled images, not from annotations.")
        return self._build_preset()

    def _align_images(self, detector: Detector, images: list[ImageLike]) -> list[ImageLike]:
        """With YuNet, replace each image by its aligned face, if one is clearly central."""
        if not isinstance(detector, YuNetDetector):
            return images

        def align_image(image: ImageLike) -> ImageLike:
            frame = to_frame(image)
            if isinstance(frame, RegionFrame) or frame.shape == (ALIGNED_SIDE_PIXELS,) * 2:
                return frame
            face = find_clearly_central(detector.detect_regions(frame), frame)
            return face.frame if face else image

        frames = thread_pool.map_ordered(align_image, images)
        return list(track_progress(frames, "Aligning", len(images)))

    def _restore_features(self, transformer: BaseEstimator | None) -> None:
        """Also replace YuNet's name by the stored network, so that a clone needs no file."""
        super()._restore_features(transformer)
        if isinstance(detector := self._state.components.detector, YuNetDetector):
            self.detector = detector


def is_sface(features: object) -> bool:
    """Whether `features` is an `ONNXFeatures` of SFace, given by its name, path or graph."""
    return (
        isinstance(features, ONNXFeatures)
        and find_pretrained_network(features.network) is NETWORKS["sface"]
    )
