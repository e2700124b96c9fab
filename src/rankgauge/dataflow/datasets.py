"""Chunks that a backend holds, and the few things that can be done with all of them.

Functions that are given to a dataset may run elsewhere, and more than once. They must not refer to
a dataset or a backend, and must not change their chunk.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol

import polars as pl

from rankgauge.dataflow.chunks import (
    MOST_CODES,
    Chunk,
    Most,
    Sample,
    by_hash,
    bytes_in,
    length,
    merged,
)
from rankgauge.runtime.errors import FailedPassError

type Work = Callable[[Chunk], tuple[dict[int, Chunk], Any]]
"""A function that gives a chunk's rows to keep, by destination, and its summary."""
type Change = Callable[[Chunk], Chunk]

_INDEX_BYTES = 16  # that sorting or numbering takes for a row, however narrow
_SLACK = 1.3  # partitions come out uneven
_SAMPLES_PER_PARTITION, _FEWEST_SAMPLES = 64, 4096


class Backend(Protocol):
    """The place where passes run and shuffled rows lie: one machine, or Spark."""

    partition_rows: int
    """The most rows that a worker may hold in the widest pass, which carries all models."""
    partition_bytes: int
    """The most bytes of rows that a worker may hold in a pass that carries few columns."""
    workers: int

    def run(self, source: Any, rows: int | None, work: Work, keeps: bool) -> tuple[Any, Any]:
        """The store of what the work keeps, and the sum of its summaries."""

    def read(
        self, stores: Sequence[Any], sizes: dict[int, int], whole: bool, unused: Collection[str]
    ) -> Any:
        """A source of these destinations' rows: one chunk for each if `whole`, or else any cut.

        It may leave out the `unused` columns.
        """

    def source_of(self, chunk: Chunk) -> Any: ...

    def close(self) -> None:
        """Frees all stores now."""

    def frame(
        self, source: Any, to_table: Callable[[Chunk], pl.DataFrame], like: pl.DataFrame
    ) -> Any:
        """The tables of all chunks, as the backend's own kind of data frame."""

    def stacked(self, frames: Sequence[Any], sorted_by: Sequence[str] = ()) -> Any:
        """The frames one below the other. A column that a frame lacks is null there."""


def narrowed(backend: Backend, row_bytes: float) -> Backend:
    """The same backend, with partitions for a pass whose rows take only so many bytes."""
    own, rows = copy(backend), int(backend.partition_bytes / (row_bytes + _INDEX_BYTES))
    own.partition_rows = max(rows, backend.partition_rows)
    return own


