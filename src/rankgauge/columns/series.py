"""Convert columns back to Polars, for expressions and for tables in a report."""

import numpy as np
import polars as pl

from rankgauge._types import Array
from rankgauge.columns.convert import Column
from rankgauge.columns.numbers import is_null

_NOT_ONE_TYPE = (TypeError, ValueError, OverflowError, pl.exceptions.PolarsError)


def column_to_series(column: Column) -> pl.Series:
    if column.categories is None:
        series = to_series(column.values)
    else:
        series = to_series(column.categories).gather(np.maximum(column.values, 0))
    if column.nulls is not None:
        series = pl.select(pl.when(pl.Series(~column.nulls)).then(series)).to_series().alias("")
    return series.reshape((-1, column.width)) if column.width else series


def to_series(values: Array | pl.Series) -> pl.Series:
    """The values as a Polars series, in which distinct values stay distinct."""
    if isinstance(values, pl.Series):
        return values
    if values.dtype.kind in "biuf":
        return pl.Series(values)
    if values.dtype.kind in "mM":
        unit = np.datetime_data(values.dtype)[0]
        if unit not in ("ns", "us", "ms"):
            is_date = values.dtype.kind == "M" and unit in "DWMY"
            values = values.astype(f"{values.dtype.kind}8[{'D' if is_date else 'ms'}]")
        return pl.Series(values)
    items = [item if type(item) is str or not is_null(item) else None for item in values.tolist()]
    kinds = set(map(type, items)) - {type(None)}
    if kinds == {int, float} or (len(kinds) <= 1 and tuple not in kinds):
        try:
            series = pl.Series(items, dtype=pl.Float64 if float in kinds else None)
        except _NOT_ONE_TYPE:
            pass
        else:
            if series.dtype != pl.Object and (len(kinds) == 1 or series.to_list() == items):
                return series
    write = str if len(kinds) == 1 else repr  # which keeps 1 and "1" apart
    return pl.Series([None if item is None else write(item) for item in items], dtype=pl.String)
