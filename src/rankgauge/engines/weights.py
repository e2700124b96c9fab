"""Put row weights and their decay on one scale, on which products neither overflow nor vanish."""

import math

import numpy as np

from rankgauge._types import Array
from rankgauge.kernels import decay
from rankgauge.metrics.libraries import as_float64

_LEAST_EXPONENT = -1000


def top_exponent(weights: Array | None, ages: Array | None = None) -> int | None:
    """The power of two just above the heaviest row's weight; None if rows are not weighted."""
    if ages is not None:
        return math.ceil(float(np.max((0 if weights is None else np.frexp(weights)[1]) - ages)))
    return None if weights is None else max(math.frexp(float(weights.max()))[1], _LEAST_EXPONENT)


def rescaled(weights: Array | None, ages: Array | None, top: int) -> Array:
    """Each row's weight with its decay, in units of 2^top. Without ages, it may be a tensor."""
    if ages is None:
        scaled, own = as_float64(weights), 0
    else:
        scaled, (own,) = decay.rescale(weights, ages, np.array([0, len(ages)], np.uint32))
    scaled *= math.ldexp(1, int(own) - top)
    return scaled.clip(min=2.0**_LEAST_EXPONENT)
