"""Open-set episodes, made from the training parts of the tasks alone.

An episode teaches some classes from some images, and queries the other images of all classes.
Images of one session are more alike than a later test's, so the queries are mostly whole groups or
the ends of sequences, and each is asked once more with another box, light and focus.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageFilter

from elmsight.elm.rows import rank_within_class
from elmsight.features.augmentation import AugmentedFrame
from elmsight.recognition.head.folds import Folds
from elmsight.recognition.head.open_set import Queries
from elmsight.recognition.training_set import TrainingSet

MAX_TRAINING_ROWS, MAX_QUERIES = 1200, 80


class Episode(NamedTuple):
    """For each query: the open-set model's inputs and second factor, and the truth."""

    inputs: np.ndarray
    lead_probability: np.ndarray
    is_correct: np.ndarray
    is_unknown: np.ndarray
    kind: str


def perturb_frame(frame, rng):
    """Return the frame with another box, exposure, white balance, contrast and focus."""
    height, width = frame.shape
    margins = (rng.uniform(-0.06, 0.08) + rng.uniform(-0.04, 0.04, 4)) * (2 * [width, height])
    left, top, right, bottom = np.rint(margins).astype(int)
    window = np.ix_(
        np.arange(top, height - bottom).clip(0, height - 1),
        np.arange(left, width - right).clip(0, width - 1),
    )
    rgb, depth, mask = (a if a is None else a[window] for a in (frame.rgb, frame.depth, frame.mask))
    blur = ImageFilter.GaussianBlur(rng.uniform(0, 0.006) * max(frame.shape))
    levels = np.asarray(Image.fromarray(rgb).filter(blur)) / 128
    gains = np.exp(rng.uniform(-0.3, 0.2) + rng.uniform(-0.06, 0.06, 3))
    rgb = (128 * gains * levels ** np.exp(rng.uniform(-0.15, 0.15))).clip(0, 255).astype(np.uint8)
    perturbed = AugmentedFrame(rgb, depth, mask, intrinsics=frame.intrinsics)
    perturbed.original = frame  # DINOv2 reads this instead, which saves a forward pass
    return perturbed


@dataclass(frozen=True)
class EpisodeSource:
    """A task's features, which are extracted once for all of its episodes."""

    table: object
    blocks: np.ndarray
    queries: np.ndarray  # of shape (versions, n_images, n_features)
    y: np.ndarray
    groups: np.ndarray

    @classmethod
    def from_frames(cls, preset, frames, labels, groups, perturbs=True):
        data = TrainingSet.from_arguments(frames, labels, groups, None)
        pipeline, rng = preset.fit_pipeline(data, 0, "cpu"), np.random.default_rng(0)
        table, _ = pipeline.extract_samples(data, None, "cpu", None)
        queries = [table.get_features(table.get_masked_rows(table.original_rows))]
        if perturbs:
            frames = [perturb_frame(frame, rng) for frame in frames]
            queries.append(pipeline.extractor.transform(frames))
        groups = np.unique(groups, return_inverse=True)[1]
        return cls(table, pipeline.blocks, np.stack(queries), table.y[table.original_rows], groups)

    @cached_property
    def thirds(self):
        """The third of its group that each image lies in, along the first principal axis."""
        table = replace(self.table, labels=np.unique(self.groups), y=self.groups[self.table.order])
        return Folds.from_samples(table).fold[table.original_rows]

    def select_instances(self, rng):
        """Return the task of telling apart a few groups: similar objects of few categories."""
        categories = rng.permutation(self.y.max() + 1)[: rng.integers(3, 8)]
        pool = rng.permutation(np.unique(self.groups[np.isin(self.y, categories)]))[:12]
        y = np.where(np.isin(self.groups, pool), self.groups, -1)
        labels = np.arange(self.groups.max() + 1)
        table = replace(self.table, labels=labels, y=self.groups[self.table.order])
        return replace(self, table=table, y=y)

    def choose_queries(self, rng, group_probability):
        """Return a mask of about a third of the images."""
        groups, order = self.groups, np.arange(len(self.groups))
        if (draw := rng.random()) < 0.2:
            order = rng.permutation(order)
        elif draw < 0.6:  # by appearance, as a stand-in for another session
            order = np.argsort(self.thirds, kind="stable")
        positions = np.empty(len(order))
        positions[order] = rank_within_class(groups[order]) + 0.5
        positions /= np.bincount(groups)[groups]
        is_query = positions < 0.3 if rng.random() < 0.5 else positions > 0.7
        if rng.random() < group_probability:
            for label in np.unique(self.y):
                if len(own := np.unique(groups[self.y == label])) > 1:
                    held_out = np.roll(own, int(is_query[0]) * len(own) // 2)[: -(-len(own) // 3)]
                    is_query[self.y == label] = np.isin(groups[self.y == label], held_out)
        return is_query

    def run_episode(self, trainer, rng, kind, class_count, shot_count, group_probability=0):
        """Teach `class_count` classes, or half of them, from at most `shot_count` images each.

        With equal `rng`, the kinds "background" and "no background" differ in that alone.
        """
        y, is_query = self.y, self.choose_queries(rng, group_probability)
        classes = rng.permutation(np.unique(y[y >= 0]))
        if kind == "half" and rng.random() < 0.5:  # similar classes have adjacent names
            classes = np.roll(np.sort(classes), rng.integers(2))
            classes = np.r_[classes[::2], classes[1::2]]
        known, others = np.split(classes, [min(class_count or len(classes) // 2, len(classes) - 2)])
        shot_count = min(shot_count, MAX_TRAINING_ROWS * len(y) // len(self.table) // len(known))
        training = rng.permutation(np.flatnonzero(np.isin(y, known) & ~is_query))
        training = training[rank_within_class(y[training]) < max(shot_count, 3 * (shot_count > 1))]
        table = self.table
        if kind.endswith("background"):  # from classes that are not queried
            sources, others = np.split(others, [len(others) // 2])
            extra = rng.permutation(np.flatnonzero(np.isin(y, sources) & ~is_query))
            extra = extra[: 20 if kind == "background" else 0]
            table, training = (
                table.relabel_rows(np.isin(table.order, extra), None),
                [*training, *extra],
            )
        samples, background = table.normalize(np.isin(table.order, training)).split_background()
        head = trainer.fit(samples, self.blocks, 0, "cpu", None, None, background, validates=False)

        indices = np.concatenate(
            [
                rng.permutation(np.flatnonzero(np.isin(y, part) & is_query))[:MAX_QUERIES]
                for part in (known, others)
            ]
        )
        X = self.queries[rng.integers(len(self.queries), size=len(indices)), indices]
        scores = head.scorer.compute_scores(X)
        queries = Queries(X, scores, scores[:, : len(known)].argmax(1))
        model = head.masked_novelty or head.novelty
        inputs, lead_probability = model.compute_inputs(samples, head.scorer, queries)
        is_correct = samples.labels[queries.classes] == self.table.labels[y[indices]]
        return Episode(inputs, lead_probability, is_correct, np.isin(y[indices], others), kind)
