"""Any source as a list of column names and a way to read some of them."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from rankgauge.columns.checks import common_length
from rankgauge.columns.convert import is_instance
from rankgauge.columns.matrix import to_column_or_matrix
from rankgauge.errors import InputError
from rankgauge.logs import parquet, text
from rankgauge.logs.names import exact_column, require
from rankgauge.logs.paths import find_files
from rankgauge.logs.table import Table


@dataclass(frozen=True)
class Source:
    names: Sequence[str]
    as_text: Sequence[str]
    """The columns that have no type in their file."""
    take: Callable[[list[str]], dict[str, Any]]
    files: Sequence[Path] = ()

    def read(self, names: list[str]) -> Table:
        require(names, self.names)
        taken = self.take(names)
        # Each is let go once it is converted, so that no more than one is in memory twice.
        columns = {name: to_column_or_matrix(f"Column {name!r}", taken.pop(name)) for name in names}
        common_length(list(columns.values()))
        return Table(columns, set(self.as_text).intersection(names))


def open_source(source: Any) -> Source:
    paths = [source] if isinstance(source, str | os.PathLike) else source
    if isinstance(paths, list | tuple) and all(isinstance(p, str | os.PathLike) for p in paths):
        if not paths:
            raise InputError("The list of files is empty. Check what produced it.")
        return _open_files(find_files(paths))
    if isinstance(source, pl.LazyFrame):
        return Source(
            source.collect_schema().names(),
            [],
            lambda names: source.select(map(exact_column, names)).collect().to_dict(),
        )
    present, column_at = _open_frame(source)
    return Source(present, [], lambda names: {n: column_at(present.index(n)) for n in names})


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
        stored, in_paths = parquet.column_names(files[0])
        return Source(
            [*stored, *in_paths],
            in_paths,
            lambda names: parquet.read(files, names, in_paths),
            files,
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
        files,
    )
