"""The `rankgauge` command as a process: its signals and its exit status.

Each module of this package loads its large imports on first use, so that `--help` is quick.
"""

__lazy_modules__ = ["rankgauge.cli.app", "traceback"]

import atexit
import gc
import os
import signal
import sys
import traceback
from typing import NoReturn

from rankgauge.cli.app import invoke
from rankgauge.cli.messages import say
from rankgauge.cli.streams import watch
from rankgauge.runtime.errors import InputError

FAILURE = 2
"""The exit status of every error, since 1 means a failed gate."""


def run(arguments: list[str]) -> NoReturn:
    """Run the command in this process, and raise `SystemExit` with its status."""
    try:
        sys.exit(invoke(arguments))
    except InputError as error:
        _fail(str(error))


def main() -> NoReturn:
    outputs = {"standard output": watch("stdout"), "standard error": watch("stderr")}
    for number in (signal.SIGINT, signal.SIGTERM):
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, _stop)
    # Our own threads use the cores. If OpenBLAS cannot start its pool, it ends the process itself.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Searching the libraries' objects for garbage, also at exit, takes a fifth of a small run.
    gc.disable()
    atexit.register(gc.freeze)
    try:
        run(sys.argv[1:])
    except SystemExit as exit_:
        for name, output in outputs.items():
            if output.error and exit_.code in (0, 1):
                _fail(f"Cannot write to {name}: {output.error.strerror}.")
        raise
    except KeyboardInterrupt:  # Polars raises it from a handler of its own
        _stop(signal.SIGINT, None)
    except MemoryError:
        _fail("Out of memory. Free some, or give eval a lower --memory-limit.")
    except BaseException as error:  # a panic of Polars is no Exception
        if sys.flags.dev_mode:
            traceback.print_exc()
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        _fail(f"Unexpected {type(error).__name__}: {cause}. PYTHONDEVMODE=1 shows where it arose.")


def _fail(message: str) -> NoReturn:
    say(f"Error: {message}")
    sys.exit(FAILURE)


def _stop(number: int, _: object) -> NoReturn:
    """Exits on a signal by unwinding, which closes spill files and removes unfinished output."""
    say(f"Stopped by {'Ctrl-C' if number == signal.SIGINT else signal.Signals(number).name}.")
    sys.exit(128 + number)
