"""Loops that read each row once, with sums in float64 and no temporary arrays."""

import numpy as np
from numpy import float64, uint64

from rankgauge._types import Array
from rankgauge.kernels.jit import as_words, kernel, read_only, summing_kernel

# Summing block by block keeps the rounding error from growing with the number of rows.
_BLOCK_ROWS = 8192


@kernel
def mark_positives(labels: Array, out: Array) -> bool:
    """Mark the labels above 0. Returns whether all labels are 0 or 1."""
    others = False
    for i in range(len(labels)):
        out[i] = labels[i] > 0
        others |= (labels[i] != 0) & (labels[i] != 1)
    return not others


@summing_kernel
def add_values(values: Array, weights: Array | None) -> float:
    total = 0.0
    for first in range(0, len(values), _BLOCK_ROWS):
        of_block = 0.0
        for i in range(uint64(first), uint64(min(first + _BLOCK_ROWS, len(values)))):
            of_block += float64(values[i]) * (1.0 if weights is None else weights[i])
        total += of_block
    return total


@summing_kernel
def add_gaps(labels: Array, scores: Array, weights: Array | None, squared: bool) -> float:
    total = 0.0
    for first in range(0, len(scores), _BLOCK_ROWS):
        of_block = 0.0
        for i in range(uint64(first), uint64(min(first + _BLOCK_ROWS, len(scores)))):
            gap = abs(float64(scores[i]) - float64(labels[i]))
            of_block += (gap * gap if squared else gap) * (1.0 if weights is None else weights[i])
        total += of_block
    return total


def extremes_of(floats: Array) -> Array:
    """The lowest and the highest of float32 or float64 values. With a NaN, one of them is NaN.

    Loops over integers vectorise, whatever NaNs they stand for. As integers, floats above 0 rise
    and those below fall, and a NaN lies beyond the infinity of its sign.
    """
    words, ends = read_only(as_words(floats)), np.empty(2, f"i{floats.itemsize}")
    _write_ends(words.view(ends.dtype), words, ends)
    return ends.view(floats.dtype)


@kernel
def _write_ends(signed: Array, unsigned: Array, ends: Array) -> None:
    least, most, most_unsigned = signed[0], signed[0], unsigned[0]
    for i in range(len(signed)):
        least, most = min(least, signed[i]), max(most, signed[i])
        most_unsigned = max(most_unsigned, unsigned[i])
    ends[0], ends[1] = least, least if most < 0 else most
    if least < 0:
        ends[0] = most_unsigned
