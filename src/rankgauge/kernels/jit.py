"""The one compile policy."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, cast

import numba
import numpy as np
from numba.core import event

from rankgauge._types import Array

_WORDS = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}


def _compile[Function: Callable[..., Any]](
    function: Function, fastmath: bool | set[str]
) -> Function:
    options = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    try:
        compiled = numba.njit(cache=True, fastmath=fastmath, **options)(function)
    except RuntimeError:  # no writable folder for the cache: compile in each process
        compiled = numba.njit(fastmath=fastmath, **options)(function)
    return cast(Function, compiled)


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile on first use, to run without the GIL."""
    return _compile(function, fastmath=False)


def summing_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """A kernel whose floating-point sums may be reordered, so that they vectorise."""
    return _compile(function, fastmath={"reassoc"})


def read_only(array: Array) -> Array:
    """A view that cannot be written.

    It protects the caller's data, and Numba would compile writable input a second time.
    """
    view = array.view()
    view.setflags(write=False)
    return view


def as_words(array: Array) -> Array:
    """The same bytes as unsigned integers, so that one kernel serves all types of a width."""
    return array.view(_WORDS[array.itemsize])


@contextmanager
def on_first_compile(notify: Callable[[], None]) -> Iterator[None]:
    """Call `notify` once, if a kernel has to be compiled rather than loaded from the cache."""
    pending = [notify]

    class Listener(event.Listener):  # type: ignore[misc]
        def on_start(self, _: object) -> None:
            if pending:
                pending.pop()()

        def on_end(self, _: object) -> None:
            pass

    with event.install_listener("numba:compile", Listener()):
        yield
