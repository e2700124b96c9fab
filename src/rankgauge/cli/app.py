"""The subcommands, and the options that come before them."""

from typing import Annotated

import typer

from rankgauge._version import __version__
from rankgauge.cli.catalogue import list_metrics
from rankgauge.cli.demo import demo
from rankgauge.cli.evaluate import evaluate_files
from rankgauge.cli.propensity import estimate_from_files
from rankgauge.runtime.errors import InputError

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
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


def invoke(arguments: list[str]) -> int:
    """Run a subcommand and give its status. Typer's own `main` would make some failures a 1."""
    command = typer.main.get_command(app)
    try:
        with command.make_context("rankgauge", arguments.copy()) as context:
            command.invoke(context)
    except typer.Exit as exit_:
        return exit_.exit_code
    except typer.TyperException as error:
        if not arguments:  # its message is the help
            typer.echo(error.format_message(), err=True)
            raise InputError("Name one of the commands.") from None
        raise InputError(f"{error.format_message()} (see --help)") from None
    return 0
