"""Cut the filtered rows into slices."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from rankgauge._types import Array, Slice
from rankgauge.columns.distinct import MOST_SLICES, number_rows, slice_value
from rankgauge.columns.series import column_to_series
from rankgauge.pipeline.table import Table
from rankgauge.runtime.errors import InputError


@dataclass(frozen=True)
class Breakdown:
    codes: Array
    slices: dict[int, Slice]
    """The slices by code, in the order of their values. That of rows without a value is last."""


def require_few_slices(texts: list[str], count: int) -> None:
    if count > MOST_SLICES:
        raise InputError(
            f"Slicing by {', '.join(texts)} gives {count:,} slices, over the limit of "
            f"{MOST_SLICES:,}. Cut the values into strata with a derived column."
        )


def break_down(table: Table, texts: list[str]) -> Breakdown:
    columns = [table.typed(text) for text in texts]
    codes, first_rows = number_rows(columns)
    require_few_slices(texts, len(first_rows))
    rows = first_rows.astype(np.intp)
    examples = [column.subset(rows) for column in columns]
    values = list(zip(*(_written(column_to_series(c)) for c in examples), strict=True))
    # An ordered categorical sorts by its codes.
    keys = [replace(column, categories=None) if column.ordered else column for column in examples]
    frame = pl.DataFrame({str(at): column_to_series(key) for at, key in enumerate(keys)})
    order = frame.with_row_index().fill_nan(None).sort(frame.columns, nulls_last=True)["index"]
    return Breakdown(codes, {code: tuple(zip(texts, values[code], strict=True)) for code in order})


def _written(values: pl.Series) -> list[Any]:
    if values.dtype.is_float():  # by way of text, a float32 0.1 stays 0.1
        values = values.cast(pl.String).cast(pl.Float64).fill_nan(None)
    return list(map(slice_value, values.to_list()))
