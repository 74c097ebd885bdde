"""The results that a recognizer returns."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from elmsight.core.frame import Box
from elmsight.core.labels import Label
from elmsight.core.region import Region

NO_KNOWN_OBJECT = "it shows no object that was taught"  # a `reason` of the dense detector


def check_threshold(threshold: float) -> float:
    if not 0 <= threshold <= 1:
        raise ValueError(f"threshold={threshold!r} must be from 0 to 1; 0.5 is the calibrated one.")
    return threshold


@dataclass(frozen=True)
class Identity:
    """The result for one image.

    Attributes
    ----------
    label : a known label, or None for unknown
    confidence : float
        From 0 to 1. The calibrated threshold is 0.5.
    guess : the likeliest known label, whatever the confidence
        It is None only from a `Tracker` whose model is not fitted yet.
    """

    label: Label | None
    confidence: float
    guess: Label | None

    @staticmethod
    def from_guess(guess: Label | None, confidence: float, threshold: float) -> "Identity":
        """Accept `guess` if `confidence` reaches `threshold`."""
        return Identity(guess if confidence >= threshold else None, confidence, guess)


@dataclass(frozen=True)
class Sighting(Identity):
    """The result for one region of a scene or photo.

    Attributes
    ----------
    box, mask, position, size, landmarks : as in `Region`
    """

    box: Box
    mask: np.ndarray | None = field(repr=False, compare=False)
    position: tuple[float, float, float] | None
    size: tuple[float, float, float] | None = None
    landmarks: np.ndarray | None = field(default=None, repr=False, compare=False)

    @classmethod
    def from_region(cls, identity: Identity, region: Region, **extra: Any) -> Self:
        shared = {name: value for name, value in vars(region).items() if name in cls.__match_args__}
        return cls(**vars(identity), **shared, **extra)


@dataclass(frozen=True, kw_only=True)
class TrackedSighting(Sighting):
    """A `Sighting` whose confidence, and so its label, is smoothed over the last few frames.

    Attributes
    ----------
    track_id : int
        The same for one object from frame to frame. It counts from 1, and is never reused.
    """

    track_id: int


@dataclass(frozen=True)
class Validation:
    """A model's cross-validated results on its own samples.

    Attributes
    ----------
    pictures : int
        The number of samples that were held out.
    right, wrong, unknown : float
        The fractions that got their own label, another label, and none.
    confusions : list of (label, guess, count)
        The most common wrong guesses first, whether accepted or not.
    """

    pictures: int
    right: float
    wrong: float
    unknown: float
    confusions: list[tuple[Label, Label, int]]

    @classmethod
    def from_predictions(cls, y: np.ndarray, guesses: np.ndarray, is_accepted: np.ndarray) -> Self:
        is_wrong = y != guesses
        pairs = Counter(sorted(zip(y[is_wrong].tolist(), guesses[is_wrong].tolist(), strict=True)))
        outcomes = is_accepted & ~is_wrong, is_accepted & is_wrong, ~is_accepted
        right, wrong, unknown = np.mean(outcomes, axis=1).tolist()
        return cls(len(y), right, wrong, unknown, [(*pair, n) for pair, n in pairs.most_common()])
