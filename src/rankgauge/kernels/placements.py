"""DeLong's placements: where each row's score stands among the rows of the other class."""

from numpy import uint64

from rankgauge._types import Array
from rankgauge.kernels.jit import kernel
from rankgauge.kernels.sorting import sorted_order


def place_rows(
    scores: Array, weights: Array | None, bounds: Array, below: tuple[float, float], out: Array
) -> None:
    """Write twice the other class's weight below each row of a score range, plus that tied.

    The range is laid out like one group (see `cells`). `below` has the weights of the negatives
    and of the positives in lower ranges. `out` may share its memory with the scores or weights.
    """
    _place(*sorted_order(scores), weights, int(bounds[1]), *below, out)


@kernel
def _place(
    ordered: Array,
    order: Array,
    weights: Array | None,
    first_positive: int,
    negatives_below: float,
    positives_below: float,
    out: Array,
) -> None:
    start = uint64(0)
    while start < len(ordered):
        stop, negatives, positives = start, 0.0, 0.0
        while stop < len(ordered) and ordered[stop] == ordered[start]:
            weight = 1.0 if weights is None else weights[uint64(order[stop])]
            is_positive = order[stop] >= first_positive
            positives += weight * is_positive
            negatives += weight * (not is_positive)
            stop += uint64(1)
        halves = (2 * positives_below + positives, 2 * negatives_below + negatives)
        for at in range(start, stop):
            is_positive = order[at] >= first_positive  # as a factor, it takes no branch
            out[uint64(order[at])] = halves[0] * (not is_positive) + halves[1] * is_positive
        negatives_below += negatives
        positives_below += positives
        start = stop


@kernel
def write_auc_terms(
    labels: Array, halves: Array, weights: Array | None, by_class: Array, a: Array, b: Array
) -> None:
    """Write b = x * weight and a = b * (y + z * halves), with (x, y, z) from the row's class."""
    for i in range(len(labels)):
        class_ = uint64(labels[i] != 0)
        b[i] = by_class[class_, 0] * (1.0 if weights is None else weights[i])
        a[i] = b[i] * (by_class[class_, 1] + by_class[class_, 2] * halves[i])
