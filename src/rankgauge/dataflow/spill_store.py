"""The stores in which one machine keeps shuffled rows: in memory, or in spill files."""

import errno
import os
import pickle
import tempfile
import threading
import weakref
from array import array
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from rankgauge.dataflow.chunks import Chunk, concatenate
from rankgauge.runtime.errors import FailedPassError

MOST_FILES = 8
"""The most files that one store holds open. A report may keep its store for long."""

type Address = Sequence[int]
"""A file, a place in it and a size."""


class Store:
    """Pieces in memory, and which of them each destination has."""

    def __init__(self) -> None:
        self._pieces: list[Chunk] = []
        self._lock = threading.Lock()
        self._index: dict[int, array[int]] = defaultdict(lambda: array("q"))

    def put(self, piece: Chunk) -> tuple[int, int, int]:
        """Stores a piece, and gives its address."""
        with self._lock:
            self._pieces.append(piece)
            return 0, len(self._pieces) - 1, 0

    def get(self, addresses: Sequence[Address], unused: Collection[str] = ()) -> Chunk:
        """The pieces as one chunk, which may lack the `unused` columns."""
        return concatenate([self._pieces[place] for _, place, _ in addresses])

    def enter(self, destination: int, rows: int, *address: int) -> None:
        self._index[destination].extend((rows, *address))

    def pieces_of(self, destination: int) -> Iterator[tuple[int, tuple["Store", Address]]]:
        """Yields the number of rows and the address of each of a destination's pieces."""
        entries = self._index.get(destination, array("q"))
        for at in range(0, len(entries), 4):
            yield entries[at], (self, entries[at + 1 : at + 4])


class SpillFiles(Store):
    """A store in files that have mode 600 and no name, so they are gone however the process ends.

    Writes to one file take turns, so threads write to several. Reading starts once all writing is
    done, and takes a file's lock, as Windows cannot read at a place without seeking.
    """

    def __init__(self, folder: str) -> None:
        super().__init__()
        self._folder = folder
        self._files: list[tuple[Any, threading.Lock]] = []
        self._file_of_thread: dict[int, int] = {}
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
        """Writes a header that locates each column, and then the columns' bytes."""
        columns, payloads, offset = {}, [], 0
        for name, column in piece.items():
            is_plain = isinstance(column, np.ndarray) and column.dtype.kind in "biuf"
            raw = column.ravel().view(np.uint8).data if is_plain else pickle.dumps(column, 5)
            payloads.append(memoryview(raw))
            kind = (column.dtype.str, column.shape[1:]) if is_plain else None
            columns[name] = (kind, len(column), offset, len(payloads[-1]))
            offset += len(payloads[-1])
        head = pickle.dumps(columns)
        with self._explained():
            file, lock = self._files[number := self._own_file()]
            with lock:
                place = file.tell()
                for data in (memoryview(head), *payloads):
                    while data:
                        data = data[os.write(file.fileno(), data) :]
        return number, place, len(head)

    def _own_file(self) -> int:
        with self._lock:
            threads = self._file_of_thread
            number = threads.setdefault(threading.get_ident(), len(threads) % MOST_FILES)
            if number == len(self._files):
                made = tempfile.TemporaryFile(prefix="rankgauge-", dir=self._folder, buffering=0)  # noqa: SIM115
                self._files.append((self._open.enter_context(made), threading.Lock()))
            return number

    def get(self, addresses: Sequence[Address], unused: Collection[str] = ()) -> Chunk:
        with self._explained():
            heads = [pickle.loads(self._read(*address)) for address in addresses]
            names = (name for name in heads[0] if name not in unused)
            return {name: self._column(addresses, [h[name] for h in heads]) for name in names}

    def _column(self, addresses: Sequence[Address], entries: Sequence[Any]) -> Any:
        """One column of the pieces. Arrays of one type are read straight to their places in it."""
        if len(kinds := {kind for kind, *_ in entries}) > 1 or (None in kinds and entries[1:]):
            pairs = zip(addresses, entries, strict=True)
            return concatenate([{"": self._column([at], [entry])} for at, entry in pairs])[""]
        whole = np.empty(sum(size for *_, size in entries), np.uint8)
        rest = whole.data
        for (number, place, head), (*_, offset, size) in zip(addresses, entries, strict=True):
            self._read_into(rest[:size], number, place + head + offset)
            rest = rest[size:]
        if (kind := kinds.pop()) is None:
            return pickle.loads(whole.data)
        return whole.view(kind[0]).reshape(sum(entry[1] for entry in entries), *kind[1])

    def _read(self, number: int, place: int, size: int) -> memoryview:
        self._read_into(data := memoryview(bytearray(size)), number, place)
        return data

    def _read_into(self, rest: memoryview, number: int, place: int) -> None:
        file, lock = self._files[number]
        with lock:
            file.seek(place)
            while rest:
                if not (read := file.readinto(rest)):
                    raise OSError(errno.EIO, "a spill file was cut short")
                rest = rest[read:]
