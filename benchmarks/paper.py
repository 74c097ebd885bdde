"""The paper presets: speed on 88 x 88 frames with depth and mask, and accuracy with seed 0."""

import zlib
from contextlib import contextmanager
from unittest.mock import patch

import elmsight as es
from benchmarks import objects, tasks
from benchmarks.measure import (
    format_duration,
    measure_peak_memory,
    measure_product_rate,
    print_heading,
    print_row,
    time_best,
    time_each,
    time_once,
)
from elmsight.features.ldelm import paper_filters
from elmsight.pictures.synthetic import render


@contextmanager
def cache_networks():
    """With one seed, both presets train the same networks before pruning, so cache them."""
    train, trained = paper_filters.train_stack, {}

    def train_once(patches, sizes, activation, alpha, rng, device):
        key = zlib.crc32(patches)
        if key not in trained:
            network = train(patches, sizes, activation, alpha, rng, device)
            trained[key] = network, rng.bit_generator.state
        network, rng.bit_generator.state = trained[key]
        return network

    with patch.object(paper_filters, "train_stack", train_once):
        yield


def run():
    time_presets()
    evaluate_presets()


@cache_networks()
def time_presets():
    frames = [render(i % 10, i // 10 % 3, 13 * i, 45) for i in range(300)]
    with measure_peak_memory() as sizes:
        seconds, paper = time_once(es.LDELMFeatures("paper", 0).fit, frames)
    print_heading("Metric", "Result")
    cost = f"{format_duration(seconds)}, {sizes[1] / 1e9:.2f} GB"
    print_row("Train nine networks on 500,000 patches each (the paper: 625 s)", cost)
    time_inference(paper, es.LDELMFeatures("paper-fast", 0).fit(frames), frames[:12])


@cache_networks()
def evaluate_presets():
    print_heading("Accuracy", "paper-fast", "paper")
    for name in ("hands", "washington"):
        splits = tasks.load_task(name)
        scores = [
            objects.measure_accuracy(splits, preset, seed_count=1)
            for preset in ("paper-fast", "paper")
        ]
        print_row(name, *(f"{score:.1f}" for score in scores))


def time_inference(paper, fast, frames):
    from benchmarks import plain_torch

    layers = [layer for stream in paper.streams_.values() for layer in stream.network.layers]
    operations = 2 * 80 * 80 * sum(layer.weights.size for layer in layers)
    peak_rate, full_seconds = measure_product_rate(), time_each(paper.transform, frames)
    print_row(
        "paper, per frame; fraction of matmul throughput",
        f"{format_duration(full_seconds)}; "
        f"{operations / full_seconds / peak_rate:.0%} of {peak_rate / 1e9:.0f} GFLOP/s",
    )
    baseline_seconds = min(
        time_best(plain_torch.paper_features(paper, frames, "cpu", n)) for n in (1, 4)
    ) / len(frames)
    print_row(
        "The full network in PyTorch, per frame, excluding its input maps",
        format_duration(baseline_seconds),
    )
    pruned_seconds = time_each(fast.transform, frames)
    print_row(
        "paper-fast, per frame; speedup over PyTorch",
        f"{format_duration(pruned_seconds)}; {baseline_seconds / pruned_seconds:.1f}x",
    )
