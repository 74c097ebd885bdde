"""The paper's features and a large fit on a GPU, beside plain half-precision PyTorch."""

import numpy as np
import torch

import elmsight as es
from benchmarks import plain_torch
from benchmarks.measure import Skip, format_duration, print_heading, print_row, time_best
from elmsight.pictures.synthetic import render


def run():
    if not torch.cuda.is_available():
        raise Skip("there is no CUDA device")
    print(f"\n{torch.cuda.get_device_name()}")
    print_heading("Work", "elmsight", "PyTorch, half precision", "Speedup", "Error against the CPU")
    benchmark_features()
    benchmark_fit()


def benchmark_features(frame_count=4096, device="cuda"):
    frames = [render(i % 16, i // 16 % 4, 7 * i, 45) for i in range(frame_count)]
    model = es.LDELMFeatures("paper", 0, device, n_patches=20_000).fit(frames)
    rate = len(frames) / time_best(model.transform, frames)
    peer = plain_torch.paper_features(model, frames, device.removeprefix("torch:"), 64)
    peer_rate = len(frames) / time_best(peer)
    actual = model.transform(frames[:64])
    expected = model.set_params(device="cpu").transform(frames[:64])
    error = np.sqrt(np.mean((actual - expected) ** 2) / expected.var(0).mean())
    print_row(
        "Paper features, 88 x 88",
        f"{rate:.0f} frames/s",
        f"{peer_rate:.0f} frames/s",
        f"{rate / peer_rate:.2f}x",
        f"{error:.0e} of their standard deviation",
    )


def benchmark_fit(row_count=1_000_000, n_neurons=10_000):
    X = np.random.default_rng(0).standard_normal((row_count, 784), np.float32)
    y = (X[:, :10] + np.abs(X[:, 10:20])).argmax(1)
    model = es.ELMClassifier(n_neurons, "sigmoid", alpha=1.0, random_state=0, device="cuda")
    seconds = time_best(model.fit, X, y, repeats=2)
    peer_seconds = time_best(plain_torch.fit_elm, X, y, n_neurons, 1.0, "cuda", repeats=2)
    model.set_params(n_neurons=2000)
    actual, expected = (
        model.set_params(device=device).fit(X[:100_000], y[:100_000]).decision_function(X[-5000:])
        for device in ("cuda", "cpu")
    )
    error = np.sqrt(np.mean((actual - expected) ** 2) / expected.var())
    print_row(
        f"Fit {row_count:,} x 784, {n_neurons:,} neurons",
        format_duration(seconds),
        format_duration(peer_seconds),
        f"{peer_seconds / seconds:.2f}x",
        f"{error:.0e} of the scores' standard deviation",
    )
