"""The kernel ELM's hidden layer: one Gaussian neuron per landmark row, with a shared width.

For the landmarks' kernel matrix ``K``, the function ``f = sum_j B_j k(., x_j)`` has the squared
norm ``B'KB``, which is the penalty. If every row is a landmark, ``B = (K + alpha I)^-1 T`` is
exact. Otherwise ``B = (H'H + alpha K)^-1 H'T`` is the Nystroem approximation. That equals ridge
regression on the features ``H K^(-1/2)``, but needs no eigendecomposition of ``K``.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from elmsight.compute.device import CPU, Array, Device
from elmsight.elm.layers.hidden import PROBE_ROWS, compute_squared_distances
from elmsight.elm.network import Layer, Network, Scaling
from elmsight.elm.preprocessing.checks import check_neuron_count
from elmsight.elm.preprocessing.targets import Task
from elmsight.elm.rows import Rows, RowSample
from elmsight.elm.solvers.ridge import Dual, compute_inverse_root


def compute_nystroem_whitening(kernel_matrix: np.ndarray) -> np.ndarray:
    """Return ``U / sqrt(s)`` for ``kernel_matrix = U diag(s) U'``, in the input's dtype.

    Kernel values against the landmarks, times this (n_landmarks, rank) matrix, are the Nystroem
    features. Eigenvalues below ``1e-6 max(s)`` are float32 rounding error, and are dropped.
    """
    return compute_inverse_root(kernel_matrix, 1e-6, 0.0, CPU).astype(kernel_matrix.dtype)


@dataclass(frozen=True)
class KernelLayer:
    """The settings of a kernel layer; the interface is that of `RandomLayer`."""

    n_landmarks: int
    gamma: float | None  # None is automatic
    scale: bool
    edition: int = 2

    @property
    def max_neurons(self) -> int:
        return self.n_landmarks

    sample_size = max_neurons

    def build_network(self, scaling: Scaling, sample: RowSample, task: Task) -> Network:
        """Build the network whose landmarks are the rows of `sample`."""
        check_neuron_count("n_landmarks", min(self.n_landmarks, len(sample)))
        Z = scaling(sample.X)
        probes = Z[:PROBE_ROWS]
        mean_distance = float(compute_squared_distances(probes, probes).mean()) or 1.0
        layer = Layer.from_centers(Z, self.gamma or 2 / mean_distance)
        layer = layer if sample.complete else layer.center_outputs(probes)
        return Network((layer,), scaling, scaling.dtype)

    def build_system(self, network: Network, rows: Rows, device: Device) -> Dual:
        """Build the exact problem: the landmarks are `rows`, and the layer has no offset."""
        return Dual(device.to_device(network.apply(rows.X, device)), rows, network.dtype, device)

    def compute_penalty(self, network: Network, device: Device) -> Array:
        """Return the landmarks' kernel matrix ``K``."""
        (layer,) = network.layers
        assert layer.gamma is not None
        landmarks = layer.weights.T / (2 * layer.gamma[:, None])
        landmarks = sparse.csr_array(landmarks) if sparse.issparse(landmarks) else landmarks
        K = device.to_device(Network((layer,), None, network.dtype).apply(landmarks, device))
        K += device.to_device(layer.offset)
        return K
