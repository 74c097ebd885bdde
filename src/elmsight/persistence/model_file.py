"""Save and load models."""

from typing import TypeAlias

from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

import elmsight as es
from elmsight.persistence import container, document
from elmsight.persistence.atomic import PathLike
from elmsight.persistence.records import estimators, features, recognizers
from elmsight.persistence.schema import Schema, UnregisteredTypeError

SCHEMA = Schema(estimators.TYPES | features.TYPES | recognizers.TYPES)

# In quotes, so that loading a file imports only the classes that it holds.
Model: TypeAlias = """(
    es.ObjectRecognizer | es.FaceRecognizer | es.LDELMFeatures | es.LBPFeatures | es.ONNXFeatures
    | es.ELMClassifier | es.KernelELMClassifier | es.AdaBoostELMClassifier
    | es.ELMRegressor | es.KernelELMRegressor | es.ELMAutoencoder | es.DeepELM
)"""

# What a malformed document raises in a migration or a constructor.
_ERRORS = (LookupError, ValueError, TypeError, AttributeError, ArithmeticError, RecursionError)


def write_model(model: Model, path: PathLike, resumable: bool = False) -> None:
    """Write the file alone. `model_store.save` also updates its recorded images."""
    if not isinstance(model, BaseEstimator):
        raise ValueError(
            f"save(model, path) takes an estimator first, not a {type(model).__name__}."
        )
    check_is_fitted(model)
    record = Schema(SCHEMA.table, resumable).dump_object(model)
    text, tensors = document.pack_document(record)
    SCHEMA.build_object(record)  # a file that would not open must not replace one that does
    container.write_container(path, text, tensors)


def load(path: PathLike, features: BaseEstimator | None = None) -> Model:
    """Read a model that `save` wrote, in this release or an earlier one, with ``device="cpu"``.

    Parameters
    ----------
    path : path
    features : fitted transformer, optional
        For a recognizer trained with a transformer of the user's own: its `features_`, which the
        file does not hold. One whose output on a test image differs is rejected.
    """
    model, _ = read_model(path)
    try:
        if hasattr(model, "_restore_features"):
            model._restore_features(features)
        elif features is not None:
            raise ValueError("The model needs no `features`; load it without them.")
    except ValueError as error:
        raise ValueError(f"Cannot load {path}: {error}") from error
    return model


def read_model(path: PathLike) -> tuple[Model, int]:
    """Return the model and the file's format, without opening a network or needing `features`."""
    version, text, tensors = container.read_container(path)
    try:
        if version < container.FORMAT:
            from elmsight.persistence.migrations import migrate_document

            record = migrate_document(version, text, tensors)
        else:
            record = document.unpack_document(text, tensors)
        model = SCHEMA.build_object(record)
    except UnregisteredTypeError:
        raise
    except _ERRORS as error:
        raise container.make_invalid_model_error(path) from error
    if not isinstance(model, BaseEstimator):
        raise container.make_invalid_model_error(path)
    return model, version
