"""The backend for one machine. It keeps chunks in spill files, or in memory if they are few."""

import ctypes
import gc
import os
import pickle
import sys
import tempfile
import threading
import weakref
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from typing import Any, TypeAlias

import polars as pl

from rankgauge.engines.parted.chunks import Chunk, concatenate, length, merged
from rankgauge.engines.parted.datasets import Work
from rankgauge.errors import FailedPassError
from rankgauge.threads import streamed

Source: TypeAlias = Callable[[], Iterable[Callable[[], Chunk]]]
"""Gives a loader for each chunk, so that a chunk is loaded by the thread that uses it."""


class _Shelf:
    """Pieces in memory, and which of them each destination has."""

    def __init__(self) -> None:
        self._pieces: list[Chunk] = []
        self._lock = threading.Lock()
        self._index: dict[int, array[int]] = defaultdict(lambda: array("q"))

    def put(self, piece: Chunk) -> tuple[int, int, int]:
        """Gives its address."""
        with self._lock:
            self._pieces.append(piece)
            return 0, len(self._pieces) - 1, 0

    def get(self, file: int, place: int, size: int) -> Chunk:
        return self._pieces[place]

    def enter(self, destination: int, rows: int, *address: int) -> None:
        self._index[destination].extend((rows, *address))

    def loaders(self, destination: int) -> Iterator[tuple[int, Callable[[], Chunk]]]:
        """With each one's rows."""
        entries = self._index.get(destination, array("q"))
        for at in range(0, len(entries), 4):
            yield entries[at], partial(self.get, *entries[at + 1 : at + 4])


class _SpillFiles(_Shelf):
    """They have no name and mode 600, so they are gone however the process ends.

    Each thread has its own, since writes to one file take turns.
    """

    def __init__(self, folder: str) -> None:
        super().__init__()
        self._folder, self._files = folder, dict[int, Any]()
        self._open = ExitStack()
        self.close = weakref.finalize(self, self._open.close)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise FailedPassError(
                f"Cannot spill rows to {self._folder}: {error.strerror}. Free some room there, or "
                "set temp_dir to another folder."
            ) from None

    def put(self, piece: Chunk) -> tuple[int, int, int]:
        data = memoryview(pickle.dumps(piece, protocol=5))
        with self._explained():
            if (thread := threading.get_ident()) not in self._files:
                made = tempfile.TemporaryFile(prefix="rankgauge-", dir=self._folder, buffering=0)  # noqa: SIM115
                self._files[thread] = self._open.enter_context(made)
            file = self._files[thread]
            place, written = file.tell(), 0
            while written < len(data):
                written += os.write(file.fileno(), data[written:])
        return file.fileno(), place, len(data)

    def get(self, file: int, place: int, size: int) -> Chunk:
        with self._explained():
            piece: Chunk = pickle.loads(os.pread(file, size, place))
        return piece


def _give_back_memory() -> None:
    """glibc keeps what a thread has freed, also when the next pass has other threads."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


class Local:
    def __init__(
        self, part_rows: int = sys.maxsize, workers: int = 1, folder: str | None = None
    ) -> None:
        """Without a folder, everything stays in memory."""
        self.part_rows, self.workers, self._folder = part_rows, workers, folder
        self._files: weakref.WeakSet[_SpillFiles] = weakref.WeakSet()
        self._passes = 0

    def close(self) -> None:
        for file in list(self._files):
            file.close()

    def run(self, source: Source, rows: int | None, work: Work, keeps: bool) -> tuple[_Shelf, Any]:
        shelf = _Shelf()
        if keeps and self._folder is not None:
            self._files.add(shelf := _SpillFiles(self._folder))

        def one(load: Callable[[], Chunk]) -> tuple[int, list[tuple[int, ...]], Any]:
            chunk = load()
            kept, summary = work(chunk)
            return (
                length(chunk),
                [(to, length(c), *shelf.put(c)) for to, c in kept.items()],
                summary,
            )

        total = None
        with (
            self._progress(rows) as advance,
            closing(streamed(one, source(), self.workers)) as done,
        ):
            for seen, entries, summary in done:  # in order, so that runs repeat
                for entry in entries:
                    shelf.enter(*entry)
                total = merged(total, summary)
                advance(seen)
                if self._folder is not None:
                    gc.collect(0)  # a few objects in a cycle can hold a whole part
        if self._folder is not None:
            _give_back_memory()
        return shelf, total

    @contextmanager
    def _progress(self, rows: int | None) -> Iterator[Callable[[int], None]]:
        if self._folder is None or not (sys.stderr and sys.stderr.isatty()):
            yield lambda _: None
            return
        from rich.console import Console
        from rich.progress import Progress

        self._passes += 1
        title = f"Pass {self._passes}" + (f" over {rows:,} rows" if rows else "")
        with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
            yield partial(bar.advance, bar.add_task(title, total=rows))

    def read(self, stores: Sequence[_Shelf], sizes: dict[int, int], whole: bool) -> Source:
        def of(destination: int) -> list[tuple[int, Callable[[], Chunk]]]:
            return [piece for store in stores for piece in store.loaders(destination)]

        def load(pieces: Sequence[tuple[int, Callable[[], Chunk]]]) -> Chunk:
            return concatenate([get() for _, get in pieces])

        def loaders() -> Iterator[Callable[[], Chunk]]:
            pieces = (piece for destination in sizes for piece in of(destination))
            for batch in map(of, sizes) if whole else in_batches(pieces, self.part_rows):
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
