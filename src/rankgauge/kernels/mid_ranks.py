"""Cut one group's sorted cells (see `cells`) where the scores' mid-ranks reach given weights."""

import numpy as np

from rankgauge._types import Array
from rankgauge.kernels.jit import kernel


def cut_cells(scores: Array, passed: Array | None, bounds: Array, limits: Array) -> Array:
    """For the negatives and for the positives: their start, each limit's first row, and their end.

    `passed[i]` is the weight of the rows before row i. Without it, each weighs 1.
    """
    cuts = np.empty((2, len(limits) + 2), np.int64)
    cuts[:, 0], cuts[:, -1] = bounds[:2], bounds[1:]
    _search(scores, passed, limits, cuts)
    return cuts


@kernel
def _search(scores: Array, passed: Array | None, limits: Array, cuts: Array) -> None:
    for cell in range(2):
        for at in range(len(limits)):
            low, high = cuts[cell, 0], cuts[cell, -1]
            while low < high:
                row, halves = (low + high) // 2, 0.0
                for start, stop in zip(cuts[:, 0], cuts[:, -1]):  # noqa: B905
                    below = np.searchsorted(scores[start:stop], scores[row])
                    up_to = np.searchsorted(scores[start:stop], scores[row], "right")
                    if passed is None:
                        halves += below + up_to
                    else:
                        halves += passed[start + below] + passed[start + up_to] - 2 * passed[start]
                low, high = (row + 1, high) if halves < 2 * limits[at] else (low, row)
            cuts[cell, at + 1] = low
