"""Loops over the independent units of a log, for intervals."""

import numpy as np
from numpy import uint64

from rankgauge._types import Array
from rankgauge.kernels.jit import kernel, summing_kernel


@kernel
def add_by_unit(codes: Array, a: Array, b: Array, totals: Array) -> None:
    """Add terms to their unit's row of `totals`, where both sums share a cache line."""
    for i in range(len(codes)):
        unit = uint64(codes[i])
        totals[unit, 0] += a[i]
        totals[unit, 1] += b[i]


@summing_kernel
def write_influences(
    a: Array, b: Array, value: float, weight: float, absolute_weight: float, out: Array
) -> tuple[float, float, float, float]:
    """Write each unit's u = e / sqrt(1 - h). Returns the sums of h^1.5, h^2, h^3 and u h."""
    rooted = squared = cubed = crossed = 0.0
    for i in range(len(out)):
        share = abs(b[i]) / absolute_weight
        rooted += share * np.sqrt(share)
        squared += share * share
        cubed += share * share * share
        out[i] = (a[i] - value * b[i]) / (weight * np.sqrt(1.0 - share))
        crossed += out[i] * share
    return rooted, squared, cubed, crossed


@summing_kernel
def summed_squares(values: Array, subtracted: Array | None, scale: float) -> float:
    """The sum of squares in units of `scale`, which keeps them from overflow and underflow."""
    total = 0.0
    for i in range(len(values)):
        scaled = (values[i] if subtracted is None else values[i] - subtracted[i]) / scale
        total += scaled * scaled
    return total
