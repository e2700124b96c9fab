"""The types of columns that came as text."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from rankgauge.columns.convert import LARGEST_EXACT_FLOAT, Column
from rankgauge.columns.numbers import located
from rankgauge.columns.series import column_to_series
from rankgauge.columns.text_ids import cast_on_all_cores
from rankgauge.runtime.errors import InputError

_LEADING_ZERO = r"^[+-]?0\d"  # such as in "007", which is an id and not the number 7
_PROBED_ROWS = 1_000
_BOOLEANS = {"true": 1.0, "false": 0.0}
NULL_WORDS = ["", "na", "n/a", "#n/a", "<na>", "null", "none", "\\n"]
"""The words that mean null among numbers and times, in lower case."""


def parse_numbers(column: Column) -> pl.Series:
    written = column_to_series(column).cast(pl.String)
    numbers, unread = _to_numbers(written)
    if unread.any():
        raise InputError(
            f"{column.name} must hold numbers, but holds text such as "
            f"{written.filter(unread)[0][:40]!r} {located(unread.to_numpy(), column)}. Write "
            "numbers with a decimal point and without units or thousands separators."
        )
    return numbers


@dataclass(frozen=True)
class Types:
    """The types that the batches of a text column have. Those of two batches add up."""

    found: frozenset[Any]

    @classmethod
    def of(cls, written: pl.Series) -> "Types":
        numbers, unread = _to_numbers(written.head(_PROBED_ROWS))
        if numbers.null_count() == len(numbers) and not unread.any():
            numbers, unread = _to_numbers(written)
            if numbers.null_count() == len(numbers) and not unread.any():
                return cls(frozenset())
        return cls(frozenset([infer_type(Column("", written)).dtype]))

    def __add__(self, other: "Types") -> "Types":
        return Types(self.found | other.found)

    @property
    def common(self) -> Any:
        if not self.found or pl.String in self.found:
            return pl.String
        if len(self.found) == 1:
            return next(iter(self.found))
        return pl.Int128 if self.found == {pl.Int64, pl.Int128} else pl.Float64


def infer_type(column: Column, known: Any = None) -> pl.Series:
    """The column as booleans or numbers if every value is one, or else as text."""
    text = column_to_series(column).cast(pl.String).str.strip_chars()
    if known is not None:
        if known in (pl.String, pl.Int64):
            return text.cast(known, strict=False)
        return _to_numbers(text)[0].cast(known)
    if _to_numbers(text.head(_PROBED_ROWS))[1].any() or text.str.contains(_LEADING_ZERO).any():
        return text
    numbers, unread = _to_numbers(text)
    if unread.any() or numbers.null_count() == len(numbers):
        return text
    if text.filter(numbers.is_not_null()).head(_PROBED_ROWS).str.contains("(?i)^[tf]").all():
        return numbers.cast(pl.Boolean) if numbers.drop_nulls().is_in([0.0, 1.0]).all() else numbers
    integers = text.cast(pl.Int64, strict=False)
    return integers if integers.null_count() == numbers.null_count() else numbers


def _to_numbers(text: pl.Series) -> tuple[pl.Series, pl.Series]:
    """The numbers, and a mask of the values that are no numbers."""
    numbers = cast_on_all_cores(text, pl.Float64)
    if numbers.null_count() > text.null_count():
        text = text.str.strip_chars().str.to_lowercase().replace(NULL_WORDS, None)
        numbers = text.cast(pl.Float64, strict=False)
        numbers = numbers.fill_null(text.replace_strict(_BOOLEANS, default=None))
    unread = numbers.is_null() & text.is_not_null()
    ends: list[Any] = [numbers.min(), numbers.max()]
    if any(abs(end or 0) >= LARGEST_EXACT_FLOAT for end in ends):
        integers = text.str.replace(r"\.0+$", "").cast(pl.Int128, strict=False)
        if integers.null_count() == numbers.fill_nan(None).null_count():
            return integers, unread
    return numbers, unread
