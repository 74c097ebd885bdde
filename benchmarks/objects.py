"""Object recognition accuracy (mean of seeds 0 to 2), versus a MobileNetV4-small baseline."""

import numpy as np
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import elmsight as es
from benchmarks import tasks
from benchmarks.measure import print_heading, print_row
from benchmarks.timm_network import load_mobilenet


def measure_accuracy(splits, preset="default", seed_count=3, features=None):
    cases = [(split, seed) for split in splits for seed in range(seed_count)]
    return 100 * np.mean(
        [s.fit(n, preset, features).score(s.test, s.test_labels) for s, n in cases]
    )


def preprocess_frame(frame):
    """Resize to 224 x 224 and apply ImageNet normalization, in NCHW layout."""
    pixels = np.asarray(Image.fromarray(frame.rgb).resize((224, 224), Image.Resampling.BILINEAR))
    mean, std = np.float32([[123.7, 116.3, 103.5], [58.4, 57.1, 57.4]])
    return np.ascontiguousarray(((pixels - mean) / std).transpose(2, 0, 1)[None])


def measure_baseline_accuracy(network, splits):
    """Fit a logistic regression on the network's 960 pooled channels."""
    import torch

    cache = {}

    def extract_features(frames):
        with torch.inference_mode():
            for frame in set(frames) - set(cache):
                maps = network.forward_features(torch.from_numpy(preprocess_frame(frame)))
                cache[frame] = maps.mean((0, 2, 3)).numpy()
        return np.array([cache[frame] for frame in frames])

    head = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    scores = [
        head.fit(extract_features(s.train), s.labels).score(extract_features(s.test), s.test_labels)
        for s in splits
    ]
    return 100 * np.mean(scores)


def run():
    network = load_mobilenet()
    print_heading(
        "Task", "Default", '"mobilenet"', '"dinov2"', "MobileNetV4-small, logistic regression"
    )
    for name in tasks.NAMES:
        splits = tasks.load_task(name)
        # Thirty more fits for eth80's ten folds would double this benchmark's duration.
        fused = [
            f"{measure_accuracy(splits, features=features):.1f}" if len(splits) == 1 else ""
            for features in ("mobilenet", "dinov2")
        ]
        print_row(
            name,
            f"{measure_accuracy(splits):.1f}",
            *fused,
            f"{measure_baseline_accuracy(network, splits):.1f}",
        )
    print_heading("Task", "Without depth", "Without color")
    for name in ("washington", "hands"):
        splits = tasks.load_task(name)
        color = [split.map_frames(lambda f: es.Frame(f.rgb, mask=f.mask)) for split in splits]
        depth = [
            split.map_frames(lambda f: es.Frame(depth=f.depth, mask=f.mask)) for split in splits
        ]
        print_row(name, f"{measure_accuracy(color):.1f}", f"{measure_accuracy(depth):.1f}")
