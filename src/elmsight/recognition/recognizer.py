"""The recognizer: a scikit-learn estimator over stored components and a sample table."""

import threading
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import ClassVar, Self
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError

from elmsight.compute.device import get_device
from elmsight.core.labels import Label, find_class_index, resolve_labels
from elmsight.core.region import Detections, Region
from elmsight.detection.base import Detector
from elmsight.elm.preprocessing import checks
from elmsight.io.reading import ImageLike, to_frame, to_image_list
from elmsight.recognition.cropping import Crops, RegionChoice, RegionSelector, crop_images
from elmsight.recognition.dense.verification import verify_regions
from elmsight.recognition.inference import predict_batch
from elmsight.recognition.presets import Features, Preset, get_preset
from elmsight.recognition.results import (
    NO_KNOWN_OBJECT,
    Identity,
    Sighting,
    Validation,
    check_threshold,
)
from elmsight.recognition.review.label_issues import LabelIssue, find_label_issues
from elmsight.recognition.review.similarity import find_similar
from elmsight.recognition.samples import Sample, format_sample_id
from elmsight.recognition.state import Components, FittedState
from elmsight.recognition.training_set import Targets, TrainingSet

# Edits of one model are serialized. The locks live outside it because a lock cannot be pickled.
_LOCKS: WeakKeyDictionary["Recognizer", threading.RLock] = WeakKeyDictionary()


