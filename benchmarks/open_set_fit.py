"""Fit the weights of the open-set model: ``python -m benchmarks.open_set_fit``.

It reads no test image. It prints the constants of `head/open_set_weights.py`, and writes
the weights that were fitted without each task, with which `unknowns.py` scores that task.
"""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from benchmarks import dlib_faces, tasks
from benchmarks.measure import load_frames, print_heading, print_row
from benchmarks.open_set_episodes import EpisodeSource
from elmsight.core.region import find_most_central
from elmsight.detection.faces.detector import find_faces
from elmsight.elm.rows import rank_within_class
from elmsight.recognition.head.head import HeadTrainer
from elmsight.recognition.head.open_set_model import N_MATCH_INPUTS, Inputs, compute_factors
from elmsight.recognition.presets import get_preset

LEFT_OUT_WEIGHTS = Path(__file__).with_name("open_set_left_out.json")


class Settings(NamedTuple):
    """`prior` is the fraction of unknown queries for which the confidence is calibrated."""

    prior: float
    unused_inputs: tuple[str, ...]  # which did not help on the episodes


# Each prior is set for the episodes' false accept rate: about 7% for objects, 2 to 4% for faces.
OBJECTS = Settings(0.7, ("distance",))
FACES = Settings(0.7, ("remoteness",))
FACE_NETWORK = Settings(0.9, ("distance",))
PENALTY = 1e-5  # only keeps the weights finite where the episodes have no error

ALL = 1000
# An episode's kind, its number of classes (0 for half of them), and its number of images in each.
OBJECT_PLAN = [
    *12 * [("half", 0, ALL)],
    *4 * [("background", 0, ALL)],
    *2 * [("one image", 0, 1), ("few images", 0, 3), ("one class", 1, ALL), ("one class", 1, 4)],
    *2 * [("few classes", 2, ALL), ("few classes", 3, 4)],
    *[("one class", 1, 1), ("few classes", 2, 1), ("background", 1, ALL), ("most", 30, ALL)],
]
FACE_PLAN = [
    *40 * [("one class", 1, ALL)],
    *25 * [("few classes", 2, ALL)],
    *20 * [("ten classes", 10, ALL)],
    *12 * [("half", 0, ALL)],
    *4 * [("one image", 1, 1), ("one image", 2, 1), ("one image", 10, 1), ("background", 3, ALL)],
]
GROUP_PROBABILITIES = {"washington": 0.5, "eth80 without masks": 1}  # of holding out whole groups


def run_plan(source, trainer, plan, group_probability=0):
    episodes = []
    for seed, (kind, *counts) in enumerate(plan):
        for each in [kind, "no background"] if kind == "background" else [kind]:
            rng = np.random.default_rng(seed)
            episodes.append(source(rng).run_episode(trainer, rng, each, *counts, group_probability))
    return episodes


def load_object_source(name, preset):
    (split,) = tasks.load_task(name)
    split = split.select_training(slice(None, None, 2 if name == "washington" else 1))
    return EpisodeSource.from_frames(preset, split.train, split.labels, split.groups)


def run_object_episodes(name, features):
    preset = get_preset("object", "default").apply_features(features)
    source, probability = load_object_source(name, preset), GROUP_PROBABILITIES.get(name, 0)
    episodes = run_plan(lambda _: source, preset.trainer, OBJECT_PLAN, probability)
    if name.startswith("eth80"):  # its objects are the only near twins besides washington's
        twins = run_plan(source.select_instances, preset.trainer, OBJECT_PLAN)
        episodes += [
            each._replace(kind="near twins") for each in twins if "background" not in each.kind
        ]
    return episodes


def run_unaugmented_episodes(name):
    """DINOv2 alone stands in for a user's transformer."""
    preset = get_preset("object", "paper").apply_features("dinov2")
    source = load_object_source(name, preset)
    return run_plan(lambda _: source, HeadTrainer(), OBJECT_PLAN, GROUP_PROBABILITIES.get(name, 0))


