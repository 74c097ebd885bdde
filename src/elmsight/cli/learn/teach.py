"""The `teach` command."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, BadParameter, Option

import elmsight as es
from elmsight.cli import model_kind, options
from elmsight.cli.cropping import crop_or_skip
from elmsight.cli.learn.edit import describe_class
from elmsight.cli.learn.suspects import print_suspects
from elmsight.cli.output import format_count, print_message, show_progress

if TYPE_CHECKING:
    from elmsight.cli.following import Target
    from elmsight.io.reading import ImageLike
    from elmsight.recognition.cropping import RegionSelector
    from elmsight.recognition.recognizer import Recognizer

_ARGUMENTS_HELP = (
    "A label, and its images, videos, bags or directories. A CSV file or a directory of annotated "
    "scenes needs no label; with one, only that class is learned."
)
_AT_HELP = "The object at this pixel or in the box LEFT,TOP,RIGHT,BOTTOM, followed over frames."
_BACKGROUND_HELP = "Learn PATH... as what must stay unknown, with no LABEL."


def teach_model(
    model_path: options.Model,
    arguments: Annotated[list[str], Argument(metavar="[LABEL] PATH...", help=_ARGUMENTS_HELP)],
    read_options: options.ReadOptions,
    background: Annotated[bool, Option("--background", help=_BACKGROUND_HELP)] = False,
    locate: options.Locate = False,
    at: Annotated[str | None, Option(metavar="X,Y", help=_AT_HELP)] = None,
    annotation_directory: options.Annotate = None,
    faces: options.FacesIfNew = False,
    detector: model_kind.FaceDetector = None,
    lists_all_issues: options.AllIssues = False,
    device: options.Device = "cpu",
) -> None:
    """Add classes, more views or background to a model. Create MODEL if it does not exist."""
    from elmsight.cli.following import parse_target
    from elmsight.persistence.model_store import edit_model

    label = None if background or len(arguments) == 1 else arguments[0]
    paths = [Path(text) for text in (arguments if label is None else arguments[1:])]
    target = None if at is None else parse_target(at)
    data_sets = [path for path in paths if target is None and _is_data_set(path, label)]
    if data_sets and (background or len(paths) > 1):
        raise ValueError(
            f"{data_sets[0]} has labels of its own; teach it alone, and without --background."
        )
    if label is None and not (background or data_sets):
        raise BadParameter(
            "expected LABEL PATH..., --background PATH..., a CSV file or annotated scenes, got "
            f"only {arguments[0]!r}"
        )
    options.check_annotation_directory(annotation_directory, paths)
    new_model = model_kind.create_recognizer(faces, detector, device)
    with (
        edit_model(model_path, device, None if background else new_model) as model,
        show_progress(),
    ):
        model_kind.check_model_kind(model, model_path, faces, detector)
        is_new = model is new_model
        locate = locate or at is not None or annotation_directory is not None
        reading = read_options, locate or (not is_new and model.locates_), annotation_directory
        if data_sets:
            learned = _teach_data_set(model, label, paths[0], *reading)
        else:
            learned = _teach_class(model, label, paths, target, *reading)
    print_message(f"Learned {learned}; {'created' if is_new else 'wrote'} {model_path}.")
    if is_new and model.detector_ == "dense":
        print_message("It searches whole images; to classify crops, use predict --no-locate.")
    if data_sets or lists_all_issues:
        print_suspects(model, model_path, lists_all_issues)


def _is_data_set(path: Path, label: str | None) -> bool:
    """After a label, a single annotation file is no data set: ``cup/*`` may match a stray one."""
    from elmsight.datasets.annotations.reader import has_annotations
    from elmsight.datasets.label_table import is_label_table

    return is_label_table(path) or ((label is None or path.is_dir()) and has_annotations(path))


def _list_contents(model: "Recognizer") -> tuple[list, set[str]]:
    """Return the labels and the sample IDs of a model that may not be fitted."""
    if not model.__sklearn_is_fitted__():
        return [], set()
    return model.classes_.tolist(), {sample.id for sample in model.samples_}


def _teach_data_set(
    model: "Recognizer",
    label: str | None,
    path: Path,
    read_options: options.ReadOptions,
    locate: bool,
    annotation_directory: Path | None,
) -> str:
    """Teach every class of the data set at `path`, or only `label`, and describe the result."""
    from elmsight.cli.learn.training_data import TrainingData
    from elmsight.core.labels import parse_label

    data, (classes, old_ids) = TrainingData.from_path(path, read_options), _list_contents(model)
    if label is not None:
        label = str(parse_label(label, []))
        if label not in (known := sorted(set(map(str, data.labels)))):
            raise ValueError(
                f"{path} has no class {label!r}; give one of its own, such as {known[:3]}, or omit "
                "LABEL to learn them all."
            )
        data = data.map_labels(lambda each: each if str(each) == label else None)
    if classes:
        data = data.map_labels(cache(lambda each: parse_label(str(each), classes)))
    data = data.prepare_images(model, read_options, locate, annotation_directory)
    model.teach(data.images, data.targets, data.groups, locate)
    labels = set(data.labels)
    counts = f"{format_count(len(labels), 'class', 'classes')} ({len(labels - set(classes))} new)"
    return f"{counts} from {data.describe_samples(model, old_ids)}"


def _teach_class(
    model: "Recognizer",
    label: str | None,
    paths: list[Path],
    target: "Target | None",
    read_options: options.ReadOptions,
    locate: bool,
    annotation_directory: Path | None,
) -> str:
    """Teach `paths` as `label`, or as background if that is None, and describe the result."""
    import numpy as np

    from elmsight.cli import following
    from elmsight.cli.learn.training_data import describe_images
    from elmsight.core.labels import format_label, parse_label
    from elmsight.io.reading import find_images
    from elmsight.io.recordings.decoded_frames import DecodedFrame
    from elmsight.io.recordings.keyframes import sample_recordings, select_keyframes
    from elmsight.recognition.batch import get_max_side

    classes, old_ids = _list_contents(model)
    parsed_label = None if label is None else parse_label(label, classes)
    # A pixel selects a detection in each image file that is listed separately.
    followed_paths = [p for p in paths if target and (len(target) == 4 or following.is_sequence(p))]
    other_paths = [path for path in paths if path not in followed_paths]
    inputs = find_images(other_paths, read_options.depth_unit, read_options.intrinsics)
    files, _ = sample_recordings(
        inputs, select_keyframes, read_options.topics or (), get_max_side(model, locate)
    )
    images: Sequence[ImageLike] = files
    # Each recording is one group, and all the other image files are another.
    groups = [str(file) if isinstance(file, DecodedFrame) else "" for file in files]
    if locate and files:
        selector: RegionSelector = target if target and len(target) == 2 else "clearly central"
        labels = np.full(len(files), format_label(parsed_label))
        crops = crop_or_skip(model, files, labels, selector, annotation_directory)
        images, groups = crops.frames, [groups[index] for index in crops.kept]
    targets: Any = parsed_label
    if target and followed_paths:
        views = list(following.select_views(model, followed_paths, read_options, target))
        if annotation_directory:
            following.annotate_views(views, format_label(parsed_label), annotation_directory)
        groups += [view.group for view in views]
        locate = all(view.is_detected for view in views)
        # A new model that has no other way to find the object again gets a dense detector.
        is_dense = model.detector_ == "dense" if classes else not locate
        if is_dense and not files and parsed_label is not None:
            images, locate = [view.file for view in views], False
            targets = [[es.Annotation(parsed_label, view.region.box)] for view in views]
        else:
            images = [*images, *(view.region.frame for view in views)]
    model.teach(images, targets, groups if any(groups) else None, locate)
    learned = describe_images(len(images), len(model.samples_) - len(old_ids))
    return f"{learned} of {describe_class(parsed_label, classes)}"
