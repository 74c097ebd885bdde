"""The forward pass: scale the input, then compute ``H = g(XW + b)`` for each layer."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from elmsight.compute import thread_pool
from elmsight.compute.cpu import integers, kernels
from elmsight.compute.cpu.forward import ACTIVATIONS, compute_layer_scores
from elmsight.compute.device import CPU, Array, Device, to_dense

_MAX_MAGNITUDE = 1e18  # its square still fits float32
_MAX_UNTILED_ROWS = 64
_MAX_FUSED_WIDTH = 160  # inputs or outputs; beyond this the matrix products dominate the time
_FUSED_TILE_VALUES = 2**22  # hidden values per call of the fused kernel: about 2 ms
_MAX_SPARSE_DENSITY = 0.03  # above this, BLAS on a dense tile is faster than a sparse product


@dataclass(frozen=True)
class Scaling:
    """``(X - center) * factor``, then optionally clipping, ``asinh`` and a `projection`.

    `center` is a median, so it is zero in every sparse column and sparse rows stay sparse.
    `limits`, of shape (2, n_features), holds the lower and upper clipping limits.
    """

    center: Array
    factor: Array
    asinh: bool
    dtype: str
    projection: Array | None = None
    limits: Array | None = None

    def __call__(self, X: Array, device: Device = CPU) -> Array:
        X, limits = device.to_device(X), self.limits
        if sparse.issparse(X) and X.nnz > _MAX_SPARSE_DENSITY * X.shape[0] * X.shape[1]:
            X = X.toarray()
        if sparse.issparse(X):
            Z = subtract_center(X, self.center)
            limits = None if limits is None else limits[:, Z.indices]
            Z.data = self._scale_values(Z.data, self.factor[Z.indices], limits, device)
        elif type(X) is np.ndarray and X.size > 1024 and X.dtype in (np.float32, np.float64):
            if limits is None:
                limits = np.full((2, X.shape[1]), [[-_MAX_MAGNITUDE], [_MAX_MAGNITUDE]])
            X, Z = np.require(X, None, ["C", "W"]), np.empty(X.shape, self.dtype)
            kernels.scale_columns(X, self.center, self.factor, limits, Z)  # in a single pass
            Z = np.asinh(Z, out=Z) if self.asinh else Z
        else:
            Z = self._scale_values(X - self.center, self.factor, limits, device)
        return Z if self.projection is None else device.multiply_matrices(Z, self.projection)

    def _scale_values(self, Z: Array, factor: Array, limits: Array | None, device: Device) -> Array:
        xp = device.xp
        Z *= factor
        if limits is None:
            xp.clip(Z, -_MAX_MAGNITUDE, _MAX_MAGNITUDE, out=Z)
        else:
            xp.minimum(xp.maximum(Z, limits[0], out=Z), limits[1], out=Z)
        Z = device.to_device(Z, self.dtype)
        return xp.asinh(Z, out=Z) if self.asinh else Z

    @property
    def n_outputs(self) -> int:
        return len(self.center) if self.projection is None else self.projection.shape[1]

    def clip_to_bounds(self, bounds: np.ndarray) -> Self:
        """Return a copy that clips the raw columns to `bounds`, of shape (2, n_features)."""
        limits = (bounds - self.center) * self.factor
        return replace(self, limits=limits.clip(-_MAX_MAGNITUDE, _MAX_MAGNITUDE))


@dataclass(frozen=True)
class Layer:
    """``H = g(X weights + bias) - offset``.

    The intercept absorbs `offset`. Setting it near the mean output avoids catastrophic
    cancellation when the float32 sums ``H'H`` are centered. A radial neuron computes
    ``exp(-gamma |x - c|^2)``, with the square expanded into one matrix product. With `metrics`,
    neuron ``j`` weights the squared differences by column ``j % n_metrics``; the differences are
    taken along `axes`, which default to the input columns.
    """

    weights: Array
    bias: Array
    activation: str
    offset: Array
    gamma: Array | None = None
    metrics: Array | None = None
    axes: Array | None = None

    @classmethod
    def from_weights(cls, weights: Array, bias: Array | float, activation: str) -> Self:
        """Create a layer with a zero offset, in the dtype of `weights`."""
        zeros = np.zeros(weights.shape[1], weights.dtype)
        return cls(weights, (zeros + bias).astype(weights.dtype), activation, zeros)

    @classmethod
    def from_centers(
        cls, centers: Array, gamma: Array | float, metrics: Array | None = None
    ) -> Self:
        """Create a radial neuron at each row of `centers`."""
        gamma = np.full(centers.shape[0], gamma, centers.dtype)
        if metrics is None:
            weighted, norms = centers.T, compute_squared_norms(centers)
        else:
            weighted = centers.T * expand_metrics(metrics, len(centers))
            norms = np.vecdot(weighted.T, centers)
        weights = weighted * (2 * gamma)
        weights = sparse.csr_array(weights) if sparse.issparse(weights) else weights
        layer = cls.from_weights(weights, -gamma * norms, "rbf")
        return replace(layer, gamma=gamma, metrics=metrics)

    def __call__(self, X: Array, device: Device = CPU) -> Array:
        Z = device.multiply_matrices(X, self.weights)
        radial_terms = () if self.gamma is None else (self.gamma, self.compute_norms(X, device))
        return device.apply_activation(Z, self.activation, self.bias, self.offset, *radial_terms)

    def compute_norms(self, X: Array, device: Device = CPU) -> Array:
        """Return each row's squared norm, under each of the `metrics` if there are any."""
        if self.metrics is None:
            return compute_squared_norms(X)
        coordinates = X if self.axes is None else device.multiply_matrices(X, self.axes)
        return device.multiply_matrices(coordinates * coordinates, self.metrics)

    def center_outputs(self, X: Array) -> Self:
        """Return a copy of this offset-free layer whose mean output on `X` is zero."""
        return replace(self, offset=self(X).mean(0))


