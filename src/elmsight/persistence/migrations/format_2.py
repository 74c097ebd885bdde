"""Convert a format 2 document to format 3. Only the recognizers differ.

Format 2 looked up a recognizer's detector and head settings by its preset's name, so they are
written out here. The fitted head is kept, and the next edit replaces it by one of today's kind.
"""

import hashlib
import zlib

import numpy as np

from elmsight.persistence.document import Data
from elmsight.persistence.records import recognizers
from elmsight.persistence.schema import Schema

_FORMAT_1_ADVICE = (
    "it has release 0.1's features; training it anew is better on ordinary images, in changing "
    "light and at rejecting unknown classes"
)


def migrate_record(record: Data) -> Data:
    if record["type"] not in ("object_recognizer", "face_recognizer"):
        return record
    state, is_face = record["state"], record["type"] == "face_recognizer"
    describer, head = state["describer"], state["head"]
    extractor_type, preset = describer["extractor"]["type"], state["preset"]
    classifier = None
    if preset in ("paper", "paper-fast"):
        grid_search = {"type": "grid_search_trainer", "whiten": extractor_type == "ldelm_features"}
        classifier = {"type": "boosting_trainer"} if is_face else grid_search
    pipeline = {
        "type": "feature_pipeline",
        "augmenter": describer["jitter"] and _migrate_jitter(describer["jitter"], is_face),
        "extractor": _migrate_extractor(describer["extractor"]),
        "blocks": describer["blocks"],
        "seed": describer["seed"],
    }
    components = {
        "type": "components",
        "preset": preset,
        "locates": state["locates"],
        "has_custom_features": extractor_type
        in ("own_features", "onnx_features", "fused_features"),
        "detector": {"type": "cascade_detector" if is_face else "tabletop_detector"},
        "pipeline": pipeline,
        "trainer": _build_trainer(is_face, describer["jitter"] is not None)
        | {"classifier": classifier},
        "advice": _FORMAT_1_ADVICE if describer["fitted_in"] == 1 else None,
    }
    samples, head["scorer"] = _migrate_gallery(head.pop("gallery")), head.pop("stack")
    state = {"type": "fitted_state", "components": components, "samples": samples, "head": head}
    return record | {"state": state}


def _build_trainer(is_face: bool, is_augmented: bool) -> Data:
    from elmsight.recognition.presets import get_preset  # a table model must not import it

    preset = get_preset("face" if is_face else "object", "default")
    trainer = preset.trainer if is_augmented else preset.fallback_trainer
    return Schema(recognizers.TYPES).dump_object(trainer)


def _migrate_jitter(jitter: Data, is_face: bool) -> Data:
    """The count no longer depends on the class size."""
    del jitter["per_class"]
    count = min(max(7 if is_face else 4, jitter.pop("least")), jitter.pop("most"))
    is_gray = jitter.pop("grey")
    return jitter | {
        "type": "affine_augmenter",
        "count": count,
        "is_gray": is_gray,
        "background": 0.0,
    }


def _migrate_extractor(extractor: Data) -> Data:
    """elmsight's own transformers no longer sit inside an adapter."""
    if extractor["type"] != "own_features":
        return extractor
    if probe := extractor.get("probe"):
        for old, new in (("colour", "has_color"), ("depth", "has_depth"), ("mask", "has_mask")):
            probe[new] = probe.pop(old)
    return extractor.get("transformer") or {
        "type": "transformer_adapter",
        "width": extractor["width"],
        "keeps_patches": extractor.get("keeps_patches", False),
        "probe": probe,
    }


def _migrate_gallery(gallery: Data) -> Data:
    """The images are gone, so an ID hashes a sample's features, and its index to be unique."""
    variant, is_masked, groups = gallery["copy"], gallery["masked"], gallery["group"]
    originals, sample_indices = np.flatnonzero(variant == 0), np.cumsum(variant == 0) - 1
    digests = (
        hashlib.sha256(b"%d " % row + gallery["codes"][row].tobytes()).digest() for row in originals
    )
    ids = np.array([int.from_bytes(digest[:8]) for digest in digests], np.uint64)
    is_paired = np.bincount(sample_indices, is_masked) > 0  # its variants alternate with the mask
    # Ranks keep the order of the folds, and drop the checksums of names that may hold a label.
    ranks = np.unique(groups, return_inverse=True)[1].astype(np.int64) + 1
    checksums = [zlib.crc32(str(label).encode(errors="replace")) for label in gallery["classes"]]
    is_ungrouped = (groups == 0) | (groups == np.array(checksums)[gallery["class_indices"]])
    return {
        "type": "samples",
        "labels": gallery["classes"],
        "codes": gallery["codes"],
        "step": gallery["step"],
        "class_indices": gallery["class_indices"],
        "ids": ids[sample_indices],
        "order": sample_indices,
        "groups": np.where(is_ungrouped, np.iinfo(np.int64).min, ranks << 32),
        "augmentation": np.where(is_paired[sample_indices], variant // 2, variant),
        "is_relabeled": np.zeros(len(variant), bool),
        "is_migrated": np.ones(len(variant), bool),
        "is_masked": is_masked,
    }
