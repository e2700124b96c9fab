"""A chunk is some rows, as NumPy arrays or Polars series by name. Summaries of chunks add up."""

import pickle
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from rankgauge._types import Array
from rankgauge.columns.convert import Column, fits_numpy, to_column
from rankgauge.columns.distinct import number_rows
from rankgauge.columns.series import column_to_series
from rankgauge.kernels import buckets
from rankgauge.kernels.distinct import hash_rows, partition_keys
from rankgauge.kernels.jit import read_only
from rankgauge.runtime.errors import InputError

type Chunk = dict[str, Any]

POINTER_BYTES = 16
"""The bytes that a text or a list takes besides its content."""
MOST_CODES = 1 << 15  # of `buckets.by_code`


def length(chunk: Chunk) -> int:
    return len(next(iter(chunk.values())))


def take(chunk: Chunk, rows: Array | slice) -> Chunk:
    return {name: column[rows] for name, column in chunk.items()}


def copied(chunk: Chunk, rows: Array) -> Chunk:
    """`take` for rows that outlive their chunk: taken text keeps all the chunk's text alive."""
    return dict(pickle.loads(pickle.dumps(take(chunk, rows))))


def bytes_in(chunk: Chunk) -> int:
    return sum(c.nbytes if isinstance(c, np.ndarray) else bytes_of(c) for c in chunk.values())


def bytes_of(column: pl.Series) -> int:
    """The bytes of a column with each repeat of a dictionary's text, as spill files hold them."""
    if column.dtype in (pl.Categorical, pl.Enum):
        column = column.cast(pl.String)
    return int(column.estimated_size()) + POINTER_BYTES * len(column) * (column.dtype == pl.String)


def only(chunk: Chunk, names: Sequence[str]) -> Chunk:
    return {name: chunk[name] for name in names if name in chunk}


def concatenate(chunks: Sequence[Chunk]) -> Chunk:
    def joined(pieces: list[Any]) -> Any:
        if isinstance(pieces[0], np.ndarray):
            if len(widths := {piece.shape[1:] for piece in pieces}) > 1:
                found = " and ".join(str(shape[0] if shape else 1) for shape in sorted(widths))
                raise InputError(f"Rows have {found} scores. Give each row the same number.")
            return np.concatenate(pieces)
        frames = [piece.alias("").to_frame() for piece in pieces]
        return pl.concat(frames, how="vertical_relaxed", rechunk=True).to_series()

    return chunks[0] if len(chunks) == 1 else {n: joined([c[n] for c in chunks]) for n in chunks[0]}


def portable(ids: Column) -> Array | pl.Series:
    """The ids in a form that means the same in every chunk, as codes do not."""
    values = ids.values
    if isinstance(values, np.ndarray) and values.dtype.kind in "biuf" and ids.categories is None:
        return values
    series = column_to_series(ids)
    series = series.cast(pl.String) if series.dtype in (pl.Categorical, pl.Enum) else series
    return series.to_numpy() if fits_numpy(series.dtype) else series


def columns_of(chunk: Chunk, names: Sequence[str]) -> list[Column]:
    return [to_column(name, chunk[name]) for name in names]


def numbered(chunk: Chunk, names: Sequence[str]) -> tuple[Array, Array]:
    """Dense codes for the distinct rows of these columns, and each code's first row."""
    return number_rows(columns_of(chunk, names))


def cut(chunk: Chunk, codes: Array) -> dict[int, Chunk]:
    """The rows of each code that occurs, in their order."""
    lowest, highest = int(codes.min()), int(codes.max())
    if lowest == highest:
        return {lowest: chunk}
    moved: Chunk = {}
    if highest < MOST_CODES:
        layout = buckets.by_code(codes, highest + 1)
        plain = [n for n, c in chunk.items() if isinstance(c, np.ndarray) and c.ndim == 1]
        moved = dict(zip(plain, layout.scatter([chunk[name] for name in plain]), strict=True))
        order = layout.scatter([np.arange(len(codes))])[0] if len(plain) < len(chunk) else None
        spans = dict(enumerate(layout.spans()))
    else:
        order = codes.argsort(kind="stable")
        present, starts = np.unique(codes[order], return_index=True)
        stretches = (slice(*ends) for ends in pairwise([*starts.tolist(), len(codes)]))
        spans = dict(zip(present.tolist(), stretches, strict=True))
    moved = {name: moved[name] if name in moved else c[order] for name, c in chunk.items()}
    return {code: take(moved, span) for code, span in spans.items() if span.stop > span.start}


def by_hash(chunk: Chunk, names: Sequence[str], count: int, salt: int = 0) -> dict[int, Chunk]:
    """The rows by partition. Those equal in these columns get the same one in every chunk."""
    if count == 1:
        return {0: chunk}
    words = [_words(chunk[name]) for name in names]
    keys = words[0]
    if len(words) > 1 or keys.ndim > 1:
        keys = np.empty(len(keys), np.uint64)
        hash_rows(read_only(np.column_stack(words)), keys)
    destinations = np.empty(len(keys), np.uint32)
    partition_keys(read_only(keys), np.uint64(salt), np.uint64(count), destinations)
    return cut(chunk, destinations)


def added_up(chunk: Chunk, sums: Sequence[str]) -> Chunk:
    """One row for those that are equal in all other columns."""
    codes, firsts = numbered(chunk, [name for name in chunk if name not in sums])
    return take(chunk, firsts) | {name: np.bincount(codes, chunk[name]) for name in sums}


def _words(values: Array | pl.Series) -> Array:
    if isinstance(values, pl.Series):
        if not fits_numpy(values.dtype):
            text = values.dtype in (pl.Categorical, pl.Enum)
            return (values.cast(pl.String) if text else values).hash().to_numpy()
        values = values.fill_null(strategy="zero").to_numpy()
    if values.dtype.kind == "f":
        return np.nan_to_num(values + np.float64(0)).view(np.uint64)  # -0.0 + 0 is 0.0
    return values.astype(np.int64, copy=False).view(np.uint64)


def merged(first: Any, second: Any) -> Any:
    """The sum of two summaries. Dicts and tuples add up entry by entry, and None is nothing."""
    if first is None or second is None:
        return second if first is None else first
    if isinstance(first, dict):
        for key, value in second.items():
            first[key] = merged(first.get(key), value)
        return first
    if type(first) is tuple:
        return tuple(map(merged, first, second))
    with np.errstate(invalid="ignore"):  # sums of scores may be infinite
        return first + second


@dataclass(frozen=True, slots=True)
class Most:
    value: Any

    def __add__(self, other: "Most") -> "Most":
        return self if self.value >= other.value else other


@dataclass(frozen=True, slots=True)
class Least:
    value: Any

    def __add__(self, other: "Least") -> "Least":
        return self if self.value <= other.value else other


@dataclass(frozen=True)
class Sample:
    """A random sample of rows. It only steers how rows are shuffled, and never changes a value."""

    rows: Chunk
    priorities: Array
    size: int

    @classmethod
    def of(cls, chunk: Chunk, size: int) -> "Sample":
        count = length(chunk)
        chosen = np.random.default_rng(count).choice(count, min(size, count), replace=False)
        return cls(copied(chunk, chosen), (np.arange(len(chosen)) + 0.5) / count, size)

    def __add__(self, other: "Sample") -> "Sample":
        priorities = np.append(self.priorities, other.priorities)
        kept = priorities.argsort(kind="stable")[: self.size]
        rows = concatenate([self.rows, other.rows])
        return Sample(copied(rows, kept), priorities[kept], self.size)
