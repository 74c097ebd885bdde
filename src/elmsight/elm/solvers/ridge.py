"""The ridge solver for the output weights.

It minimizes ``sum_i w_i |h_i B + b - t_i|^2 + alpha |B|^2`` over the output weights ``B`` and an
unpenalized intercept ``b``; the papers' ``C`` is ``1 / alpha``. With ``S = diag(sqrt(w))``,
``A = SH`` and ``Y = ST``, for centered ``H`` and ``T``:

=========================  ================================  ========
more rows than neurons     ``B = (A'A + alpha I)^-1 A'Y``    `Primal`
fewer rows than neurons    ``B = A' (AA' + alpha I)^-1 Y``   `Dual`
``alpha = 0``              ``B = pinv(A) Y``                 either
=========================  ================================  ========

Both forms give the leave-one-out scores without refitting: ``t - (t - fitted) / (1 - leverage)``.
"""

import copy
from dataclasses import dataclass
from typing import Self

import numpy as np

from elmsight.compute import thread_pool
from elmsight.compute.device import CPU, Array, Device
from elmsight.elm.network import Network
from elmsight.elm.rows import Rows
from elmsight.elm.solvers.statistics import SufficientStatistics, accumulate_statistics


@thread_pool.restore_blas_threads()
def compute_inverse_root(matrix: Array, rtol: float, atol: float, device: Device) -> Array:
    """Return ``U / sqrt(s)`` in float64, for the eigenpairs with ``s > max(rtol max(s), atol)``."""
    values, vectors = device.xp.linalg.eigh(device.to_device(matrix, np.float64))
    retained = values > max(rtol * float(values[-1]), atol)
    return vectors[:, retained] / values[retained] ** 0.5


class RegularizedInverse:
    """``(G + alpha P)^-1 = R'R``, for a system's Gram matrix ``G`` and penalty matrix ``P``.

    A smaller ridge than the rounding error of ``G`` would fit that error, so the diagonal gets at
    least `min_ridge`, and more until Cholesky succeeds. ``alpha = 0`` truncates the spectrum.
    """

    def __init__(self, system: "System", alpha: float) -> None:
        self.device = device = system.device
        self.cholesky, self.root, self.ridge = None, None, 0.0
        if alpha == 0:
            R = compute_inverse_root(system.gram, 4 * system.epsilon, 4 * system.min_ridge, device)
            self.root = device.to_device(R.T, system.dtype)
            return
        gram, self.ridge = system.gram, max(alpha, system.min_ridge)
        if system.penalty is not None:
            gram, self.ridge = gram + alpha * system.penalty, system.min_ridge
        for _ in range(24):
            self.cholesky = device.cholesky(gram, self.ridge)
            if self.cholesky is not None:
                return
            self.ridge *= 4
        raise ValueError("The hidden layer's output is not finite; reduce the magnitude of X.")

    def __call__(self, B: Array) -> Array:
        if self.root is not None:
            return self.device.multiply_matrices(self.root.T, self.apply_root(B))
        return self.device.solve_lower(self.cholesky, self.apply_root(B), transposed=True)

    def apply_root(self, B: Array) -> Array:
        """Return ``R B``."""
        if self.root is not None:
            return self.device.multiply_matrices(self.root, B)
        return self.device.solve_lower(self.cholesky, B)


@dataclass(frozen=True)
class Solution:
    """Output weights as NumPy arrays, and the factorization that produced them."""

    coef: np.ndarray
    intercept: np.ndarray
    alpha: float
    inverse: RegularizedInverse


