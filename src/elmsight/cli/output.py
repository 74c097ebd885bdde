"""Results go to standard output; messages and progress bars go to standard error."""

import csv
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from io import TextIOWrapper

from elmsight.compute.progress import progress_handler
from elmsight.evaluation.formatting import escape_controls

# A spreadsheet evaluates a cell that starts so, and in many locales a semicolon starts a cell.
_FORMULA_START = re.compile(r"""(^|;)(?=[\s"]*[-=+@])""")


def format_count(count: int, singular: str, plural: str = "") -> str:
    return f"{count} {singular if count == 1 else plural or singular + 's'}"


def print_result(*columns: object) -> None:
    print(*map(escape_controls, columns), sep="\t")


def print_header(*names: str) -> None:
    """Name the columns on standard error, so that a pipe receives only results."""
    print(*names, sep="\t", file=sys.stderr)


def escape_cell(cell: object) -> object:
    """Put an apostrophe before any text that a spreadsheet would evaluate as a formula."""
    return _FORMULA_START.sub(r"\1'", escape_controls(cell)) if isinstance(cell, str) else cell


def print_csv_row(*cells: object) -> None:
    """Print a row of escaped cells in UTF-8."""
    if isinstance(sys.stdout, TextIOWrapper) and sys.stdout.encoding != "utf-8":
        sys.stdout.reconfigure(encoding="utf-8")
    csv.writer(sys.stdout, lineterminator="\n").writerow(map(escape_cell, cells))


def print_message(message: object) -> None:
    print(escape_controls(message), file=sys.stderr)


def print_error(error: Exception) -> None:
    if isinstance(error, OSError) and error.filename:
        print_message(f"elmsight: Cannot use {error.filename} ({error.strerror}); check the path.")
    else:
        print_message(f"elmsight: {error}")


@contextmanager
def show_progress() -> Iterator[None]:
    """Show a progress bar for each `track_progress` loop, if standard error is a terminal."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.progress import Progress

    def track_items(items: Iterable, description: str, total: int) -> Iterator:
        task = bars.add_task(description, total=total)
        for item in items:
            yield item
            bars.advance(task)
        bars.remove_task(task)

    console = Console(stderr=True)
    with Progress(console=console, transient=True, redirect_stdout=sys.stdout.isatty()) as bars:
        token = progress_handler.set(track_items)
        try:
            yield
        finally:
            progress_handler.reset(token)
