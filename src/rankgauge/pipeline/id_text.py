"""Ids in a text file, where a column of numbers may spell one id in several ways."""

from dataclasses import dataclass

import polars as pl

from rankgauge.columns.text_ids import cast_on_all_cores
from rankgauge.io.text import NULL_WORDS

NO_ID = [*filter(None, NULL_WORDS), "nan"]
"""The words that mean null in a column of numeric ids, in lower case."""
WHOLE_FLOAT = r"^-?((0|[1-9]\d{0,14})\.0+|\d(\.\d+[eE]\+?|[eE]\+)(0?\d|10))$"
"""A float's spelling of a whole number. Larger ones stay, to be refused as rounded."""
_NUMBER = r"^-?\d+(\.\d+([eE][+-]?\d+)?|[eE][+-]\d+)?$"
_PROBED_ROWS = 100


class UnsettledIds(Exception):
    """A batch cannot read the named column's ids until it knows the whole log's `IdText`."""


@dataclass(frozen=True)
class IdText:
    """A summary of what a column of ids holds, besides words for null."""

    numbers: bool = False
    words: bool = False

    @classmethod
    def of(cls, written: pl.Series) -> "IdText":
        distinct = written.drop_nulls().unique()
        present = distinct.filter(~distinct.str.to_lowercase().is_in(["", *NO_ID]))
        is_number = present.str.contains(_NUMBER)
        return cls(is_number.any(), not is_number.all())

    def __add__(self, other: "IdText") -> "IdText":
        return IdText(self.numbers or other.numbers, self.words or other.words)

    @property
    def is_numeric(self) -> bool:
        return self.numbers and not self.words


def respelt(written: pl.Series) -> pl.Series | None:
    """The ids with 1.0 as 1 and NULL as null; None if they are words, or that changes nothing."""
    first = written.head(_PROBED_ROWS)
    if first.cast(pl.Int128, strict=False).null_count() > first.null_count():
        if IdText.of(first).words:
            return None
    elif cast_on_all_cores(written, pl.UInt64).null_count() == written.null_count():
        return None
    distinct = written.drop_nulls().unique()
    floats = distinct.filter(distinct.str.contains(WHOLE_FLOAT))
    floats = floats.filter(floats.cast(pl.Float64) % 1 == 0)
    nulls = distinct.filter(distinct.str.to_lowercase().is_in(NO_ID))
    if not (len(floats) or len(nulls)) or IdText.of(distinct).words:
        return None
    integers = floats.cast(pl.Float64).cast(pl.Int64).cast(pl.String)
    return written.replace(pl.concat([floats, nulls]), integers.extend_constant(None, len(nulls)))
