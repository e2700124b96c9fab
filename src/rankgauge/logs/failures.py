"""Turn a reader's failure into a message that names the file."""

from collections.abc import Iterator
from contextlib import contextmanager

import polars as pl

from rankgauge.columns.convert import is_instance
from rankgauge.errors import FailedPassError, prefixed

READ_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError)


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0][:200].rstrip(".")


@contextmanager
def blaming(file: object, advice: str) -> Iterator[None]:
    try:
        with prefixed(file):
            yield
    except BaseException as error:
        if not (isinstance(error, READ_ERRORS) or is_instance(error, "pyarrow", "ArrowException")):
            raise
        raise FailedPassError(f"Cannot read {file}: {first_line(error)}. {advice}") from None
