"""Operations that NumPy and torch spell differently, so that a formula is written once."""

import sys
from typing import Any

import numpy as np

from rankgauge._types import Array


def library_of(values: Array) -> Any:
    return np if isinstance(values, np.ndarray) else sys.modules["torch"]


def as_float64(values: Any) -> Array:
    """A float64 copy of an array or a tensor."""
    if isinstance(values, np.ndarray):
        return values.astype(np.float64)
    return values.to(library_of(values).float64, copy=True)  # type: ignore[no-any-return]


def one_of_each_row(matrix: Any, columns: Any) -> Array:
    """Each row's entry in its given column, as a matrix of one column."""
    if isinstance(matrix, np.ndarray):
        return np.take_along_axis(matrix, columns.astype(np.intp)[:, None], axis=1)
    return matrix.gather(1, columns.long()[:, None])  # type: ignore[no-any-return]
