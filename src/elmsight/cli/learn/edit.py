"""The commands that edit a model without images: `samples`, `rename`, `forget` and `threshold`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, BadParameter, Option

from elmsight.cli import options
from elmsight.cli.output import (
    format_count,
    print_header,
    print_message,
    print_result,
    show_progress,
)

if TYPE_CHECKING:
    from elmsight.recognition.recognizer import Recognizer

Label = Annotated[str, Argument(metavar="LABEL", help="The label of a class.")]
SampleIds = Annotated[
    list[str] | None, Argument(metavar="ID", help="The samples to remove or to move.")
]
NewLabel = Annotated[
    str | None, Option("--relabel", metavar="LABEL", help="Move ID... to a new or known class.")
]


def manage_samples(
    model_path: options.Model,
    sample_ids: SampleIds = None,
    label: Annotated[str | None, Option("--label", metavar="LABEL", help="List one class.")] = None,
    issues: Annotated[bool, Option("--issues", help="List wrong labels and duplicates.")] = False,
    remove: Annotated[bool, Option("--remove", help="Remove ID... and their images.")] = False,
    new_label: NewLabel = None,
    background: Annotated[bool, Option("--background", help="Make ID... background.")] = False,
    as_json: options.Json = False,
) -> None:
    """List the samples that a model was taught, or remove or relabel some of them."""
    edit_count = remove + (new_label is not None) + background
    if edit_count > 1 or bool(edit_count) != bool(sample_ids):
        raise BadParameter(
            "expected one of --remove ID..., --relabel LABEL ID..., --background ID..."
        )
    if sample_ids and (label is not None or issues):
        raise BadParameter("--label and --issues select what is listed; an edit takes only IDs")
    if sample_ids:
        _edit_samples(model_path, list(dict.fromkeys(sample_ids)), remove, new_label)
    else:
        _list_samples(model_path, label, issues, as_json)


def _list_samples(model_path: Path, label: str | None, issues: bool, as_json: bool) -> None:
    from elmsight.core.labels import find_class_index, format_label, parse_label
    from elmsight.persistence.model_store import load_recognizer

    model = load_recognizer(model_path)
    records: list[dict[str, Any]]
    if issues:
        records = [
            asdict(issue.sample)
            | {"kind": issue.kind, "score": issue.score, "suggested_label": issue.suggested_label}
            | {"duplicate_of": issue.duplicate_of and issue.duplicate_of.id}
            for issue in model.find_label_issues()
        ]
    else:
        records = list(map(asdict, model.samples_))
    if label is not None:
        classes = model.classes_.tolist()
        selected = classes[find_class_index(classes, parse_label(label, classes))]
        records = [record for record in records if record["label"] == selected]
    if not records:
        print_message("No sample is suspect.")
    elif not as_json:
        print_header(*records[0])
    for record in records:
        if as_json:
            print(json.dumps(record))
            continue
        record["label"] = format_label(record["label"])
        if issues:
            record["score"] = f"{record['score']:.2f}"
        print_result(*("-" if value is None else value for value in record.values()))


def _edit_samples(model_path: Path, ids: list[str], remove: bool, new_label: str | None) -> None:
    """Remove the samples, or else move them to `new_label`, which is None for the background."""
    from elmsight.core.labels import parse_label
    from elmsight.persistence.model_store import edit_model

    with edit_model(model_path) as model, show_progress():
        classes, samples = model.classes_.tolist(), format_count(len(ids), "sample")
        if unknown := sorted(set(ids) - {sample.id for sample in model.samples_}):
            raise ValueError(
                f"{model_path} has no sample {unknown[0]!r}; `elmsight samples` lists the IDs."
            )
        if remove:
            model.remove_samples(ids)
            summary = f"Removed {samples}"
        else:
            label = None if new_label is None else parse_label(new_label, classes)
            model.relabel_samples(ids, label)
            summary = f"Moved {samples} to {describe_class(label, classes)}"
    print_message(f"{summary}; wrote {model_path}.")
    if emptied := sorted(set(classes) - set(model.classes_.tolist())):
        print_message(f"Removed the classes that are now empty: {', '.join(map(str, emptied))}.")
    if remove:
        _warn_about_filters(model)


def describe_class(label: object, classes: list) -> str:
    if label is None:
        return "the background"
    return f"the {'known' if label in classes else 'new'} class {label}"


def rename_class(
    model_path: options.Model,
    label: Label,
    new_label: Annotated[str, Argument(metavar="NEW_LABEL", help="Its new label.")],
    merge: Annotated[bool, Option("--merge", help="Allow NEW_LABEL to be another class.")] = False,
) -> None:
    """Give a class a new label, or merge it into another class."""
    from elmsight.core.labels import find_class_index, parse_label
    from elmsight.persistence.model_store import edit_model

    with edit_model(model_path) as model, show_progress():
        classes = model.classes_.tolist()
        source = classes.pop(find_class_index(classes, parse_label(label, classes)))
        if (target := parse_label(new_label, [*classes, source], source)) not in classes:
            model.rename(source, target)
            summary = f"Renamed {source} to {target}"
        elif merge:
            ids = [sample.id for sample in model.samples_ if sample.label == source]
            model.relabel_samples(ids, target)
            summary = f"Merged {format_count(len(ids), 'sample')} of {source} into {target}"
        else:
            raise ValueError(
                f"{model_path} already has a class {target!r}; use another label, or add --merge."
            )
    print_message(f"{summary}; wrote {model_path}.")


def forget_class(model_path: options.Model, label: Label) -> None:
    """Remove a class from a model, and refit on the remaining classes."""
    from elmsight.core.labels import parse_label
    from elmsight.persistence.model_store import edit_model

    with edit_model(model_path) as model, show_progress():
        model.forget(parse_label(label, model.classes_))
    print_message(f"Removed {label}; wrote {model_path}.")
    _warn_about_filters(model)


def set_threshold(
    model_path: options.Model,
    threshold: Annotated[float, Argument(metavar="VALUE", help="0 to 1; 0.5 is calibrated.")],
) -> None:
    """Save the confidence below which a model predicts unknown."""
    from elmsight.persistence.model_store import edit_model
    from elmsight.recognition.results import check_threshold

    check_threshold(threshold)
    with edit_model(model_path) as model:
        previous, model.threshold = model.threshold, threshold
    print_message(f"Changed the threshold from {previous:g} to {threshold:g}; wrote {model_path}.")


def _warn_about_filters(model: "Recognizer") -> None:
    if model.keeps_patches_:
        print_message("The filters learned from those images remain; only retraining removes them.")
