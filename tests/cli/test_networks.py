"""The commands, on a model with a pretrained network."""

import numpy as np
import pytest
from networks import build_convolving_network, write_network
from onnx import helper
from PIL import Image
from samples import make_views

import elmsight as es


def write_dataset(images, labels, root):
    for number, (rgb, label) in enumerate(zip(images, labels, strict=True)):
        (root / label).mkdir(parents=True, exist_ok=True)
        Image.fromarray(rgb).save(root / label / f"{number}.png")
    return root


def test_commands_work_after_the_network_file_is_deleted(run, tmp_path):
    frames, labels = make_views(35, [0, 1], 3)
    data = write_dataset([frame.rgb for frame in frames], labels, tmp_path / "data")
    helper.set_model_props(graph := build_convolving_network(), {"model_license": "MIT"})
    network, model = write_network(graph, tmp_path), tmp_path / "model.elm"
    run("train", data, "-o", model, "--features", network, "--mean", "0.5,0.4,0.3", "--scale", 2)
    network.unlink()
    assert es.load(model).features.input_.mean == (0.5, 0.4, 0.3)
    assert es.load(model).features.input_.scale == (2, 2, 2)
    assert "network: tiny.onnx\nlicence: MIT\n" in run("info", model).out
    run("forget", model, "ball")
    run("teach", model, "ball", data / "ball")
    assert run("predict", model, data / "ball/3.png", "--json").records[0]["guess"] == "ball"
    result = run("evaluate", model, data, "--json", "--report", tmp_path / "report.html")
    assert result.records[0]["accuracy"] == 1


def test_mean_requires_features(run, turntable, tmp_path):
    stderr = run("train", turntable, "-o", tmp_path / "model.elm", "--mean", 0.5, status=1).err
    assert "give one with --features" in stderr


@pytest.mark.parametrize(("flags", "suggestion"), [([], "mobilenet"), (["--faces"], "sface")])
def test_low_accuracy_suggests_a_network(run, tmp_path, flags, suggestion):
    noise = np.random.default_rng(0).integers(0, 256, (6, 32, 32, 3), np.uint8)
    data = write_dataset(noise, "aaabbb", tmp_path / "data")
    assert (
        f"--features {suggestion}" in run("train", data, "-o", tmp_path / "model.elm", *flags).err
    )


def test_high_accuracy_suggests_no_network(run, tmp_path):
    frames, labels = make_views(35, [0, 1], 4)
    data = write_dataset([frame.rgb for frame in frames], labels, tmp_path / "data")
    assert "--features" not in run("train", data, "-o", tmp_path / "model.elm").err
