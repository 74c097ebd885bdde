"""The arguments and options that several commands share."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, is_dataclass
from functools import partial
from inspect import Signature, signature
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option


def expand_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Wrap `command` so that Typer sees the fields of each dataclass parameter as options."""
    parameters = dict(signature(command).parameters)
    types = command.__annotations__
    groups: dict[str, Any] = {name: types[name] for name in parameters if is_dataclass(types[name])}
    for name, group in groups.items():
        del parameters[name]
        parameters |= signature(group).parameters

    def run_command(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(**{field.name: values.pop(field.name) for field in fields(group)})
        command(**values)

    run_command.__doc__ = command.__doc__
    run_command.__signature__ = Signature(list(parameters.values()))  # type: ignore[attr-defined]
    return run_command


def parse_floats(text: str) -> tuple[float, ...]:
    return tuple(map(float, text.replace(",", " ").split()))


def check_annotation_directory(
    directory: Path | None, inputs: list[Path], option: str = "--annotate"
) -> None:
    """Raise if `directory` is inside an input directory, or is the parent of an input file."""
    if directory is None:
        return
    target = directory.resolve()
    for path in inputs:
        is_parent = os.path.isfile(path) and target == path.parent.resolve()  # noqa: PTH113
        if is_parent or target.is_relative_to(path.resolve()):
            raise ValueError(
                f"{option} {directory} would add images to the input of the next run; choose a "
                f"directory {'that does not contain' if is_parent else 'outside'} {path}."
            )


Model = Annotated[Path, Argument(metavar="MODEL", help="A model file.")]
_DATA_HELP = (
    "A directory with a subdirectory per class, a CSV file of paths and labels, or a Pascal VOC, "
    "COCO or YOLO data set."
)
Data = Annotated[Path, Argument(metavar="DATA", help=_DATA_HELP)]
DataDirectory = Annotated[Path, Argument(metavar="DATA", help="The data set's directory.")]
Paths = Annotated[
    list[Path], Argument(metavar="PATH...", help="Images, videos, bags, or directories of them.")
]
Preset = Annotated[str, Option(metavar="NAME", help="default, paper, or for objects paper-fast.")]
ByInstance = Annotated[bool, Option("--by-instance", help="Label by the second directory level.")]
Locate = Annotated[bool, Option("--locate", help="Crop the central region of each image.")]
AllIssues = Annotated[bool, Option("--issues", help="List every suspect image.")]
FacesIfNew = Annotated[bool, Option("--faces", help="If MODEL is new, create a face model.")]
Annotate = Annotated[
    Path | None,
    Option("--annotate", metavar="DIRECTORY", help="Locate, and write annotated images here."),
]
Threshold = Annotated[
    float | None,
    Option(min=0, max=1, help="Predict unknown below this confidence. Default: the model's."),
]
_PerChannel = partial(Option, parser=parse_floats, metavar="R,G,B")
Mean = Annotated[tuple | None, _PerChannel(help="Subtracted from pixels in [0, 1].")]
Scale = Annotated[tuple | None, _PerChannel(help="The divisor applied after --mean.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
DepthUnit = Annotated[
    float | None,
    Option(metavar="METERS", help="Meters per stored depth value. Default: 0.001; 1 for floats."),
]
Device = Annotated[
    str,
    Option(metavar="NAME", help="cpu, cuda, cuda:N or torch:cpu. Default presets use the CPU."),
]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Read images and extract features on Dask workers.")
]


@dataclass(frozen=True)
class ReadOptions:
    """The option group that says how to read input files."""

    depth_unit: DepthUnit = None
    intrinsics: Annotated[
        tuple | None,
        Option(
            parser=parse_floats,
            metavar="FX,FY,CX,CY",
            help="The camera intrinsics, in pixels. Default: Kinect's.",
        ),
    ] = None
    topics: Annotated[
        list[str] | None,
        Option("--topic", metavar="NAME", help="A bag topic to read; repeat for color and depth."),
    ] = None

    def iter_batches(self, paths: list[Path], max_side: int | None = None) -> Iterator[list]:
        """Yield the frames of all `paths` in batches, with video downscaled to `max_side`."""
        from elmsight.io.reading import find_images
        from elmsight.io.recordings.decoded_frames import iter_batches

        files = find_images(paths, self.depth_unit, self.intrinsics)
        return iter_batches(files, self.topics or (), max_side)
