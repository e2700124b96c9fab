"""Scatter rows into buckets that fit the cache, keeping their order within each bucket."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
from numpy import uint32, uint64

from rankgauge._types import Array
from rankgauge.kernels.instructions import prefetch_next_line
from rankgauge.kernels.jit import as_words, kernel, read_only
from rankgauge.kernels.sorting import rising_bits
from rankgauge.runtime.threads import blocks, in_threads, thread_count

BUCKET_ROWS = 80_000
# Beyond this many, the write positions of a scatter push each other out of the cache.
_MOST_BUCKETS = 256
_FEWEST_ROWS_PER_THREAD = 50_000
_SAMPLES_PER_RANGE = 32
_SCORE_GRID_BITS = 16
_HUGE_PAGE_BYTES = 1 << 21
# Flags the code in a key's first row, for `Buckets.gather`.
FIRST = uint32(1 << 31)


class Buckets:
    """A layout of rows in buckets, which does not depend on the number of threads.

    With labels, each bucket has two halves, its negatives and then its positives, which saves
    moving the labels.
    """

    def __init__(
        self, rows: int, bits: int, labels: Array | None, choose: Callable[[slice, Array], None]
    ) -> None:
        """`choose(block, out)` writes the bucket, below 2^bits, of each row in a block."""
        threads = min(thread_count(), max(1, rows // _FEWEST_ROWS_PER_THREAD))
        self._row_blocks = blocks(rows, -(-rows // threads))
        self._half_of = np.empty(rows, np.uint16)

        def sizes_in(span: slice) -> Array:
            choose(span, self._half_of[span])
            sizes = np.zeros(2 << bits, uint64)
            _tally(self._half_of[span], None if labels is None else labels[span], sizes)
            return sizes

        sizes = np.stack(in_threads(sizes_in, self._row_blocks), axis=1)
        self._starts = sizes.cumsum().reshape(sizes.shape) - sizes
        self.bounds = np.append(self._starts[:, 0], uint64(rows)).astype(uint32)
        """Where each half starts in a scattered column, laid out like the bounds of `cells`."""

    def spans(self) -> list[slice]:
        """Each bucket's place in a scattered column."""
        return [slice(start, stop) for start, stop in pairwise(self.bounds[::2].tolist())]

    def bucket_of(self, rows: slice) -> Array:
        return (self._half_of[rows] >> 1).astype(uint32)

    def batches(self, rows: int) -> list[Array]:
        """`bounds` cut into runs of whole buckets, each of about this many rows or one bucket."""
        return split_bounds(self.bounds, rows, step=2)

    def scatter(self, columns: list[Array]) -> list[Array]:
        """Copies of the columns, bucket after bucket."""
        copies = list(map(_empty_like, columns))

        def move(rows: slice, starts: Array) -> None:
            moves: list[Any] = []
            for column, copy in zip(columns, copies, strict=True):
                moves += [read_only(as_words(column[rows])), as_words(copy)]
            # Two columns in one pass are faster than one by one; three are slower.
            moves += [None, None]
            for at in range(0, 2 * len(columns), 4):
                _scatter(self._half_of[rows], starts.copy(), *moves[at : at + 4])

        self._for_each_block(move)
        return copies

    def gather(self, codes: Array, count: int) -> tuple[Array, Array]:
        """Scattered codes in the rows' order, and for each code the row marked with `FIRST`."""
        column, first_rows = np.empty_like(codes), np.empty(count, uint32)
        self._gather_into(column, codes, first_rows)
        return column, first_rows

    def restore(self, scattered: Array) -> Array:
        """A scattered column in the rows' order."""
        column = _empty_like(scattered)
        self._gather_into(as_words(column), as_words(scattered), None)
        return column

    def _gather_into(self, out: Array, words: Array, first_rows: Array | None) -> None:
        def move(rows: slice, starts: Array) -> None:
            _gather(self._half_of[rows], starts.copy(), words, out[rows], rows.start, first_rows)

        self._for_each_block(move)

    def _for_each_block(self, work: Callable[[slice, Array], None]) -> None:
        in_threads(lambda job: work(*job), list(zip(self._row_blocks, self._starts.T, strict=True)))


def split_bounds(bounds: Array, rows: int, step: int = 1) -> list[Array]:
    """Overlapping pieces of rising bounds, cut at multiples of `step`, about `rows` apart."""
    candidates = bounds[::step]
    after = candidates.searchsorted(np.arange(0, bounds[-1], rows, dtype=bounds.dtype), "right")
    cuts = sorted({*(after - 1).tolist(), len(candidates) - 1})
    return [bounds[step * cuts[at] : step * cuts[at + 1] + 1] for at in range(len(cuts) - 1)]


def _empty_like(column: Array) -> Array:
    """An empty array. A large one lies on whole huge pages, or its ends take 4 kB faults."""
    if column.nbytes < 16 * _HUGE_PAGE_BYTES:
        return np.empty_like(column)
    padded = np.empty(column.nbytes + 2 * _HUGE_PAGE_BYTES, np.uint8)
    return padded[-padded.ctypes.data % _HUGE_PAGE_BYTES :][: column.nbytes].view(column.dtype)


