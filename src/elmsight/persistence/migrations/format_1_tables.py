"""Format 1's table estimators as format 2 records."""

import numpy as np

from elmsight.persistence.migrations.format_1 import Migration, State, make_renaming_migration

_OLD_COLUMNS = {"n_features": "n_features_in_", "feature_names": "feature_names_in_"}
_OLD_ROWS = {"inputs": "X", "targets": "y", "weights": "weight", "counts": "count"}


def _make_estimator_migration(type_name: str) -> Migration:
    rename = make_renaming_migration(type_name, **_OLD_COLUMNS, stream="_stream")

    def migrate_estimator(state: State) -> State:
        solved, targets = state.pop("_solved"), _pop_targets(state)  # a list of none or one
        return rename(state) | {"solution": solved[0] if solved else None, "targets": targets}

    return migrate_estimator


def _pop_targets(state: State) -> State:
    if "_target_shape" in state:
        return {"type": "real_targets", "shape": state.pop("_target_shape")}
    classes, dtype = state.pop("classes_"), state.pop("_label_type", None)
    if state.pop("_task") == "labels":
        return {"type": "multi_label_targets", "n_labels": len(classes), "dtype": dtype}
    return {"type": "one_hot_targets", "classes": classes}


def _migrate_settings(old: State) -> State:
    if old["init"] == "kernel":
        layer = {"type": "kernel_layer_settings", "n_landmarks": old["n_neurons"], "edition": 1}
        layer |= {name: old[name] for name in ("gamma", "scale")}
    else:
        layer = {"type": "random_layer_settings", "hidden_init": old["init"], "edition": 1}
        layer |= {name: old[name] for name in ("n_neurons", "activation", "scale", "seed")}
    shared = {name: old[name] for name in ("task", "alpha", "dtype")}
    return {"type": "fit_settings", "layer": layer, **shared}


def _migrate_stream(old: State) -> State:
    moments = old.pop("moments")
    sums = moments and {"type": "sums", "statistics": moments, "unusual": None}
    return make_renaming_migration("stream", settings="recipe")(old) | {
        "sums": sums,
        "baseline": None,
    }


def _migrate_sample(old: State) -> State:
    n_rows, n_features = old["X"].shape
    unused = {"target_scatter": np.zeros(n_rows), "bounds": np.zeros((2, n_features))}  # edition 1
    return make_renaming_migration("sample", **_OLD_ROWS, hashes="keys")(old) | unused


MIGRATIONS: dict[str, Migration] = {
    "ELMClassifier": _make_estimator_migration("elm_classifier"),
    "ELMRegressor": _make_estimator_migration("elm_regressor"),
    "KernelELMClassifier": _make_estimator_migration("kernel_elm_classifier"),
    "KernelELMRegressor": _make_estimator_migration("kernel_elm_regressor"),
    "AdaBoostELMClassifier": make_renaming_migration(
        "adaboost_elm_classifier",
        **_OLD_COLUMNS,
        classes="classes_",
        scaling="_scaling",
        estimators="_members",
        estimator_weights="estimator_weights_",
        estimator_errors="estimator_errors_",
        fitted_alpha="alpha_",
    ),
    "ELMAutoencoder": make_renaming_migration(
        "elm_autoencoder", **_OLD_COLUMNS, network="_network"
    ),
    "DeepELM": make_renaming_migration("deep_elm", **_OLD_COLUMNS, network="_network"),
    "Model": make_renaming_migration(
        "linear_readout", output_weights="coef", inverse_temperature="sharpness"
    ),
    "Network": make_renaming_migration("network"),
    "Scaling": make_renaming_migration("scaling", asinh="squash", projection="basis"),
    "Layer": make_renaming_migration("layer"),
    "Stream": _migrate_stream,
    "Recipe": _migrate_settings,
    "Rows": make_renaming_migration("rows", **_OLD_ROWS),
    "Sample": _migrate_sample,
    "Moments": make_renaming_migration(
        "sufficient_statistics", gram_strips="strips", cross_products="cross", target_shift="shift"
    ),
}
