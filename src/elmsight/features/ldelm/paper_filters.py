"""The LDELM paper's preset: a deep ELM on each single-channel map, pooled over quadrants."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack

from elmsight.compute.device import CPU, Device
from elmsight.compute.progress import track_progress
from elmsight.elm.estimators.autoencoder import train_stack
from elmsight.elm.network import Layer, Network
from elmsight.elm.rows import Rows
from elmsight.elm.solvers.ridge import Primal
from elmsight.elm.solvers.statistics import accumulate_statistics
from elmsight.features.ldelm.channels import Channels, Sampling
from elmsight.features.ldelm.layout import Layout
from elmsight.features.ldelm.pooling import PatchNetwork, sample_patches

LAYERS = (100, 1000, 200)
_PATCH_PIXELS = 9
_COLOR_MAPS = ["red", "green", "blue", "grey gradient", "grey direction"]
_DEPTH_MAPS = ["depth", "depth gradient", "depth direction"]
_PRUNED_WIDTHS = (48, 64, 96, 128, 160, 192)
_MAX_UNEXPLAINED_VARIANCE = 1e-3  # as a fraction of that of the last layer's input


@dataclass(frozen=True)
class PaperFilters:
    """Fits the paper's networks on the training frames, and optionally prunes them."""

    prune: bool
    sampling = Sampling(_PATCH_PIXELS + 1, 512)  # bounded, since the cost grows with the area
    n_patches = 500_000
    max_frames = 500
    keeps_patches = True

    def fit_streams(
        self, samples: Sequence[Channels], n_patches: int, rng: np.random.Generator, device: Device
    ) -> dict[str, PatchNetwork]:
        """Fit one network per map of `samples`. The mask is a map if most of them have one."""
        names = _COLOR_MAPS.copy() if samples[0].color.size else []
        if samples[0].depth.size:
            names += _DEPTH_MAPS
        if 2 * sum(channels.has_mask.sum() for channels in samples) > len(samples):
            names.append("mask")
        streams = {}
        for name in track_progress(names, "Learning filters", len(names)):
            layout = Layout(name, _PATCH_PIXELS, pooling="quadrants", grid_size=2)
            patches = sample_patches(layout, samples, n_patches, rng)
            network = train_stack(patches, LAYERS, "sigmoid", 0, rng, device)
            subset = patches[:: 1 + len(patches) // 30_000]
            network = _prune_network(network, subset) if self.prune else network
            streams[name] = _center_activations(layout, network, subset[::16])
        return streams


def _prune_network(network: Network, patches: np.ndarray) -> Network:
    """Select few of the wide layer's neurons, and refit the last layer to preserve its output.

    Pivoted Cholesky greedily selects the neuron with the largest residual given those before it.
    """
    first, wide, last = network.layers
    target = Network((first, wide)).apply(patches, CPU, last.weights)
    exact_layer = Layer.from_weights(wide.weights.astype(np.float64), wide.bias, "sigmoid")
    exact = Network((exact_layer,), None, "float64")
    rows = Rows.from_arrays(Network((first,)).apply(patches), target, target.shape[1])
    system = Primal(accumulate_statistics(exact, rows, target.mean(0, dtype=float), CPU), "float64")
    pivots = lapack.dpstrf(system.gram, lower=True)[1] - 1
    variance = target.var(0, dtype=float).sum() * len(target)
    for width in _PRUNED_WIDTHS:
        selected = np.sort(pivots[:width])
        subsystem = system.select_neurons(selected)
        # The ridge matches a float32 sigmoid's rounding error, which larger weights would amplify.
        solution = subsystem.solve(len(target) * 1e-14)
        residual = variance - np.vdot(solution.coef, subsystem.cross)
        if residual <= _MAX_UNEXPLAINED_VARIANCE * variance:
            break
    narrow_weights = np.ascontiguousarray(wide.weights[:, selected])
    narrow = Layer.from_weights(narrow_weights, wide.bias[selected], "sigmoid")
    refitted = Layer.from_weights(solution.coef.astype(np.float32), solution.intercept, "sigmoid")
    return replace(network, layers=(first, narrow, refitted))


def _center_activations(layout: Layout, network: Network, patches: np.ndarray) -> PatchNetwork:
    """Reparameterize `network` so that its input and activations are near zero.

    The features vary by about 1e-3 around their mean, so its rounding error would dominate them.
    """
    input_offset = float(np.float16(patches.mean()))
    offset, layers = np.full(patches.shape[1], input_offset), []
    for layer in network.layers:
        bias = (layer.bias + offset @ layer.weights).astype(np.float32)
        patches = layer(patches)
        offset = patches.mean(0).astype(np.float16).astype(float)  # exact in every precision
        layers.append(replace(layer, bias=bias, offset=offset.astype(np.float32)))
    return PatchNetwork(layout, Network(tuple(layers)), input_offset)
