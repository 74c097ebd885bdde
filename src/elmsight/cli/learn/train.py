"""The `train` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

import elmsight as es
from elmsight.cli import model_kind, options
from elmsight.cli.learn.suspects import print_suspects
from elmsight.cli.output import format_count, print_message, show_progress

if TYPE_CHECKING:
    from elmsight.recognition.recognizer import Recognizer

_BACKGROUND_DIRECTORY = ".background"  # in DATA, as the live page writes it
_MAX_LISTED_CONFUSIONS = 5
_MIN_CORRECT_ACCEPT_RATE = 0.7  # in cross-validation; below it, `train` suggests a network
_FEATURES_HELP = "A network: mobilenet, dinov2, sface, a weights directory or an .onnx file."
_DETECTOR_HELP = (
    "For objects: tabletop (needs depth), dense (trained, in color), or auto: dense if annotated. "
    "For faces: cascade, yunet (finds far more), YuNet's path, or auto: yunet for sface."
)

Output = Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The file to write.")]
Force = Annotated[bool, Option("--force", help="Replace a model with samples that DATA lacks.")]


def train_model(
    data_path: options.Data,
    model_path: Output,
    read_options: options.ReadOptions,
    faces: Annotated[bool, Option("--faces", help="Train on faces instead of objects.")] = False,
    preset: options.Preset = "default",
    features: Annotated[str | None, Option(metavar="NAME_OR_FILE", help=_FEATURES_HELP)] = None,
    mean: options.Mean = None,
    scale: options.Scale = None,
    detector: Annotated[str, Option(metavar="NAME", help=_DETECTOR_HELP)] = "auto",
    locate: options.Locate = False,
    annotation_directory: options.Annotate = None,
    by_instance: options.ByInstance = False,
    seed: Annotated[int, Option(help="The same seed gives the same model.")] = 0,
    force: Force = False,
    lists_all_issues: options.AllIssues = False,
    device: options.Device = "cpu",
    scheduler: options.Scheduler = None,
) -> None:
    """Train on a directory of classes, a CSV file or annotated scenes, and write a model."""
    from elmsight.cli.learn.training_data import TrainingData
    from elmsight.persistence import model_store
    from elmsight.persistence.image_directory import ImageDirectory

    options.check_annotation_directory(annotation_directory, [data_path])
    network = model_kind.create_network(features, mean, scale)
    faces = faces or model_kind.implies_faces(detector, network)
    model_class = es.FaceRecognizer if faces else es.ObjectRecognizer
    model = model_class(
        preset, seed, network, device=device, scheduler=scheduler, detector=detector
    )
    locate = locate or annotation_directory is not None
    with show_progress():
        data = TrainingData.from_path(data_path, read_options, by_instance)
        model_store.check_replaceable(model_path, set(data.labels), force)
        data = data.prepare_images(model, read_options, locate, annotation_directory)
        data = data.add_background(data_path / _BACKGROUND_DIRECTORY, read_options, locate)
        model.fit(data.images, data.targets, data.groups, locate)
    model_store.replace_model(model_path, model, data.images, force)
    learned = data.describe_samples(model, set())
    classes = format_count(len(model.classes_), "class", "classes")
    print_message(f"Learned {classes} from {learned}; wrote {model_path}.")
    if model.threshold != model_class().threshold:
        print_message(f"It keeps the threshold {model.threshold:g} of the model that it replaces.")
    if note := ImageDirectory(model_path).describe_unused_images(model):
        print_message(note)
    _print_validation(model)
    if network and model.detector_ == "cascade":
        print_message("A face network expects aligned crops, which need --detector yunet.")
    print_suspects(model, model_path, lists_all_issues)


def _print_validation(model: "Recognizer") -> None:
    """Print the cross-validation results, and suggest a pretrained network if they are poor."""
    from elmsight.core.labels import format_label

    if (validation := model.validation_) is None:
        print_message("No class has two images, so the model was not cross-validated.")
        return
    print_message(
        f"Cross-validation on {validation.pictures} images: correct accept rate "
        f"{validation.right:.1%}, {validation.wrong:.1%} misclassified, "
        f"{validation.unknown:.1%} rejected."
    )
    if confusions := validation.confusions[:_MAX_LISTED_CONFUSIONS]:
        pairs = (
            f"{format_label(a)} with {format_label(b)} ({count})" for a, b, count in confusions
        )
        print_message(f"The model confuses {', '.join(pairs)}.")
    is_default = model.features is None and model.preset == "default"
    if is_default and validation.right < _MIN_CORRECT_ACCEPT_RATE:
        if isinstance(model, es.FaceRecognizer):
            print_message("A face network may be more accurate: try --features sface.")
        elif "colour" in model.features_.blocks_:
            print_message("A pretrained network may be more accurate: try --features mobilenet.")
