"""A source is a list of column names and a way to read some of them. A frame is the simplest."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import polars as pl

from rankgauge.columns.checks import common_length
from rankgauge.columns.convert import Column, is_instance
from rankgauge.columns.matrix import holds_lists, to_column_or_matrix
from rankgauge.columns.series import column_to_series
from rankgauge.io import batches
from rankgauge.io.batches import Loaders
from rankgauge.io.failures import within_row_limit
from rankgauge.io.file import File
from rankgauge.io.names import exact_column, require
from rankgauge.io.sizes import Size, fixed_width, size_in_memory
from rankgauge.runtime.errors import InputError


@dataclass
class Source:
    names: Sequence[str]
    as_text: Sequence[str]
    """The columns that have no type in their file."""
    take: Callable[[list[str]], dict[str, Any]]
    count_rows: Callable[[], int] | None = None
    """Counts the rows without reading them, where that is possible."""
    type_of: Callable[[str], Any] = lambda _: None
    """A column's type in Polars, or None."""
    files: Sequence[File] = ()
    read_frames: Callable[[list[str]], Iterator[pl.DataFrame]] | None = None
    """Yields some columns in frames of bounded size. A source without it is in memory."""
    read_batches: Callable[[list[str], int], "Loaders"] | None = None
    holds_lists: Callable[[str], bool] = lambda _: False
    look_further: Callable[[], bool] = lambda: False
    """Updates the names, if only a file's first lines have given them. Says whether it did."""
    rows: int = field(default=0, init=False)
    """The number of rows, once `measure` has found it."""
    kept: dict[str, Any] = field(default_factory=dict, init=False)
    """The columns that `measure` has read, which the next `read` takes."""

    def measure(self, names: list[str], fits: Callable[[Size], bool]) -> Size:
        """The size of these columns. If that takes reading them, they are kept while they fit."""
        require(names, self.names)
        widths = [fixed_width(self.type_of(name)) for name in names]
        if not self.read_frames:
            size = reduce(Size.beside, map(size_in_memory, self.take(names).values()), Size())
        elif self.count_rows and all(widths):
            size = Size(self.count_rows(), sum(filter(None, widths)))
        else:
            size, frames, fitting = Size(), list[pl.DataFrame](), True
            try:
                for frame in self.read_frames(names):
                    size.count(frame)
                    frames.append(frame)
                    if not (fitting := fitting and fits(size)):
                        frames.clear()
            except InputError:  # such as a fraction after many whole numbers
                if not self.look_further():
                    raise
                frames.clear()
                return self.measure(names, fits)
            self.kept = pl.concat(frames, how="vertical_relaxed").to_dict() if frames else {}
        self.rows = size.rows
        return size

    def read(self, names: list[str]) -> dict[str, Column]:
        require(names, self.names)
        taken, self.kept = self.kept if self.kept.keys() >= set(names) else self.take(names), {}
        # Each is let go once it is converted, so that no more than one is in memory twice.
        columns = {name: to_column_or_matrix(f"Column {name!r}", taken.pop(name)) for name in names}
        common_length(list(columns.values()))
        return columns

    def batches(self, names: list[str], most_rows: int) -> "Loaders":
        require(names, self.names)
        if self.read_batches:
            return self.read_batches(names, most_rows)
        if self.read_frames:
            return batches.of_frames(self.read_frames(names), most_rows)
        columns = {name: _as_series(column) for name, column in self.read(names).items()}
        return batches.of_frames([pl.DataFrame(columns)], most_rows)


def as_series(name: str, values: Any) -> pl.Series:
    return _as_series(to_column_or_matrix(f"Column {name!r}", values))


def _as_series(column: Column) -> pl.Series:
    series = column_to_series(column)
    if column.ordered and series.dtype == pl.String and column.categories is not None:
        return series.cast(pl.Enum(column.categories.tolist()))
    return series


def open_frame(source: Any) -> Source:
    if isinstance(source, pl.LazyFrame):
        return _open_query(source)
    present, column_at = _open_frame(source)
    return Source(
        present,
        [],
        lambda names: {name: column_at(present.index(name)) for name in names},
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
        read_frames=lambda names: of(names).collect_batches(),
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
