"""Classify the regions of a sequence of frames, with each track's confidence smoothed."""

import copy
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from elmsight.compute import thread_pool
from elmsight.core.labels import Label
from elmsight.core.region import Detections, Region
from elmsight.io.reading import ImageLike
from elmsight.recognition.recognizer import Recognizer
from elmsight.recognition.results import (
    NO_KNOWN_OBJECT,
    Identity,
    TrackedSighting,
    check_threshold,
)
from elmsight.recognition.state import FittedState
from elmsight.tracking.association import Associator

_DECAY = 0.65  # of the past frames' weight, per frame
_MAX_PAST_LOGIT = 3.0  # in either direction
_REJECTION_LOGIT = -0.9  # below this, a single frame removes the label
# Logits above the threshold's, summed over frames, before a track is labeled. Falsely accepted
# clutter exceeds the threshold briefly and by little, and each time would count as an object.
_CONFIRMATION_LOGIT_SUM = 3.0
_MIN_CANDIDATE = 0.5  # of the threshold; a less confident box of the dense detector has no track
_RESET_SECONDS = 1.0  # after a longer gap between frames, an object may have been replaced
_EPSILON = 1e-9  # keeps a confidence away from 0 and 1, whose logits are infinite


@dataclass
class _LogitAverage:
    """A running mean of the logit that one track is of its latest guess."""

    guess: Label | None = None
    mean: float = 0.0
    weight: float = 0.0  # of the frames so far
    was_rejected: bool = False  # by the last frame alone
    missing_evidence: float = _CONFIRMATION_LOGIT_SUM  # a CUSUM test, which confirms it at 0
    is_confirmed: bool = False

    def add_identity(self, identity: Identity, threshold: float) -> float:
        """Add one frame's result, and return the smoothed confidence in its guess."""
        current, limit = logit(np.clip([identity.confidence, threshold], _EPSILON, 1 - _EPSILON))
        bound = max(_MAX_PAST_LOGIT, abs(current))
        past, has_changed = float(np.clip(self.mean, -bound, bound)), identity.guess != self.guess
        if has_changed:
            past = -abs(past)  # evidence for another class counts against this one
        elif current < _REJECTION_LOGIT or (current < 0 and self.was_rejected):
            past = min(past, current)
        self.weight += 1
        was_accepted, self.mean = self.mean > 0, past + (current - past) / self.weight
        self.guess, self.was_rejected = identity.guess, current < 0
        self.missing_evidence = min(
            self.missing_evidence + limit - current, _CONFIRMATION_LOGIT_SUM
        )
        self.is_confirmed |= self.missing_evidence <= 0
        smoothed = min(self.mean, _REJECTION_LOGIT) if has_changed and was_accepted else self.mean
        is_withheld = smoothed >= limit and not self.is_confirmed
        return float(expit(limit + _REJECTION_LOGIT if is_withheld else smoothed))


class Tracker:
    """Track the objects or faces of a sequence of frames, and stabilize their labels.

    Regions are assigned to tracks by their motion, size, colors and labels. A track's confidence is
    a running mean of logits, so one rejected frame changes little. Two in a row remove the label,
    as does one that shows another class or is clearly unknown. An object that appears beside
    tracked ones is labeled after one very confident frame, or several less confident ones.

    Parameters
    ----------
    model : ObjectRecognizer or FaceRecognizer
        It may be edited, or replaced as the attribute `model`, between frames: tracks continue, and
        their smoothing restarts. Until it is fitted, regions are tracked but not labeled.

    Examples
    --------
    >>> from elmsight import ObjectRecognizer, find_objects
    >>> from elmsight.pictures.synthetic import render_scene
    >>> frames = [render_scene([(1, 0.01 * step, 0, 0)], width=320) for step in range(3)]
    >>> views = [find_objects(frame)[0].frame for frame in frames]
    >>> tracker = Tracker(ObjectRecognizer(random_state=0).fit(views, "ball"))
    >>> [(seen.track_id, seen.label) for frame in frames for seen in tracker.update(frame)]
    [(1, 'ball'), (1, 'ball'), (1, 'ball')]
    """

    def __init__(self, model: Recognizer) -> None:
        self.model = model
        self._associator = Associator()
        self._averages: dict[int, _LogitAverage] = {}
        self._state: FittedState | None = None  # of the model that the averages came from
        self._time: float | None = None

    def update(
        self, frame: ImageLike, threshold: float | None = None
    ) -> Detections[TrackedSighting]:
        """Detect, track and classify the regions of the next frame, as the model's `locate` does.

        `threshold` applies to the smoothed confidence, and is by default the model's own.
        """
        return self.follow(self.model.find(frame), threshold)

    def follow(
        self, regions: list[Region], threshold: float | None = None
    ) -> Detections[TrackedSighting]:
        """As `update`, for regions that are already detected, such as by a bounded search."""
        model = copy.copy(self.model)  # a snapshot, since another thread may be teaching
        threshold = check_threshold(model.threshold if threshold is None else threshold)
        identities = [Identity(None, 0.0, None)] * len(regions)
        if state := vars(model).get("_state"):
            with thread_pool.use_priority_pool():
                identities = model._identify_regions(regions, threshold)
        reason = NO_KNOWN_OBJECT if regions else getattr(regions, "reason", None)
        retained = [
            index
            for index, region in enumerate(regions)
            if region.score is None or identities[index].confidence > _MIN_CANDIDATE * threshold
        ]
        regions, identities = [regions[i] for i in retained], [identities[i] for i in retained]
        track_ids = self._associator.update(regions, identities)
        self._decay_averages(track_ids, state, regions[0].frame.time if regions else self._time)

        sightings = []
        for track_id, region, identity in zip(track_ids, regions, identities, strict=True):
            if state:
                average = self._averages[track_id]
                average.is_confirmed |= region.score is not None  # a dense detector agrees
                confidence = average.add_identity(identity, threshold)
                identity = Identity.from_guess(identity.guess, confidence, threshold)
            sightings.append(TrackedSighting.from_region(identity, region, track_id=track_id))
        return Detections(sightings, reason)

    def _decay_averages(
        self, track_ids: list[int], state: FittedState | None, time: float | None
    ) -> None:
        """Keep the averages of the live tracks at less weight, unless they are out of date."""
        gap = 0 if time is None or self._time is None else abs(time - self._time)
        valid = self._averages if state is self._state and gap <= _RESET_SECONDS else {}
        # If no track continues, as after a cut, the frame is classified as by `locate`.
        evidence = _CONFIRMATION_LOGIT_SUM if valid.keys() & track_ids else 0
        self._averages = {
            i: valid.get(i) or _LogitAverage(missing_evidence=evidence)
            for i in self._associator.tracks
        }
        self._state, self._time = state, time
        for average in self._averages.values():
            average.weight *= _DECAY
