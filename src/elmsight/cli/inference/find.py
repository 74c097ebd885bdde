"""The `find` command."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Annotated

from typer import Option

import elmsight as es
from elmsight.cli import model_kind, options
from elmsight.cli.inference.frame_loop import format_name, print_json_line, process_batches
from elmsight.cli.output import print_result
from elmsight.evaluation.formatting import get_region_fields

if TYPE_CHECKING:
    from elmsight.io.images.frame_files import FrameFiles

_Bound = partial(Option, metavar="METERS")


@dataclass(frozen=True)
class DetectionBounds:
    """The option group that is passed to `find_objects`."""

    min_distance: Annotated[float | None, _Bound(help="Ignore nearer points.")] = None
    max_distance: Annotated[float | None, _Bound(help="Ignore farther points. Default: 4.")] = None
    min_size: Annotated[float | None, _Bound(help="Ignore smaller objects. Default: 0.02.")] = None
    max_size: Annotated[float | None, _Bound(help="Ignore larger objects. Default: 0.8.")] = None


def find_regions(
    paths: options.Paths,
    bounds: DetectionBounds,
    read_options: options.ReadOptions,
    faces: Annotated[bool, Option("--faces", help="Detect faces instead of objects.")] = False,
    detector: model_kind.FaceDetector = None,
    annotation_directory: options.Annotate = None,
    as_json: options.Json = False,
) -> None:
    """List the objects or faces in images: path, number, box, and a point for teach --at."""
    from elmsight.compute import thread_pool
    from elmsight.compute.progress import track_progress
    from elmsight.detection.faces.yunet_search import YuNetDetector
    from elmsight.detection.selection import find_inner_point

    options.check_annotation_directory(annotation_directory, paths)
    limits = {name: value for name, value in vars(bounds).items() if value is not None}
    faces = faces or detector is not None
    if faces and limits:
        raise ValueError("The distance and size options apply to objects; omit them or --faces.")

    # Loaded once, so that a failure is reported once, before any image is read.
    network = (
        None if detector is None or detector == "cascade" else YuNetDetector.from_source(detector)
    )

    def detect_regions(file: "FrameFiles") -> Sequence[es.Region] | Exception:
        try:
            return (
                es.find_faces(file, network or "cascade")
                if faces
                else es.find_objects(file, **limits)
            )
        except (ValueError, OSError) as error:
            return error

    def detect_batch(batch: list["FrameFiles"]) -> Iterable:
        return track_progress(thread_pool.map_ordered(detect_regions, batch), "Finding", len(batch))

    def print_regions(file: "FrameFiles", regions: Sequence[es.Region]) -> None:
        for number, region in enumerate(regions, 1):
            point = find_inner_point(region)
            columns = [number, "{},{},{},{}".format(*region.box), "at {},{}".format(*point)]
            if region.position and region.size:
                columns.append(f"{region.position[2]:.2f} m away")
                columns.append("{:.3f} x {:.3f} x {:.3f} m".format(*region.size))
            if as_json:
                fields = get_region_fields(region) | {"at": point, "tilt": region.tilt}
                if region.landmarks is not None:
                    fields["landmarks"] = region.landmarks.round(1).tolist()
                print_json_line(file, {"number": number} | fields)
            else:
                print_result(format_name(file), *columns)

    batches = read_options.iter_batches(paths)
    process_batches(batches, detect_batch, print_regions, annotation_directory)
