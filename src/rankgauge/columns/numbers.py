"""Convert labels, scores and weights to the numbers that the kernels take."""

from __future__ import annotations

__lazy_modules__ = ["polars"]

import math
import numbers
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
import polars as pl

from rankgauge._types import Array
from rankgauge.columns.convert import Column, is_instance
from rankgauge.kernels.pointwise import extremes_of
from rankgauge.runtime.errors import InputError, counted
from rankgauge.runtime.threads import in_long_blocks

_DIGITS_IN_A_FLOAT = 15
_MOST_VALUES_SHOWN = 5
_FEWEST_FOR_ONE_PASS = 100_000  # fewer values stay in the cache for a second


@dataclass(slots=True)
class Numbers:
    source: Column
    values: Array
    missing: Array | None
    """A mask of the rows with a null or NaN; None if there are none."""
    ranked: bool = False
    """Whether the values are only the ranks of the source's."""
    ends: Array | None = None
    """The lowest and the highest value, once they are known."""

    def unless_missing(self, marked: Array) -> Array:
        """The mask without the missing rows, whose values are only placeholders."""
        return marked if self.missing is None else marked & ~self.missing

    def subset(self, rows: Array) -> Numbers:
        source = self.source.subset(rows)
        same = self.values is self.source.values
        values = np.asarray(source.values) if same else self.values[self.source.entries(rows)]
        missing = None if self.missing is None else self.missing[rows]
        return Numbers(source, values, missing if np.any(missing) else None, self.ranked)


def is_null(item: Any) -> bool:
    if isinstance(item, tuple):
        return any(map(is_null, item))
    if getattr(item, "ndim", 0):
        return False
    return item is None or is_instance(item, "pandas.api.typing", "NAType") or bool(item != item)


def either(first: Array | None, second: Array | None) -> Array | None:
    if first is None or second is None:
        return second if first is None else first
    return first | second


def ends_of(values: Array) -> Array:
    """The lowest and the highest value. Both are NaN if any is."""

    def of(some: Array) -> Array:
        if some.dtype.char in "fd" and len(some) > _FEWEST_FOR_ONE_PASS:
            return extremes_of(some)
        return np.array([np.minimum.reduce(some), np.maximum.reduce(some)])

    found = in_long_blocks(of, values)
    if len(values) <= _FEWEST_FOR_ONE_PASS:
        return found[0]
    return np.array([np.min(found), np.max(found)])


def find_nans(values: Array) -> tuple[Array | None, Array | None]:
    """The mask of NaNs if there are any, and otherwise the floats' lowest and highest value."""
    if values.dtype.kind != "f" or not len(values):
        return None, None
    ends = ends_of(values)
    return (np.isnan(values), None) if math.isnan(ends[0]) else (None, ends)


def to_numbers(column: Column, *, keep_order: bool = False) -> Numbers:
    """The column as numbers. With `keep_order`, those too precise for floats become ranks."""
    values, nulls, ranked = column.values, column.nulls, False
    if not isinstance(values, np.ndarray):
        values, ranked = _from_polars(column.name, values, keep_order)
    elif column.categories is not None:
        values = column.categories[values]
    if values.dtype.char in "Og":
        values, object_nulls, ranked = _from_objects(column.name, values, keep_order)
        nulls = either(nulls, object_nulls)
    if values.dtype.kind not in "biuf":
        raise _not_numbers(column.name, "text" if values.dtype.kind in "UST" else values.dtype)
    nans, ends = find_nans(values)
    if (missing := either(nulls, nans)) is not None:
        missing = _by_row(missing, column.width)
    return Numbers(column, values, missing, ranked, ends)


def _not_numbers(name: str, found: object) -> InputError:
    return InputError(f"{name} must hold numbers, but holds {found}. Convert it to numbers.")


def _from_polars(name: str, series: pl.Series, keep_order: bool) -> tuple[Array, bool]:
    if not series.dtype.is_numeric():
        raise _not_numbers(name, "text" if series.dtype == pl.String else series.dtype)
    digits = getattr(series.dtype, "precision", None) or math.inf
    ranked = keep_order and digits > _DIGITS_IN_A_FLOAT
    return (series.rank("dense") if ranked else series).cast(pl.Float64).to_numpy(), ranked


def _from_objects(name: str, items: Array, keep_order: bool) -> tuple[Array, Array | None, bool]:
    nulls = np.fromiter(map(is_null, items), bool, len(items))
    plain = [item.item() if isinstance(item, np.generic) else item for item in items[~nulls]]
    for item in plain:
        if not isinstance(item, numbers.Real | Decimal):
            raise _not_numbers(name, "lists" if np.ndim(item) else f"{item!r}")
    values = np.zeros(len(items))
    ranked = keep_order and any(abs(item) > 1e308 or float(item) != item for item in plain)
    if ranked:
        values[~nulls] = np.unique(np.array(plain, object), return_inverse=True)[1]
    else:
        values[~nulls] = [
            math.inf * (1 if x > 0 else -1) if abs(x) > 1.79e308 else x for x in plain
        ]
    return values, nulls if nulls.any() else None, ranked


def bad_values(column: Column, rule: str, values: Array, bad: Array, fix: str) -> InputError:
    """The error for the entries of `values` that `bad` marks as breaking the rule."""
    found = np.unique(values[bad])
    shown = ", ".join(map(str, found[:_MOST_VALUES_SHOWN]))
    if len(found) > _MOST_VALUES_SHOWN:
        shown += ", ..."
    where = located(_by_row(bad, column.width), column)
    return InputError(f"{column.name} must be {rule}, but holds {shown} {where}. {fix}")


def _by_row(marked: Array, width: int) -> Array:
    return np.asarray(marked.reshape(-1, width).any(axis=1)) if width else marked


def located(marked: Array, column: Column) -> str:
    rows = np.flatnonzero(marked) if column.origin is None else column.origin[marked]
    if column.rows_per_list:
        rows = np.unique(rows // column.rows_per_list)
    if column.first_row is None:
        return f"in {counted(len(rows), 'row')}"
    first = column.first_row + int(rows[0])
    return f"in {counted(len(rows), 'row')}, first at row {first} (counting from 0)"
