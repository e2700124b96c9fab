"""Read a source batch by batch, as the chunks of a dataset."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from rankgauge.dataflow.chunks import Chunk, concatenate, length
from rankgauge.dataflow.local import in_batches

type Loaders = Iterator[tuple[int, Callable[[], Chunk]]]
"""Each batch's number of rows, and a function that loads it."""

ROW = "\0row"
"""A column with a number of its own for each row. No name in a file has that character."""


class Batch(dict[str, Any]):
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


def of_frames(frames: Iterable[pl.DataFrame], most: int) -> Loaders:
    slices = (piece for frame in frames for piece in frame.iter_slices(most))
    for batch in in_batches(((len(piece), piece.to_dict()) for piece in slices), most):
        yield sum(rows for rows, _ in batch), partial(concatenate, [chunk for _, chunk in batch])
