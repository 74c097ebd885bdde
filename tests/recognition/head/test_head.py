"""The head, on synthetic features, against plain refits."""

from dataclasses import replace

import numpy as np
import pytest
import references
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from scipy.special import softmax

from elmsight.papers import grid_elm
from elmsight.recognition.head import ridge_problem, ridge_stack
from elmsight.recognition.head.folds import Folds
from elmsight.recognition.head.head import HeadTrainer
from elmsight.recognition.head.metric import Metric
from elmsight.recognition.head.neighbors import find_nearest_rows
from elmsight.recognition.samples import SampleTable

WIDTH = 520
WHOLE = np.array([[0, WIDTH]])


def make_table(X, labels, groups=0, n_augmented=0):
    classes, y = np.unique(labels, return_inverse=True)
    order, augmentation = np.divmod(np.arange(len(y)), 1 + n_augmented)
    ids, groups, flags = np.uint64(order) << np.uint64(8), groups + 0 * y, y < 0
    return SampleTable(
        classes, np.float32(X), 1.0, y, ids, order, groups, flags, flags, augmentation, flags
    )


def make_blobs(labels, seed=0, noise=4.0):
    centers = np.random.default_rng(99).normal(size=(50, WIDTH))
    return centers[labels] + noise * np.random.default_rng(seed).normal(size=(len(labels), WIDTH))


def fit_head(table, blocks=WHOLE, previous=None):
    return HeadTrainer().fit(table, blocks, 0, "cpu", previous)


def fit_stack(table):
    metric = Metric.from_samples(table, WHOLE, 1 / 500)
    return ridge_stack.fit_stack(table, metric, Folds.from_samples(table).fold, None)[:2]


def compute_confidence(table, X):
    return fit_head(table).predict(table, True, "cpu", X, np.zeros(len(X), bool))[1]


def solve_plain_ridge(X, y, weight):
    spread = weight @ np.square(X - np.average(X, 0, weight)).sum(1)
    return references.solve_ridge(X, np.eye(y.max() + 1)[y], weight, 0.03 * spread / len(y))


@pytest.mark.parametrize("class_size", [16, 256], ids=["dual", "primal"])
def test_the_scores_and_the_held_out_ones_are_ridge(class_size):
    y = np.repeat(range(4), class_size)
    X, queries, weight = make_blobs(y), make_blobs(y, 1), np.full(len(y), 1 / class_size)
    stack, held_out = fit_stack(table := make_table(X, y))
    coef, intercept = solve_plain_ridge(X, y, weight)
    assert_allclose(stack.compute_scores(queries), queries @ coef + intercept, atol=2e-3)
    out = Folds.from_samples(table).fold == 1
    coef, intercept = solve_plain_ridge(X[~out], y[~out], weight[~out])
    assert_allclose(held_out.scores[out], X[out] @ coef + intercept, atol=2e-3)


def test_a_large_table_is_updated_with_only_the_rows_that_change(monkeypatch):
    y = np.r_[np.repeat(range(6), 300), np.repeat([2, 7], 10)]
    table, indices = make_table(make_blobs(y), y), np.arange(len(y))
    previous = fit_head(table.normalize(indices < 1800))
    edited = table.relabel_rows(indices == 650, 7).normalize((indices < 700) | (indices > 705))
    row_counts, compute_gram = [], ridge_problem._compute_gram

    def count_rows(*arguments):
        row_counts.append(np.count_nonzero(arguments[-1]))
        return compute_gram(*arguments)

    expected = fit_head(edited).scorer.compute_scores(queries := make_blobs(y, 3))
    monkeypatch.setattr(ridge_problem, "_compute_gram", count_rows)
    updated = fit_head(edited, previous=previous)
    assert sum(row_counts) < len(y) / 4  # the class that changed is split into thirds again
    assert_allclose(updated.scorer.compute_scores(queries), expected, atol=2e-3)


def test_the_stack_favors_the_informative_block():
    y = np.repeat(range(4), 30)
    X = np.hstack([np.random.default_rng(5).normal(size=(120, WIDTH)), make_blobs(y)])
    head = fit_head(make_table(X, y), np.array([[0, WIDTH], [WIDTH, 2 * WIDTH]]))
    assert head.scorer.stacking_weights[1] > 0.8


def test_without_held_out_samples_the_blocks_have_their_prior_weights():
    table = make_table(np.tile(make_blobs(np.arange(4)), 3), np.arange(4))
    blocks = WIDTH * np.array([[0, 1], [1, 2], [2, 3]])
    head = HeadTrainer(last_prior=2).fit(table, blocks, 0, "cpu", None)
    assert_allclose(head.scorer.stacking_weights, [0.25, 0.25, 0.5])


def test_narrow_features_need_not_be_linearly_separable():
    X = np.random.default_rng(0).normal(size=(900, 2)).astype(np.float32)
    y = X[:, 0] * X[:, 1] > 0
    head = fit_head(make_table(X, y), np.array([[0, 2]]))
    assert np.mean(head.scorer.compute_scores(X).argmax(1) == y) > 0.9