@dataclass(frozen=True)
class Network:
    """A sequence of layers after an optional scaling."""

    layers: tuple[Layer, ...]
    scaling: Scaling | None = None
    dtype: str = "float32"

    def __call__(self, X: Array, device: Device = CPU) -> Array:
        X = self.scaling(X, device) if self.scaling else device.to_device(X, self.dtype)
        for layer in self.layers:
            X = layer(X, device)
        return X if self.layers else to_dense(X)

    @property
    def n_neurons(self) -> int:
        if not self.layers and self.scaling:
            return self.scaling.n_outputs
        return len(self.layers[-1].bias)

    def get_tile_height(self, X: Array, device: Device) -> int:
        """Return the number of rows of `X` for which every intermediate matrix fits one tile."""
        widths = [X.shape[1], *(len(layer.bias) for layer in self.layers)]
        return device.get_tile_height(max(widths))

    def prepare_weights(self, X: Array, device: Device) -> Self:
        """Return this network on `device`, with packed weights if that is faster for `X`."""
        network = device.load_arrays(self)
        # Packing quantizes the weights. Only a random layer, which follows a scaling, tolerates
        # that, and only without metrics, which make it sensitive to a few columns.
        is_large = type(X) is np.ndarray and len(X) >= 1024
        if is_large and self.scaling and self.layers and self.layers[0].metrics is None:
            (layer,) = network.layers
            layer = replace(layer, weights=device.pack_weights(layer.weights))
            return replace(network, layers=(layer,))
        return network

    def apply(self, X: Array, device: Device = CPU, coef: np.ndarray | None = None) -> np.ndarray:
        """Compute ``H``, or ``H coef`` if `coef` is given, tile by tile, as a NumPy array."""
        network, weights = self.prepare_weights(X, device), device.load_arrays(coef)

        def forward(span: slice) -> np.ndarray:
            H = network(X[span], device)
            return device.to_host(H if weights is None else device.multiply_matrices(H, weights))

        if X.shape[0] <= _MAX_UNTILED_ROWS:
            return forward(slice(None))
        out = np.empty((X.shape[0], self.n_neurons if coef is None else coef.shape[1]), self.dtype)
        if coef is not None and device is CPU and len(self.layers) == 1:
            W = network.layers[0].weights
            if type(X) is type(W) is np.ndarray and max(len(W), coef.shape[1]) <= _MAX_FUSED_WIDTH:
                return network._apply_fused(X, coef, out)
        tile_height = self.get_tile_height(X, device)
        if any(isinstance(layer.weights, integers.QuantizedMatrix) for layer in network.layers):
            tile_height = min(tile_height, 2 * integers.BAND_ROWS)  # each band rereads the weights
        spans = thread_pool.split_range(X.shape[0], tile_height)
        list(device.map_tiles(lambda span: np.copyto(out[span], forward(span)), spans))
        return out

    def _apply_fused(self, X: np.ndarray, coef: np.ndarray, out: np.ndarray) -> np.ndarray:
        """Compute ``H coef`` in one compiled kernel, which never stores ``H``."""
        (layer,), scale_inputs = self.layers, replace(self, layers=())
        gamma = layer.bias if layer.gamma is None else layer.gamma  # only radial neurons read it
        *parameters, coef = (
            np.require(array, self.dtype, ["C", "W"])
            for array in (layer.weights.T, layer.bias, layer.offset, gamma, coef)
        )
        activation = ACTIVATIONS.index(layer.activation)

        def score_tile(span: slice) -> None:
            Z = np.require(scale_inputs(X[span]), self.dtype, ["C", "W"])
            norms = Z[:, :0] if layer.gamma is None else layer.compute_norms(Z).reshape(len(Z), -1)
            norms = np.ascontiguousarray(norms, self.dtype)
            compute_layer_scores(Z, norms, *parameters, activation, coef, out[span])

        max_rows, spans = max(_FUSED_TILE_VALUES // self.n_neurons, 96), [slice(None)]
        if len(X) > max_rows // 3:
            spans = thread_pool.split_for_threads(len(X), min(max_rows, 4096))
        list(thread_pool.map_ordered(score_tile, spans))
        return out


def compute_squared_norms(X: Array) -> Array:
    """Return ``|x|^2`` for each row."""
    return np.vecdot(X, X) if type(X) is np.ndarray else (X * X).sum(1)


def subtract_center(X: Array, center: np.ndarray) -> Array:
    """Return ``X - center``, which is sparse if `X` is."""
    if not sparse.issparse(X):
        return X - center
    ones = sparse.csr_array(np.ones((X.shape[0], 1)))
    return sparse.csr_array(X - ones @ sparse.csr_array(center[None]))


def mask_off_center(X: Array, center: np.ndarray) -> Array:
    """Return the mask ``X != center``, which is sparse if `X` is."""
    return subtract_center(X, center) != 0 if sparse.issparse(X) else center != X


def expand_metrics(metrics: np.ndarray, n_neurons: int) -> np.ndarray:
    """Repeat the columns of `metrics` cyclically, to one column per neuron."""
    return metrics[:, np.arange(n_neurons) % metrics.shape[1]]
