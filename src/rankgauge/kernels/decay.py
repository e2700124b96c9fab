"""Scale row weights separately in each segment of rows, so that none underflows."""

import math

import numpy as np
from numpy import uint64

from rankgauge._types import Array
from rankgauge.kernels.jit import kernel

# A row this many halvings below the heaviest changes no sum, but its pairs still exist.
_MOST_HALVINGS = 1000


def rescale(weights: Array | None, ages: Array | None, starts: Array) -> tuple[Array, Array]:
    """Returns `(w, e)`: a row of segment s weighs w * 2^e[s], and s's largest w is near 1.

    A row weighs its weight, which is above 0, times 2^-age.
    """
    scaled, exponents = np.empty(starts[-1]), np.zeros(len(starts) - 1, np.int64)
    _rescale(weights, ages, starts, scaled, exponents)
    return scaled, exponents


@kernel
def _rescale(
    weights: Array | None, ages: Array | None, starts: Array, scaled: Array, exponents: Array
) -> None:
    for segment in range(len(exponents)):
        rows = range(uint64(starts[segment]), uint64(starts[segment + 1]))
        top = -math.inf
        for i in rows:
            power = 0 if weights is None else math.frexp(weights[i])[1]
            top = max(top, power - (0.0 if ages is None else ages[i]))
        exponent = exponents[segment] = math.ceil(top) if len(rows) else 0
        for i in rows:
            mantissa, power = (1.0, 0) if weights is None else math.frexp(weights[i])
            halvings = (exponent - power) + (0.0 if ages is None else ages[i])
            scaled[i] = mantissa * np.exp2(-min(halvings, _MOST_HALVINGS))
