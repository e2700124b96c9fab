"""Number the distinct keys of a column."""

from collections.abc import Callable
from functools import partial
from itertools import accumulate

import numpy as np
from numpy import uint32, uint64

from rankgauge._types import Array
from rankgauge.kernels import buckets
from rankgauge.kernels.jit import kernel, read_only
from rankgauge.runtime.threads import BLOCK_ROWS, blocks, in_threads

# A sparse table seldom collides, and a collision costs a mispredicted branch.
_SLOTS_PER_KEY = 12
_BATCH_ROWS = 320_000
_PROBED_ROWS = 8192


class Numbering:
    """Numbers the keys of one batch of buckets after another, sizing each table by the last."""

    def __init__(self) -> None:
        self._expected_keys = buckets.BUCKET_ROWS

    def __call__(self, keys: Array, edges: Array | None = None) -> tuple[Array, Array]:
        """Each row's code, counted up in order of appearance, and each code's first row.

        `edges` rise from 0 to the number of rows, and no key lies on both sides of one. Without
        them, all keys are one bucket.
        """
        if edges is None:
            edges = np.array([0, len(keys)], uint32)
        rows, bucket_count = len(keys), len(edges) - 1
        codes, first_rows = np.empty(rows, uint32), np.empty(rows, uint32)
        slots = min(_SLOTS_PER_KEY * self._expected_keys, 2 * rows // bucket_count)
        while True:
            bits = max(slots - 1, 15).bit_length()
            table, seen = np.zeros(1 << bits, uint32), np.empty(1 << (bits - 1), uint64)
            count = _number(keys, edges, table, bits, seen, first_rows, codes)
            if count >= 0:
                self._expected_keys = max(count // bucket_count, 512)
                return codes, first_rows[:count]
            slots = min(_SLOTS_PER_KEY << bits, 2 * rows)


def factorize(keys: Array) -> tuple[Array, Array]:
    """Dense codes for a whole column of unsigned keys, and each code's first row."""
    keys = read_only(keys)
    number = Numbering()
    if len(keys) <= buckets.BUCKET_ROWS:
        return number(keys)
    probe = keys[:: len(keys) // _PROBED_ROWS + 1]
    if len(keys) > BLOCK_ROWS and len(np.unique(probe)) * 4 < len(probe):
        return _factorize_few(keys)
    layout = buckets.by_key(keys)
    batches = layout.batches(_BATCH_ROWS)
    codes = np.empty(len(keys), uint32)

    def number_batch(scattered: Array, bounds: Array) -> int:
        rows = slice(bounds[0], bounds[-1])
        codes[rows], first_rows = number(scattered[rows], bounds[::2] - bounds[0])
        codes[rows][first_rows] |= buckets.FIRST
        return len(first_rows)

    def shift_batch(at: int) -> None:
        codes[batches[at][0] : batches[at][-1]] += offsets[at]

    counts = in_threads(partial(number_batch, read_only(layout.scatter([keys])[0])), batches)
    offsets = [0, *accumulate(counts)]
    in_threads(shift_batch, range(len(batches)))
    return layout.gather(codes, offsets[-1])


def _factorize_few(keys: Array) -> tuple[Array, Array]:
    number = Numbering()

    def write_codes(some: Array, out: Array) -> Array:
        out[:], first_rows = number(some)
        return first_rows

    return factorize_by_blocks(keys, write_codes, BLOCK_ROWS)


def factorize_by_blocks(
    values: Array, write_codes: Callable[[Array, Array], Array], block_rows: int
) -> tuple[Array, Array]:
    """Number each block on its own, and then the values that the blocks found.

    `write_codes(values, out)` counts codes up in order of appearance, and gives their first rows.
    """
    spans, codes = blocks(len(values), block_rows), np.empty(len(values), uint32)
    found = in_threads(lambda span: write_codes(values[span], codes[span]) + span.start, spans)
    if len(spans) == 1:
        return codes, found[0]
    rows = np.concatenate(found)
    overall = np.empty(len(rows), uint32)
    firsts = write_codes(read_only(values.take(rows, axis=0)), overall)
    tables = np.split(overall, list(accumulate(map(len, found))))
    # The first block's codes stay.
    in_threads(lambda at: _renumber(codes[spans[at]], tables[at]), range(1, len(spans)))
    return codes, rows[firsts]


@kernel
def _renumber(codes: Array, table: Array) -> None:
    for i in range(len(codes)):
        codes[i] = table[codes[i]]


@kernel
def _number(
    keys: Array, edges: Array, table: Array, bits: int, seen: Array, first_rows: Array, codes: Array
) -> int:
    """The number of distinct keys, or -1 if `seen` is too short for those of one bucket.

    `table` holds codes plus 1. A slot is free if it holds 0, or a code of an earlier bucket.
    """
    last_slot, shift = uint64(len(table) - 1), uint64(64 - bits)
    count = uint64(0)
    for bucket in range(len(edges) - 1):
        before = count
        rows = range(uint64(edges[bucket]), uint64(edges[bucket + 1]))
        for i in rows:  # in a pass of its own, a mispredicted branch does not wait for it
            key = uint64(keys[i])
            # Another mix than the buckets', whose top bits are alike within a bucket.
            codes[i] = ((key ^ (key >> uint64(29))) * uint64(0xD6E8FEB86659FD93)) >> shift
        for i in rows:
            key, slot = uint64(keys[i]), uint64(codes[i])
            while True:
                entry = uint64(table[slot])
                if entry <= before:
                    if count - before == uint64(len(seen)):
                        return -1
                    first_rows[count], seen[count - before] = i, key
                    count += uint64(1)
                    table[slot] = entry = count
                    break
                if seen[entry - before - uint64(1)] == key:
                    break
                slot = (slot + uint64(1)) & last_slot
            codes[i] = entry - uint64(1)
    return int(np.int64(count))


@kernel
def partition_keys(keys: Array, salt: uint64, count: uint64, out: Array) -> None:
    """Write one of `count` partitions for each key, by a hash that no bucket or table uses."""
    for i in range(len(keys)):
        state = keys[i] + salt * uint64(0x9E3779B97F4A7C15)
        state = (state ^ (state >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
        state = (state ^ (state >> uint64(27))) * uint64(0x94D049BB133111EB)
        out[i] = ((state >> uint64(32)) * count) >> uint64(32)


@kernel
def hash_rows(matrix: Array, out: Array) -> None:
    """A 64-bit hash of each row of unsigned words."""
    for i in range(len(matrix)):
        state = uint64(0)
        for j in range(matrix.shape[1]):
            state = (state ^ uint64(matrix[i, j])) * uint64(0x9E3779B97F4A7C15)
            state = (state ^ (state >> uint64(29))) * uint64(0xD6E8FEB86659FD93)
            state ^= state >> uint64(32)
        out[i] = state
