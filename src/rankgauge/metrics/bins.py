"""Put scores in arrays or tensors into rising bins: even ones, or fine ones for any scale."""

import numpy as np

from rankgauge._types import Array
from rankgauge.metrics.libraries import library_of


def highest_threshold(scores: Array, thresholds: int) -> Array:
    """Which of the evenly spaced thresholds on [0, 1] each score reaches, from 0, as a float.

    They are compared in the scores' own precision, so that a score of 0.7 reaches 0.7.
    """
    xp = library_of(scores)
    nearest = (scores * float(thresholds - 1)).round()
    exceeds = nearest / xp.full_like(nearest, thresholds - 1) > scores
    return xp.where(exceeds, nearest - 1, nearest)  # type: ignore[no-any-return]


def _bits(number: float) -> int:
    return int(np.float32(number).view(np.int32))


def _steps_from_zero(sizes: Array) -> Array:
    """The fine bin of each absolute value, which never falls as the value grows.

    A float32's bits rise like its logarithm. Every doubling gets 64 bins. Those from 1e-6 to 32 get
    8,192 more, and each halving of the distance to 1 gets 128, for confident probabilities.
    """
    int32 = library_of(sizes).int32
    bits, to_one = sizes.view(int32), (1 - sizes).clip(2.0**-25, 0.5).view(int32)
    usual = bits.clip(_bits(2.0**-20), _bits(32)) - _bits(2.0**-20)
    return (bits >> 17) + (usual >> 10) + ((_bits(0.5) - to_one) >> 16)  # type: ignore[no-any-return]


_ZERO = int(_steps_from_zero(np.array([np.inf], np.float32))[0])
FINE_BINS = 2 * _ZERO + 1


def fine_bin(scores: Array) -> Array:
    """Each score's bin among `FINE_BINS`, for float32 scores without a NaN."""
    signs = scores.view(library_of(scores).int32) >> 31 | 1
    return _ZERO + signs * _steps_from_zero(abs(scores))  # type: ignore[no-any-return]
