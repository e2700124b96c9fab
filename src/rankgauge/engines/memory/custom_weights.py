"""The caller's own weight for each group, from a mapping or from a column."""

import math
from collections.abc import Mapping
from datetime import date, datetime
from numbers import Real
from typing import Any

import numpy as np

from rankgauge._types import Array
from rankgauge.columns.rows import Rows
from rankgauge.engines.memory.partitions import Partition
from rankgauge.runtime.errors import InputError


def from_column(rows: Rows, partition: Partition, arranged: Array) -> Array:
    bounds, example_rows = partition.bounds, partition.example_rows
    assert example_rows is not None
    lowest = np.minimum.reduceat(arranged, bounds[:-1:2])
    varying = lowest < np.maximum.reduceat(arranged, bounds[:-1:2])
    if varying.any():
        raise InputError(
            f"The group weight differs between the rows of group "
            f"{_ids(rows, example_rows[varying][:1])[0]!r}. Give all of a group's rows the same "
            "value, or use the column as the row weight."
        )
    return lowest


def from_mapping(rows: Rows, partition: Partition, weight_of: Mapping[Any, float]) -> Array:
    assert partition.example_rows is not None
    return np.array([weight_of.get(id_, math.nan) for id_ in _ids(rows, partition.example_rows)])


def lacking(rows: Rows, example_row: int) -> InputError:
    return InputError(
        f"Group {_ids(rows, np.array([example_row]))[0]!r} has no weight. Every group that counts "
        "needs one; weight 0 leaves a group out."
    )


def check_mapping(weighting: Any) -> dict[Any, float]:
    checked = {}
    for id_, weight in weighting.items():
        if not isinstance(weight, float | int | Real) or not 0 <= float(weight) < math.inf:
            raise InputError(
                f"The weight of group {id_!r} must be a finite number >= 0, not {weight!r}."
            )
        checked[_plain(id_)] = float(weight)
    return checked


def _plain(id_: Any) -> Any:
    """One spelling for each date, since NumPy, pandas and `datetime` hash them differently."""
    if isinstance(id_, str | int):
        return id_
    if isinstance(id_, tuple):
        return tuple(map(_plain, id_))
    if isinstance(id_, date | np.datetime64) and getattr(id_, "tzinfo", None) is None:
        exact = id_.to_datetime64() if hasattr(id_, "to_datetime64") else np.datetime64(id_)
        microseconds = exact.astype("datetime64[us]")
        return microseconds.astype(datetime) if microseconds == exact else str(exact)
    return id_


def _ids(rows: Rows, example_rows: Array) -> list[Any]:
    columns = []
    for values in rows.ids_at(example_rows):
        native = isinstance(values, np.ndarray) and values.dtype.kind in "biufUS"
        columns.append(values.tolist() if native else list(map(_plain, values)))
    return columns[0] if len(columns) == 1 else list(zip(*columns, strict=True))