def run_face_episodes(name, features=None):
    """Galleries from the first five images of each person."""
    frames, people, _ = load_frames(name)
    is_used = rank_within_class(np.unique(people, return_inverse=True)[1]) < 5
    frames, people = frames[is_used], people[is_used]
    if name == "lfw" and features is None:
        faces = [find_most_central(find_faces(frame), frame) for frame in frames]
        frames, people = [face.frame for face in faces if face], people[[bool(f) for f in faces]]
    preset = get_preset("face", "default").apply_features(features)
    source = EpisodeSource.from_frames(preset, frames, people, people, perturbs=False)
    return run_plan(lambda _: source, preset.trainer, FACE_PLAN)


def fit_weights(episodes, prior, unused_inputs):
    """Maximize the likelihood of the results. Each episode has the same weight."""
    columns = list(zip(*episodes, strict=True))[:4]
    inputs, lead_probability, is_correct, is_unknown = map(np.concatenate, columns)
    inputs[:, np.isin(Inputs._fields, [*unused_inputs, "has_background"])] = 0
    counts = [np.bincount(each.is_unknown)[each.is_unknown.astype(int)] for each in episodes]
    row_weights = np.where(is_unknown, prior, 1 - prior) / np.concatenate(counts) / len(episodes)
    factor_indices = (np.arange(inputs.shape[1]) >= N_MATCH_INPUTS).astype(int)

    def compute_loss(weights):
        factors = compute_factors(inputs, weights)
        confidence = (factors.prod(1) * lead_probability).clip(1e-12, 1 - 1e-12)
        loss = -row_weights @ np.log(np.where(is_correct, confidence, 1 - confidence))
        slopes = row_weights * np.where(is_correct, -1, confidence / (1 - confidence))
        gradient = slopes @ (inputs * (1 - factors)[:, factor_indices])
        return loss + PENALTY * weights @ weights, gradient + 2 * PENALTY * weights

    return minimize(compute_loss, np.zeros(inputs.shape[1]), jac=True).x.round(2)


def compute_rates(episodes, weights):
    """Return the mean correct and false accept rates at the default threshold."""
    rates = []
    for inputs, lead_probability, is_correct, is_unknown, _ in episodes:
        is_accepted = compute_factors(inputs, weights).prod(1) * lead_probability >= 0.5
        rates.append(
            [is_accepted[is_correct].sum() / sum(~is_unknown), is_accepted[is_unknown].mean()]
        )
    return 100 * np.mean(rates, axis=0)


def fit_model(episodes, settings):
    """Fit the weights, of which that of `has_background` is set for a goal, not by likelihood.

    Whoever teaches background wants fewer false accepts. It is the largest weight with which they
    fall by a third in the episodes.
    """
    weights, index = fit_weights(episodes, *settings), Inputs._fields.index("has_background")
    without, with_ = ([e for e in episodes if e.kind == k] for k in ("no background", "background"))
    goal = 2 / 3 * compute_rates(without, weights)[1]
    while compute_rates(with_, weights)[1] > goal:
        weights[index] -= 0.05
    return weights.round(2).tolist()


def print_weights(name, episodes, settings):
    weights = fit_model(episodes, settings)
    print(f"\n{name} = {Inputs(*weights)}")
    print_heading("Episodes", "Correct accept rate", "False accept rate")
    for kind in sorted({each.kind for each in episodes}):
        rates = compute_rates([each for each in episodes if each.kind == kind], weights)
        print_row(kind, *(f"{rate:.1f}" for rate in rates))


def main():
    by_task = {
        name: [e for each in (None, "mobilenet", "dinov2") for e in run_object_episodes(name, each)]
        for name in tasks.OPEN_SET_NAMES
    }
    print_weights("OBJECTS", [e for each in by_task.values() for e in each], OBJECTS)
    left_out = {
        name: fit_model([e for other in by_task if other != name for e in by_task[other]], OBJECTS)
        for name in by_task
    }
    lines = (f"  {json.dumps(name)}: {weights}" for name, weights in left_out.items())
    LEFT_OUT_WEIGHTS.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    other = [episode for name in by_task for episode in run_unaugmented_episodes(name)]
    print_weights("OTHER_FEATURES", other, OBJECTS)
    print_weights("FACES", run_face_episodes("lfw") + run_face_episodes("orl"), FACES)
    print_weights("FACE_NETWORK", run_face_episodes("lfw", dlib_faces.FEATURES), FACE_NETWORK)


if __name__ == "__main__":
    main()
