"""The distinct values of columns in which a missing value is a value of its own."""

import datetime as dt
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from rankgauge._types import Array
from rankgauge.columns.convert import Column
from rankgauge.columns.keys import group_keys
from rankgauge.kernels.distinct import factorize

MOST_SLICES = 10_000


def slice_value(value: Any) -> str | int | float | bool | None:
    """A slice's value in a type that JSON can hold."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, dt.date | dt.time):
        return value.isoformat()
    if value is None or isinstance(value, str | int):
        return value
    return value if isinstance(value, float) and math.isfinite(value) else str(value)


def number_rows(columns: Sequence[Column]) -> tuple[Array, Array]:
    """Dense codes, equal for rows that are equal in all columns, and each code's first row."""
    keys, gaps = group_keys(columns)
    if gaps:
        plain = []
        for column in columns:
            keys, gaps = group_keys([column])
            for _, missing in gaps:
                keys = np.where(missing, keys.dtype.type(0), keys)
                plain.append(Column(column.name, missing))
            plain.append(Column(column.name, keys))
        keys = group_keys(plain)[0]
    return factorize(keys)
