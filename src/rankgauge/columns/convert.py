"""Take the values out of lists and out of NumPy, pandas, Polars, Arrow and torch containers."""

from __future__ import annotations

__lazy_modules__ = ["polars"]

import sys
from collections.abc import Mapping, Set
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any

import numpy as np
import polars as pl

from rankgauge._types import Array
from rankgauge.runtime.errors import InputError
from rankgauge.runtime.threads import in_threads

LARGEST_EXACT_FLOAT = 2**53
DEVICE_TYPES = {"cuda"}
"""The device types whose tensors are evaluated in place. Others are copied to the host."""
_SMALLEST_CHUNK_ROWS = 10_000


@dataclass(slots=True)
class Column:
    """One input column, before it is checked for its role."""

    name: str
    """The column's name in messages."""
    values: Array | pl.Series
    """A NumPy array, or a Polars series for types that NumPy lacks or is slow at, such as text."""
    nulls: Array | None = None
    """A mask of the rows whose value is only a placeholder."""
    categories: Array | None = None
    """A categorical column's distinct values, in which `values` are positions."""
    ordered: bool = False
    """Whether the categories' order means something."""
    width: int = 0
    """The number of values in each row of a matrix, stored row after row; 0 for a plain column."""
    origin: Array | None = None
    """Each row's position in the caller's input, if that is not its own."""
    rows_per_list: int = 0
    """The number of rows that make up one row of the caller's matrix, or 0."""
    first_row: int | None = 0
    """Where the rows at hand start in the log; None if they are no longer in its order."""

    @property
    def rows(self) -> int:
        return len(self.values) // (self.width or 1)

    def take(self, rows: Array) -> Array | pl.Series:
        """The values in these rows, as the caller knows them."""
        taken = self.values[rows]
        return taken if self.categories is None else self.categories[taken]

    def subset(self, rows: Array) -> Column:
        entries = self.entries(rows)
        nulls = None if self.nulls is None else self.nulls[entries]
        origin = rows if self.origin is None else self.origin[rows]
        subset = replace(self, values=self.values[entries], nulls=None, origin=origin)
        return subset if nulls is None else _with_nulls(subset, nulls)

    def entries(self, rows: Array) -> Array:
        """The positions in `values` of these rows' values."""
        return np.ravel(rows[:, None] * self.width + np.arange(self.width)) if self.width else rows


def is_instance(data: object, module: str, *classes: str) -> bool:
    """`isinstance` that imports nothing: without the library loaded, there are no instances."""
    loaded = sys.modules.get(module)
    return any(isinstance(data, getattr(loaded, name, ())) for name in classes)


def is_on_device(data: Any) -> bool:
    return getattr(getattr(data, "device", None), "type", None) in DEVICE_TYPES


def to_column(name: str, data: Any) -> Column:
    if type(data) is np.ndarray:
        return _from_numpy(name, data)
    if is_instance(data, "polars", "DataFrame") and data.width == 1:
        return _from_polars(name, data.to_series())
    if is_instance(data, "pandas", "DataFrame") and data.shape[1] == 1:
        return _from_pandas(name, data.iloc[:, 0])
    if is_instance(data, "pyarrow", "Table", "RecordBatch") and data.num_columns == 1:
        return _from_arrow(name, data.column(0))
    if is_instance(data, "polars", "Series"):
        return _from_polars(name, data)
    if is_instance(data, "pandas", "Series", "Index"):
        return _from_pandas(name, data)
    if is_instance(data, "pandas.api.extensions", "ExtensionArray"):
        return _from_pandas(name, sys.modules["pandas"].Series(data))
    if is_instance(data, "pyarrow", "Array", "ChunkedArray"):
        return _from_arrow(name, data)
    if is_instance(data, "torch", "Tensor"):
        return _from_torch(name, data)
    if is_instance(data, "numpy.ma", "MaskedArray"):
        return _with_nulls(_from_numpy(name, data.data), np.ma.getmaskarray(data).ravel())
    if hasattr(data, "__array__"):
        return _from_numpy(name, np.asarray(data))
    if isinstance(data, str | bytes | Mapping | Set) or not hasattr(data, "__len__"):
        raise InputError(
            f"{name} must be a list or an array with one value for each row, "
            f"not {type(data).__name__}."
        )
    return _from_sequence(name, data)


def _with_nulls(column: Column, nulls: Array) -> Column:
    return replace(column, nulls=nulls) if nulls.any() else column


def _from_numpy(name: str, array: Array) -> Column:
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise InputError(
            f"{name} has shape {array.shape}, but needs one value for each row. Pass a single "
            "column (of class probabilities, the positive one), or, for a composite group key, "
            "a tuple of columns."
        )
    if not (array.flags.c_contiguous and array.flags.aligned and array.dtype.isnative):
        array = array.astype(array.dtype if array.dtype.isnative else array.dtype.newbyteorder())
    return Column(name, array)


