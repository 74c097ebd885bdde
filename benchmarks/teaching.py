"""Sensitivity of accuracy to exposure, masks, training order and class imbalance (seeds 0 to 2)."""

from itertools import product

import numpy as np

import elmsight as es
from benchmarks import tasks
from benchmarks.measure import print_heading, print_row

SEEDS = range(3)


def format_mean(scores):
    return f"{100 * np.mean(list(scores)):.1f}"


def evaluate_exposure(split, models):
    for gain in (0.7, 0.85, 1, 1.2, 1.4):
        frames = [es.Frame((gain * f.rgb).clip(0, 255), f.depth, f.mask) for f in split.test]
        scores = (model.score(frames, split.test_labels) for model in models)
        print_row(f"washington at {gain} of its exposure", format_mean(scores))


def evaluate_masks(name, splits, seeds):
    scores = []
    for split, seed in product(splits, seeds):
        unmasked, is_first = split.map_frames(tasks.drop_mask), split.labels == split.labels[0]
        model = split.fit(seed)
        mixed = split._replace(train=np.where(is_first, unmasked.train, split.train)).fit(seed)
        pairs = ((model, split.test), (model, unmasked.test), (mixed, split.test))
        scores.append([fitted.score(test, split.test_labels) for fitted, test in pairs])
    cases = ("masks on all frames", "masks only in training", "one training class without masks")
    for case, column in zip(cases, np.transpose(scores), strict=True):
        print_row(f"{name}, {case}", format_mean(column))


def evaluate_order(name):
    (split,) = tasks.load_task(name)

    def fit_by_class(seed):
        model = es.ObjectRecognizer(random_state=seed)
        for label in np.random.default_rng(seed).permutation(np.unique(split.labels)):
            model.teach(*split.select_training(split.labels == label)[:3])
        return model

    def fit_shuffled(seed):
        order = np.random.default_rng(seed).permutation(len(split.labels))
        return split.select_training(order).fit(seed)

    cases = {"one batch": split.fit, "shuffled": fit_shuffled, "class by class": fit_by_class}
    for case, fit in cases.items():
        scores = (fit(seed).score(split.test, split.test_labels) for seed in SEEDS)
        print_row(f"{name}, {case}", format_mean(scores))


def evaluate_imbalance(name, split):
    """Print the recall of each class in turn, when it has three training images."""
    classes, results = np.unique(split.labels), []
    for seed, label in enumerate(classes):
        rng, is_sampled = np.random.default_rng(seed), np.zeros(len(split.labels), bool)
        for other in classes:
            is_sampled[rng.choice(np.flatnonzero(split.labels == other), 3, replace=False)] = True
        is_minority, queries = split.labels == label, split.test[split.test_labels == label]
        one_vs_rest = split._replace(labels=np.where(is_minority, label, "rest"))
        cases = (
            split.select_training(is_sampled),
            split.select_training(is_sampled | ~is_minority),
            one_vs_rest.select_training(is_sampled | ~is_minority),
        )
        results.append([np.mean(case.fit(seed).predict(queries) == label) for case in cases])
    cases = ("all classes have 3", "the others are complete", "the others are one class")
    for case, recalls in zip(cases, np.transpose(results), strict=True):
        result = f"{format_mean(recalls)} (minimum: {100 * min(recalls):.0f})"
        print_row(f"{name}, a class of 3 when {case}", result)


def run():
    print_heading("Case", "Accuracy")
    (washington,), (eth80,) = tasks.load_washington(), tasks.load_eth80(((9, 10),))
    evaluate_exposure(washington, list(map(washington.fit, SEEDS)))
    evaluate_masks("washington", [washington], SEEDS)
    evaluate_masks("eth80, seed 0", tasks.load_eth80(), [0])
    evaluate_order("hands")
    evaluate_order("office")
    evaluate_imbalance("washington", washington)
    evaluate_imbalance("eth80", eth80)
