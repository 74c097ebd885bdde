"""List the samples that are probably mislabeled, or that repeat another sample."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import expit

from elmsight.core.labels import Label
from elmsight.elm.calibration import fit_inverse_temperature
from elmsight.recognition.review.feature_space import FeatureSpace
from elmsight.recognition.review.held_out import HeldOutRidge
from elmsight.recognition.review.near_copies import cluster_near_copies, measure_distances
from elmsight.recognition.review.similarity import list_samples_by_id
from elmsight.recognition.samples import Sample, SampleTable

_LABEL_LOG_ODDS = 2.0  # for a given label against another one, before the image is seen
_HALF_TRUST_COUNT = 2  # with this many classmates, the evidence against a label counts half
_MIN_INVERSE_TEMPERATURE = 5.0  # among a few samples, a wrong label would flatten the fitted one


@dataclass(frozen=True)
class LabelIssue:
    """A sample that deserves a second look.

    Attributes
    ----------
    sample : Sample
    kind : {"label", "duplicate"}
        Its label is probably wrong, or it is a near copy of an earlier sample of its class.
    score : float
        How suspect it is: from 0.5 to 1 for a label, and below 0.5 for a duplicate.
    suggested_label : a known label, or None for a duplicate
    duplicate_of : Sample or None
        The sample that it is a near copy of. A "label" issue has one if the two labels differ.
    """

    sample: Sample
    kind: Literal["label", "duplicate"]
    score: float
    suggested_label: Label | None
    duplicate_of: Sample | None


def find_label_issues(samples: SampleTable, blocks: np.ndarray) -> list[LabelIssue]:
    """Return at most one issue per sample, by descending score."""
    space = FeatureSpace.from_samples(samples, blocks)
    if not len(space.blocks):  # one sample, or all with the same features
        return []
    y, listed, labels = space.y, list_samples_by_id(samples), samples.labels.tolist()
    cluster_indices = cluster_near_copies(space)
    order = np.lexsort((samples.order[samples.original_rows], cluster_indices))
    clusters = np.split(order, np.flatnonzero(np.diff(cluster_indices[order])) + 1)
    _, pairs, pair_counts = np.unique(cluster_indices * len(labels) + y, False, True, True)
    classmate_counts = np.bincount(y)[y] - pair_counts[pairs]  # outside the sample's cluster
    own_logits, rival_logits, rivals = _compute_logits(space, clusters, classmate_counts > 0)

    issues = {}
    # With few classmates, a low score is as likely to mean a new view as a wrong label.
    trust = classmate_counts / (classmate_counts + _HALF_TRUST_COUNT)
    scores = expit(trust * (rival_logits - own_logits).clip(0) - _LABEL_LOG_ODDS)
    for index in np.flatnonzero(scores > 0.5):
        suggestion = labels[rivals[index]]
        issues[index] = LabelIssue(listed[index], "label", float(scores[index]), suggestion, None)
    for cluster in (each for each in clusters if len(each) > 1):
        best = cluster[own_logits[cluster].argmax()]
        retained = cluster[y[cluster] == y[best]][0]  # the first taught, of the likeliest label
        copies, original = cluster[cluster != retained], listed[retained]
        distances = measure_distances(space, space.get_vectors(np.array([retained])), copies)
        for index, distance in zip(copies, distances.tolist(), strict=True):
            if y[index] == y[retained]:
                score = 0.49 / (1 + distance)
                issues[index] = LabelIssue(listed[index], "duplicate", score, None, original)
            else:  # one of the two labels is wrong, so neither is trusted beforehand
                score = float(expit(own_logits[best] - own_logits[index]))
                issues[index] = LabelIssue(listed[index], "label", score, original.label, original)
    return sorted(issues.values(), key=lambda issue: (-issue.score, issue.sample.id))


def _compute_logits(
    space: FeatureSpace, clusters: list[np.ndarray], is_testable: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each sample's held-out logits of its class and of the best other, and that other."""
    ridge, y, factor = HeldOutRidge.fit(space, clusters), space.y, _MIN_INVERSE_TEMPERATURE
    if y.any() and len(indices := space.landmarks[is_testable[space.landmarks]]):
        scores, targets = ridge.compute_scores(indices), ridge.targets[indices].toarray()
        fitted = fit_inverse_temperature(scores, targets, np.ones(len(indices)), len(indices))
        factor = max(factor, fitted)

    def summarize_span(span: slice) -> np.ndarray:
        logits = factor * ridge.compute_scores(span).astype(float)
        own_entries = np.arange(len(logits)), y[span]
        own_logits, logits[own_entries] = logits[own_entries], -np.inf
        return np.column_stack([own_logits, logits.max(1), logits.argmax(1)])

    own_logits, rival_logits, rivals = space.map_spans(summarize_span).T
    return own_logits, rival_logits, rivals.astype(int)
