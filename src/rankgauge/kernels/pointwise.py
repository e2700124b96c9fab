"""Loops that read each row once, with sums in float64 and no temporary arrays."""

from numpy import float64, uint64

from rankgauge._types import Array
from rankgauge.kernels.jit import kernel, summing_kernel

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
