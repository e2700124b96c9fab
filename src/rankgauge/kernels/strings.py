"""Number the distinct strings of an Arrow string-view array, without copying them.

A view is two words. The first has the length and the first four bytes. The second has the rest of
up to 12 bytes, or else a buffer's number and a place in it. `buffers` has the buffers' addresses.
"""

import numpy as np
from numpy import uint32, uint64

from rankgauge._types import Array
from rankgauge.kernels.instructions import prefetch, word_at
from rankgauge.kernels.jit import kernel

_INLINE_BYTES = 12
_WORD, _VIEW = uint64(8), uint64(16)
_HALF, _LOW_HALF = uint64(32), uint64(0xFFFFFFFF)
MIXER = uint64(0x9E3779B97F4A7C15)
# Each step is taken for this many rows before the next, so that their waits for memory overlap.
_STEP_ROWS = 64
_FEWEST_SLOTS, _MOST_SPARSE_SLOTS = 1 << 13, 1 << 20


class SharedHash(Exception):
    """Two different strings have one hash."""


def number_strings(views: Array, buffers: Array, codes: Array) -> Array:
    """Write each row's code, counted up in order of appearance. Returns each code's first row."""
    table, examples = np.zeros((0, 2), uint64), np.empty((0, 2), uint64)
    scratch, done, count = np.empty((3, _STEP_ROWS), uint64), 0, 0
    first_rows = np.empty(len(views), uint32)
    while done < len(views):
        slots = max(len(table) * (4 if len(table) < _MOST_SPARSE_SLOTS else 2), _FEWEST_SLOTS)
        smaller, table = table, np.zeros((slots, 2), uint64)
        _move_entries(smaller, table)
        known, examples = examples, np.empty((slots // 2, 2), uint64)
        examples[:count] = known[:count]
        found = (table, examples, first_rows, codes)
        done, count = _number(views, buffers, MIXER, done, count, *found, *scratch)
        if count < 0:
            raise SharedHash
    return first_rows[:count]


@kernel
def _slot_of(table: Array, hash_: uint64) -> uint64:
    """The slot with this hash, or a free one. A slot holds a hash, and its code plus 1."""
    last = uint64(len(table) - 1)
    slot = hash_ & last
    while table[slot, 1] and table[slot, 0] != hash_:
        slot = (slot + uint64(1)) & last
    return slot


@kernel
def _move_entries(smaller: Array, table: Array) -> None:
    for at in range(len(smaller)):
        if smaller[at, 1]:
            slot = _slot_of(table, smaller[at, 0])
            table[slot, 0], table[slot, 1] = smaller[at, 0], smaller[at, 1]


@kernel
def _last_word(address: uint64, length: uint64) -> uint64:
    """The address of a string's last word, which may overlap the one before or end its view."""
    return address + (length if length > _INLINE_BYTES else _VIEW) - _WORD


@kernel
def _mixed(state: uint64, word: uint64, mixer: uint64) -> uint64:
    state = (state ^ word) * mixer
    return state ^ (state >> _HALF)


@kernel
def _number(
    views: Array,
    buffers: Array,
    mixer: uint64,
    done: int,
    count: int,
    table: Array,
    examples: Array,
    first_rows: Array,
    codes: Array,
    addresses: Array,
    lengths: Array,
    hashes: Array,
) -> tuple[int, int]:
    """Number rows until `examples`, each code's address and length, is full.

    Returns the rows done and the number of codes, which is -1 if two strings share a hash.
    """
    views_at, table_at = uint64(views.ctypes.data), uint64(table.ctypes.data)
    examples_at = uint64(examples.ctypes.data)
    while done < len(views) and count + _STEP_ROWS <= len(examples):
        first, rows = uint64(done), range(uint64(min(_STEP_ROWS, len(views) - done)))
        for i in rows:
            length, place = views[first + i, 0] & _LOW_HALF, views[first + i, 1]
            address = views_at + _VIEW * (first + i)
            if length > _INLINE_BYTES:
                address = buffers[place & _LOW_HALF] + (place >> _HALF)
            addresses[i], lengths[i] = address, length
            prefetch(address)
            prefetch(address + length)
        for i in rows:
            at, last = addresses[i], _last_word(addresses[i], lengths[i])
            state = lengths[i] * mixer
            while at < last:
                state, at = _mixed(state, word_at(at), mixer), at + _WORD
            hashes[i] = state = _mixed(_mixed(state, word_at(last), mixer), uint64(0), mixer)
            slot_at = table_at + _VIEW * (state & uint64(len(table) - 1))
            prefetch(slot_at)
            prefetch(slot_at + uint64(3) * _VIEW)  # a search may run into the next cache line
        for i in rows:
            slot = _slot_of(table, hashes[i])
            if not table[slot, 1]:
                examples[count, 0], examples[count, 1] = addresses[i], lengths[i]
                first_rows[count] = first + i
                count += 1
                table[slot, 0], table[slot, 1] = hashes[i], count
            codes[first + i] = code = table[slot, 1] - uint64(1)
            prefetch(examples_at + _VIEW * code)
        for i in rows:
            theirs = examples[codes[first + i], 0]
            prefetch(theirs)
            prefetch(theirs + lengths[i])
        for i in rows:
            if examples[codes[first + i], 1] != lengths[i]:
                return done, -1
            at, last = addresses[i], _last_word(addresses[i], lengths[i])
            apart = examples[codes[first + i], 0] - at
            differing = word_at(last) ^ word_at(last + apart)
            while at < last and not differing:
                differing, at = word_at(at) ^ word_at(at + apart), at + _WORD
            if differing:
                return done, -1
        done += min(_STEP_ROWS, len(views) - done)
    return done, count
