"""The `predict` command."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Annotated

from typer import BadParameter, Option

import elmsight as es
from elmsight.cli import options
from elmsight.cli.inference.frame_loop import format_name, print_json_line, process_batches
from elmsight.cli.output import print_csv_row, print_header, print_message, print_result
from elmsight.evaluation.formatting import get_region_fields

if TYPE_CHECKING:
    from elmsight.io.images.frame_files import FrameFiles
    from elmsight.recognition.batch import Predictions, Ranking
    from elmsight.recognition.recognizer import Recognizer

_MIN_SCENE_PIXELS = 160  # a smaller image is a crop, and is not searched for a hint
_MAX_SEARCHED_REJECTIONS = 3
_LOCATE_HELP = "Classify every detected region. Default: only with a dense detector."
_TOP_HELP = "Add the K likeliest classes and their probabilities."


def predict_labels(
    model_path: options.Model,
    paths: options.Paths,
    read_options: options.ReadOptions,
    locate: Annotated[bool | None, Option("--locate/--no-locate", help=_LOCATE_HELP)] = None,
    annotation_directory: options.Annotate = None,
    threshold: options.Threshold = None,
    top: Annotated[int | None, Option(min=1, metavar="K", help=_TOP_HELP)] = None,
    as_json: options.Json = False,
    as_csv: Annotated[bool, Option("--csv", help="Print CSV, for a spreadsheet.")] = False,
    device: options.Device = "cpu",
) -> None:
    """Classify images and frames: path, label or unknown, confidence, box and best guess."""
    from elmsight.persistence.model_store import load_recognizer
    from elmsight.recognition.batch import get_max_side, predict_each

    if as_json and as_csv:
        raise BadParameter("expected either --json or --csv")
    options.check_annotation_directory(annotation_directory, paths)
    model = load_recognizer(model_path, device)
    is_default = locate is None
    locate = model.detector_ == "dense" if locate is None else locate
    locate = locate or annotation_directory is not None
    detects, top_count = locate or model.locates_, min(top or 0, len(model.classes_))
    hints = _LocateHints(model, threshold) if is_default and not detects else None
    columns = _Columns(locate, top_count)
    if as_csv:
        print_csv_row(*columns.list_csv_names())
    print_row = _print_json if as_json else columns.print_csv if as_csv else columns.print_text

    def print_predictions(file: "FrameFiles", predictions: "Predictions") -> None:
        for result, ranking in zip(predictions, predictions.rankings, strict=True):
            print_row(file, result, ranking)
        if hints:
            hints.check_frame(file, predictions[0])

    predict_batch = partial(
        predict_each, model, locate=locate, threshold=threshold, top_count=top_count
    )
    batches = read_options.iter_batches(paths, get_max_side(model, detects))
    process_batches(batches, predict_batch, print_predictions, annotation_directory)
    if hints:
        hints.print_summary()


def _print_json(file: "FrameFiles", result: "es.Identity", ranking: "Ranking") -> None:
    fields = {"label": result.label, "confidence": result.confidence, "box": None}
    region = {name: value for name, value in get_region_fields(result).items() if value}
    top = [{"label": label, "probability": probability} for label, probability in ranking]
    print_json_line(file, fields | {"guess": result.guess} | region | ({"top": top} if top else {}))


@dataclass
class _Columns:
    """The columns of the text and the CSV output, which are the same in every row."""

    has_box: bool
    top_count: int
    has_header: bool = False  # it waits for the first result, so that an error stands alone

    def list_csv_names(self) -> list[str]:
        box = ["left", "top", "right", "bottom"] * self.has_box
        return ["path", "time", "label", "confidence", *box, *self._list_guess_names()]

    def print_csv(self, file: "FrameFiles", result: "es.Identity", ranking: "Ranking") -> None:
        time = None if file.time is None else round(file.time, 6)
        guesses: list[object] = [cell for label, p in ranking for cell in (label, round(p, 4))]
        box, confidence = getattr(result, "box", ()), round(result.confidence, 4)
        print_csv_row(str(file), time, result.label, confidence, *box, *guesses or [result.guess])

    def print_text(self, file: "FrameFiles", result: "es.Identity", ranking: "Ranking") -> None:
        from elmsight.core.labels import format_label

        if not self.has_header:
            print_header(
                "path", "label", "confidence", *["box"] * self.has_box, *self._list_guess_names()
            )
            self.has_header = True
        cells = [format_name(file), format_label(result.label), f"{result.confidence:.2f}"]
        if isinstance(result, es.Sighting):
            cells.append("{},{},{},{}".format(*result.box))
        guesses = [cell for label, p in ranking for cell in (format_label(label), f"{p:.2f}")]
        print_result(*cells, *guesses or [format_label(result.guess)])

    def _list_guess_names(self) -> list[str]:
        suffixes = ["", *(f"_{rank}" for rank in range(2, self.top_count + 1))]
        names = [name + suffix for suffix in suffixes for name in ("guess", "probability")]
        return names if self.top_count else ["guess"]


@dataclass
class _LocateHints:
    """Says when a model of crops seems to be given whole scenes."""

    model: "Recognizer"
    threshold: float | None
    searched_count: int = 0
    has_scene: bool = False
    needs_summary: bool = True  # no image was accepted, and no hint was printed

    def check_frame(self, file: "FrameFiles", result: "es.Identity") -> None:
        is_face = isinstance(self.model, es.FaceRecognizer)
        is_searched = result.label is None and self.searched_count < _MAX_SEARCHED_REJECTIONS
        self.needs_summary &= result.label is None
        self.searched_count += is_searched
        # Of a recording, only the first frame is checked for several faces.
        if not (is_searched or (is_face and not file.time)):
            return
        if max((frame := file.read()).shape) < _MIN_SCENE_PIXELS:
            return
        self.has_scene, name = True, format_name(file)
        if is_face and (count := len(self.model.find(frame))) > 1:
            self._print_hint(f"{name} shows {count} faces but was classified as one")
        elif is_searched and (is_face or frame.depth is not None):
            labels = [each.label for each in self.model.locate(frame, self.threshold)]
            if found := [str(label) for label in labels if label is not None]:
                self._print_hint(f"{name} is unknown as a whole, but contains {', '.join(found)}")

    def print_summary(self) -> None:
        if self.needs_summary and self.has_scene:
            is_face = isinstance(self.model, es.FaceRecognizer)
            condition = "" if is_face else ", which needs depth or `train --detector dense`"
            print_message(
                "Each image was classified as a whole, and all are unknown. To search within them, "
                f"add --locate{condition}."
            )

    def _print_hint(self, finding: str) -> None:
        print_message(f"{finding}; add --locate.")
        self.needs_summary = False
