"""Read Parquet files."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from rankgauge._types import Array
from rankgauge.columns.convert import fits_numpy
from rankgauge.errors import InputError
from rankgauge.logs.failures import READ_ERRORS, blaming
from rankgauge.logs.names import exact_column

_ADVICE = (
    "Every file whose name does not end in .csv or .tsv must be whole Parquet, with the same "
    "column types as the others. A glob can pick some of a folder's files."
)


def _folders(file: Path) -> list[str]:
    return list(dict.fromkeys(p.partition("=")[0] for p in file.parent.parts if "=" in p))


def path_columns(file: Path, stored: Collection[str]) -> list[str]:
    """Those of folders such as `dt=2026-01-01`, which are text, unless the file stores them."""
    return [name for name in _folders(file) if name not in stored]


def row_count(files: Sequence[Path]) -> int:
    def count(chosen: Sequence[Path]) -> int:
        return int(_scan(chosen, []).select(pl.len()).collect().item())

    with _blaming_one_of(files, count):
        return count(files)


def column_types(file: Path) -> pl.Schema:
    with blaming(file, _ADVICE):
        return _scan([file], []).collect_schema()


def read(files: list[Path], names: list[str], in_paths: list[str]) -> dict[str, Array | pl.Series]:
    query = partial(_query, files[0], names, in_paths)
    with _blaming_one_of(files, lambda chosen: query(chosen).collect()):
        return _collect(query(files))


def read_batch(
    first: Path, files: list[Path], span: slice | None, names: list[str], in_paths: list[str]
) -> dict[str, pl.Series]:
    """Some of a log's files, or some rows of one. They must have the types of the `first`."""

    def collect(chosen: Sequence[Path]) -> pl.DataFrame:
        query = _query(first, names, in_paths, chosen)
        return (query if span is None else query[span]).collect()

    with _blaming_one_of(files, collect):
        return collect(files).to_dict()


def _scan(files: Sequence[Path], folders: list[str], **options: Any) -> pl.LazyFrame:
    return pl.scan_parquet(
        list(files),
        glob=False,
        extra_columns="ignore",
        hive_partitioning=bool(folders),
        hive_schema=dict.fromkeys(folders, pl.String) if folders else None,
        **options,
    )


def _query(
    first: Path, names: list[str], in_paths: list[str], files: Sequence[Path]
) -> pl.LazyFrame:
    folders = [] if set(in_paths).isdisjoint(names) else _folders(first)
    types = {name: kind for name, kind in column_types(first).items() if name in names}
    return _scan(files, folders, schema=types).select(map(exact_column, names))


@contextmanager
def _blaming_one_of(files: Sequence[Path], read: Callable[[Sequence[Path]], Any]) -> Iterator[None]:
    """Polars seldom says which file is at fault."""
    try:
        yield
    except READ_ERRORS:
        for file in files:
            with blaming(file, _ADVICE):
                read([file])
        raise


def _collect(table: pl.LazyFrame) -> dict[str, Array | pl.Series]:
    """Numbers go straight into whole arrays. `collect` would hold them twice, in pieces too."""
    rows = table.select(pl.len()).collect().item()
    empty = pl.DataFrame(schema=table.collect_schema())
    arrays = {c.name: np.empty(rows, c.to_numpy().dtype) for c in empty if fits_numpy(c.dtype)}
    pieces = {column.name: [column] for column in empty if column.name not in arrays}
    nulls: dict[str, Array] = defaultdict(lambda: np.zeros(rows, bool))
    read = 0
    for batch in table.collect_batches():
        span = slice(read, read + len(batch))
        read = span.stop
        if read > rows:
            break
        for name, column in batch.to_dict().items():
            if name in pieces:
                pieces[name].append(column)
                continue
            if column.null_count():
                nulls[name][span] = column.alias("").is_null().to_numpy()
                column = column.alias("").fill_null(strategy="zero")
            arrays[name][span] = column.to_numpy()
    if read != rows:
        raise InputError("The files changed while they were read. Run again once they are whole.")
    columns: dict[str, Array | pl.Series] = {name: pl.concat(p) for name, p in pieces.items()}
    for name, values in arrays.items():
        columns[name] = np.ma.MaskedArray(values, nulls[name]) if name in nulls else values
    return columns
