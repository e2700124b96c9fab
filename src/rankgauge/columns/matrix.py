"""Convert input with several values in each row: class scores, ranked lists or codes."""

from __future__ import annotations

__lazy_modules__ = ["polars"]

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from rankgauge._types import Array
from rankgauge.columns.convert import Column, is_instance, may_be_rounded, to_column
from rankgauge.columns.numbers import is_null
from rankgauge.runtime.errors import InputError


def to_column_or_matrix(name: str, data: Any) -> Column:
    """A column, with a width if the data is a matrix. A shape of (n, 1) counts as a column."""
    column = _to_matrix(name, data) if holds_lists(data) else to_column(name, data)
    return replace(column, width=0) if column.width == 1 else column


def _to_matrix(name: str, data: Any) -> Column:
    """The values row after row, with the number in each row as the column's width."""
    if is_instance(data, "polars", "DataFrame") or is_instance(data, "pandas", "DataFrame"):
        data = _from_frame(data)
    elif hasattr(data, "toarray"):  # SciPy's sparse matrices
        data = data.toarray()
    elif is_instance(data, "torch", "Tensor"):
        data = data.to_dense()  # a sparse one cannot be reshaped
    shape: tuple[int, ...] = getattr(data, "shape", ())
    if len(shape) == 2 and hasattr(data, "reshape"):
        flat = np.asarray(data).ravel() if isinstance(data, np.matrix) else data.reshape(-1)
        return replace(to_column(name, flat), width=shape[1])
    if len(shape) > 1:
        raise InputError(f"{name} has shape {tuple(shape)}, but needs one or two dimensions.")
    if is_instance(data, "pyarrow", "Array", "ChunkedArray"):
        data = pl.Series(data)
    if is_instance(data, "polars", "Series"):
        return _from_polars(name, data.alias(""))
    rows = list(data)
    width = _common_width(name, np.array([len(r) if _is_list(r) else -1 for r in rows]))
    filled: list[Any] = [row if _is_list(row) else [None] * width for row in rows]
    if all(isinstance(row, np.ndarray) for row in filled):
        return replace(to_column(name, np.concatenate(filled)), width=width)
    return replace(to_column(name, [value for row in filled for value in row]), width=width)


def _from_frame(frame: Any) -> Any:
    matrix = frame.to_numpy()
    if matrix.dtype.kind == "f" and may_be_rounded(matrix):  # integers became floats on the way
        return frame.rows() if hasattr(frame, "rows") else frame.astype(object).to_numpy()
    return matrix


def _is_list(item: Any) -> bool:
    return isinstance(item, list | tuple) or getattr(item, "ndim", 0) > 0


def holds_lists(data: Any) -> bool:
    if len(shape := getattr(data, "shape", ())) > 1:
        return bool(shape[1:] != (1,))
    if is_instance(data, "polars", "Series"):
        return hasattr(data.dtype, "inner")
    if is_instance(data, "pyarrow", "Array", "ChunkedArray"):
        return hasattr(data.type, "value_field")
    dtype = getattr(data, "dtype", None)
    if hasattr(getattr(dtype, "pyarrow_dtype", None), "value_field"):
        return True
    if isinstance(data, list | tuple) or (isinstance(dtype, np.dtype) and dtype.kind == "O"):
        return _is_list(next((item for item in data if not is_null(item)), None))
    return False


def _from_polars(name: str, series: pl.Series) -> Column:
    if isinstance(series.dtype, pl.List):
        width = _common_width(name, series.list.len().cast(pl.Int64).fill_null(-1).to_numpy())
        series = series.list.to_array(width)
    width = series.dtype.size  # type: ignore[attr-defined]
    if series.null_count():
        series = series.fill_null(pl.Series([[None] * width], dtype=series.dtype))
    return replace(to_column(name, series.arr.explode()), width=width)


def _common_width(name: str, lengths: Array) -> int:
    """The length that all rows share. In `lengths`, -1 stands for a null row."""
    present = lengths[lengths >= 0]
    width = int(present[0]) if len(present) else 1
    uneven = (lengths >= 0) & (lengths != width)
    if uneven.any():
        row = int(uneven.argmax())
        raise InputError(
            f"{name} has {width} values in its first row but {lengths[row]} in row {row} "
            "(counting from 0). Give each row the same number."
        )
    if not width:
        raise InputError(f"{name} has no values in its rows. Check what produced the input.")
    return width
