"""The LDELM paper's experiments on the Washington and 2D3D data sets."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from elmsight.compute.progress import track_progress
from elmsight.core.frame import Frame
from elmsight.datasets.directory import read_folder
from elmsight.datasets.mpi_2d3d import read_2d3d
from elmsight.io.images.filenames import parse_washington
from elmsight.io.images.frame_files import FrameFiles
from elmsight.papers.journal import Journal
from elmsight.papers.output import Table, format_accuracies
from elmsight.recognition.objects import ObjectRecognizer

MODALITIES = ("depth", "rgb", "rgbd")
_PAPER_ACCURACIES = {
    "Washington, category": (81.6, 78.6, 88.3),
    "Washington, instance": (55.2, 92.8, 93.5),
    "2D3D, category": (91.6, 90.3, 94.0),
}

Split = tuple[np.ndarray, np.ndarray]  # training indices and test indices


@dataclass(frozen=True)
class Settings:
    output_directory: Path
    preset: str = "default"
    trial_count: int = 10
    modalities: Sequence[str] | None = None  # None for all `MODALITIES`
    depth_unit: float | None = None
    device: str = "cpu"
    scheduler: str | None = None


@dataclass(frozen=True)
class _ModalityView(FrameFiles):
    """`source` restricted to one modality, and resized to `side`. The mask counts as depth."""

    source: FrameFiles = FrameFiles()  # noqa: RUF009 (it is frozen)
    modality: str = "rgbd"
    side: int | None = None

    def read(self) -> Frame:
        frame = self.source.read()
        rgb = None if self.modality == "depth" else frame.rgb
        depth, mask = (None, None) if self.modality == "rgb" else (frame.depth, frame.mask)
        if side := self.side:  # nearest neighbor, so that no depth is blended with missing values
            grid = np.ix_(*((2 * np.arange(side) + 1) * n // (2 * side) for n in frame.shape))
            rgb, depth, mask = (None if a is None else a[grid] for a in (rgb, depth, mask))
        return Frame(rgb, depth, mask, depth_unit=1.0, name=frame.name)


def run_washington(
    directory: Path, settings: Settings, splits_path: Path | None, tasks: Sequence[str]
) -> Iterator[Table]:
    """Run the category task, on official or seeded trials, and the instance task."""
    images, _, _ = read_folder(directory, settings.depth_unit)
    names = [parse_washington(image.name) for image in images]
    selected = {index: name for index, name in enumerate(names) if name and name[3] % 5 == 1}
    if not selected:
        raise ValueError(f"{directory} has no frames such as apple_1_1_1_crop.png; check the path.")
    categories, numbers, videos, _ = map(np.array, zip(*selected.values(), strict=True))
    images, instances = images[list(selected)], categories + "_" + numbers.astype(str)
    notes = _describe_partial_copy(
        categories=(len(set(categories)), 51),
        instances=(len(set(instances)), 300),
        frames=(len(images), 41_877),
    )
    if "category" in tasks:
        if splits_path:
            trials = read_trials(splits_path)[: settings.trial_count]
            source = f"Trials from {splits_path.name}."
        else:
            trials = [_sample_trial(categories, instances, s) for s in range(settings.trial_count)]
            source = "Seeded trials, not the official ones: pass testinstance_ids.txt as --splits."
        test_masks = (np.isin(instances, trial) for trial in trials)
        splits = [(np.flatnonzero(~is_test), np.flatnonzero(is_test)) for is_test in test_masks]
        dataset = images, categories, instances
        yield _run_task("Washington, category", dataset, splits, settings, [source, *notes])
    if "instance" in tasks:
        splits = [(np.flatnonzero(np.isin(videos, (1, 4))), np.flatnonzero(videos == 2))]
        dataset = images, instances, videos
        yield _run_task("Washington, instance", dataset, splits, settings, notes)


def read_trials(path: Path) -> list[list[str]]:
    """Return the test instances of each trial in the official ``testinstance_ids.txt``."""
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    trials = [section.split() for section in re.split(r"\*+ *trial \d+ *\*+", text)[1:]]
    if not trials:
        raise ValueError(f"{path} has no '*** trial 1 ***' lines; give testinstance_ids.txt.")
    return trials


def _sample_trial(categories: np.ndarray, instances: np.ndarray, seed: int) -> list[str]:
    """Draw one test instance from each category that has at least two."""
    rng = np.random.default_rng(seed)
    candidates = (np.unique(instances[categories == name]) for name in np.unique(categories))
    return [rng.choice(names) for names in candidates if len(names) > 1]


def run_2d3d(directory: Path, settings: Settings) -> Iterator[Table]:
    """Run the category task, with the paper's 14 classes."""
    images, labels, instances = read_2d3d(directory, settings.depth_unit)
    labels = np.char.lower(labels)
    labels = np.where(np.isin(labels, ("fork", "knife", "spoon")), "silverware", labels)
    is_used = ~np.isin(labels, ("phone", "perforator"))
    dataset = _, labels, instances = images[is_used], labels[is_used], instances[is_used]
    splits = [split_2d3d(labels, instances, seed) for seed in range(settings.trial_count)]
    notes = _describe_partial_copy(
        classes=(len(set(labels)), 14), instances=(len(set(instances)), 156)
    )
    side = None if settings.preset == "default" else 250
    yield _run_task("2D3D, category", dataset, splits, settings, notes, side)


