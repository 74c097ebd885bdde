"""The `evaluate` command."""

import json
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from elmsight.cli import options
from elmsight.cli.cropping import crop_or_skip
from elmsight.cli.output import format_count, print_message, show_progress
from elmsight.evaluation.formatting import escape_controls, format_percent

if TYPE_CHECKING:
    from elmsight.evaluation.detection import DetectionEvaluation
    from elmsight.evaluation.scoring import Evaluation

Report = Annotated[Path | None, Option("--report", metavar="FILE", help="Write an HTML report.")]


def evaluate_model(
    model_path: options.Model,
    data_path: options.Data,
    read_options: options.ReadOptions,
    report_path: Report = None,
    threshold: options.Threshold = None,
    as_json: options.Json = False,
    by_instance: options.ByInstance = False,
    device: options.Device = "cpu",
    scheduler: options.Scheduler = None,
) -> None:
    """Evaluate a model on labeled images, or on scenes with annotated boxes."""
    from elmsight.datasets.annotations.reader import has_annotations, read_annotations
    from elmsight.evaluation.detection import evaluate_detector
    from elmsight.evaluation.scoring import evaluate_recognizer, read_test_set
    from elmsight.persistence.model_store import load_recognizer

    if report_path:  # these import Matplotlib, which is slow
        from elmsight.evaluation.detection_report import write_detection_report
        from elmsight.evaluation.page import check_replaceable
        from elmsight.evaluation.report import write_report

        check_replaceable(report_path)
    model = load_recognizer(model_path, device).set_params(scheduler=scheduler)
    title = f"{model_path.name} on {data_path.resolve().name}"

    def report_unknown_classes(labels: Iterable[object], role: str) -> None:
        if unknown_classes := sorted(set(map(str, labels)) - set(map(str, model.classes_))):
            print_message(
                f"{model_path} was not trained on {len(unknown_classes)} of these classes, such as "
                f"{unknown_classes[0]}; they count as {role}."
            )

    if has_annotations(data_path):
        if by_instance:
            raise ValueError(
                f"{data_path} has annotations, which give the labels; omit --by-instance."
            )
        with show_progress():
            camera = read_options.depth_unit, read_options.intrinsics
            images, annotation_lists = read_annotations(data_path, "test", *camera)
            report_unknown_classes((a.label for a in chain(*annotation_lists)), "background")
            evaluation = evaluate_detector(model, images, annotation_lists, threshold)
        if as_json:
            print(json.dumps(evaluation.compute_summary()))
        else:
            _print_detection_metrics(evaluation)
        if report_path:
            write_detection_report(report_path, title, evaluation)
    else:
        with show_progress():
            images, labels = read_test_set(model, data_path, by_instance, **vars(read_options))
            report_unknown_classes(labels, "unknown classes")
            frames = images.tolist()
            if model.locates_:
                crops = crop_or_skip(model, images, labels, "most central")
                frames, labels = crops.frames, labels[crops.kept]
            result = evaluate_recognizer(model, frames, labels, threshold)
        if skipped_count := len(images) - len(frames):
            title += f", excluding {format_count(skipped_count, 'skipped image')}"
        if as_json:
            print(json.dumps(result.compute_summary() | {"skipped": skipped_count}))
        else:
            _print_rates(result, skipped_count)
        if report_path:
            write_report(report_path, title, model, result)
    if report_path:
        print_message(f"Wrote {report_path}.")


def _print_detection_metrics(evaluation: "DetectionEvaluation") -> None:
    average_precision, precision, recall = map(format_percent, evaluation.metrics[:3])
    images = format_count(len(evaluation.image_results), "image")
    print(f"Mean average precision {average_precision} at IoU 0.5, on {images}.")
    print(f"At threshold {evaluation.threshold:g}: precision {precision}, recall {recall}.")
    print("\nAverage precision  Precision  Recall  Found  False  Missed  Class")
    for label, metrics in evaluation.class_metrics.items():
        cells = *map(format_percent, metrics[:3]), *metrics[3:], escape_controls(label)
        print("{:>17} {:>10} {:>7} {:6} {:6} {:7}  {}".format(*cells))


def _print_rates(result: "Evaluation", skipped_count: int) -> None:
    rates, unknown_count = result.compute_rates(result.threshold), int(result.is_unknown.sum())
    if known_count := len(result.labels) - unknown_count:
        print(
            f"Known classes, {format_count(known_count, 'image')}: correct accept rate "
            f"{rates.correct_accept:.1%}, {rates.misclassified:.1%} misclassified, "
            f"{rates.rejected:.1%} rejected."
        )
        print(f"Accuracy {result.compute_rates(0).correct_accept:.1%} without rejection.")
    if unknown_count:
        images = format_count(unknown_count, "image")
        print(f"Unknown classes, {images}: false accept rate {rates.false_accept:.1%}.")
    if skipped_count:
        print(f"These rates exclude {format_count(skipped_count, 'image')} with no detection.")
    if (suggested := result.suggested_threshold) is not None:
        print("\nThreshold  Correct accept  Misclassified  Rejected  False accept")
        for threshold, rates in result.compute_rate_table().items():
            print("{:9g} {:15.1%} {:14.1%} {:9.1%} {:13.1%}".format(threshold, *rates))
        rate = result.compute_rates(suggested).false_accept
        print(f"Suggested: --threshold {suggested:g}, with a false accept rate of {rate:.1%}.")
