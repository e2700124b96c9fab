"""How kernels are compiled and cached, and the array views that keep their signatures few."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib import resources
from typing import Any, cast

import numba
import numpy as np
from numba.core import caching, event

from rankgauge._types import Array

_WORDS = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}


def _source_digest() -> str:
    """A hash of all files in this package, any of which may be compiled into a kernel."""
    files = sorted(resources.files("rankgauge.kernels").iterdir(), key=str)
    source = b"".join(file.read_bytes() for file in files if file.name.endswith(".py"))
    return hashlib.sha256(source).hexdigest()[:12]


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    """Numba's cache, which by itself notices changes only in a kernel's own file."""

    class _impl_class(caching.CompileResultCacheImpl):  # type: ignore[misc]
        digest = _source_digest()

        def get_filename_base(self, name: str, abi: str) -> Any:
            # Under the same name, a new index could point to old code until that is overwritten.
            return super().get_filename_base(f"{name}-{self.digest}", abi)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # on a full disk, the next process compiles again
            super().save_overload(signature, compiled)


def _compile[Function: Callable[..., Any]](
    function: Function, fastmath: bool | set[str]
) -> Function:
    options = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    compiled = numba.njit(fastmath=fastmath, **options)(function)
    with suppress(RuntimeError):  # no writable folder for the cache: compile in each process
        compiled._cache = _Cache(function)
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
