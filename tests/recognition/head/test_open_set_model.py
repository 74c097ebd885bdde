"""The open-set model's inputs equal their definitions."""

import numpy as np
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from scipy.special import expit

from elmsight.recognition.head.head import HeadTrainer
from elmsight.recognition.head.open_set import Queries
from elmsight.recognition.head.open_set_model import Inputs
from elmsight.recognition.head.open_set_weights import OTHER_FEATURES
from elmsight.recognition.samples import SampleTable


def test_the_confidence_is_that_of_a_plain_computation():
    rng, y = np.random.default_rng(0), np.repeat(range(3), 8)
    means = rng.normal(size=(3, 600))
    X, queries = (np.float32(means[y] + rng.normal(size=(24, 600))) for _ in range(2))
    order, flags = np.arange(24), y < 0
    table = SampleTable(
        np.arange(3), X, 1.0, y, np.uint64(order), order, y, flags, flags, 0 * y, flags
    )
    head = HeadTrainer().fit(table, np.array([[0, 600]]), 0, "cpu", None)
    scores, discounts = head.scorer.compute_scores(queries), head.scorer.metric.discounts

    center, unit = X.mean(0), X.var(0).sum() / 4
    M = np.eye(600) - discounts.T @ discounts

    def compute_cosines(A, B):
        both = np.vstack([A, B]) - center
        inner = both @ M @ both.T + 8 * unit / 3**2
        return (inner / np.sqrt(np.outer(inner.diagonal(), inner.diagonal())))[:24, 24:]

    def compute_log_distances(squares):
        return np.log(squares.min(1) / unit + 0.1) / 2

    is_other = y[:, None] != y
    distances, gaps = (np.where(is_other, np.inf, cdist(A, X, "sqeuclidean")) for A in (queries, X))
    np.fill_diagonal(gaps, np.inf)
    log_gaps = compute_log_distances(gaps).reshape(3, 8).mean(1)[y]
    differences = queries - X[distances.argmin(1)]
    margin = np.diff(np.sort(scores)[:, -2:])[:, 0]
    expected = Inputs(
        similarity=compute_cosines(queries, X)[order, distances.argmin(1)],
        distance=np.log(np.vecdot(differences @ M, differences) / unit + 0.1) / 2,
        rivalry=np.quantile(np.where(is_other, compute_cosines(X, X), 0).max(1), 0.8),
        margin=margin.clip(max=1) * np.log(3),
        inverse_class_count=1 / 3,
        is_alone=0,
        has_background=0,
        match_bias=1,
        remoteness=7 / 11 * (compute_log_distances(distances) - log_gaps),
        has_one_sample=0,
        remoteness_bias=1,
    )
    inputs, _ = head.novelty.compute_inputs(table, head.scorer, Queries(queries, scores, y))
    assert_allclose(inputs.T, np.broadcast_arrays(*expected), atol=1e-4)
    terms = [weight * value for weight, value in zip(OTHER_FEATURES, expected, strict=True)]
    logits = sum(terms[:8]), sum(terms[8:]), head.scorer.inverse_temperature * margin
    confidence = head.predict(table, True, "cpu", queries, flags)[1]
    assert_allclose(confidence, expit(logits).prod(0), atol=1e-3)
