"""Read a source batch by batch, as the chunks of a dataset."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TypeAlias

import numpy as np
import polars as pl

from rankgauge.columns.convert import Column
from rankgauge.columns.series import column_to_series
from rankgauge.engines.parted.chunks import Chunk, concatenate, length
from rankgauge.engines.parted.local import in_batches
from rankgauge.logs import parquet
from rankgauge.logs.table import Table
from rankgauge.threads import blocks

Loaders: TypeAlias = Iterator[tuple[int, Callable[[], Chunk]]]
"""For each batch: its rows, and a function that loads it."""

ROW = "\0row"
"""A column with a number of its own for each row. No name in a file has that character."""


class Batch(Chunk):
    """A chunk whose rows are still as they were in the log."""

    first_row = 0


def numbered(loaders: Loaders, with_rows: bool, start: int = 0) -> Iterator[Callable[[], Chunk]]:
    def load(get: Callable[[], Chunk], first_row: int) -> Chunk:
        batch = Batch(get())
        batch.first_row = first_row
        if with_rows:
            batch[ROW] = pl.Series(np.arange(length(batch)) + (start + first_row))
        return batch

    first_row = 0
    for rows, get in loaders:
        yield partial(load, get, first_row)
        first_row += rows


def of_parquet(files: Sequence[Path], names: list[str], in_paths: list[str], most: int) -> Loaders:
    def load(chosen: list[Path], span: slice | None) -> Chunk:
        return parquet.read_batch(files[0], chosen, span, names, in_paths)

    for batch in in_batches(((parquet.row_count([file]), file) for file in files), most):
        rows, chosen = sum(rows for rows, _ in batch), [file for _, file in batch]
        if rows <= most:
            yield rows, partial(load, chosen, None)
        else:
            yield from ((s.stop - s.start, partial(load, chosen, s)) for s in blocks(rows, most))


def of_frames(frames: Iterable[pl.DataFrame], most: int) -> Loaders:
    for batch in in_batches(((len(frame), frame.to_dict()) for frame in frames), most):
        yield sum(rows for rows, _ in batch), partial(concatenate, [chunk for _, chunk in batch])


def of_table(table: Table, most: int) -> Loaders:
    columns = {name: _as_series(column) for name, column in table.stored.items()}
    return of_frames(pl.DataFrame(columns).iter_slices(most), most)


def _as_series(column: Column) -> pl.Series:
    series = column_to_series(column)
    if column.ordered and series.dtype == pl.String and column.categories is not None:
        return series.cast(pl.Enum(column.categories.tolist()))
    return series