def partitions_for(backend: Backend, rows: int) -> int:
    if rows <= backend.partition_rows:
        return 1
    rounds = -(-int(_SLACK * rows) // (backend.partition_rows * backend.workers))
    return min(rounds * backend.workers, MOST_CODES // 2 - 1)


def sample_size(backend: Backend, rows: int) -> int:
    return max(_SAMPLES_PER_PARTITION * partitions_for(backend, rows), _FEWEST_SAMPLES)


@dataclass(frozen=True)
class Stream:
    source: Any
    rows: int | None
    """The number of rows that the source must give, if that is known."""
    changes: tuple[Change, ...] = ()
    pruned: Callable[[Collection[str]], Any] | None = None
    """Gives a source that need not read these columns. A stream with changes has none."""


def changed(changes: Sequence[Change], chunk: Chunk) -> Chunk:
    for change in changes:
        chunk = change(chunk) if length(chunk) else chunk
    return chunk


def _counting(changes: Sequence[Change], work: Work, chunk: Chunk) -> tuple[dict[int, Chunk], Any]:
    seen, chunk = length(chunk), changed(changes, chunk)
    kept, summary = work(chunk) if length(chunk) else ({}, None)
    kept = {destination: rows for destination, rows in kept.items() if length(rows)}
    sizes = {destination: length(rows) for destination, rows in kept.items()}
    width = sum(map(bytes_in, kept.values())) / max(sum(sizes.values()), 1)
    return kept, (seen, (sizes, Most(width), summary))


@dataclass(frozen=True)
class Dataset:
    backend: Backend
    streams: tuple[Stream, ...] = ()

    @classmethod
    def of(cls, backend: Backend, chunk: Chunk) -> "Dataset":
        return cls(backend, (Stream(backend.source_of(chunk), length(chunk)),))

    def map(self, change: Change) -> "Dataset":
        """The dataset with a change, which is applied anew whenever the chunks are read."""
        streams = (replace(s, changes=(*s.changes, change), pruned=None) for s in self.streams)
        return Dataset(self.backend, tuple(streams))

    def without(self, unused: Collection[str]) -> "Dataset":
        """The same chunks, which may lack these columns if that saves reading them."""
        streams = (Stream(s.pruned(unused), s.rows) if s.pruned else s for s in self.streams)
        return Dataset(self.backend, tuple(streams))

    def narrowed(self, example: Chunk) -> "Dataset":
        """The same chunks, to be shuffled into partitions that suit rows like the example's."""
        return replace(self, backend=narrowed(self.backend, bytes_in(example) / length(example)))

    def __add__(self, other: "Dataset") -> "Dataset":
        return Dataset(self.backend, self.streams + other.streams)

    def shuffle(self, work: Work, keeps: bool = True) -> tuple["Shuffled", Any]:
        """Runs a pass, and gives the rows that it keeps and its summary, or None without rows."""
        stores: list[Any] = []
        total = (dict[int, int](), Most(0), None)
        for stream in self.streams:
            counting = partial(_counting, stream.changes, work)
            store, found = self.backend.run(stream.source, stream.rows, counting, keeps)
            seen, own = found or (0, None)
            if stream.rows not in (None, seen):
                raise FailedPassError(
                    f"{stream.rows:,} rows went in, but {seen:,} came out. The source changed "
                    "while it was read, or its copy on disk is damaged. Run again."
                )
            stores += [store] * bool(own and own[0])
            total = merged(total, own)
        sizes, widest, summary = total
        return Shuffled(self.backend, stores, sizes, widest.value), summary

    def fold(self, summarise: Callable[[Chunk], Any]) -> Any:
        return self.shuffle(lambda chunk: ({}, summarise(chunk)), keeps=False)[1]

    def sample(self, size: int) -> Chunk:
        return dict(self.fold(lambda chunk: Sample.of(chunk, size)).rows)

    def by_key(self, names: Sequence[str], rows: int) -> "Shuffled":
        """About `rows` rows, shuffled so that those which are equal in these columns meet."""
        count = partitions_for(self.backend, rows)
        return self.shuffle(lambda chunk: (by_hash(chunk, names, count), None))[0]


@dataclass(frozen=True)
class Shuffled:
    """Rows by destination. Their room is freed when nothing refers to them any more."""

    backend: Backend
    stores: list[Any]
    sizes: dict[int, int]
    row_bytes: float = 0
    """The mean bytes of a row, among those of the chunk that kept the widest."""

    @property
    def rows(self) -> int:
        return sum(self.sizes.values())

    def __add__(self, other: "Shuffled") -> "Shuffled":
        sizes, widest = merged(dict(self.sizes), other.sizes), max(self.row_bytes, other.row_bytes)
        return Shuffled(self.backend, self.stores + other.stores, sizes, widest)

    def narrowed(self) -> "Shuffled":
        """The same rows, for passes whose memory follows only the rows' own bytes."""
        return replace(self, backend=narrowed(self.backend, self.row_bytes))

    def only(self, destinations: Iterable[int]) -> "Shuffled":
        return replace(self, sizes={at: self.sizes[at] for at in destinations if at in self.sizes})

    def partitions(self) -> Dataset:
        """One chunk for each destination."""
        return self._read(whole=True)

    def pieces(self) -> Dataset:
        """Chunks of bounded size, cut anywhere."""
        return self._read(whole=False)

    def _read(self, whole: bool) -> Dataset:
        if not self.sizes:
            return Dataset(self.backend)
        read = partial(self.backend.read, self.stores, dict(sorted(self.sizes.items())), whole)
        return Dataset(self.backend, (Stream(read(()), self.rows, pruned=read),))
