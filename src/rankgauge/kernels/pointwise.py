"""One pass over the rows, with sums in float64 and no temporary arrays."""

from numpy import float64

from rankgauge._types import Array
from rankgauge.kernels.jit import kernel, summing_kernel


@kernel
def mark_positives(labels: Array, out: Array) -> bool:
    """Gives whether all labels are 0 or 1."""
    others = False
    for i in range(len(labels)):
        out[i] = labels[i] > 0
        others |= (labels[i] != 0) & (labels[i] != 1)
    return not others


@summing_kernel
def add_values(values: Array, weights: Array | None) -> float:
    total = 0.0
    for i in range(len(values)):
        total += float64(values[i]) * (1.0 if weights is None else weights[i])
    return total


@summing_kernel
def add_gaps(labels: Array, scores: Array, weights: Array | None, squared: bool) -> float:
    total = 0.0
    for i in range(len(scores)):
        gap = abs(float64(scores[i]) - float64(labels[i]))
        total += (gap * gap if squared else gap) * (1.0 if weights is None else weights[i])
    return total
