"""A source is a list of column names and a way to read some of them. A frame is the simplest."""

from collections.abc import Callable, Mapping, Sequence, Sized
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl

from rankgauge.columns.checks import common_length
from rankgauge.columns.convert import Column, fits_numpy, is_instance
from rankgauge.columns.matrix import holds_lists, to_column_or_matrix
from rankgauge.columns.series import column_to_series
from rankgauge.io import batches
from rankgauge.io.batches import Loaders
from rankgauge.io.failures import within_row_limit
from rankgauge.io.files.paths import File
from rankgauge.io.names import exact_column, require
from rankgauge.runtime.errors import InputError

_TEXT_BYTES = 40  # of a value that is no number, on average


@dataclass(frozen=True)
class Source:
    names: Sequence[str]
    as_text: Sequence[str]
    """The columns that have no type in their file."""
    take: Callable[[list[str]], dict[str, Any]]
    count_rows: Callable[[], int]
    type_of: Callable[[str], Any]
    """A column's type in Polars or NumPy, or None. A frame may have too many to list them all."""
    files: Sequence[File] = ()
    read_batches: Callable[[list[str], int], "Loaders"] | None = None
    """Without it, the source is in memory."""
    rows_are_exact: bool = True
    holds_lists: Callable[[str], bool] = lambda _: False
    look_further: Callable[[], bool] = lambda: False
    """Updates the names, if only a file's first lines have given them. Says whether it did."""

    @cached_property
    def rows(self) -> int:
        return self.count_rows()

    def row_bytes(self, names: list[str]) -> int:
        return sum(_width(self.type_of(name)) for name in names)

    def read(self, names: list[str]) -> dict[str, Column]:
        require(names, self.names)
        taken = self.take(names)
        # Each is let go once it is converted, so that no more than one is in memory twice.
        columns = {name: to_column_or_matrix(f"Column {name!r}", taken.pop(name)) for name in names}
        common_length(list(columns.values()))
        return columns

    def batches(self, names: list[str], most_rows: int) -> "Loaders":
        require(names, self.names)
        if self.read_batches:
            return self.read_batches(names, most_rows)
        columns = {name: _as_series(column) for name, column in self.read(names).items()}
        return batches.of_frames(pl.DataFrame(columns).iter_slices(most_rows), most_rows)


def as_series(name: str, values: Any) -> pl.Series:
    return _as_series(to_column_or_matrix(f"Column {name!r}", values))


def _as_series(column: Column) -> pl.Series:
    series = column_to_series(column)
    if column.ordered and series.dtype == pl.String and column.categories is not None:
        return series.cast(pl.Enum(column.categories.tolist()))
    return series


def _width(kind: Any) -> int:
    if isinstance(kind, pl.DataType):
        if isinstance(kind, pl.Array | pl.List):
            return getattr(kind, "size", 8) * _width(kind.inner)
        empty = pl.Series(dtype=kind).to_physical()
        kind = empty.to_numpy().dtype if fits_numpy(empty.dtype) else None
    return int(kind.itemsize) if getattr(kind, "kind", "O") in "biufmM" else _TEXT_BYTES


def open_frame(source: Any) -> Source:
    if isinstance(source, pl.LazyFrame):
        return _open_query(source)
    present, column_at = _open_frame(source)
    return Source(
        present,
        [],
        lambda names: {name: column_at(present.index(name)) for name in names},
        lambda: (
            max(
                (len(c) for at in range(len(present)) if isinstance(c := column_at(at), Sized)),
                default=0,
            )
            if isinstance(source, Mapping)
            else len(source)
        ),
        lambda name: (
            getattr(column_at(present.index(name)), "dtype", None) if name in present else None
        ),
        rows_are_exact=False,
        holds_lists=lambda name: holds_lists(column_at(present.index(name))),
    )


def _open_query(query: pl.LazyFrame) -> Source:
    def of(names: list[str]) -> pl.LazyFrame:
        return query.select(map(exact_column, names))

    def count_rows() -> int:
        with within_row_limit("Pass the paths of the lazy frame's files"):
            return int(query.select(pl.len()).collect().item())

    schema = query.collect_schema()
    return Source(
        schema.names(),
        [],
        lambda names: of(names).collect().to_dict(),
        count_rows,
        schema.get,
        read_batches=lambda names, most: batches.of_frames(
            of(names).collect_batches(chunk_size=most), most
        ),
        holds_lists=lambda name: isinstance(schema[name], pl.List | pl.Array),
    )


def _open_frame(frame: Any) -> tuple[list[str], Callable[[int], Any]]:
    if isinstance(frame, pl.DataFrame):
        return frame.columns, frame.to_series
    if is_instance(frame, "pandas", "DataFrame"):
        return list(map(str, frame.columns)), lambda at: frame.iloc[:, at]
    if is_instance(frame, "pyarrow", "Table", "RecordBatch"):
        return frame.schema.names, frame.column
    if isinstance(frame, Mapping):
        return list(map(str, frame)), list(frame.values()).__getitem__
    raise InputError(
        "The source must be a path, a glob, a URL, a list of them, a pandas, Polars or Arrow "
        f"frame, or a dict of columns, not {type(frame).__name__}."
    )
