"""The `rankgauge` command. Each subcommand imports what it needs, so that `--help` is quick."""

import atexit
import gc
import signal
import sys
from typing import Annotated

import typer

from rankgauge import __version__
from rankgauge.cli.catalogue import list_metrics
from rankgauge.cli.demo import demo
from rankgauge.cli.evaluate import evaluate_files
from rankgauge.cli.messages import say
from rankgauge.cli.propensity import estimate_from_files
from rankgauge.errors import InputError

BAD_INPUT = 2

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command("eval")(evaluate_files)
app.command("propensity")(estimate_from_files)
app.command("demo")(demo)
app.command("metrics")(list_metrics)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"rankgauge {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Exact, fast group AUC for recommender, search and ads models."""


def run(arguments: list[str]) -> None:
    """Ends by raising `SystemExit`."""
    try:
        app(arguments, prog_name="rankgauge")
    except InputError as error:
        say(f"Error: {error}")
        sys.exit(BAD_INPUT)


def _stop(number: int, _: object) -> None:
    """Unwinding closes spill files and removes unfinished output."""
    say(f"Stopped by {'Ctrl-C' if number == signal.SIGINT else signal.Signals(number).name}.")
    sys.exit(128 + number)


def main() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, _stop)
    if hasattr(sys.stdout, "reconfigure"):  # a terminal may lack the letters of a column's name
        sys.stdout.reconfigure(errors="backslashreplace")
    # Searching the libraries' objects for garbage, also at exit, takes a fifth of a small run.
    gc.disable()
    atexit.register(gc.freeze)
    run(sys.argv[1:])
