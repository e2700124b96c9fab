"""Find the text ids that are plain integers, that are empty, or that were rounded as numbers."""

from __future__ import annotations

__lazy_modules__ = ["polars"]

from typing import Any

import numpy as np
import polars as pl

from rankgauge._types import Array
from rankgauge.columns.convert import Column, to_column
from rankgauge.runtime.errors import InputError
from rankgauge.runtime.threads import BLOCK_ROWS, over_blocks

# A spreadsheet writes 12 digits or more with an exponent, and a float keeps about 16.
_AS_FLOAT = r"^-?(\d\.\d+[eE]\+?|\d(,\d+)?[eE]\+)0?(1[1-9]|[2-9]\d)$|^-?(9|\d\d+)\d{15}\.0+$"
_SHOWN_WITH_EXPONENT = 1e11
_LONG_NUMBER, _DIGITS_IN_A_SPREADSHEET = r"^[1-9]\d{15,}$", 15
_LEAST = np.array([0, 0, *(10**n for n in range(1, 20))], np.uint64)  # by number of digits
_FEWEST_ZEROS, _PROBED_IDS = 15, 10_000  # so many zeros are no chance


def refuse_rounded(name: str, distinct: pl.Series) -> None:
    sizes = distinct.cast(float, strict=False).to_numpy()
    has_exponent = "E+" in "".join(filter(None, distinct.head(100)))  # also with a decimal comma
    if not (has_exponent or (np.abs(sizes) >= _SHOWN_WITH_EXPONENT).any()):
        return
    rounded = distinct.filter(distinct.str.contains(_AS_FLOAT))
    long = distinct.head(_PROBED_IDS).filter(distinct.head(_PROBED_IDS).str.contains(_LONG_NUMBER))
    if (
        len(long)
        and long.str.strip_chars_end("0").str.len_bytes().max() == _DIGITS_IN_A_SPREADSHEET
        and (long.str.len_bytes() - _DIGITS_IN_A_SPREADSHEET).sum() >= _FEWEST_ZEROS
    ):
        rounded = long
    if len(rounded):
        raise InputError(
            f"{name} holds ids such as {rounded[0]}, which a spreadsheet or a float column has "
            "rounded, so that different ones may have merged. Export them again, as text or "
            "integers. If they are whole, put a letter before them, as in 'u' || user_id."
        )


def cast_on_all_cores(text: pl.Series, kind: Any) -> pl.Series:
    """The text cast to `kind`, with null where a value is not of that kind."""
    if len(text) < BLOCK_ROWS:
        return text.cast(kind, strict=False)
    query = text.alias("").to_frame().lazy().cast(kind, strict=False)
    return query.collect(engine="streaming").to_series()


def plain_integers(name: str, text: pl.Series) -> Array | None:
    """The ids as integers if all are spelled plainly, as "7" is and "007" is not; or else None."""
    first = text.head(_PROBED_IDS)
    if any(some.cast(pl.UInt64, strict=False).has_nulls() for some in (first.head(), first)):
        return None
    if (numbers := cast_on_all_cores(text, pl.UInt64)).has_nulls():
        return None
    values, digits = (np.asarray(to_column("", c).values) for c in (numbers, text.str.len_bytes()))

    def are_plain(rows: slice) -> Any:
        return digits[rows].max() <= 20 and (values[rows] >= _LEAST.take(digits[rows])).all()

    if not all(over_blocks(are_plain, len(values))):
        return None
    refuse_rounded(name, first.unique())
    return values


def empty_ids(column: Column) -> Array | None:
    """A mask of the rows whose id is empty text, or None if there are none."""
    values = column.values if column.categories is None else column.categories
    if isinstance(values, np.ndarray):
        if values.dtype.kind not in "OUT":
            return None
        try:
            empty = values == ""
        except TypeError:  # pandas' NA is neither equal nor unequal
            empty = np.array([isinstance(value, str) and not value for value in values])
    elif str(values.dtype).startswith(("String", "Categorical", "Enum")):
        is_text = str(values.dtype) == "String"
        empty = ((values if is_text else values.cast(str)) == "").fill_null(False).to_numpy()
    else:
        return None
    if column.categories is not None and empty.any():
        empty = empty[column.values]
    return empty if empty.any() else None
