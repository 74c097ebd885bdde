"""Read a labeled data set from a CSV file of paths and labels, as spreadsheets save it."""

import csv
import io
import os
import re
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from elmsight.core.labels import normalize_label
from elmsight.datasets.directory import Dataset, list_dataset, make_dataset
from elmsight.datasets.splits import parse_split, select_split
from elmsight.io.errors import wrap_open_errors
from elmsight.io.images.filenames import IMAGE_SUFFIXES, RECORDING_SUFFIXES, get_suffix
from elmsight.io.images.frame_files import FrameFiles
from elmsight.io.reading import PathLike, apply_camera_parameters, find_images, to_image_list

_SUFFIXES = "csv", "tsv", "xlsx", "xls", "ods", "numbers"  # a workbook gets the remedy
_DELIMITERS = ",;\t|"
_PROBE_ROWS = 50  # that are searched for the column of paths
# The accepted names of each column, of which the first takes precedence.
_PATH_NAMES = "path", "file", "filename", "filepath", "image", "imagepath", "photo"
_LABEL_NAMES = "label", "labels", "class", "classname", "category"
_BOX_NAMES = {"box", "bbox", "left", "xmin", "x1"}
_SPREADSHEET_DAMAGE = re.compile(r"\d([.,]\d+)?E\+\d\d|#(N/A|[A-Z/0]+[!?])|#{3,}|=[A-Z]+\(.*\)")


class _Row(NamedTuple):
    line_number: int
    cells: list[str]

    def get_cell(self, column: int | None) -> str:
        return self.cells[column] if column is not None and column < len(self.cells) else ""


def is_label_table(path: PathLike) -> bool:
    return get_suffix(Path(path).name) in _SUFFIXES and not os.path.isdir(path)  # noqa: PTH112


def list_labeled_images(
    path: PathLike,
    split: str,
    depth_unit: float | None,
    intrinsics: Sequence[float] | None,
    by_instance: bool,
) -> Dataset:
    """List the `split` of a CSV file, or of a directory of classes."""
    if not is_label_table(path):
        return list_dataset(path, depth_unit, intrinsics, by_instance, split)
    if by_instance:
        raise ValueError(f"{path} gives the labels; omit --by-instance")
    return read_label_table(path, split, depth_unit, intrinsics)


def read_label_table(
    path: PathLike, split: str, depth_unit: float | None, intrinsics: Sequence[float] | None
) -> Dataset:
    """Like `list_dataset`, for a table whose paths are absolute or relative to its directory.

    If it has a column ``split``, only the rows of `split`, "train" or "test", are returned.
    """
    rows, path_column = _parse_rows(path := Path(path))
    start = next(i for i, row in enumerate(rows) if _is_image(path, row.get_cell(path_column)))
    # Titles have one cell, and a row of units may follow the column names.
    headers = [row for row in rows[:start] if sum(map(bool, row.cells)) > 1]
    named = [row for row in headers if set(_fold_names(row)) & {*_LABEL_NAMES, *_PATH_NAMES}]
    header = (named or headers)[-1] if headers else None
    if header and not named and any(set(header.cells) & set(r.cells) - {""} for r in rows[start:]):
        header, start = None, rows.index(headers[0])  # it has a label, and so a mistyped path
    rows = [row for row in rows[start:] if header is None or row.cells != header.cells]
    label_column, group_column, split_column = _find_columns(path, header, rows, path_column)

    paths, labels = [], []
    for row in (rows := _select_split(path, rows, split_column, split)):
        try:
            paths.append(_parse_path(path, row.get_cell(path_column)))
            labels.append(_parse_label(row.get_cell(label_column)))
        except ValueError as error:
            raise ValueError(f"{path}, line {row.line_number}: {error}") from None
    first_indices: dict[FrameFiles, int] = {}  # a frame's color and depth may have a row each
    for index, image in enumerate(to_image_list(paths)):
        entry = image if isinstance(image, FrameFiles) else find_images(paths[index])[0]
        if labels[first := first_indices.setdefault(entry, index)] != labels[index]:
            raise ValueError(
                f"{path}, line {rows[index].line_number}: {entry} has the label {labels[index]!r}, "
                f"but {labels[first]!r} on line {rows[first].line_number}; remove one of the rows"
            )
    indices = first_indices.values()
    return make_dataset(
        apply_camera_parameters(list(first_indices), depth_unit, intrinsics),
        [labels[index] for index in indices],
        [rows[index].get_cell(group_column) or labels[index] for index in indices],
    )


def _parse_rows(path: Path) -> tuple[list[_Row], int]:
    """Return the rows and the column of paths, with the delimiter that yields existing files."""
    try:
        with wrap_open_errors():
            text = path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError(f'{path} is not UTF-8 text; save it as "CSV UTF-8"') from None
    tables = [_split_cells(path, text, delimiter) for delimiter in _DELIMITERS]
    counts = Counter(
        (index, column)
        for index, rows in enumerate(tables)
        for row in rows[:_PROBE_ROWS]
        for column, cell in enumerate(row.cells)
        if len(row.cells) > 1 and _find_file(path, cell)
    )
    if not counts:
        cells = (cell for rows in tables for row in rows[:_PROBE_ROWS] for cell in row.cells)
        example = min((cell for cell in cells if _is_image(path, cell)), key=len, default=None)
        missing = example and not _find_file(path, example)
        problem = f"names no file that exists, such as {example}" if missing else "has no such rows"
        raise ValueError(
            f"expected an image's path, relative to {path.absolute().parent}, and a label in each "
            f"row of {path}, which {problem}"
        )
    rows = tables[(best := counts.most_common(1)[0][0])[0]]
    if len(columns := [column for index, column in counts if index == best[0]]) == 1:
        return rows, columns[0]
    for row in rows[:_PROBE_ROWS]:
        if (named := _find_column(path, _fold_names(row), _PATH_NAMES, columns)) is not None:
            return rows, named
    raise ValueError(f"{path} has several columns of files; name the one to use 'path'")


