"""Results go to standard output; progress and warnings go to standard error."""

__lazy_modules__ = ["json", "rankgauge.kernels.jit", "rich.console"]

import json
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console

from rankgauge.kernels.jit import on_first_compile
from rankgauge.runtime.errors import UndefinedMetricWarning, printable


def show(result: object, as_json: Callable[[], object] | None) -> None:
    if as_json:
        print(json.dumps(as_json(), indent=2, allow_nan=False))
    else:  # a narrower table would lose digits
        Console(width=max(Console().width, 80)).print(result)


def show_document(text: str) -> None:
    """Prints a document: made printable for a terminal, unchanged UTF-8 for a file or a pipe."""
    if sys.stdout.isatty():
        print(*map(printable, text.removeprefix("\ufeff").split("\n")), sep="\n", end="")
    else:
        sys.stdout.buffer.write(text.encode(errors="backslashreplace"))


def say(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


@contextmanager
def relayed() -> Iterator[None]:
    """Tell the user of compiling and of warnings, in plain sentences."""
    notice = "Compiling for this machine and these column types. This takes a few seconds, once."
    with warnings.catch_warnings(), on_first_compile(lambda: say(notice)):
        warnings.simplefilter("always", UndefinedMetricWarning)
        warnings.showwarning = lambda message, *_, **__: say(f"Warning: {message}.")
        yield
