"""Arrange a partition's columns into cells: each group's negatives, and then its positives.

`bounds` has two entries for each group and a last one: group g's negatives lie from bounds[2g],
its positives from bounds[2g + 1], up to bounds[2g + 2].
"""

import numpy as np
from numpy import uint32, uint64

from rankgauge._types import Array
from rankgauge.kernels.jit import as_words, kernel

_TILE_ROWS = 128


def from_codes(
    codes: Array, group_count: int, labels: Array, columns: list[Array]
) -> tuple[Array, list[Array]]:
    """The bounds and the arranged columns, for rows with dense group codes. Overwrites `codes`."""
    bounds = np.zeros(2 * group_count + 1, uint32)
    _count_cells(codes, labels, bounds)
    arranged = [np.empty_like(column) for column in columns]
    for at, column in enumerate(columns):
        _place(codes, bounds.copy(), as_words(column), as_words(arranged[at]))
    return bounds, arranged


def from_runs(starts: Array, labels: Array, columns: list[Array]) -> tuple[Array, list[Array]]:
    """The bounds and the arranged columns, for contiguous groups. `starts` includes the end."""
    bounds = np.empty(2 * len(starts) - 1, uint32)
    bounds[::2] = starts
    arranged = [np.empty_like(column) for column in columns]
    for at, column in enumerate(columns):
        _split_runs(labels, bounds, as_words(column), as_words(arranged[at]))
    return bounds, arranged


@kernel
def _count_cells(codes: Array, labels: Array, bounds: Array) -> None:
    """Turn each row's group into its cell, and find where the cells start."""
    for i in range(len(codes)):
        codes[i] = 2 * codes[i] + (labels[i] != 0)
    for cell in codes:
        bounds[cell] += 1
    start = 0
    for at in range(len(bounds)):
        size = bounds[at]
        bounds[at] = start
        start += size


@kernel
def _place(cell_of: Array, cursors: Array, column: Array, out: Array) -> None:
    # Two rows at a time: a load need not then wait to learn where the last store went.
    for pair in range(uint64(len(cell_of) // 2)):
        i, j = uint64(2) * pair, uint64(2) * pair + uint64(1)
        cell, next_cell, value, next_value = cell_of[i], cell_of[j], column[i], column[j]
        at = cursors[cell]
        cursors[cell] = at + 1
        next_at = cursors[next_cell]
        cursors[next_cell] = next_at + 1
        out[at], out[next_at] = value, next_value
    if len(cell_of) % 2:
        out[cursors[cell_of[-1]]] = column[-1]


@kernel
def _split_runs(labels: Array, bounds: Array, column: Array, out: Array) -> None:
    for group in range(len(bounds) // 2):
        front, back = uint64(bounds[2 * group]), uint64(bounds[2 * group + 2])
        start, stop = front, back
        while start < stop:
            tile = range(start, min(start + uint64(_TILE_ROWS), stop))
            found = np.uint8(len(tile) < _TILE_ROWS)
            if not found:
                for i in tile:
                    found = np.uint8(found | labels[i])
            if found:
                for i in tile:
                    positive = uint64(labels[i] != 0)
                    back -= positive
                    out[back if positive else front] = column[i]
                    front += uint64(1) - positive
            else:  # long lists hold few positives, and a plain copy vectorises
                for step in range(uint64(len(tile))):
                    out[front + step] = column[start + step]
                front += uint64(_TILE_ROWS)
            start += uint64(_TILE_ROWS)
        bounds[2 * group + 1] = front
