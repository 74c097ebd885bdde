"""Format 1's recognizers and features as format 2 records.

Format 1 did not store the constants of its features, so they are written out here.
"""

import numpy as np

from elmsight.persistence.migrations.format_1 import Migration, State, make_renaming_migration

_SAMPLING = {"type": "sampling", "depth_range": 0.15, "thickness": 0.12, "focal_length": 570.3}
_LAYOUT = {"type": "layout", "side": None, "focus": 0.0, "weighting": "uniform"}
_DEFAULT_LAYOUTS: dict[str, State] = {
    "colour": {"map": "rgb", "side": 32, "cells": 2, "weighting": "inside mask or central"},
    "grey": {"map": "grey", "cells": 4},
    "cutout": {"map": "masked grey", "cells": 4, "weighting": "touching mask"},
    "shape": {"map": "surface", "side": 32, "cells": 3, "weighting": "mask"},
}
_FACE_HISTOGRAMS = [
    {
        "map": "contrast",
        "radius": 2,
        "row_weights": [1] * 8,
        "column_weights": [1] * 3,
        "margin": 0.6,
    },
    {
        "map": "brightness",
        "radius": 4,
        "row_weights": [1] * 6,
        "column_weights": [1] * 2,
        "margin": 0.08,
    },
]


def _migrate_ldelm_features(state: State) -> State:
    default, streams = state["_preset"] == "default", {}
    for name, old in state["streams_"].items():
        layout = _LAYOUT | {"patch": old["size"], "contrast": old["contrast"], "centred": True}
        if default:
            layout |= _DEFAULT_LAYOUTS[name] | {"pooling": "cells"}
        else:
            layout |= {"map": name, "pooling": "quadrants", "cells": 2}
        if name == "cutout" and state["_masked"]:
            layout["weighting"] = "touching given mask or nothing"
        network, level = old["network"], old["level"]
        streams[name] = {
            "type": "patch_network",
            "layout": layout,
            "network": network,
            "level": level,
        }
    shortest, longest = (48, 48) if default else (10, 512)
    sampling = _SAMPLING | {"shortest": shortest, "longest": longest, "background_blur": None}
    parameters = _select_fields(state, "preset", "random_state", "n_patches", "output")
    parameters["keeps_patches"] = True
    return parameters | {"type": "ldelm_features", "sampling": sampling, "streams": streams}


def _migrate_face_features(state: State) -> State:
    histograms = [{"type": "ternary_histograms", "softening": None} | h for h in _FACE_HISTOGRAMS]
    return state | {"type": "face_features", "size": [72, 88], "histograms": histograms}


def _migrate_kernel_head(state: State) -> State:
    """The record of a head, except for its classifier."""
    old, experts, gate = state["gallery"], state["experts"], state["gate"]
    examples, bounds = old["packed"], np.cumsum([0, *state["design"]["blocks"]])
    landmarks = np.multiply(examples["X"], np.float32(old["unit"]), dtype=np.float32)
    gallery = {
        "type": "gallery",
        "codes": landmarks + old["centre"],
        "step": 1.0,
        "class_indices": examples["y"],
        "classes": examples["classes"],
        "group": examples["folds"],
        "position": np.zeros(len(landmarks), np.float32),
        "copy": np.zeros(len(landmarks), np.int8),
        "masked": np.zeros(len(landmarks), bool),
    }
    stack = {
        "type": "kernel_stack",
        "blocks": np.column_stack([bounds[:-1], bounds[1:]]),
        "optional_block": state["design"]["optional"],
        "origin": old["centre"],
        "landmarks": landmarks,
        "gammas": np.array([expert["gamma"] for expert in experts]),
        "dual_weights": np.stack([expert["coef"] for expert in experts]),
        "intercepts": np.stack([expert["intercept"] for expert in experts]),
        "stacking_weights": state["shares"],
        "inverse_temperature": state["sharpness"],
    }
    novelty = {
        "type": "novelty_detector",
        "score_weight": gate["score_weight"],
        "margin_weight": 0.0,
        "ceiling": None,
        "distance_weights": np.array([gate["distance_weight"]]),
        "distance_power": 1.0,
        "bias": gate["bias"],
        "inverse_temperature": None,
    }
    return {"type": "head", "gallery": gallery, "stack": stack, "novelty": novelty}


def _migrate_head(state: State) -> State:
    classifier = state["namer"]
    if classifier is not None and classifier["type"] != "grid_elm":
        classifier = {"type": "boosted_elm", "ensemble": classifier}
    return state["head"] | {"masked_novelty": None, "classifier": classifier}


def _make_recognizer_migration(type_name: str) -> Migration:
    def migrate_recognizer(state: State) -> State:
        head, extractor = state["_knowledge"], state["features_"]
        if state["features"] is not None:
            extractor = {"type": "own_features", "width": len(head["stack"]["origin"])}
        # The cut-out block shows whether an image had a mask, so no later head learns from it.
        blocks, optional = head["stack"]["blocks"], head["stack"]["optional_block"]
        describer = {
            "type": "describer",
            "extractor": extractor,
            "blocks": blocks if optional is None else np.delete(blocks, optional, axis=0),
            "jitter": None,
            "seed": state["_seed"],
            "fitted_in": 1,
        }
        fitted = {
            "type": "fitted_state",
            "preset": state["preset_"],
            "locates": state["locates_"],
            "describer": describer,
            "head": head,
        }
        parameters = _select_fields(state, "preset", "random_state", "threshold")
        return parameters | {"type": type_name, "state": fitted}

    return migrate_recognizer


def _select_fields(state: State, *names: str) -> State:
    return {name: state[name] for name in names if name in state}


MIGRATIONS: dict[str, Migration] = {
    "ObjectRecognizer": _make_recognizer_migration("object_recognizer"),
    "FaceRecognizer": _make_recognizer_migration("face_recognizer"),
    "Knowledge": _migrate_head,
    "KernelHead": _migrate_kernel_head,
    "GridELM": make_renaming_migration("grid_elm", solution="model"),
    "LDELMFeatures": _migrate_ldelm_features,
    "LBPFeatures": make_renaming_migration("lbp_features"),
    "FaceFeatures": _migrate_face_features,
    # These have no record of their own: their owner's migration reads their fields.
    **dict.fromkeys(("Design", "Expert", "Gate", "Gallery", "Examples", "MapNetwork"), dict),
}
