"""The MAELM paper's four experiments. Its ``C`` is ``1 / alpha``, or ``N / alpha`` for MAELM."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np

from elmsight.compute import thread_pool
from elmsight.compute.progress import track_progress
from elmsight.datasets.directory import read_folder
from elmsight.elm.estimators.boosting import AdaBoostELMClassifier
from elmsight.features.lbp.extractor import LBPFeatures
from elmsight.papers.journal import Journal
from elmsight.papers.output import Table, format_accuracies, plot_curves, plot_heatmaps

# Each method with its default size: L hidden neurons, or r principal components.
METHODS = {"ELM": 1000, "MAELM": 1000, "ELM-PCA": 20, "MAELM-PCA": 20}
_PLOT_ONLY_NOTE = "The paper gives this only as a plot."
_PAPER_STABILITY = ("89.7 +- 2.1", "93.6 +- 1.6", "92.2 +- 0.0", "92.2 +- 0.0")
# The paper's Table 2, on Yale: a row for each C from 1e-5 up, ELM-PCA/MAELM-PCA for r = 10..60.
_PAPER_PCA = """\
19/38 29/33 20/32 23/41 9/15 22/30
19/20 22/40 21/21 36/35 27/28 26/38
27/39 38/35 24/46 37/36 33/31 38/30
43/34 76/32 85/32 86/43 86/37 86/35
79/36 84/43 88/40 88/36 90/42 91/53
84/58 95/76 86/81 90/85 87/82 91/87
77/66 90/87 89/88 91/91 98/97 91/88
77/73 85/87 91/91 90/92 94/92 92/92
77/74 90/89 92/93 94/94 93/95 90/92
74/55 91/88 93/93 88/88 91/91 85/86
79/71 87/87 87/87 97/97 96/96 91/91"""

Config = tuple[str, float, int, int, int]  # method, C, size, boosting rounds, LBP windows per side


def split_per_person(
    labels: np.ndarray, seed: int, per_person: int = 5
) -> tuple[np.ndarray, np.ndarray]:
    """Return training indices, `per_person` random ones of each label, and the test indices."""
    rng = np.random.default_rng(seed)
    shuffled = (rng.permutation(np.flatnonzero(labels == label)) for label in np.unique(labels))
    train = np.concatenate([indices[:per_person] for indices in shuffled])
    return train, np.setdiff1d(np.arange(len(labels)), train)


class FaceExperiments:
    """Each experiment returns its tables and writes a plot to `output_directory`."""

    def __init__(
        self,
        data_directory: Path,
        output_directory: Path,
        split_count: int = 20,
        device: str = "cpu",
        scheduler: str | None = None,
    ) -> None:
        images, self.labels, _ = read_folder(data_directory)
        if not len(split_per_person(self.labels, 0)[1]):
            raise ValueError(f"{data_directory} needs a person with more than 5 images to test on.")
        self.output_directory, self.split_count, self.device = output_directory, split_count, device
        self.journal = Journal(output_directory, images)
        self.extract_features = cache(
            lambda windows: LBPFeatures(windows).extract_all(list(images), scheduler=scheduler)
        )

    def run_experiments(self, names: Iterable[str]) -> Iterator[Table]:
        return (table for name in names for table in getattr(self, f"run_{name}")())

    def score_rounds(self, config: Config, split_seed: int, model_seed: int) -> list[float]:
        """Return the test accuracy after each boosting round. A single ELM is one round."""
        method, C, size, round_count, windows = config
        X, y = self.extract_features(windows), self.labels
        train, test = split_per_person(y, split_seed)
        is_boosted = method.startswith("MAELM")
        model = AdaBoostELMClassifier(
            round_count if is_boosted else 1,
            size,
            alpha=(len(train) if is_boosted else 1) / C,
            hidden_init="pca" if method.endswith("PCA") else "random",
            random_state=model_seed,
            device=self.device,
            scale=False,
        ).fit(X[train], y[train])
        scores = [float(np.mean(labels == y[test])) for labels in model.staged_predict(X[test])]
        return scores + scores[-1:] * (round_count - len(scores))

    def _score_grid(self, title: str, configs: Sequence[Config], refits: int = 1) -> np.ndarray:
        """Return `score_rounds` for all `configs`, of shape (configs, splits, refits, rounds)."""
        runs = [(seed // refits, seed) for seed in range(self.split_count * refits)]

        def score_config(config: Config) -> list[list[float]]:
            self.extract_features(config[-1])  # fill the cache before the threads start
            return list(thread_pool.map_ordered(lambda run: self.score_rounds(config, *run), runs))

        steps = track_progress(configs, title, len(configs))
        scores = [self.journal.run_step([config, runs], score_config, config) for config in steps]
        return np.reshape(scores, (len(configs), self.split_count, refits, -1))

    def run_sensitivity(self) -> list[Table]:
        exponents, tables, heatmaps = range(-5, 6), [], []
        for methods, symbol, sizes in (
            (("ELM", "MAELM"), "L", range(100, 2000, 300)),
            (("ELM-PCA", "MAELM-PCA"), "r", range(10, 61, 10)),
        ):
            configs = [(m, 10.0**e, n, 20, 3) for m, e, n in product(methods, exponents, sizes)]
            scores = self._score_grid("Sensitivity", configs)[..., 0, -1]
            means = 100 * scores.mean(1).reshape(2, len(exponents), -1)
            heatmaps += [(m, symbol, sizes, mean) for m, mean in zip(methods, means, strict=True)]
            cells = [[f"{a:.0f}/{b:.0f}" for a, b in row] for row in means.transpose(1, 2, 0)]
            note = _PLOT_ONLY_NOTE
            if symbol == "r":
                note = "In parentheses: the paper's Table 2, on Yale."
                for row, line in zip(cells, _PAPER_PCA.splitlines(), strict=True):
                    row[:] = map("{} ({})".format, row, line.split())
            rows = [[f"1e{e}", *row] for e, row in zip(exponents, cells, strict=True)]
            header = ["C", *(f"{symbol} = {size}" for size in sizes)]
            tables.append(Table(f"Sensitivity: {'/'.join(methods)}", header, rows, [note]))
        plot_heatmaps(self.output_directory / "sensitivity.png", exponents, heatmaps)
        return tables

    def run_stability(self) -> list[Table]:
        configs = [(m, 1000 if m.startswith("MA") else 1, n, 10, 3) for m, n in METHODS.items()]
        scores = 100 * self._score_grid("Stability", configs, refits=20)[..., -1]
        means, deviations = scores.mean((1, 2)), scores.std(2, ddof=1).mean(1)
        self._plot_methods("stability", "Refit, on the first split", range(1, 21), scores[:, 0])
        cells = map("{:.1f} +- {:.1f}".format, means, deviations)
        rows = list(map(list, zip(METHODS, cells, _PAPER_STABILITY, strict=True)))
        is_between = means[0] < means[2:].min() and means[2:].max() < means[1]
        notes = (
            f"The deviation is over 20 refits on one split, averaged over {len(scores[0])} splits.",
            _format_claim("MAELM beats one ELM", means[1] > means[0]),
            _format_claim("MAELM varies less than one ELM", deviations[1] < deviations[0]),
            _format_claim("the PCA forms lie between the two", is_between),
        )
        return [Table("Stability", ["Method", "Accuracy", "Paper, on Yale"], rows, notes)]

    def run_rounds(self) -> list[Table]:
        configs = [(method, 1, size, 50, 4) for method, size in METHODS.items()]
        scores = self._score_grid("Rounds", configs)[:, :, 0, 1::2]
        means = scores.mean(1)
        note = _format_claim("MAELM gains from more rounds", means[1, -1] > means[1, 0])
        return [self._report_curves("rounds", "M", range(2, 51, 2), scores, note)]

    def run_windows(self) -> list[Table]:
        configs = [(m, 1, size, 20, w) for m, size in METHODS.items() for w in range(3, 8)]
        scores = self._score_grid("Windows", configs)[..., 0, -1].reshape(4, 5, -1).mT
        means = scores.mean(1)
        note = _format_claim("MAELM beats one ELM at every window count", all(means[1] > means[0]))
        return [self._report_curves("windows", "w", range(3, 8), scores, note)]

    def _report_curves(
        self, name: str, axis: str, x: range, scores: np.ndarray, note: str
    ) -> Table:
        """Plot and tabulate `scores`, of shape (methods, splits, len(x))."""
        self._plot_methods(name, axis, x, 100 * scores.mean(1))
        rows = [[str(value), *map(format_accuracies, scores[..., i])] for i, value in enumerate(x)]
        return Table(name.capitalize(), [axis, *METHODS], rows, (_PLOT_ONLY_NOTE, note))

    def _plot_methods(self, name: str, axis: str, x: range, curves: np.ndarray) -> None:
        path = self.output_directory / f"{name}.png"
        plot_curves(path, axis, x, dict(zip(METHODS, curves, strict=True)))


def _format_claim(claim: str, is_confirmed: bool) -> str:
    return f"The paper finds that {claim}. We {'agree' if is_confirmed else 'disagree'}."