def _split_cells(path: Path, text: str, delimiter: str) -> list[_Row]:
    """Return the rows that are not blank, without their trailing empty cells."""
    reader, rows = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True), []
    try:
        for cells in reader:
            cells = [_unescape_cell(cell.strip()) for cell in cells]
            while cells and not cells[-1]:
                cells.pop()
            rows += [_Row(reader.line_num, cells)] if cells else []
    except csv.Error as error:
        raise ValueError(f"{path}, line {reader.line_num}: {error}; check its quotes") from None
    return rows


def _unescape_cell(cell: str) -> str:
    """Undo the two ways to keep a cell as text in a spreadsheet: ``'=a`` and ``="007"``."""
    if match := re.fullmatch(r'="([^"]*)"', cell):
        return match[1]
    return re.sub(r"""(^|;)'(?=[\s"]*[-=+@])""", r"\1", cell)


def _fold_names(header: _Row) -> list[str]:
    return [re.sub(r"[\W_]", "", cell.casefold()) for cell in header.cells]


def _find_column(
    path: Path, names: list[str], accepted: Sequence[str], columns: Collection[int]
) -> int | None:
    """Return the one of `columns` that has an `accepted` name."""
    matches = [index for index, name in enumerate(names) if name in accepted and index in columns]
    matches = [index for index in matches if names[index] == accepted[0]] or matches
    if len(matches) > 1:
        raise ValueError(
            f"{path} has the columns {names[matches[0]]!r} and {names[matches[1]]!r}; name only "
            f"the one to use {accepted[0]!r}"
        )
    return matches[0] if matches else None


def _find_columns(
    path: Path, header: _Row | None, rows: list[_Row], path_column: int
) -> tuple[int, int | None, int | None]:
    """Return the columns of the label, the group and the split."""
    names = _fold_names(header) if header else []
    if _BOX_NAMES.intersection(names):
        raise ValueError(
            f"{path} has boxes, which are not read from CSV; export Pascal VOC, COCO or YOLO"
        )
    width = max(2, len(names), Counter(len(row.cells) for row in rows).most_common(1)[0][0])
    for row in rows:
        if len(row.cells) > (len(names) or width):
            raise ValueError(
                f"{path}, line {row.line_number}: {row.cells[-1]!r} is in a column without a name; "
                "put quotes around a label that contains the delimiter, or name the column"
            )
    others = set(range(width)) - {path_column}
    label, group, split = (
        _find_column(path, names, accepted, others)
        for accepted in (_LABEL_NAMES, ["group"], ["split", "subset"])
    )
    used = [index for index in others - {group, split} if any(row.get_cell(index) for row in rows)]
    if label is None and len(used) != 1:
        raise ValueError(f"{path} needs a first row that names its column of labels 'label'")
    return used[0] if label is None else label, group, split


def _select_split(path: Path, rows: list[_Row], column: int | None, split: str) -> list[_Row]:
    if column is None:
        return rows
    splits = []
    for row in rows:
        if (name := parse_split(cell := row.get_cell(column))) is None:
            raise ValueError(
                f"{path}, line {row.line_number}: the split {cell!r} must be train, val or test"
            )
        splits.append({name})
    return [rows[index] for index in select_split(splits, rows, split, path)]


def _find_file(table_path: Path, cell: str) -> Path | None:
    """Return the file that `cell` names, with either kind of slash."""
    paths = (table_path.parent / name for name in (cell, cell.replace("\\", "/")))
    return next(filter(os.path.isfile, paths), None)


def _is_image(table_path: Path, cell: str) -> bool:
    has_suffix = get_suffix(cell) in IMAGE_SUFFIXES | RECORDING_SUFFIXES and "." in cell
    return has_suffix or _find_file(table_path, cell) is not None


def _parse_path(table_path: Path, cell: str) -> Path:
    if (path := _find_file(table_path, cell)) is None:
        raise ValueError(
            f"{cell!r} is not a file; give a path relative to {table_path.absolute().parent}, or "
            "remove the row"
        )
    return path


def _parse_label(cell: str) -> str:
    if not cell:
        raise ValueError("the label is empty; fill it in, or remove the row")
    if "\n" in cell:
        raise ValueError(f"the label {cell[:40]!r} spans several lines; check its quotes")
    if _SPREADSHEET_DAMAGE.fullmatch(cell):
        raise ValueError(
            f"the label {cell!r} is a spreadsheet's rounded number, formula or error; format the "
            "column as text, and enter it again"
        )
    return str(normalize_label(cell))
