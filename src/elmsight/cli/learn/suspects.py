"""Report the suspect samples among those that a model has just learned, by their paths."""

from pathlib import Path
from typing import TYPE_CHECKING

from elmsight.cli.output import print_message

if TYPE_CHECKING:
    from elmsight.recognition.recognizer import Recognizer

MAX_LISTED = 20  # of each kind


def print_suspects(model: "Recognizer", model_path: Path, lists_all: bool) -> None:
    """Print the likely wrong labels, the near copies and the exact copies."""
    from elmsight.core.labels import format_label

    names: dict[str, str] = {}
    mislabeled, near_copies, exact_copies = [], [], []
    for sample_id, name in model._state.sources:
        if sample_id in names:
            exact_copies.append(f"{name} repeats {names[sample_id]}")
        names.setdefault(sample_id, name)
    for issue in model.find_label_issues():
        sample, original, copy_note = issue.sample, issue.duplicate_of, ""
        if sample.id not in names:
            continue
        if original:
            copy_note = f"a near copy of {names.get(original.id, f'the sample {original.id}')}"
        if issue.kind == "duplicate":
            near_copies.append(f"{sample.id}  {names[sample.id]} is {copy_note}")
            continue
        evidence = f"is {copy_note}, labeled" if original else "looks like"
        mislabeled.append(
            f"{sample.id}  {names[sample.id]} is labeled {format_label(sample.label)} but "
            f"{evidence} {format_label(issue.suggested_label)}"
        )
    for heading, lines in [
        ("Possibly mislabeled, most suspect first", mislabeled),
        ("Near copies", near_copies),
        ("Exact copies, counted once", exact_copies),
    ]:
        listed = lines if lists_all else lines[:MAX_LISTED]
        if listed:
            print_message(f"{heading} ({len(lines)}):")
        for line in listed:
            print_message(f"  {line}")
        if len(listed) < len(lines):
            print_message(f"  and {len(lines) - len(listed)} more, which --issues lists")
    if mislabeled or near_copies:
        print_message(
            f"To correct one, run `elmsight samples {model_path}` with --relabel LABEL ID or "
            "--remove ID."
        )
