"""Merge new samples into a sample table, so that each image occurs once, under one label."""

from dataclasses import replace

import numpy as np

from elmsight.recognition.head.neighbors import find_nearest_rows
from elmsight.recognition.samples import SampleTable, format_sample_id


def merge_samples(
    existing: SampleTable | None, new: SampleTable, names: list[str]
) -> tuple[SampleTable, np.ndarray]:
    """Return the rows of both tables, and a mask of those to retain: each sample's first.

    `names` describe the images of `new`. An image with two labels raises `ValueError`.
    """
    table = new
    if existing is not None:
        if existing.is_migrated.any():
            matches = match_features(new, existing)
            ids = np.where(matches >= 0, existing.ids[matches], new.ids[new.original_rows])
            new = replace(new, ids=ids[new.sample_indices])
        table = existing.concatenate(new)
    _check_conflicts(table, names)
    first_indices = np.unique(table.ids[table.original_rows], return_index=True)[1]
    return table, np.isin(table.sample_indices, first_indices)


def match_features(queries: SampleTable, table: SampleTable) -> np.ndarray:
    """For each sample of `queries`, return a row of `table` that equals it up to rounding, or -1.

    This identifies migrated samples, whose IDs are not hashes of their pixels.
    """
    row_classes = np.full(len(table), -1)
    row_classes[table.get_masked_rows(table.original_rows)] = 0
    X = queries.get_features(queries.get_masked_rows(queries.original_rows))
    rounding = 1e-10 * np.vecdot(X, X) + (table.step < 1) * X.shape[1] * table.step**2
    classes, block = np.zeros(len(X), int), np.array([[0, X.shape[1]]])
    nearest = find_nearest_rows(table, X, classes, row_classes, block, rounding.max())[0][:, 0]
    differences = X - table.get_features(nearest)
    return np.where(np.vecdot(differences, differences) <= rounding, nearest, -1)


def _check_conflicts(table: SampleTable, names: list[str]) -> None:
    """Raise if one of the last ``len(names)`` samples repeats an image under another label."""
    rows, first_seen, conflicts = table.original_rows, {}, []  # type: ignore[var-annotated]
    ids, labels = table.ids[rows].tolist(), table.labels[table.y[rows]].tolist()
    has_mask, start = table.is_masked[table.get_masked_rows(rows)], len(rows) - len(names)
    for index, row in enumerate(rows):
        other = first_seen.setdefault(ids[index], index)
        # Equal quantized features are one image, but for a mask or an ignored modality.
        if other == index and table.step < 1:
            other = first_seen.setdefault(table.codes[row, ::7].tobytes(), index)
            other = index if has_mask[other] and has_mask[index] else other
        if index >= start and labels[other] != labels[index]:
            conflicts.append((other, index))
    if not conflicts:
        return
    other, index = conflicts[0]
    if other >= start:
        fix = f"is the same as image {other - start + 1} ({names[other - start]}), labeled "
        fix += f"{labels[other]!r}; remove the one with the wrong label"
    else:
        fix = f"was already taught as {labels[other]!r}; leave it out, or move it with "
        fix += f"relabel_samples([{format_sample_id(ids[other])!r}], {labels[index]!r}) or "
        fix += "`elmsight samples MODEL --relabel LABEL ID`"
    total = f" {len(conflicts)} images conflict in all." if len(conflicts) > 1 else ""
    image = f"Image {index - start + 1} ({names[index - start]})"
    raise ValueError(f"{image}, labeled {labels[index]!r}, {fix}.{total}")
