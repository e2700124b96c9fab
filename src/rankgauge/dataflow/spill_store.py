"""Where one machine keeps the rows that a pass shuffles out: in memory, or in spill files."""

import errno
import os
import pickle
import tempfile
import threading
import weakref
from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import zip_longest
from typing import Any

import numpy as np

from rankgauge._types import Array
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
        """Gives its address."""
        with self._lock:
            self._pieces.append(piece)
            return 0, len(self._pieces) - 1, 0

    def get(self, addresses: Sequence[Address]) -> Chunk:
        return concatenate([self._pieces[place] for _, place, _ in addresses])

    def enter(self, destination: int, rows: int, *address: int) -> None:
        self._index[destination].extend((rows, *address))

    def pieces_of(self, destination: int) -> Iterator[tuple[int, tuple["Store", Address]]]:
        """With each one's rows."""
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
        """The arrays' bytes are written from where they lie, after a pickle of the rest."""
        buffers: list[pickle.PickleBuffer] = []
        outline = pickle.dumps(piece, protocol=5, buffer_callback=buffers.append)
        arrays = [buffer.raw() for buffer in buffers]
        head = pickle.dumps((outline, list(map(len, arrays))))
        with self._explained():
            file, lock = self._files[number := self._own_file()]
            with lock:
                place = file.tell()
                for data in (memoryview(head), *arrays):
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

    def get(self, addresses: Sequence[Address]) -> Chunk:
        """Each array is read to its place among those of the other pieces."""
        with self._explained():
            heads = [self._head(*address) for address in addresses]
            sizes = list(zip_longest(*(own for _, own in heads), fillvalue=0))
            wholes = [np.empty(sum(of_array), np.uint8) for of_array in sizes]
            cuts = (np.cumsum(of_array[:-1], dtype=int) for of_array in sizes)
            targets, pieces = list(map(np.split, wholes, cuts)), []
            for at, (file, place, size) in enumerate(addresses):
                outline, own = heads[at]
                buffers = [of_array[at] for of_array in targets[: len(own)]]
                self._read_into(buffers, file, place + size)
                pieces.append(pickle.loads(outline, buffers=buffers))
        return {name: _joined([piece[name] for piece in pieces], wholes) for name in pieces[0]}

    def _head(self, number: int, place: int, size: int) -> Any:
        self._read_into([head := np.empty(size, np.uint8)], number, place)
        return pickle.loads(head.data)

    def _read_into(self, buffers: Sequence[Array], number: int, place: int) -> None:
        file, lock = self._files[number]
        with lock:
            file.seek(place)
            for rest in buffers:
                while len(rest):
                    if not (read := file.readinto(rest.data)):
                        raise OSError(errno.EIO, "a spill file was cut short")
                    rest = rest[read:]


def _joined(pieces: list[Any], wholes: Sequence[Array]) -> Any:
    """Without a copy, if the pieces are alike and make up one of the `wholes`."""
    first = pieces[0]
    if all(isinstance(p, np.ndarray) and p.ndim == 1 and p.dtype == first.dtype for p in pieces):
        for whole in wholes:
            if whole.nbytes == sum(piece.nbytes for piece in pieces) and all(
                np.may_share_memory(whole, piece) for piece in pieces
            ):
                return whole.view(first.dtype)
    return concatenate([{"": piece} for piece in pieces])[""]
