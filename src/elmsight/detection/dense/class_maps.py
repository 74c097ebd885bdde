"""An ELM at every cell of an image: one ridge regression from a cell's features to its class.

With ``H`` the radial neurons' outputs on the taught cells and ``T`` their coverage by each class,
the output weights solve ``(H'H + alpha I + lambda S'S) B = H'T``. ``S`` holds the outputs on the
image that is searched, with the target 0: most of any image is background, so whatever fills it is
suppressed, even if the model never saw it.
"""

import operator
from dataclasses import dataclass, replace
from functools import reduce
from typing import Self

import numpy as np
from scipy.linalg.blas import ssyrk

from elmsight.compute import thread_pool
from elmsight.compute.device import CPU
from elmsight.detection.dense.cells import compute_feature_weights
from elmsight.detection.dense.radial import fit_radial_network
from elmsight.elm.network import Network
from elmsight.elm.rows import Rows
from elmsight.elm.solvers.ridge import Primal, RegularizedInverse, System
from elmsight.elm.solvers.statistics import SufficientStatistics, accumulate_statistics

_MAX_SPAN_CELLS = 2**16  # bounds the memory of the targets, which have a column for each class
# These were chosen on splits of training images.
_FEATURES_PER_COMPONENT = 4
_NEURONS_PER_CLASS, _MIN_NEURONS, _MAX_NEURONS = 64, 512, 2048
_GAMMA = 1.5  # of the radial neurons, on inputs with a mean squared norm of 1
_OBJECT_ODDS = 1.5  # of a neuron's cell being on an object
_BACKGROUND_WEIGHT = 2.0  # of all background cells, relative to all objects' cells
_IMAGE_WEIGHT = 0.6  # of the searched image, relative to the cells of one class
_IMAGE_STRIDE = 11  # between the searched cells in S; it is coprime to the usual grid widths
_ALPHA = 3e-4  # of the Gram matrix's mean diagonal


@dataclass(frozen=True)
class CellClassifier:
    """Holds `gram`, whose lower triangle is that of ``H'H``, and `cross`, which is ``H'T``.

    Both are scaled so that the cells of one class have a total weight of 1.
    """

    network: Network
    gram: np.ndarray
    cross: np.ndarray

    @classmethod
    def fit(
        cls, codes: np.ndarray, y: np.ndarray, coverage: np.ndarray, n_classes: int, seed: int
    ) -> Self:
        """Fit to cells, each with the fraction `coverage` of it that the class `y` covers."""
        rng, is_object = np.random.default_rng(seed), coverage > coverage.max() / 2
        class_sizes = np.bincount(y[is_object], minlength=n_classes).clip(1)
        background_weight = _BACKGROUND_WEIGHT * n_classes / np.count_nonzero(~is_object)
        weights = np.where(is_object, 1 / class_sizes[y], background_weight)
        odds = _BACKGROUND_WEIGHT * _OBJECT_ODDS
        n_neurons = min(max(_NEURONS_PER_CLASS * n_classes, _MIN_NEURONS), _MAX_NEURONS)
        network = fit_radial_network(
            codes,
            compute_feature_weights(codes.shape[1]),
            is_object,
            weights * np.where(is_object, odds, 1),
            (codes.shape[1] // _FEATURES_PER_COMPONENT, n_neurons),
            _GAMMA,
            rng,
        )

        def sum_span(span: slice) -> SufficientStatistics:
            targets = np.eye(n_classes, dtype=np.float32)[y[span]] * coverage[span, None]
            rows = Rows.from_arrays(codes[span], targets, n_classes, weights[span])
            return accumulate_statistics(network, rows, np.zeros(n_classes), CPU)

        sums = reduce(operator.add, map(sum_span, thread_pool.split_range(len(y), _MAX_SPAN_CELLS)))
        system = Primal(sums, "float32", CPU, intercept=False)  # far from every neuron, it gives 0
        return cls(network, system.gram, system.cross)

    def predict_maps(self, X: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
        """Return maps of shape (n_classes, *shape), from 0 to 1, given all cells of an image."""
        Z, hidden = replace(self.network, layers=())(X), replace(self.network, scaling=None)
        S = hidden(Z[::_IMAGE_STRIDE])
        # One BLAS call adds to the lower triangle, in half the time of NumPy's product and sum.
        gram = ssyrk(_IMAGE_WEIGHT / len(S), S.T, 1.0, self.gram.T).T
        alpha = _ALPHA * float(self.gram.diagonal().mean())
        coef = RegularizedInverse(System(gram, "float32", CPU), alpha)(self.cross)
        return hidden.apply(Z, CPU, coef).T.reshape(-1, *shape).clip(0, 1)