def test_folds_keep_groups_whole_or_else_keep_near_duplicates_together():
    y, groups = np.repeat([0, 1, 2], [6, 6, 1]), np.array([9, 8, 7, 6, 9, 8, *[5] * 7])
    X = np.array([0, 0, 0, 0, 0, 0, 0, 5, 9, 5.1, 0.1, 9.1, 0])[:, None]
    fold = Folds.from_samples(make_table(X.repeat(2, 0), y.repeat(2), groups.repeat(2), 1)).fold
    assert_array_equal(fold[::2], fold[1::2])
    assert fold[:12:2].tolist() == [0, 1, 2, 0, 0, 1]
    assert fold[12::2].tolist() in ([0, 1, 2, 1, 0, 2, -1], [2, 1, 0, 1, 2, 0, -1])


def test_the_nearest_rows_are_those_of_a_full_search():
    rng = np.random.default_rng(0)
    y, queries = np.arange(90) % 3, rng.normal(size=(70, 20)).astype(np.float32)
    codes = rng.integers(-999, 999, (90, 20), np.int16)
    table = replace(make_table(codes, y), codes=codes, step=1e-3)
    blocks, skipped = np.array([[0, 7], [7, 20]]), np.arange(70)
    found, distances = find_nearest_rows(table, queries, y[:70], y, blocks, skipped_rows=skipped)
    for column, part in enumerate((slice(7), slice(7, 20))):
        D = cdist(queries[:, part], codes[:, part] / 1000, "sqeuclidean")
        D[(y[:70, None] != y) | np.eye(70, 90, dtype=bool)] = np.inf
        assert_array_equal(found[:, column], D.argmin(1))
        assert_allclose(distances[:, column], D.min(1), rtol=1e-4)


def test_the_metric_of_few_features_is_mahalanobis():
    rng = np.random.default_rng(0)
    y, mixing = np.repeat([0, 1], 200), np.eye(5) + 0.3 * rng.normal(size=(5, 5))
    X, queries = rng.normal(size=(400, 5)) @ mixing + 9 * y[:, None], rng.normal(size=(20, 5))
    table = make_table(X, y)
    metric = Metric.from_samples(table, np.array([[0, 5]]), 1 / 500)
    nearest, center = rng.integers(400, size=20), rng.normal(size=5)
    ours = metric.compute_products(table, np.float32(queries), nearest[:, None], np.float32(center))
    within = np.cov(X[:200].T) + np.cov(X[200:].T)
    M = np.linalg.inv(within) * np.linalg.eigvalsh(within)[0]
    d, v = queries - X[nearest], queries - center
    expected = [np.vecdot(a @ M, b) for a, b in ((d, d), (v, v), (d, v))]
    assert_allclose(ours[..., 0], expected, rtol=1e-3, atol=1e-3)
    assert_allclose(metric.compute_gram_matrices(np.float32(v))[0], v @ M @ v.T, atol=1e-3)


@pytest.mark.parametrize("n_classes", [1, 2, 3, 12])
def test_the_threshold_follows_the_features_own_scale(n_classes):
    y, others = np.repeat(range(n_classes), 12), np.arange(20, 50)
    queries = np.float32(np.vstack([make_blobs(y, 1, 0.5), make_blobs(others, 2, 0.5)]))
    small, large = (
        compute_confidence(make_table(scale * make_blobs(y, 0, 0.5), y), scale * queries)
        for scale in (1e-3, 1e3)
    )
    assert_allclose(small, large, atol=0.01)
    assert np.mean(small[: len(y)] > 0.5) > 0.7
    assert small[len(y) :].max() < 0.5


def test_duplicate_classes_do_not_cause_the_others_to_be_rejected():
    y = np.repeat(range(6), 12)
    kinds = y.clip(1)  # classes 0 and 1 are one object
    table, queries = make_table(make_blobs(kinds, 0, 0.5), y), np.float32(make_blobs(kinds, 1, 0.5))
    assert compute_confidence(table, queries)[y > 1].min() > 0.5


def test_two_indistinguishable_classes_are_rejected():
    y, kinds = np.repeat([0, 1], 30), np.zeros(60, int)
    table, queries = make_table(make_blobs(kinds, 0), y), np.float32(make_blobs(kinds, 1, 3.0))
    assert np.mean(compute_confidence(table, queries) > 0.5) < 0.1


@pytest.mark.parametrize(("n_classes", "noise"), [(4, 7.0), (50, 4.5)])
def test_the_held_out_probabilities_are_calibrated(n_classes, noise):
    y = np.repeat(range(n_classes), 1500 // n_classes)
    stack, held_out = fit_stack(make_table(make_blobs(y, 0, noise), y))
    predicted = softmax(stack.inverse_temperature * held_out.scores, axis=1)
    assert predicted.max(1).mean() == pytest.approx(np.mean(predicted.argmax(1) == y), abs=0.05)


def test_the_papers_grid_gives_the_same_choice_from_one_gram_matrix(monkeypatch):
    X, trainer = np.random.default_rng(0).normal(size=(300, 5)), grid_elm.GridSearchTrainer(False)
    arguments = make_table(X, X[:, 0] * X[:, 1] > 0), 1, np.arange(300) % 3 == 0, 0, "cpu"
    monkeypatch.setattr(grid_elm, "NEURON_COUNTS", range(2, 100, 48))
    nested = trainer.fit(*arguments)[0].model

    def build_separate_systems(network, rows, device):
        networks = (grid_elm._truncate_network(network, n) for n in grid_elm.NEURON_COUNTS)
        return (grid_elm.build_system(truncated, rows) for truncated in networks)

    monkeypatch.setattr(grid_elm, "_build_systems", build_separate_systems)
    assert len(nested.coef) > 2
    assert_array_equal(trainer.fit(*arguments)[0].model.coef, nested.coef)
