"""Results go to standard output; progress and warnings go to standard error."""

import json
import os
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rankgauge.errors import UndefinedMetricWarning, printable


def show(result: object, as_json: Callable[[], object] | None) -> None:
    if as_json:
        text = json.dumps(as_json(), indent=2, allow_nan=False) + "\n"
    else:
        from rich.console import Console

        # A narrower table would lose digits.
        console = Console(width=max(Console().width, 80))
        with console.capture() as captured:
            console.print(result)
        text = captured.get()
    with _while_it_is_read():
        print(text, end="", flush=True)


def show_document(text: str) -> None:
    """In UTF-8 whatever the locale, as programs and spreadsheets will read it."""
    with _while_it_is_read():
        sys.stdout.buffer.write(text.encode(errors="backslashreplace"))
        sys.stdout.buffer.flush()


@contextmanager
def _while_it_is_read() -> Iterator[None]:
    """A reader such as `head` may leave early. Files are still written, and gates still decide."""
    try:
        yield
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def say(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


@contextmanager
def relayed() -> Iterator[None]:
    """Tell the user of compiling and of warnings, in plain sentences."""
    from rankgauge.kernels.jit import on_first_compile

    notice = "Compiling for this machine and these column types. This takes a few seconds, once."
    with warnings.catch_warnings(), on_first_compile(lambda: say(notice)):
        warnings.simplefilter("always", UndefinedMetricWarning)
        warnings.showwarning = lambda message, *_, **__: say(f"Warning: {message}.")
        yield