class Recognizer(ClassifierMixin, BaseEstimator):
    """The base of `ObjectRecognizer` and `FaceRecognizer`, which differ only in their presets.

    An image is a path, a `Frame`, a Pillow image, or an RGB or gray array. Every edit works in
    place, returns the model, and leaves it unchanged if it raises.
    """

    _subject: ClassVar[str]
    _state: FittedState
    _removed_ids = frozenset[str]()  # whose recorded images `save` deletes; not stored in the file

    def __init__(
        self,
        preset: str = "default",
        random_state: checks.RandomState = None,
        features: Features = None,
        threshold: float = 0.5,
        device: str = "cpu",
        scheduler: str | None = None,
        detector: str = "auto",
    ) -> None:
        self.preset = preset
        self.random_state = random_state
        self.features = features
        self.threshold = threshold
        self.device = device
        self.scheduler = scheduler
        self.detector = detector

    def fit(
        self,
        X: Iterable[ImageLike],
        y: Targets,
        groups: ArrayLike | None = None,
        locate: bool = False,
    ) -> Self:
        """Learn from labeled images, discarding any earlier fit. One class is enough.

        Parameters
        ----------
        X : sequence of images
            An image that is given twice counts once, and may not have two labels.
        y : array of shape (n_images,), or one label for all
            The label None marks background: an example of what must stay unknown.
            Or, for the dense detector, a list of `Annotation` for each image; ``[]`` is background.
        groups : array of shape (n_images,), or one group for all, optional
            Images of one object or one video, which cross-validation holds out together. By
            default, images that look alike are.
        locate : bool
            The images are whole scenes or photos: use the central region of each, now and in every
            later call. An image with no clearly central region is skipped with a warning, and one
            with no region at all is an error.
        """
        get_device(self.device)
        seed = checks.resolve_seed(self.random_state)
        data = TrainingSet.from_arguments(X, y, groups, None)
        preset = self._select_preset(data.annotations is not None, seed)
        if locate and (preset.dense or data.annotations is not None):
            raise ValueError("locate=True crops by depth; omit it with annotations or cut-outs.")
        with self._get_lock():
            if locate:
                crops = crop_images(data.images, preset.detector, self._subject, "clearly central")
                data = data.select_crops(crops)
            data = replace(data, images=self._align_images(preset.detector, data.images))
            flags = self.preset, bool(locate), self.features is not None
            parts = preset.detector, preset.fit_pipeline(data, seed, self.device), preset.trainer
            components = Components(*flags, *parts, dense=preset.dense)
            self._state = components.add_samples(None, data, self.device, self.scheduler)
        return self

    def teach(
        self,
        pictures: Iterable[ImageLike],
        labels: Targets,
        groups: ArrayLike | None = None,
        locate: bool | None = None,
    ) -> Self:
        """Add samples of new or known classes. On a model that is not fitted, this is `fit`.

        Parameters
        ----------
        pictures, labels, groups : as `X`, `y` and `groups` in `fit`
        locate : bool, optional
            As in `fit`, whose value is the default.
        """
        with self._get_lock():
            if not self.__sklearn_is_fitted__():
                return self.fit(pictures, labels, groups, bool(locate))
            state = self._state
            data = TrainingSet.from_arguments(pictures, labels, groups, state.samples)
            if data.annotations is None and (
                state.components.locates if locate is None else locate
            ):
                data = data.select_crops(self.cut_out(data.images))
            data = replace(data, images=self._align_images(state.components.detector, data.images))
            self._state = state.components.add_samples(state, data, self.device, self.scheduler)
        return self

    def remove_samples(self, sample_ids: Iterable[str]) -> Self:
        """Remove the samples with these IDs of `samples_`, and any class that this leaves empty."""
        with self._get_lock():
            state = self._get_state()
            self._remove_ids(state, state.parse_ids(sample_ids))
        return self

    def relabel_samples(self, sample_ids: Iterable[str], label: Label | None) -> Self:
        """Move these IDs of `samples_` to a new or known class, or with None to the background."""
        with self._get_lock():
            state = self._get_state()
            self._state = state.relabel_samples(state.parse_ids(sample_ids), label, self.device)
        return self

    def forget(self, label: Label) -> Self:
        """Remove a class, unless it is the only one. Only `keeps_patches_` leaves a trace."""
        with self._get_lock():
            state = self._get_state()
            index = find_class_index(state.samples.labels.tolist(), label)
            self._remove_ids(state, state.samples.ids[state.samples.y == index])
        return self

    def rename(self, label: Label, new_label: Label) -> Self:
        """Give a class a label that no other class has. Nothing is refitted."""
        with self._get_lock():
            self._state = self._get_state().rename_class(label, new_label)
        return self

    def predict(self, X: Iterable[ImageLike]) -> np.ndarray:
        """Return the likeliest known label of each image, with no rejection."""
        state = self._get_state()
        return state.samples.sorted_labels[self._predict(state, X, False)[0].argmax(1)]

    def predict_proba(self, X: Iterable[ImageLike]) -> np.ndarray:
        """Return probabilities of shape (n_images, n_classes), given that the class is known."""
        return self._predict(self._get_state(), X, False)[0]

    def score(
        self, X: Iterable[ImageLike], y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return the accuracy of `predict`, with `y` normalized as in `fit`."""
        labels = resolve_labels(np.ravel(y).tolist(), self.classes_.tolist())
        return super().score(X, labels, sample_weight)

    def identify(
        self, pictures: Iterable[ImageLike], threshold: float | None = None
    ) -> list[Identity]:
        """Classify each image, giving the label None to those of unknown classes.

        Parameters
        ----------
        pictures : sequence of images
        threshold : float, optional
            The minimum confidence for a label; by default the model's own. 0 accepts everything.
        """
        state = self._get_state()
        threshold = check_threshold(self.threshold if threshold is None else threshold)
        probabilities, confidences = self._predict(state, pictures, True)
        guesses = state.samples.sorted_labels[probabilities.argmax(1)].tolist()
        pairs = zip(guesses, confidences.tolist(), strict=True)
        return [Identity.from_guess(guess, confidence, threshold) for guess, confidence in pairs]

    def locate(self, picture: ImageLike, threshold: float | None = None) -> Detections[Sighting]:
        """Detect and `identify` every object of a scene, or every face of a photo.

        The dense detector proposes many boxes that are on nothing, so of those only the accepted
        ones are returned. If the list is empty, its attribute `reason` says why.
        """
        self._get_state()
        return self._locate_regions(self.find(picture), threshold)

    def find(self, picture: ImageLike) -> Detections[Region]:
        """Return the regions that `locate` would classify. Only the dense detector needs a fit."""
        if self.__sklearn_is_fitted__() or self.detector == "dense":
            return self._get_state().detect_regions(to_frame(picture))
        return self._build_preset().detector.detect_regions(to_frame(picture))

    def find_similar(self, image: ImageLike, count: int = 5) -> list[tuple[Sample, float]]:
        """Return the `count` samples most like `image`, each with a similarity of at most 1."""
        state = self._get_state()
        (image,) = self._crop_queries(state, [image])
        return find_similar(state, to_frame(image), count, self.device)

    def find_label_issues(self) -> list[LabelIssue]:
        """Return the likely wrong labels and then the duplicates, most suspect first."""
        state = self._get_state()
        return find_label_issues(state.samples, state.components.pipeline.blocks)

    def cut_out(
        self,
        pictures: Iterable[ImageLike],
        where: RegionSelector = "clearly central",
        watch: Callable[[int, RegionChoice], None] | None = None,
    ) -> Crops:
        """Crop one region from each scene or photo, as `locate=True` does. It needs no fit.

        Parameters
        ----------
        pictures : sequence of images
        where : "clearly central", "most central" or a pixel (x, y)
        watch : function, optional
            Called with each image's index, and the regions that were found and taken in it.

        Returns
        -------
        Crops
            The crops as `frames`, and their images' indices as `kept`. `empty` and `unclear` have a
            message for each of the other images.
        """
        detector = self._get_components().detector
        return crop_images(to_image_list(pictures), detector, self._subject, where, watch)

    @property
    def classes_(self) -> np.ndarray:
        return self._get_state().samples.sorted_labels

    @property
    def n_stored_(self) -> np.ndarray:
        samples = self._get_state().samples
        return samples.class_sizes[samples.class_order]

    @property
    def samples_(self) -> list[Sample]:
        return self._get_state().list_samples()

    @property
    def features_(self) -> BaseEstimator:
        return self._get_state().components.extractor.get_transformer()

    @property
    def preset_(self) -> str:
        return self._get_state().components.preset

    @property
    def detector_(self) -> str:
        return "dense" if self._get_state().dense_detector else "tabletop"

    @property
    def locates_(self) -> bool:
        return self._get_state().components.locates

    @property
    def keeps_patches_(self) -> bool:
        return self._get_state().components.extractor.keeps_patches

    @property
    def validation_(self) -> Validation | None:
        state = self._get_state()
        if state.head.held_out is None:
            return None
        (y, guesses, confidence), labels = state.head.held_out, state.samples.labels
        return Validation.from_predictions(labels[y], labels[guesses], confidence >= self.threshold)

    def _remove_ids(self, state: FittedState, ids: np.ndarray) -> None:
        self._state = state.remove_samples(ids, self.device)
        self._removed_ids |= set(map(format_sample_id, ids.tolist()))

    def __sklearn_is_fitted__(self) -> bool:
        return "_state" in vars(self)

    def _get_state(self) -> FittedState:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet; call fit first.")
        return self._state

    def _get_components(self) -> Components | Preset:
        """The fitted components, or else the ones that `fit` would start from."""
        return self._state.components if self.__sklearn_is_fitted__() else self._build_preset()

    def _build_preset(self) -> Preset:
        return get_preset(self._subject, self.preset).apply_features(self.features)

    def _select_preset(self, has_annotations: bool, seed: int) -> Preset:
        """Return the preset that `fit` uses, with the dense detector where that applies."""
        preset = self._build_preset()
        detector = checks.check_choice("detector", self.detector, ["auto", "tabletop", "dense"])
        if detector == "dense" or (detector == "auto" and has_annotations):
            return preset.apply_dense_detector(detector == "auto", seed)
        return preset

    def _align_images(self, detector: Detector, images: list[ImageLike]) -> list[ImageLike]:
        """Normalize the pose of crops. Only a face recognizer has one to normalize."""
        return images

    def _restore_features(self, transformer: BaseEstimator | None) -> None:
        """After loading, ready the extractor, and set the parameter `features` that built it."""
        components = self._state.components
        features = components.extractor._restore_features(transformer)
        self.features = features if components.has_custom_features else None

    def _get_lock(self) -> threading.RLock:
        return _LOCKS.setdefault(self, threading.RLock())

    def _locate_regions(
        self, regions: Detections[Region], threshold: float | None
    ) -> Detections[Sighting]:
        sightings = [
            Sighting.from_region(identity, region)
            for identity, region in zip(
                self._identify_regions(regions, threshold), regions, strict=True
            )
            if region.score is None or (identity.label is not None and identity.confidence > 0)
        ]
        return Detections(sightings, regions.reason or NO_KNOWN_OBJECT)

    def _identify_regions(self, regions: list[Region], threshold: float | None) -> list[Identity]:
        """As `identify`, with each confidence lowered by a low score of the dense detector."""
        threshold = check_threshold(self.threshold if threshold is None else threshold)
        identities = verify_regions(regions, self.identify([region.frame for region in regions]))
        return [Identity.from_guess(each.guess, each.confidence, threshold) for each in identities]

    def _predict(
        self, state: FittedState, images: Iterable[ImageLike], with_confidence: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        images = self._crop_queries(state, to_image_list(images))
        return predict_batch(state, images, with_confidence, self.device, self.scheduler)

    def _crop_queries(self, state: FittedState, images: list[ImageLike]) -> list[ImageLike]:
        """Replace each image by its central region, if the model was fitted with `locate`."""
        if not state.components.locates:
            return self._align_images(state.components.detector, images)
        crops = self.cut_out(images, "most central")
        crops.check_detected()
        return crops.frames
