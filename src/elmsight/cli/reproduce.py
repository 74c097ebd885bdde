"""The `reproduce` commands, which run the papers' experiments."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option, Typer

from elmsight.cli import options
from elmsight.cli.output import print_message, show_progress
from elmsight.persistence import atomic

if TYPE_CHECKING:
    from elmsight.papers.output import Table

app = Typer(help="Run the papers' experiments.", no_args_is_help=True, rich_markup_mode=None)

Modality = StrEnum("Modality", "depth rgb rgbd")
Task = StrEnum("Task", "category instance")
Experiment = StrEnum("Experiment", "sensitivity stability rounds windows")

Trials = Annotated[int, Option("--trials", min=1, help="The number of splits to average.")]
Splits = Annotated[
    Path | None, Option("--splits", metavar="FILE", help="The official testinstance_ids.txt.")
]
Modalities = Annotated[list[Modality] | None, Option("--modality", help="Only this; may repeat.")]
Experiments = Annotated[
    list[Experiment] | None, Option("--experiment", help="Only this; may repeat.")
]


@dataclass(frozen=True)
class RunOptions:
    """The option group of every protocol."""

    output_directory: Annotated[
        Path, Option("--out", "-o", metavar="DIRECTORY", help="For tables, plots and checkpoints.")
    ] = Path("elmsight-results")
    device: options.Device = "cpu"
    scheduler: options.Scheduler = None


@dataclass(frozen=True)
class ObjectOptions(RunOptions):
    """The option group of the object protocols: the fields of `object_protocols.Settings`."""

    modalities: Modalities = None
    trial_count: Trials = 10
    preset: options.Preset = "default"
    depth_unit: options.DepthUnit = None


@app.command("washington")
@options.expand_option_groups
def reproduce_washington(
    data_directory: options.DataDirectory,
    settings: ObjectOptions,
    splits_path: Splits = None,
    task: Annotated[Task | None, Option(help="Only this task.")] = None,
) -> None:
    """LDELM's category and instance tasks on the Washington RGB-D Object Dataset."""
    from elmsight.papers.object_protocols import Settings, run_washington

    tasks = [task] if task else list(Task)
    tables = run_washington(data_directory, Settings(**vars(settings)), splits_path, tasks)
    _write_tables(tables, settings.output_directory / "washington.md")


@app.command("2d3d")
@options.expand_option_groups
def reproduce_2d3d(data_directory: options.DataDirectory, settings: ObjectOptions) -> None:
    """LDELM's category task on the 2D3D data set."""
    from elmsight.papers.object_protocols import Settings, run_2d3d

    tables = run_2d3d(data_directory, Settings(**vars(settings)))
    _write_tables(tables, settings.output_directory / "2d3d.md")


@app.command("faces")
@options.expand_option_groups
def reproduce_faces(
    data_directory: options.DataDirectory,
    settings: RunOptions,
    experiments: Experiments = None,
    trial_count: Trials = 20,
) -> None:
    """MAELM's four experiments on a face data set, as tables and plots."""
    from elmsight.papers.face_protocols import FaceExperiments

    suite = FaceExperiments(data_directory, split_count=trial_count, **vars(settings))
    tables = suite.run_experiments(experiments or Experiment)
    _write_tables(tables, settings.output_directory / "faces.md")


def _write_tables(tables: Iterable["Table"], path: Path) -> None:
    """Print `tables` and write them to `path`. Iterating over them runs the protocol."""
    with show_progress():
        text = "\n".join(table.to_markdown() for table in tables)
    print(text, end="")
    atomic.write_text(path, text)
    print_message(f"The results are in {path.parent}.")
