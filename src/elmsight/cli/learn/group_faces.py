"""The `group-faces` command."""

import csv
import os
import shlex
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from elmsight.cli import model_kind, options
from elmsight.cli.output import escape_cell, format_count, print_message, show_progress

if TYPE_CHECKING:
    from elmsight.io.images.frame_files import FrameFiles
    from elmsight.recognition.grouping.album import Album

_UNGROUPED_DIRECTORY = ".ungrouped"  # hidden, so that `train` does not learn it as a person
_CSV_NAME, _SHEET_NAME = "faces.csv", "contact-sheet.html"
_THUMBNAIL_PIXELS = 80
_FEATURES_HELP = "A face network: sface, its directory, or an .onnx file."

Photos = Annotated[list[Path], Argument(metavar="PATH...", help="Photos, or directories of them.")]
Output = Annotated[
    Path, Option("--output", "-o", metavar="DIRECTORY", help="A new or empty directory.")
]


def group_album(
    paths: Photos,
    output_directory: Output,
    features: Annotated[str | None, Option(metavar="NAME_OR_FILE", help=_FEATURES_HELP)] = None,
    mean: options.Mean = None,
    scale: options.Scale = None,
    detector: model_kind.FaceDetector = None,
) -> None:
    """Sort the faces in photos into a directory for each person, ready for `train`."""
    from elmsight.recognition.faces import is_sface
    from elmsight.recognition.grouping.album import build_album

    _check_output_directory(output_directory, paths)
    network, photos = model_kind.create_network(features, mean, scale), _list_photos(paths)
    with show_progress():
        album = build_album(photos, network, detector)
        if not album.photo_count:
            raise ValueError("No photo could be read; check PATH.")
        photo_summary = format_count(album.photo_count, "photo")
        uses_cascade = detector in (None, "auto", "cascade") and not is_sface(network)
        grouped_count = sum(map(len, album.groups))
        if not (face_count := grouped_count + len(album.ungrouped)):
            hint = f" {model_kind.YUNET_HINT}" * uses_cascade
            raise ValueError(f"No face was found in {photo_summary}.{hint}")
        _write_album(album, photos, output_directory)
    print_message(
        f"Found {format_count(face_count, 'face')} in {photo_summary}, and "
        f"put {grouped_count} in {format_count(len(album.groups), 'group')}; see "
        f"{output_directory / _SHEET_NAME}."
    )
    if uses_cascade:
        print_message(model_kind.YUNET_HINT)
    if features is None:
        print_message("A face network makes far larger groups: try --features sface.")
    if album.groups:
        command = ["elmsight", "train", str(output_directory), "-o", "people.elm", "--faces"]
        given = {"features": features, "mean": mean, "scale": scale, "detector": detector}
        for name, value in given.items():
            if value is not None:
                command += [
                    f"--{name}",
                    value if isinstance(value, str) else ",".join(map(str, value)),
                ]
        print_message(f"Rename or merge the directories, then run: {shlex.join(command)}")


def _check_output_directory(directory: Path, inputs: list[Path]) -> None:
    options.check_annotation_directory(directory, inputs, "--output")
    if directory.exists() and (not directory.is_dir() or any(directory.iterdir())):
        raise ValueError(
            f"--output {directory} exists and is not an empty directory; name a new one."
        )
    ancestor = next(path for path in (directory, *directory.absolute().parents) if path.exists())
    if not (ancestor.is_dir() and os.access(ancestor, os.W_OK | os.X_OK)):
        raise PermissionError(f"Cannot write {directory}; {ancestor} is not a writable directory.")


def _list_photos(paths: list[Path]) -> list["FrameFiles"]:
    from elmsight.io.reading import find_images
    from elmsight.io.recordings.recording import Recording

    entries = find_images(paths)
    if videos := [entry for entry in entries if isinstance(entry, Recording)]:
        print_message(f"Skipped {format_count(len(videos), 'video')}, such as {videos[0]}.")
    return [entry for entry in entries if not isinstance(entry, Recording)]


def _write_album(album: "Album", photos: Sequence["FrameFiles"], directory: Path) -> None:
    """Write the crops, whose names are unique so that directories can merge, and their listings."""
    from elmsight.compute.progress import track_progress
    from elmsight.evaluation.drawing import render_frame
    from elmsight.evaluation.page import encode_data_url, write_page

    digits = max(len(str(len(album.groups))), 2)
    groups = {f"person-{n:0{digits}}": group for n, group in enumerate(album.groups, 1)}
    faces = [(name, *face) for name, group in groups.items() for face in group]
    faces += [("", *face) for face in album.ungrouped]
    rows: list[list[object]] = [["photo", "left", "top", "right", "bottom", "group", "crop"]]
    sections: dict[str, list[tuple[str, str]]] = {}
    directory.mkdir(parents=True, exist_ok=True)
    for number, (group, index, region) in enumerate(
        track_progress(faces, "Writing", len(faces)), 1
    ):
        image = render_frame(region.frame)
        # With the checksum, merging the directories of two runs overwrites no other face.
        filename = f"face-{number:05}-{zlib.crc32(image.tobytes()):08x}.png"
        path = directory / (group or _UNGROUPED_DIRECTORY) / filename
        path.parent.mkdir(exist_ok=True)
        image.save(path, compress_level=1)
        image.thumbnail((_THUMBNAIL_PIXELS, _THUMBNAIL_PIXELS))
        entry = encode_data_url(image, "jpeg"), f"{path.name}, from {photos[index]}"
        sections.setdefault(path.parent.name, []).append(entry)
        rows.append([str(photos[index]), *region.box, group, path.name])
    with (directory / _CSV_NAME).open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(map(escape_cell, row) for row in rows)
    variables = {"title": "Faces by person", "sections": sections, "side": _THUMBNAIL_PIXELS}
    write_page(directory / _SHEET_NAME, "contact_sheet.html", **variables)