def _bucket_bits(rows: int) -> int:
    return (min(-(-rows // BUCKET_ROWS), _MOST_BUCKETS) - 1).bit_length()


def by_key(keys: Array, labels: Array | None = None) -> Buckets:
    """Buckets that keep equal keys together."""
    bits = _bucket_bits(len(keys))
    return Buckets(
        len(keys), bits, labels, lambda rows, out: _hash_buckets(keys[rows], uint64(bits), out)
    )


def by_code(codes: Array, count: int) -> Buckets:
    """A bucket for each of a few dense codes."""
    bits = (count - 1).bit_length()
    return Buckets(len(codes), bits, None, lambda rows, out: np.copyto(out, codes[rows], "unsafe"))


def by_few_keys(keys: Array, known: Array, labels: Array) -> Buckets | None:
    """A bucket for each of up to 256 `known` keys, or None if some key is not among them."""
    are_known: list[bool] = []
    layout = Buckets(
        len(keys),
        (len(known) - 1).bit_length(),
        labels,
        lambda rows, out: are_known.append(_find_keys(keys[rows], known, out)),
    )
    return layout if all(are_known) else None


def by_score(scores: Array, labels: Array | None = None) -> Buckets:
    """Buckets that are rising ranges of scores, of similar size as far as ties allow.

    A fine, even grid spans the sampled scores' bit patterns, and a table gives each step's range.
    """
    bits = _bucket_bits(len(scores))
    if not bits:
        return Buckets(len(scores), 0, labels, lambda _, out: out.fill(0))
    sample = np.sort(scores[:: max(1, len(scores) // (_SAMPLES_PER_RANGE << bits))])
    floors = rising_bits(read_only(sample[np.arange(1, 1 << bits) * len(sample) >> bits]))
    low, high = floors[0] - uint32(1), floors[-1]
    shift = uint32(max(int(high - low).bit_length() - _SCORE_GRID_BITS, 0))
    steps = np.diff((floors - low) >> shift, prepend=0, append=((high - low) >> shift) + 1)
    range_of = np.repeat(np.arange(1 << bits, dtype=np.uint16), steps)

    def choose(span: slice, out: Array) -> None:
        for block in blocks(len(out)):
            _look_up(rising_bits(scores[span][block]), low, high, shift, range_of, out[block])

    return Buckets(len(scores), bits, labels, choose)


@kernel
def _short_hash(key: uint64) -> uint64:
    return ((key ^ (key >> uint64(32))) * uint64(0x9E3779B97F4A7C15)) >> uint64(48)


@kernel
def _hash_buckets(keys: Array, bits: uint64, out: Array) -> None:
    for i in range(len(keys)):
        out[i] = _short_hash(uint64(keys[i])) >> (uint64(16) - bits)


@kernel
def _find_keys(keys: Array, known: Array, out: Array) -> bool:
    """Write each key's position among the known ones. Returns False if one is not there."""
    guesses = np.zeros(1 << 16, np.uint8)
    for at in range(len(known)):
        guesses[_short_hash(uint64(known[at]))] = at
    for i in range(len(keys)):
        found = uint64(guesses[_short_hash(uint64(keys[i]))])
        while known[found] != keys[i]:  # of the keys with one hash, the guess is the last
            if not found:
                out.fill(0)
                return False
            found -= uint64(1)
        out[i] = found
    return True


@kernel
def _look_up(
    words: Array, low: uint32, high: uint32, shift: uint32, table: Array, out: Array
) -> None:
    for i in range(len(words)):
        out[i] = uint32(min(max(words[i], low), high) - low) >> shift
    for i in range(len(words)):
        out[i] = table[out[i]]


@kernel
def _tally(buckets: Array, labels: Array | None, sizes: Array) -> None:
    """Turn each row's bucket into its half, and count the rows of each half."""
    for i in range(len(buckets)):
        buckets[i] = 2 * buckets[i] + (False if labels is None else labels[i] != 0)
    for half in buckets:
        sizes[half] += uint64(1)


@kernel
def _scatter(
    half_of: Array, cursors: Array, column: Array, out: Array, other: Any, other_out: Any
) -> None:
    for i in range(len(half_of)):
        half = half_of[i]
        at = cursors[half]
        cursors[half] = at + uint64(1)
        out[at] = column[i]
        prefetch_next_line(out, at)
        if other is not None:
            other_out[at] = other[i]
            prefetch_next_line(other_out, at)


@kernel
def _gather(
    half_of: Array, cursors: Array, codes: Array, out: Array, offset: int, first_rows: Any
) -> None:
    for i in range(len(half_of)):
        half = half_of[i]
        at = cursors[half]
        cursors[half] = at + uint64(1)
        code = codes[at]
        prefetch_next_line(codes, at)
        if first_rows is None:
            out[i] = code
        else:
            out[i] = code & ~FIRST
            if code & FIRST:
                first_rows[code ^ FIRST] = offset + i