class System:
    """A least-squares problem for any `alpha`. `scale` is the mean diagonal of its Gram matrix."""

    penalty: Array | None = None

    def __init__(self, gram: Array, dtype: str, device: Device) -> None:
        self.gram, self.dtype, self.device = gram, dtype, device
        self.epsilon = float(np.finfo(dtype).eps)
        self.scale = max(float(gram.diagonal().mean()), 0.0) or 1.0
        # Independent errors of relative size epsilon have about this spectral norm.
        sampled = device.to_device(gram[:: 1 + len(gram) // 128], np.float64)
        self.min_ridge = self.epsilon * max(float((sampled**2).sum(1).mean()) ** 0.5, self.scale)

    def solve(self, alpha: float) -> Solution:
        raise NotImplementedError


class Primal(System):
    """``B = (A'A + alpha P)^-1 A'Y``, where ``P`` is `penalty` or the identity."""

    def __init__(
        self,
        statistics: SufficientStatistics,
        dtype: str,
        device: Device = CPU,
        intercept: bool = True,
        penalty: Array | None = None,
    ) -> None:
        self.total_weight, self.penalty = float(statistics.totals[0]), penalty
        cross = device.to_device(statistics.cross)
        sums, cross = cross[:, 0], cross[:, 1:]
        mean, target_mean = sums / self.total_weight * intercept, statistics.target_mean * intercept
        gram = device.zeros((len(sums), len(sums)), dtype)

        def center_strip(strip: Array) -> None:
            rows = slice(strip.shape[1] - len(strip), strip.shape[1])
            gram[rows, : rows.stop] = device.to_device(strip) - sums[rows, None] * mean[: rows.stop]

        list(device.map_tiles(center_strip, statistics.strips[::-1]))
        super().__init__(gram, dtype, device)
        self.cross = device.to_device(cross - sums[:, None] * device.to_device(target_mean), dtype)
        self.mean, self.target_mean = device.to_host(mean), target_mean + statistics.shift

    def select_neurons(self, neurons: slice | np.ndarray) -> Self:
        """Return the subproblem of `neurons`, which must be in increasing order."""
        subproblem = copy.copy(self)
        subproblem.gram = self.gram[neurons][:, neurons]
        subproblem.cross, subproblem.mean = self.cross[neurons], self.mean[neurons]
        return subproblem

    def solve(self, alpha: float) -> Solution:
        inverse = RegularizedInverse(self, alpha)
        coef = np.ascontiguousarray(self.device.to_host(inverse(self.cross)))
        return Solution(coef, self.target_mean - self.mean @ coef, alpha, inverse)

    def compute_loo_scores(self, solution: Solution, rows: Rows, H: Array) -> tuple[Array, Array]:
        """Return the leave-one-out scores of the training `rows`, and ``1 / (1 - leverage)``."""
        device = self.device
        whitened = solution.inverse.apply_root((H - device.to_device(self.mean, self.dtype)).T)
        norms = device.to_host(device.xp.einsum("ij,ij->j", whitened, whitened))
        leverage = rows.weight / rows.count * (1 / self.total_weight + norms)
        fitted = device.to_host(device.multiply_matrices(H, device.to_device(solution.coef)))
        residuals = rows.targets - solution.intercept - fitted
        inflation = 1 / np.maximum(1 - leverage, self.epsilon)
        return rows.targets - residuals * inflation[:, None], inflation


class Dual(System):
    """``B = A' (AA' + alpha I)^-1 Y``, from the kernel matrix ``K = HH'``.

    Without `H`, `coef` weights the columns of ``K``, as in a kernel ELM. With ``s = sqrt(w)`` and
    ``M = (SKS + alpha I)^-1``, the intercept is ``s'MY / s'Ms``, and ``P = M - Mss'M / s'Ms`` maps
    ``Y`` to the dual coefficients.
    """

    def __init__(
        self, kernel: Array, rows: Rows, dtype: str, device: Device = CPU, H: Array | None = None
    ) -> None:
        self.H, self.sqrt_weight = H, np.sqrt(rows.weight)[:, None]
        self.shift = np.average(rows.targets, axis=0, weights=rows.weight)
        rhs = np.column_stack([np.ones(len(rows)), rows.targets - self.shift])
        self.rhs = device.to_device(rhs * self.sqrt_weight, dtype)
        # The intercept absorbs this constant, which keeps a centered kernel nonsingular.
        gram = kernel + (float(kernel.diagonal().mean()) / len(rows) or 1.0)
        if (self.sqrt_weight != 1).any():
            gram *= device.to_device(self.sqrt_weight, dtype)
            gram *= device.to_device(self.sqrt_weight.T, dtype)
        super().__init__(gram, dtype, device)

    def solve(self, alpha: float) -> Solution:
        inverse = RegularizedInverse(self, alpha)
        _, dual_coef, intercept = self._solve_dual(inverse)
        coef = (dual_coef * self.sqrt_weight).astype(self.dtype)
        if self.H is not None:
            coef = self.device.to_host(
                self.device.multiply_matrices(self.H.T, self.device.to_device(coef))
            )
        return Solution(coef, intercept + self.shift, alpha, inverse)

    def _solve_dual(self, inverse: RegularizedInverse) -> tuple[Array, Array, Array]:
        """Return ``Ms / sqrt(s'Ms)``, the dual coefficients and the intercept."""
        solved = self.device.to_host(inverse(self.rhs)).astype(np.float64)
        sums = self.sqrt_weight[:, 0] @ solved
        intercept = sums[1:] / sums[0]
        return solved[:, 0] / np.sqrt(sums[0]), solved[:, 1:] - solved[:, :1] * intercept, intercept

    def compute_loo_scores(self, solution: Solution, rows: Rows, H: Array) -> tuple[Array, Array]:
        """As in `Primal`, but `rows` must be the first training rows, and `H` is unused."""
        n_rows, inverse = len(rows), solution.inverse
        u, dual_coef, _ = self._solve_dual(inverse)
        R = self.device.invert_lower(inverse.cholesky) if inverse.root is None else inverse.root
        R = R[:, :n_rows]
        diagonal = self.device.to_host(self.device.xp.einsum("ij,ij->j", R, R)) - u[:n_rows] ** 2
        # The residual is ridge * dual_coef, and 1 - leverage is ridge * P_ii plus a term for the
        # row's duplicates, which stay in the training set.
        ridge = max(inverse.ridge, self.min_ridge)
        divisor = (diagonal + (rows.count - 1) / ridge) / rows.count
        divisor = np.maximum(divisor, self.epsilon / self.scale)
        residuals = dual_coef[:n_rows] / (self.sqrt_weight[:n_rows] * divisor[:, None])
        return rows.targets - residuals, 1 / (ridge * divisor)


def build_system(
    network: Network, rows: Rows, device: Device = CPU, n_shift_rows: int = 1024
) -> Primal | Dual:
    """Build the smaller of the two forms for ``H = network(rows.X)``.

    The primal form sums targets minus the mean of the first `n_shift_rows`, to preserve precision.
    """
    if len(rows) > network.n_neurons:
        shift = rows[:n_shift_rows].targets.mean(0)
        return Primal(accumulate_statistics(network, rows, shift, device), network.dtype, device)
    if network.scaling and not network.layers:  # a linear model: sparse input stays sparse
        H, device = network.scaling(rows.X), CPU
    else:
        H = device.to_device(network.apply(rows.X, device))
    return Dual(device.outer(H), rows, network.dtype, device, H)
