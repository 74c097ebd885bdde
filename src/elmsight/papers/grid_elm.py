"""The LDELM paper's classifier: a sigmoid ELM whose size and penalty come from a grid search."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from elmsight.compute import thread_pool
from elmsight.compute.device import CPU, Device, get_device
from elmsight.compute.progress import track_progress
from elmsight.elm.calibration import compute_probabilities, fit_inverse_temperature
from elmsight.elm.layers.random_layer import RandomLayer
from elmsight.elm.network import Layer, Network
from elmsight.elm.preprocessing.scaling import fit_scaling
from elmsight.elm.rows import Rows, sample_rows
from elmsight.elm.solvers.model import Model
from elmsight.elm.solvers.ridge import System, build_system
from elmsight.recognition.head.stacking import DEFAULT_INVERSE_TEMPERATURE
from elmsight.recognition.samples import SampleTable

NEURON_COUNTS = range(5000, 13001, 1000)
PENALTIES = (1e-4, 1e-3, 1e-2, 1e-1)  # times the mean of the Gram matrix's diagonal


@dataclass(frozen=True)
class GridELM:
    """`whitening` has one matrix per map, or is None for features that are not LDELM's."""

    model: Model
    whitening: np.ndarray | None

    def predict_proba(self, X: np.ndarray, device: str) -> np.ndarray:
        with get_device(device) as target:
            scores = self.model.compute_scores(_apply_whitening(X, self.whitening), target)
        return compute_probabilities(scores, self.model.inverse_temperature)


@dataclass(frozen=True)
class GridSearchTrainer:
    """A `ClassifierTrainer` for `GridELM`. `whiten` needs blocks of four quadrants each."""

    whiten: bool

    def fit(
        self, samples: SampleTable, n_blocks: int, is_held_out: np.ndarray, seed: int, device: str
    ) -> tuple[GridELM, np.ndarray]:
        """Select by held-out error count and then squared error, and refit on all rows."""
        X, target = samples.get_features(slice(None)), get_device(device)
        whitening = _fit_whitening(X, n_blocks) if self.whiten else None
        rows = Rows.from_arrays(_apply_whitening(X, whitening), samples.y, len(samples.labels))
        layer = RandomLayer(NEURON_COUNTS[-1], "sigmoid", "random", not self.whiten, seed)
        sample = sample_rows(rows, 4096, by_class=True)
        scaling = fit_scaling(sample.X, layer.scale, "float32")
        network = layer.build_network(scaling, sample, "classes")
        n_neurons, penalty, factor = NEURON_COUNTS[0], PENALTIES[2], DEFAULT_INVERSE_TEMPERATURE
        held_out, scores = rows[is_held_out], np.empty((0, rows.n_outputs))
        with target:
            if len(held_out):
                trials = _evaluate_grid(network, rows[~is_held_out], held_out, target)
                _, n_neurons, penalty, scores = min(trials, key=lambda trial: trial[0])
                targets, weight = held_out.targets, held_out.weight
                factor = fit_inverse_temperature(scores, targets, weight, len(held_out))
            network = _truncate_network(network, n_neurons)
            system = build_system(network, rows, target)
            solution = system.solve(penalty * system.scale)
        model = Model(network, solution.coef, solution.intercept, solution.alpha, factor)
        return GridELM(model, whitening), scores.argmax(1)


@thread_pool.restore_blas_threads()
def _fit_whitening(X: np.ndarray, n_maps: int) -> np.ndarray:
    """For each map, the matrix that decorrelates its highly redundant neurons."""
    subset = X[:: 1 + len(X) // 4096]
    cells = (subset - subset.mean(0, dtype=float)).reshape(len(subset), n_maps, 4, -1)
    cells = cells.swapaxes(0, 1).reshape(n_maps, 4 * len(subset), -1)
    values, vectors = np.linalg.eigh(cells.mT @ cells / cells.shape[1])
    floor = 0.01 * values.mean(1, keepdims=True) + 1e-12
    return (vectors / np.sqrt(values.clip(0) + floor)[:, None]).astype(np.float32)


def _apply_whitening(X: np.ndarray, whitening: np.ndarray | None) -> np.ndarray:
    if whitening is None:
        return X
    return (X.reshape(len(X), len(whitening), 4, -1) @ whitening).reshape(X.shape)


def _evaluate_grid(
    network: Network, rows: Rows, held_out: Rows, device: Device
) -> Iterator[tuple[tuple[int, float], int, float, np.ndarray]]:
    """Yield the held-out loss, neuron count, penalty and held-out scores of each grid point."""
    H = network.apply(held_out.X, device)
    systems = zip(NEURON_COUNTS, _build_systems(network, rows, device), strict=True)
    for n_neurons, system in track_progress(systems, "Searching", len(NEURON_COUNTS)):
        for penalty in PENALTIES:
            solution = system.solve(penalty * system.scale)
            scores = CPU.multiply_matrices(H[:, :n_neurons], solution.coef) + solution.intercept
            n_errors = (scores.argmax(1) != held_out.y).sum()
            yield (n_errors, np.square(scores - held_out.targets).sum()), n_neurons, penalty, scores


def _build_systems(network: Network, rows: Rows, device: Device) -> Iterator[System]:
    """The layers are nested, so with many rows one Gram matrix serves every neuron count."""
    if len(rows) <= NEURON_COUNTS[-1]:
        return (build_system(_truncate_network(network, n), rows, device) for n in NEURON_COUNTS)
    system = build_system(network, rows, device)
    return (system.select_neurons(slice(n)) for n in NEURON_COUNTS)  # type: ignore[union-attr]


def _truncate_network(network: Network, n: int) -> Network:
    (layer,) = network.layers
    truncated = Layer(layer.weights[:, :n], layer.bias[:n], layer.activation, layer.offset[:n])
    return replace(network, layers=(truncated,))
