"""Any source as a list of column names and a way to read some of them."""

import os
from collections.abc import Callable, Mapping, Sequence, Sized
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import polars as pl

from rankgauge.columns.checks import common_length
from rankgauge.columns.convert import fits_numpy, is_instance
from rankgauge.columns.matrix import to_column_or_matrix
from rankgauge.errors import InputError
from rankgauge.logs import batches, parquet, text
from rankgauge.logs.batches import Loaders
from rankgauge.logs.names import exact_column, require
from rankgauge.logs.paths import find_files
from rankgauge.logs.table import Table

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
    files: Sequence[Path] = ()
    read_batches: Callable[[list[str], int], "Loaders"] | None = None
    """Without it, the source is in memory."""
    rows_are_exact: bool = True

    @cached_property
    def rows(self) -> int:
        return self.count_rows()

    def row_bytes(self, names: list[str]) -> int:
        return sum(_width(self.type_of(name)) for name in names)

    def read(self, names: list[str]) -> Table:
        require(names, self.names)
        taken = self.take(names)
        # Each is let go once it is converted, so that no more than one is in memory twice.
        columns = {name: to_column_or_matrix(f"Column {name!r}", taken.pop(name)) for name in names}
        common_length(list(columns.values()))
        return Table(columns, set(self.as_text).intersection(names))

    def batches(self, names: list[str], most_rows: int) -> "Loaders":
        require(names, self.names)
        if self.read_batches:
            return self.read_batches(names, most_rows)
        return batches.of_table(self.read(names), most_rows)


def _width(kind: Any) -> int:
    if isinstance(kind, pl.DataType):
        if isinstance(kind, pl.Array | pl.List):
            return getattr(kind, "size", 8) * _width(kind.inner)
        empty = pl.Series(dtype=kind).to_physical()
        kind = empty.to_numpy().dtype if fits_numpy(empty.dtype) else None
    return int(kind.itemsize) if getattr(kind, "kind", "O") in "biufmM" else _TEXT_BYTES


def open_source(source: Any) -> Source:
    paths = [source] if isinstance(source, str | os.PathLike) else source
    if isinstance(paths, list | tuple) and all(isinstance(p, str | os.PathLike) for p in paths):
        if not paths:
            raise InputError("The list of files is empty. Check what produced it.")
        return _open_files(find_files(paths))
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
    )


def _open_query(query: pl.LazyFrame) -> Source:
    def of(names: list[str]) -> pl.LazyFrame:
        return query.select(map(exact_column, names))

    schema = query.collect_schema()
    return Source(
        schema.names(),
        [],
        lambda names: of(names).collect().to_dict(),
        lambda: query.select(pl.len()).collect().item(),
        schema.get,
        read_batches=lambda names, most: batches.of_frames(
            of(names).collect_batches(chunk_size=most), most
        ),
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
        "The source must be a path, a glob, a list of them, a pandas, Polars or Arrow frame, or "
        f"a dict of columns, not {type(frame).__name__}."
    )


def _open_files(files: list[Path]) -> Source:
    texts = [file for file in files if text.is_text(file)]
    if not texts:
        stored = parquet.column_types(files[0])
        in_paths = parquet.path_columns(files[0], stored)
        return Source(
            [*stored, *in_paths],
            in_paths,
            lambda names: parquet.read(files, names, in_paths),
            partial(parquet.row_count, files),
            stored.get,
            files,
            lambda names, most: batches.of_parquet(files, names, in_paths, most),
        )
    if len(texts) < len(files):
        other = next(file for file in files if not text.is_text(file))
        raise InputError(
            f"{texts[0]} is a text file but {other} is not. Pick files of one format, with a "
            "glob such as '*.parquet' or '*.csv'."
        )
    header = text.column_names(files[0])
    return Source(
        header,
        header,
        lambda names: pl.concat([text.read(file, names) for file in files]).to_dict(),
        lambda: sum(text.rough_rows(file, len(header)) for file in files),
        lambda _: None,
        files=files,
        read_batches=lambda names, most: batches.of_frames(
            (frame for file in files for frame in text.read_batches(file, names, most)), most
        ),
        rows_are_exact=False,
    )