def split_2d3d(labels: np.ndarray, instances: np.ndarray, seed: int) -> Split:
    """Train on up to 6 instances per class and test on the rest, with 18 frames per instance."""
    rng = np.random.default_rng(seed)
    indices: tuple[list[int], list[int]] = ([], [])
    for label in np.unique(labels):
        shuffled = rng.permutation(np.unique(instances[labels == label]))
        for rank, instance in enumerate(shuffled):
            is_test = rank >= min(6, max(len(shuffled) - 1, 1))
            indices[is_test].extend(rng.permutation(np.flatnonzero(instances == instance))[:18])
    return np.sort(indices[0]), np.sort(indices[1])


def _describe_partial_copy(**counts: tuple[int, int]) -> list[str]:
    """Return a note if any ``(actual, expected)`` count is below that of the full data set."""
    if all(actual >= expected for actual, expected in counts.values()):
        return []
    sizes = ", ".join("{:,} of {:,} {}".format(*pair, name) for name, pair in counts.items())
    return [f"This copy is partial ({sizes}), so these results are not comparable to the paper's."]


def _run_task(
    title: str,
    dataset: tuple[np.ndarray, np.ndarray, np.ndarray],
    splits: list[Split],
    settings: Settings,
    notes: list[str],
    side: int | None = None,
) -> Table:
    """Score each modality. Each split fits its own feature networks, on its training frames."""
    images, labels, groups = dataset
    journal = Journal(settings.output_directory, images)
    splits = [(train, test) for train, test in splits if len(train) and len(test)]
    if not splits:
        raise ValueError(f"No trial of {title!r} has both training and test frames; add instances.")

    def score_split(modality: str, seed: int) -> float:
        train, test = splits[seed]
        views = [_ModalityView(str(f), source=f, modality=modality, side=side) for f in images]
        model = ObjectRecognizer(
            settings.preset, seed, device=settings.device, scheduler=settings.scheduler
        )
        model.fit([views[index] for index in train], labels[train], groups[train])
        return float(model.score([views[index] for index in test], labels[test]))

    rows = []
    for modality in settings.modalities or MODALITIES:
        scores = []
        for seed in track_progress(range(len(splits)), f"{title}, {modality}", len(splits)):
            key = [title, settings.preset, modality, seed, splits[seed][1].tolist()]
            scores.append(journal.run_step(key, score_split, modality, seed))
        paper_accuracy = _PAPER_ACCURACIES[title][MODALITIES.index(modality)]
        rows.append([modality, str(len(scores)), format_accuracies(scores), str(paper_accuracy)])
    header = ["Input", "Trials", "Accuracy", "Paper"]
    return Table(f"{title} (preset {settings.preset})", header, rows, notes)
