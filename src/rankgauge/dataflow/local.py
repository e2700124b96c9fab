"""The backend for one machine. It keeps chunks in spill files, or in memory if they are few."""

import ctypes
import gc
import sys
import weakref
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import count, groupby
from operator import itemgetter
from typing import Any

import polars as pl

from rankgauge.dataflow.chunks import Chunk, bytes_in, concatenate, length, merged
from rankgauge.dataflow.datasets import Work
from rankgauge.dataflow.spill_store import SpillFiles, Store
from rankgauge.runtime.threads import streamed

type Source = Callable[[], Iterable[Callable[[], Chunk]]]
"""A function that gives a loader for each chunk, so that the thread that uses it loads it."""

_SMALL_PIECE_BYTES = 1 << 16  # a smaller piece costs more in Python than on the disk
_BUFFERED_PARTITIONS, _LEAST_BUFFER_BYTES = 2, 1 << 22


class _WriteBuffer:
    """Joins the small pieces that successive chunks send to each destination."""

    def __init__(self, store: Store, most_rows: int, most_bytes: int) -> None:
        self._store, self._most_rows, self._most_bytes = store, most_rows, most_bytes
        self._pieces: dict[int, list[tuple[int, Chunk]]] = {}
        self._bytes = 0

    def add(self, pieces: dict[int, Chunk], size: int) -> None:
        for destination, piece in pieces.items():
            self._pieces.setdefault(destination, []).append((length(piece), piece))
        self._bytes += size
        if self._bytes > self._most_bytes:
            self.flush()

    def flush(self) -> None:
        for destination, pieces in self._pieces.items():
            for run in in_batches(pieces, self._most_rows):
                joined = concatenate([piece for _, piece in run])
                self._store.enter(destination, length(joined), *self._store.put(joined))
        self._pieces, self._bytes = {}, 0


def _give_back_memory() -> None:
    """Returns freed memory, which glibc and Arrow keep even if the next pass cannot use it."""
    if arrow := sys.modules.get("pyarrow"):
        arrow.default_memory_pool().release_unused()
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


@dataclass
class Local:
    partition_rows: int = sys.maxsize
    partition_bytes: int = 0
    workers: int = 1
    folder: str | None = None
    """The folder for spill files. Without one, everything stays in memory."""
    _files: weakref.WeakSet[SpillFiles] = field(default_factory=weakref.WeakSet)
    _passes: Iterator[int] = field(default_factory=partial(count, 1))

    def close(self) -> None:
        for file in list(self._files):
            file.close()

    def run(self, source: Source, rows: int | None, work: Work, keeps: bool) -> tuple[Store, Any]:
        store = Store()
        if keeps and self.folder is not None:
            self._files.add(store := SpillFiles(self.folder))
        room = max(_BUFFERED_PARTITIONS * self.partition_bytes, _LEAST_BUFFER_BYTES)
        buffer = _WriteBuffer(store, self.partition_rows, room)

        def one(load: Callable[[], Chunk]) -> tuple[int, Callable[[], None], Any]:
            chunk = load()
            kept, summary = work(chunk)
            size = sum(map(bytes_in, kept.values())) if self.folder and len(kept) > 1 else None
            if size is not None and size < len(kept) * _SMALL_PIECE_BYTES:
                return length(chunk), partial(buffer.add, kept, size), summary
            written = [(to, length(piece), *store.put(piece)) for to, piece in kept.items()]
            return length(chunk), partial(enter, written), summary

        def enter(written: Sequence[tuple[int, ...]]) -> None:
            if written:
                buffer.flush()  # a destination's rows stay in their order
            for entry in written:
                store.enter(*entry)

        total = None
        with (
            self._progress(rows) as advance,
            closing(streamed(one, source(), self.workers)) as done,
        ):
            for seen, keep, summary in done:  # in order, so that runs repeat
                keep()
                total = merged(total, summary)
                advance(seen)
                if self.folder is not None:
                    gc.collect(0)  # a few objects in a cycle can hold a whole partition
        buffer.flush()
        if self.folder is not None:
            _give_back_memory()
        return store, total

    @contextmanager
    def _progress(self, rows: int | None) -> Iterator[Callable[[int], None]]:
        if self.folder is None or not (sys.stderr and sys.stderr.isatty()):
            yield lambda _: None
            return
        from rich.console import Console
        from rich.progress import Progress

        title = f"Pass {next(self._passes)}" + (f" over {rows:,} rows" if rows else "")
        with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
            yield partial(bar.advance, bar.add_task(title, total=rows))

    def read(
        self, stores: Sequence[Store], sizes: dict[int, int], whole: bool, unused: Collection[str]
    ) -> Source:
        def of(destination: int) -> list[tuple[int, Any]]:
            return [piece for store in stores for piece in store.pieces_of(destination)]

        def load(pieces: Sequence[tuple[int, Any]]) -> Chunk:
            by_store = groupby((place for _, place in pieces), itemgetter(0))
            return concatenate(
                [store.get([at for _, at in own], unused) for store, own in by_store]
            )

        def loaders() -> Iterator[Callable[[], Chunk]]:
            pieces = (piece for destination in sizes for piece in of(destination))
            for batch in map(of, sizes) if whole else in_batches(pieces, self.partition_rows):
                yield partial(load, batch)

        return loaders

    def source_of(self, chunk: Chunk) -> Source:
        return lambda: [lambda: chunk]

    def frame(
        self, source: Source, to_table: Callable[[Chunk], pl.DataFrame], like: pl.DataFrame
    ) -> pl.DataFrame:
        return pl.concat([to_table(load()) for load in source()], how="vertical_relaxed")

    def stacked(
        self, frames: Sequence[pl.DataFrame], sorted_by: Sequence[str] = ()
    ) -> pl.DataFrame:
        table = pl.concat(frames, how="diagonal_relaxed")
        return table.sort(pl.nth(range(len(sorted_by)))) if sorted_by else table


def in_batches(sized: Iterable[tuple[int, Any]], most_rows: int) -> Iterator[list[tuple[int, Any]]]:
    """Runs of (rows, item), each of at most so many rows or of one item."""
    batch: list[tuple[int, Any]] = []
    rows = 0
    for item in sized:
        if batch and rows + item[0] > most_rows:
            yield batch
            batch, rows = [], 0
        batch.append(item)
        rows += item[0]
    if batch:
        yield batch
