"""Measure how many bytes a source's rows take."""

from collections.abc import Mapping, Sized
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from rankgauge.columns.convert import fits_numpy
from rankgauge.dataflow.chunks import POINTER_BYTES, bytes_of

_WINDOW_BYTES, _FEW_ROWS = 1 << 24, 1_000
_SAMPLES, _SAMPLES_PER_STRETCH, _LEAST_STEP = 128, 8, 64


@dataclass
class Size:
    rows: int = 0
    mean: float = 0
    """The mean bytes of a row."""
    widest: float = 0
    """The mean bytes of a row in the stretch of the source where rows are widest."""
    largest_column: float = 0
    """The mean bytes of a value in the widest column, where it is widest."""
    _window: tuple[int, int] = (0, 0)

    def count(self, frame: pl.DataFrame) -> None:
        """Adds the source's next rows. A stretch is long, so that one large value sets no size."""
        sizes = list(map(bytes_of, frame))
        size, largest = sum(sizes), max(sizes, default=0) / max(len(frame), _FEW_ROWS)
        self.largest_column = max(self.largest_column, largest)
        self.rows += len(frame)
        self.mean += (size - self.mean * len(frame)) / max(self.rows, 1)
        rows, size = self._window = self._window[0] + len(frame), self._window[1] + size
        if size > _WINDOW_BYTES:
            self.widest, self._window = max(self.widest, size / rows), (0, 0)

    def beside(self, other: "Size") -> "Size":
        """The size of a table with the columns of both."""
        widest = max(self.widest, self.mean) + max(other.widest, other.mean)
        largest = max(self.largest_column, other.largest_column)
        return Size(max(self.rows, other.rows), self.mean + other.mean, widest, largest)


def fixed_width(kind: Any) -> int | None:
    """The bytes of each value of a Polars or NumPy type, or None if they vary."""
    if isinstance(kind, pl.DataType):
        if isinstance(kind, pl.Array):
            return (width := fixed_width(kind.inner)) and kind.size * width
        if not (kind.is_numeric() or kind.is_temporal() or kind == pl.Boolean):
            return None
        empty = pl.Series(dtype=kind).to_physical()
        return empty.to_numpy().itemsize if fits_numpy(empty.dtype) else 16
    return getattr(kind, "itemsize", 8) if getattr(kind, "kind", "O") in "biufmM" else None


def size_in_memory(column: Any) -> Size:
    """The size of any library's column, from evenly spaced values where its type does not tell."""
    rows = _length(column)
    if width := fixed_width(getattr(column, "dtype", None)):
        return Size(rows, width * int(np.prod(getattr(column, "shape", ())[1:])))
    if not rows or isinstance(column, Mapping) or not hasattr(column, "__getitem__"):
        return Size(rows)  # reading it will say what is wrong
    cells = getattr(column, "iloc", column)
    step = max(rows // _SAMPLES, _LEAST_STEP)
    sizes = [_bytes_of_value(cells[at]) for at in range(0, rows, step)]
    stretches = np.array_split(sizes, max(len(sizes) // _SAMPLES_PER_STRETCH, 1))
    widest = max(map(np.mean, stretches))
    return Size(rows, float(np.mean(sizes)), widest, widest)


def _bytes_of_value(value: Any) -> int:
    value = value.as_py() if hasattr(value, "as_py") else value
    return POINTER_BYTES + _length(value) * (1 if isinstance(value, str | bytes) else 8)


def _length(value: Any) -> int:
    return len(value) if isinstance(value, Sized) and getattr(value, "ndim", None) != 0 else 0
