"""The output of the protocols: Markdown tables and plots."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from elmsight.persistence import atomic


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]
    notes: Sequence[str] = ()

    def to_markdown(self) -> str:
        rows = [self.header, *self.rows]
        widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
        rows.insert(1, ["-" * width for width in widths])
        lines = ["| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in rows]
        return "\n\n".join([f"## {self.title}", "\n".join(lines), *self.notes]) + "\n"


def format_accuracies(accuracies: ArrayLike) -> str:
    """Format the mean in percent, with the standard deviation if there are several values."""
    values = 100 * np.asarray(accuracies)
    return f"{values.mean():.1f}" + (f" +- {values.std(ddof=1):.1f}" if values.size > 1 else "")


def plot_curves(path: Path, x_label: str, x: range, curves: Mapping[str, np.ndarray]) -> None:
    figure = Figure((6.4, 4), layout="constrained")
    axes = figure.subplots()
    for (method, accuracies), marker in zip(curves.items(), "os^v", strict=False):
        axes.plot(x, accuracies, marker=marker, markersize=4, label=method)
    axes.set(xlabel=x_label, ylabel="Accuracy (%)", xticks=x[:: 1 + len(x) // 13])
    axes.legend()
    _save_figure(figure, path)


def plot_heatmaps(path: Path, exponents: range, heatmaps: list[tuple]) -> None:
    """Plot each ``(method, x_label, sizes, accuracies)`` against the `exponents` of C."""
    figure = Figure((13, 4), layout="constrained")
    panels = figure.subplots(1, len(heatmaps), sharey=True)
    for axes, (method, x_label, sizes, accuracies) in zip(panels, heatmaps, strict=True):
        mesh = axes.pcolormesh(sizes, exponents, accuracies, vmin=50, vmax=100)
        axes.set(title=method, xlabel=x_label, xticks=sizes[::2])
    panels[0].set(ylabel="log10 C")
    figure.colorbar(mesh, ax=panels, label="Accuracy (%)", extend="min")
    _save_figure(figure, path)


def _save_figure(figure: Figure, path: Path) -> None:
    with atomic.replace_atomically(path) as file:
        figure.savefig(file, format="png", dpi=120)
