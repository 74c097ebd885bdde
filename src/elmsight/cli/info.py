"""The `info` command."""

import json
from pathlib import Path

from elmsight.cli import options
from elmsight.cli.output import print_result


def print_model_info(model_path: options.Model, as_json: options.Json = False) -> None:
    """Describe a model file."""
    summary = summarize_model(model_path)
    if as_json:
        print(json.dumps(summary))
        return
    for name, value in summary.items():
        if isinstance(value, dict):
            value = [f"{label} ({count})" for label, count in value.items()]
        print_result(f"{name}: {', '.join(map(str, value)) if isinstance(value, list) else value}")


def summarize_model(path: Path) -> dict[str, object]:
    from elmsight.persistence.model_file import read_model

    model, version = read_model(path)
    summary = {"kind": type(model).__name__, "format": version, "bytes": path.stat().st_size}
    names = "preset_ detector_ locates_ threshold n_features_in_ n_neurons_ alpha_"
    for name in names.split():
        if hasattr(model, name):
            summary[name.rstrip("_")] = getattr(model, name)
    features = getattr(model, "features_", model)
    if features is None:
        summary["features"] = "the user's own"
    elif hasattr(features, "blocks_"):
        summary["features"] = features.blocks_
    if network := getattr(features, "pretrained", None):
        summary["network"] = network.graph_.name
        summary["licence"] = network.graph_.license or "not stated in the network's file"
    if hasattr(model, "n_stored_"):
        summary["classes"] = dict(
            zip(model.classes_.tolist(), model.n_stored_.tolist(), strict=True)
        )
        if advice := model._state.components.advice:
            summary["advice"] = advice
    elif hasattr(model, "classes_"):
        summary["classes"] = model.classes_.tolist()
    return summary
