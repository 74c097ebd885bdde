import numpy as np
import pytest
import references
from numpy.testing import assert_allclose
from scipy import sparse

from elmsight.compute.device import CPU
from elmsight.elm.network import Layer, Network
from elmsight.elm.rows import Rows, sample_rows
from elmsight.elm.solvers import iterative
from elmsight.elm.solvers.ridge import Dual, Primal, build_system
from elmsight.elm.solvers.statistics import accumulate_statistics
from elmsight.elm.solvers.validation import AlphaSearch, Validator


def make_problem(n_rows, n_neurons, dtype="float64"):
    rng = np.random.default_rng(0)
    X, T = rng.normal(size=(n_rows, 6)), rng.normal(size=(n_rows, 2)) + 50
    layer = Layer.from_weights(
        rng.normal(size=(6, n_neurons)).astype(dtype), rng.normal(size=n_neurons), "tanh"
    )
    rows = Rows.from_arrays(X, T, 2, rng.uniform(0.2, 3, n_rows))
    return Network((layer,), None, dtype), rows, np.tanh(X @ layer.weights + layer.bias)


def build_both_systems(network, rows, H):
    statistics = accumulate_statistics(network, rows, np.zeros(2), CPU)
    return Primal(statistics, "float64"), Dual(H @ H.T, rows, "float64", H=H)


@pytest.mark.parametrize("shape", [(40, 15), (15, 40), (30, 600)])
def test_both_forms_equal_weighted_ridge(shape):
    network, rows, H = make_problem(*shape)
    coef, intercept = references.solve_ridge(H, rows.y, rows.weight, 0.3)
    for system in build_both_systems(network, rows, H):
        solution = system.solve(0.3)
        assert_allclose(solution.coef, coef, atol=1e-9)
        assert_allclose(solution.intercept, intercept, atol=1e-9)


@pytest.mark.parametrize("shape", [(40, 15), (15, 40)])
def test_zero_alpha_gives_the_pseudo_inverse(shape):
    network, rows, H = make_problem(*shape)
    sqrt_weight = np.sqrt(rows.weight)[:, None]
    A, Y = (sqrt_weight * (M - np.average(M, 0, rows.weight)) for M in (H, rows.y))
    for system in build_both_systems(network, rows, H):
        assert_allclose(system.solve(0).coef, np.linalg.pinv(A, 1e-10) @ Y, atol=1e-7)


def predict_after_refit(H, rows, left_out, fraction=1.0):
    weight = rows.weight.copy()
    weight[left_out] *= 1 - fraction
    coef, intercept = references.solve_ridge(H, rows.y, weight, 0.3)
    return H[left_out] @ coef + intercept


@pytest.mark.parametrize("repeats", [False, True])
def test_leave_one_out_equals_refitting(repeats):
    network, rows, H = make_problem(20, 12)
    rows = Rows.from_arrays(rows.X, rows.y, 2, np.arange(20.0) % 3 + 1) if repeats else rows
    expected = [predict_after_refit(H, rows, i, 1 / rows.count[i]) for i in range(9)]
    for system in build_both_systems(network, rows, H):
        assert_allclose(
            system.compute_loo_scores(system.solve(0.3), rows[:9], H[:9])[0], expected, atol=1e-8
        )


def test_many_float32_blocks_match_one_float64_solve():
    network, rows, H = make_problem(30_000, 600, "float32")
    rows = Rows.from_arrays(rows.X, np.sin(rows.X[:, :2]) + 1e6, 2, rows.weight)
    solution = build_system(network, rows).solve(10)
    coef, intercept = references.solve_ridge(H, rows.y, rows.weight, 10)
    assert_allclose(H @ solution.coef + solution.intercept, H @ coef + intercept, atol=2e-3, rtol=0)


def test_a_singular_float32_problem_with_a_tiny_penalty_is_solved():
    x = np.linspace(-1, 1, 900)[:, None]
    layer = Layer.from_weights(np.linspace(0.5, 2, 800, dtype=np.float32)[None], 0.1, "sigmoid")
    network = Network((layer,))
    solution = build_system(network, Rows.from_arrays(x, 2 * x, 1)).solve(1e-30)
    assert_allclose(network.apply(x) @ solution.coef + solution.intercept, 2 * x, atol=0.02)


@pytest.mark.parametrize("to_format", [np.asarray, sparse.csr_array])
def test_conjugate_gradients_match_weighted_ridge_for_every_penalty(to_format):
    rng = np.random.default_rng(0)
    X, weight = rng.normal(size=(200, 30)) + 0.3, rng.uniform(0.5, 2, 200)
    T, queries = (
        X @ rng.normal(size=(30, 2)) + rng.normal(size=(200, 2)) + 5,
        rng.normal(size=(9, 30)),
    )
    rows = Rows.from_arrays(to_format(X), T, 2, weight)
    for alpha, scores in iterative.iterate_ridge_path(rows, to_format(queries)):
        coef, intercept = references.solve_ridge(X, T, weight, alpha)
        assert_allclose(scores, queries @ coef + intercept, atol=1e-3)
        assert_allclose(iterative.solve_ridge(rows, alpha)[0], coef, atol=0.02 * abs(coef).max())


def test_the_loss_of_merged_rows_equals_leave_one_out_on_their_duplicates():
    network, rows, H = make_problem(12, 8)
    copies = np.arange(30) % 12
    rows = Rows.from_arrays(rows.X[copies], np.random.default_rng(1).normal(size=(30, 2)), 2)
    expected = sum(
        np.square(predict_after_refit(H[copies], rows, i) - rows.y[i]).sum() for i in range(30)
    )
    sample = sample_rows(rows, 99, by_class=False)
    H = network.apply(sample.X)
    for system in build_both_systems(network, sample, H):
        _, held_out = Validator(sample, 12, margin=99).tune_alpha(
            system, network, AlphaSearch(), 0.3
        )
        assert held_out.loss == pytest.approx(expected)
