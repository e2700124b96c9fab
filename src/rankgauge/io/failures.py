"""Turn a reader's failure into a message that names the file."""

from collections.abc import Iterator
from contextlib import contextmanager

import polars as pl

from rankgauge.columns.convert import is_instance
from rankgauge.runtime.errors import FailedPassError, InputError, prefixed

READ_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError)


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0][:200].rstrip(".")


@contextmanager
def within_row_limit(advice: str) -> Iterator[None]:
    """Explains the failure of Polars' default build to count rows beyond 32 bits."""
    try:
        yield
    except READ_ERRORS as error:
        if "polars[rt64]" not in str(error):
            raise
        raise InputError(
            f"There are more rows than this build of Polars can count, {2**32 - 1:,}. {advice}, "
            "or run pip install 'polars[rt64]'."
        ) from None


@contextmanager
def blaming(file: object, advice: str) -> Iterator[None]:
    try:
        with prefixed(file), within_row_limit("Split the file into several"):
            yield
    except BaseException as error:
        if not (isinstance(error, READ_ERRORS) or is_instance(error, "pyarrow", "ArrowException")):
            raise
        raise FailedPassError(f"Cannot read {file}: {first_line(error)}. {advice}") from None
