"""The ELM autoencoder, and the deep ELM that stacks autoencoders."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import Self

import numpy as np
from numpy.random import Generator
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags

from elmsight.compute import thread_pool
from elmsight.compute.device import Array, Device, get_device, to_dense
from elmsight.elm.layers.hidden import draw_orthogonal_matrix
from elmsight.elm.network import Layer, Network
from elmsight.elm.preprocessing import checks
from elmsight.elm.preprocessing.checks import RandomState, Table
from elmsight.elm.rows import Rows
from elmsight.elm.solvers.ridge import Primal
from elmsight.elm.solvers.statistics import SufficientStatistics, accumulate_statistics


def draw_orthogonal_layer(n_inputs: int, n_neurons: int, activation: str, rng: Generator) -> Layer:
    """Draw a float64 layer with orthogonal ``W`` and ``|b| = 1``."""
    W, b = draw_orthogonal_matrix(n_inputs, n_neurons, rng), rng.standard_normal(n_neurons)
    return Layer.from_weights(W, b / np.linalg.norm(b), activation)


def fit_decoder(layer: Layer, encoder: Network, X: Array, alpha: float, device: Device) -> Array:
    """Return the ``B`` that minimizes ``|HB - Z|``, for ``Z = encoder(X)`` and ``H = layer(Z)``.

    The sums are always float64: a wide layer's Gram matrix has a condition number near 1e15.
    """
    (n_inputs, n_neurons), network = layer.weights.shape, Network((layer,), None, "float64")

    def accumulate_block(span: slice) -> SufficientStatistics:
        Z = encoder.apply(X[span], device) if encoder.layers else to_dense(X[span])
        rows = Rows.from_arrays(Z, Z, n_inputs)
        return accumulate_statistics(network, rows, np.zeros(n_inputs), device)

    spans = thread_pool.split_range(X.shape[0], device.block_elements // n_inputs)
    statistics = reduce(add, map(accumulate_block, spans))
    if n_inputs == n_neurons:  # orthogonal Procrustes: B = UV', where H'Z = USV'
        U, _, Vt = np.linalg.svd(device.to_host(statistics.cross)[:, 1:])
        return U @ Vt
    return Primal(statistics, "float64", device, intercept=False).solve(alpha).coef


def train_stack(
    X: Array, sizes: Sequence[int], activation: str, alpha: float, rng: Generator, device: Device
) -> Network:
    """Train autoencoders greedily; each appends the layer ``g(Z B')`` to the preceding ones."""
    network, n_inputs = Network((), None, checks.get_compute_dtype(X)), X.shape[1]
    for size in sizes:
        random_layer = draw_orthogonal_layer(n_inputs, size, activation, rng)
        B = fit_decoder(random_layer, network, X, alpha, device)
        layer = Layer.from_weights(np.ascontiguousarray(B.T, network.dtype), 0, activation)
        network, n_inputs = replace(network, layers=(*network.layers, layer)), size
    return network


class _BaseEncoder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, checks.SparseInputEstimator):
    def _check_sizes(self) -> list[int]:
        raise NotImplementedError

    def fit(self, X: Table, y: object = None) -> Self:
        """Learn to reconstruct `X`, of shape (n_samples, n_features). `y` is ignored."""
        activation = checks.check_choice("activation", self.activation, ("sigmoid", "tanh", "relu"))
        alpha = checks.check_float_or_auto("alpha", self.alpha)
        if alpha is None:
            raise ValueError("An autoencoder does not support alpha='auto'; use a number >= 0.")
        rng = np.random.default_rng(checks.resolve_seed(self.random_state))
        with checks.restore_on_error(self), get_device(self.device) as device:
            X = checks.validate_inputs(self, X, reset=True)
            self._network = train_stack(X, self._check_sizes(), activation, alpha, rng, device)
        return self

    def transform(self, X: Table) -> np.ndarray:
        """Encode (n_samples, n_features) rows as the last layer's (n_samples, n_neurons) output."""
        X = checks.validate_inputs(self, X)
        with get_device(self.device) as device:
            return self._network.apply(X, device)

    @property
    def _n_features_out(self) -> int:
        return self._network.n_neurons

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


@dataclass(repr=False, eq=False)
class ELMAutoencoder(_BaseEncoder):
    """Solve ``g(XW + b) B = X`` for a random orthogonal ``W``, then encode as ``g(X B')``.

    If `n_neurons` equals the number of features, ``B`` is constrained to be orthogonal. The input
    is not scaled; values in about [0, 1] suit the sigmoid.

    Parameters
    ----------
    n_neurons : int
    activation : {"sigmoid", "tanh", "relu"}
    alpha : float
        The ridge penalty; 0 gives the pseudo-inverse.
    random_state, device : as in `ELMClassifier`

    Examples
    --------
    >>> X = np.random.default_rng(0).random((50, 8))
    >>> ELMAutoencoder(3, random_state=0).fit_transform(X).shape
    (50, 3)
    """

    n_neurons: int = 100
    activation: str = "sigmoid"
    alpha: float = 1e-3
    random_state: RandomState = None
    device: str = "cpu"

    def _check_sizes(self) -> list[int]:
        return [checks.check_neuron_count("n_neurons", self.n_neurons)]

    @property
    def components_(self) -> np.ndarray:
        """The matrix ``B``, of shape (n_neurons, n_features)."""
        return self._network.layers[0].weights.T


@dataclass(repr=False, eq=False)
class DeepELM(_BaseEncoder):
    """A stack of `ELMAutoencoder` layers, each trained on the output of the previous one.

    Parameters
    ----------
    layer_sizes : sequence of int
    activation, alpha, random_state, device : as in `ELMAutoencoder`

    Examples
    --------
    >>> X = np.random.default_rng(0).random((50, 8))
    >>> DeepELM((20, 5), random_state=0).fit_transform(X).shape
    (50, 5)
    """

    layer_sizes: Sequence[int] = (100, 200)
    activation: str = "sigmoid"
    alpha: float = 1e-3
    random_state: RandomState = None
    device: str = "cpu"

    def _check_sizes(self) -> list[int]:
        if np.ndim(self.layer_sizes) != 1 or not len(self.layer_sizes):
            raise ValueError(f"layer_sizes={self.layer_sizes!r} must list at least one size.")
        return [checks.check_neuron_count("layer_sizes", size) for size in self.layer_sizes]

    @property
    def components_(self) -> list[np.ndarray]:
        """Each layer's ``B``, of shape (n_neurons, n_inputs)."""
        return [layer.weights.T for layer in self._network.layers]
