"""Summaries of scores that are arranged in cells (see `cells`), for diagnosis and charts."""

from numpy import uint32, uint64

from rankgauge._types import Array
from rankgauge.kernels.jit import kernel


@kernel
def add_to_steps(
    scores: Array,
    words: Array,
    weights: Array | None,
    bounds: Array,
    low: uint32,
    shift: uint32,
    totals: Array,
) -> None:
    """Add up, for each step of the `words`, its negatives' and positives' weight and its scores."""
    for cell in range(len(bounds) - 1):
        for i in range(uint64(bounds[cell]), uint64(bounds[cell + 1])):
            step, weight = uint64((words[i] - low) >> shift), 1.0 if weights is None else weights[i]
            totals[step, uint64(cell & 1)] += weight
            totals[step, 2] += weight * scores[i]


@kernel
def write_group_means(scores: Array, weights: Array | None, bounds: Array, means: Array) -> None:
    """Write each group's mean score, exactly for equal scores, so that tied groups stay tied."""
    for group in range(len(means)):
        start, stop = uint64(bounds[2 * group]), uint64(bounds[2 * group + 2])
        first = float(scores[start])
        above_first = total = 0.0
        for i in range(start, stop):
            weight = 1.0 if weights is None else weights[i]
            above_first += weight * (float(scores[i]) - first)
            total += weight
        means[group] = first + above_first / total
