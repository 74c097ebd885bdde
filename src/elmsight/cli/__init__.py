"""The command line. Commands import NumPy and scikit-learn lazily, so that --help starts fast."""

import sys
import warnings
from functools import cache
from io import TextIOWrapper

from typer import Typer

from elmsight.cli import demo, evaluate, info, live, reproduce
from elmsight.cli.inference import find, predict
from elmsight.cli.learn import edit, group_faces, teach, train
from elmsight.cli.options import expand_option_groups
from elmsight.cli.output import print_error, print_message

app = Typer(
    help="Recognize objects and faces in seconds on a CPU, with Extreme Learning Machines.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.command("demo")(demo.run_demo)
app.command("live")(expand_option_groups(live.serve_page))
app.command("find")(expand_option_groups(find.find_regions))
app.command("train")(expand_option_groups(train.train_model))
app.command("predict")(expand_option_groups(predict.predict_labels))
app.command("evaluate")(expand_option_groups(evaluate.evaluate_model))
app.command("teach")(expand_option_groups(teach.teach_model))
app.command("group-faces")(group_faces.group_album)
app.command("samples")(edit.manage_samples)
app.command("rename")(edit.rename_class)
app.command("forget")(edit.forget_class)
app.command("threshold")(edit.set_threshold)
app.command("info")(info.print_model_info)
app.add_typer(reproduce.app, name="reproduce")


def main() -> None:
    """Run a command. Invalid input gives a one-line error and exit status 1."""
    # On Windows, a pipe's code page lacks most of Unicode.
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            print_once = cache(print_message)  # libraries reset Python's record of shown warnings
            warnings.showwarning = lambda message, *_, **__: print_once(str(message))
            app()
    except (ValueError, OSError, MemoryError) as error:
        print_error(error)
        raise SystemExit(1) from None