def may_be_rounded(floats: Array) -> bool:
    large = np.abs(floats, dtype=np.float64) >= LARGEST_EXACT_FLOAT
    return bool((large & np.isfinite(floats)).any())


def _from_sequence(name: str, items: Any) -> Column:
    # NumPy would turn [1, "1"] into equal strings, and round integers that it mixes with floats.
    if not isinstance(next(iter(items), None), str | bytes):
        try:
            array = np.asarray(items)
        except (ValueError, RuntimeError, TypeError) as error:
            raise InputError(f"{name} needs one plain value for each row: {error}") from None
        rounded = array.dtype.kind == "f" and may_be_rounded(array)
        if array.dtype.kind not in "US" and not rounded:
            return _from_numpy(name, array)
    return _from_numpy(name, np.array(items, dtype=object))


def _from_torch(name: str, tensor: Any) -> Column:
    if tensor.is_floating_point() and tensor.element_size() < 4:
        tensor = tensor.float()  # exact, and NumPy has no bfloat16
    return _from_numpy(name, tensor.to_dense().numpy(force=True))


def _from_pandas(name: str, series: Any) -> Column:
    if isinstance(series.dtype, np.dtype):
        return _from_numpy(name, series.to_numpy())
    if is_instance(series.array, "pandas.arrays", "ArrowExtensionArray"):
        return _from_arrow(name, series.array.__arrow_array__())
    nulls = np.asarray(series.isna())
    if is_instance(series.array, "pandas.arrays", "IntegerArray", "FloatingArray", "BooleanArray"):
        values = series.to_numpy(series.dtype.numpy_dtype, na_value=0)
        return _with_nulls(_from_numpy(name, values), nulls)
    if nulls.all():
        return Column(name, np.zeros(len(nulls), np.int8), nulls)
    if getattr(series.dtype, "tz", None) is not None:
        utc = pl.Series(series.dt.tz_convert(None).dt.as_unit("ns").to_numpy())
        zone = str(series.dtype.tz).removeprefix("UTC") or "UTC"  # an offset is as in UTC+08:00
        try:
            return _from_polars(name, utc.dt.convert_time_zone(zone))
        except pl.exceptions.PolarsError:  # a zone without a name
            return _from_polars(name, utc.dt.convert_time_zone("UTC"))
    if is_instance(series.array, "pandas", "Categorical"):
        codes, categories = series.array.codes, series.array.categories
    else:
        codes, categories = series.factorize()
    column = replace(
        _from_numpy(name, codes),
        categories=np.asarray(categories),
        ordered=getattr(series.dtype, "ordered", False),
    )
    return _with_nulls(column, nulls)


def _from_arrow(name: str, array: Any) -> Column:
    import pyarrow as pa

    if pa.types.is_decimal256(array.type):  # which Polars lacks
        return _from_numpy(name, np.array(array.to_pylist(), object))
    kinds = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean)
    if not any(is_kind(array.type) for is_kind in kinds):
        return _from_polars(name, pl.Series(array))
    nulls = None
    if array.null_count:
        nulls = np.asarray(array.is_null())
        array = array.fill_null(pa.scalar(0).cast(array.type))
    return replace(_from_numpy(name, np.asarray(array)), nulls=nulls)


def fits_numpy(dtype: pl.DataType) -> bool:
    is_number = dtype.is_integer() or dtype.is_float() or dtype == pl.Boolean
    return is_number and dtype not in (pl.Int128, pl.UInt128)


def _from_polars(name: str, series: pl.Series) -> Column:
    series = series.alias("")  # its methods would take a name like `^x$` for a pattern
    dtype = series.dtype
    if dtype == pl.Object:
        return _from_sequence(name, series.to_list())
    if dtype.is_nested():
        raise InputError(f"{name} has type {dtype}, but needs one plain value for each row.")
    nulls = series.is_null().to_numpy() if series.null_count() else None
    if dtype == pl.Null:
        return Column(name, np.zeros(len(series), np.int8), nulls)
    if not fits_numpy(dtype):
        return Column(name, series, nulls)
    if nulls is not None:
        series = series.fill_null(strategy="zero")  # or integers would come back as floats
    return Column(name, _joined_chunks(series), nulls)


def _joined_chunks(series: pl.Series) -> Array:
    """`to_numpy()`, but on all cores: a column that was read from a file has many chunks."""
    if not 1 < series.n_chunks() <= len(series) // _SMALLEST_CHUNK_ROWS:
        return series.to_numpy()
    chunks = series.get_chunks()
    joined = np.empty(len(series), chunks[0].to_numpy().dtype)
    targets = np.split(joined, list(accumulate(map(len, chunks[:-1]))))
    in_threads(lambda at: np.copyto(targets[at], chunks[at].to_numpy()), range(len(chunks)))
    return joined
