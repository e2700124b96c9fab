"""The lowest and the highest float in one pass."""

import numpy as np

from rankgauge._types import Array
from rankgauge.kernels.jit import as_words, kernel, read_only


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
