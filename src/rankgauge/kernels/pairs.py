"""Each group's AUC, from scores arranged in cells (see `cells`).

Small groups compare every pair, many at a time; large ones are sorted and merged.
Both count half-pairs, two for a win and one for a tie, so that unweighted counts are integers.
"""

import numpy as np
from numpy import uint32, uint64

from rankgauge._types import Array
from rankgauge.kernels.instructions import LANES, count_below
from rankgauge.kernels.jit import kernel, summing_kernel
from rankgauge.kernels.sorting import sort_cells

# Comparing all pairs beats a sort while the smaller class has at most this many rows.
DIRECT_CLASS_ROWS = 192
# The limit on a directly compared group's rows also keeps plain sums of weights accurate.
DIRECT_GROUP_ROWS = 1 << 14


def group_aucs(scores: Array, bounds: Array) -> tuple[Array, Array, Array]:
    """Each group's AUC, NaN if it lacks a class; its positives, negatives and rows; and its pairs
    of a positive and a negative with equal scores."""
    aucs, sizes, small, large = _by_size(bounds)
    tied = np.zeros(len(aucs))
    _compare(scores, bounds, small, aucs, tied)
    if len(large):
        _merge(sort_cells(scores, None, bounds, large)[0], bounds, large, aucs, tied)
    return aucs, sizes, tied


def weighted_group_aucs(
    scores: Array, weights: Array, bounds: Array, totals: Array
) -> tuple[Array, Array]:
    """Each group's weighted AUC, and its sizes as in `group_aucs`, given each cell's weight.

    A weight is only ever multiplied by a share of a total, so tiny weights cannot underflow.
    """
    aucs, sizes, small, large = _by_size(bounds)
    _compare_weighted(scores, weights, bounds, totals, small, aucs)
    if len(large):
        scores, sorted_weights = sort_cells(scores, weights, bounds, large)
        assert sorted_weights is not None
        _merge_weighted(scores, sorted_weights, bounds, totals, large, aucs)
    return aucs, sizes


def _by_size(bounds: Array) -> tuple[Array, Array, Array, Array]:
    count = len(bounds) // 2
    aucs, sizes, listed = np.empty(count), np.empty((3, count), uint32), np.empty(count, uint32)
    small, large = _triage(bounds, DIRECT_CLASS_ROWS, DIRECT_GROUP_ROWS, aucs, sizes, listed)
    return aucs, sizes, listed[:small], listed[count - large :]


def weigh_cells(weights: Array, bounds: Array) -> Array:
    totals = np.empty(len(bounds) - 1)
    _weigh(weights, bounds, totals)
    return totals


def weigh_clicks(
    worth: Array, bounds: Array, offsets: Array, above: Array, rows: Array, gains: Array
) -> Array:
    """Three sums over each group's positives: worth, its square, and worth times rows outscored.

    The last four arguments list all ties (see `ties`), with that worth as their gains.
    """
    sums = np.empty((3, len(offsets) - 1))
    _weigh_clicks(worth, bounds, offsets, above, rows, gains, sums)
    return sums


def running_totals(weights: Array, start: float) -> Array:
    """`start + weights.cumsum()`, without the drift."""
    totals = np.empty(len(weights))
    _accumulate(np.ascontiguousarray(weights), start, totals)
    return totals


def weigh_scores(scores: Array, weights: Array | None, bounds: Array) -> Array:
    """The weights of the negatives and positives of each distinct score of one sorted group."""
    totals = np.empty((2, len(scores)))
    return totals[:, : _merge_runs(scores, weights, bounds, totals)]


@kernel
def _cells_of(bounds: Array, group: int | np.int64) -> tuple[uint64, uint64, uint64]:
    first = uint64(2 * group)
    return (
        uint64(bounds[first]),
        uint64(bounds[first + uint64(1)]),
        uint64(bounds[first + uint64(2)]),
    )


@kernel
def _triage(
    bounds: Array, class_rows: int, group_rows: int, aucs: Array, sizes: Array, listed: Array
) -> tuple[int, int]:
    """List the small groups with both classes from the front, and the large ones from the back.

    `sizes` gets each group's positives, negatives and rows. Listing groups takes no branch that
    is hard to predict, as skipping them would.
    """
    small = large = 0
    for group in range(len(aucs)):
        start, middle, stop = _cells_of(bounds, group)
        sizes[0, group], sizes[1, group], sizes[2, group] = (
            stop - middle,
            middle - start,
            stop - start,
        )
        aucs[group] = np.nan
        fewer = min(middle - start, stop - middle)
        if (fewer > class_rows) | ((fewer > 0) & (stop - start > group_rows)):
            large += 1
            listed[len(listed) - large] = group
        else:
            listed[uint64(small)] = group
            small += int(fewer > 0)
    return small, large


@kernel
def _compare(scores: Array, bounds: Array, groups: Array, aucs: Array, tied: Array) -> None:
    for group in groups:
        start, middle, stop = _cells_of(bounds, np.int64(group))
        # The lanes take the larger class; if that is the positives, they count losses.
        flip = stop - middle > middle - start
        first, end = (middle, stop) if flip else (start, middle)
        below = up_to = uint64(0)
        while first < end:
            for i in range(start if flip else middle, middle if flip else stop):
                lower, not_higher = count_below(scores, first, end, scores[i])
                below, up_to = below + lower, up_to + not_higher
            first += uint64(LANES)
        halves, all_halves = below + up_to, 2.0 * (middle - start) * (stop - middle)
        aucs[group] = (all_halves - halves if flip else halves) / all_halves
        tied[group] = up_to - below


@summing_kernel
def _halves_below(scores: Array, weights: Array, rows: range, score: float) -> float:
    below = up_to = 0.0
    for j in rows:
        weight = weights[j]
        below += weight if scores[j] < score else 0.0
        up_to += weight if scores[j] <= score else 0.0
    return below + up_to


@kernel
def _compare_weighted(
    scores: Array, weights: Array, bounds: Array, totals: Array, groups: Array, aucs: Array
) -> None:
    for group in groups:
        start, middle, stop = _cells_of(bounds, np.int64(group))
        flip = stop - middle > middle - start
        many = range(middle if flip else start, stop if flip else middle)
        few_total, many_total = totals[2 * group + 1 - flip], totals[2 * group + flip]
        share = 0.0
        for i in range(start if flip else middle, middle if flip else stop):
            halves = _halves_below(scores, weights, many, scores[i])
            share += (weights[i] / few_total) * (halves / (2.0 * many_total))
        share = 1.0 if share > 1.0 else share
        aucs[group] = 1.0 - share if flip else share


@kernel
def _merge(scores: Array, bounds: Array, groups: Array, aucs: Array, tied: Array) -> None:
    for group in groups:
        start, middle, stop = _cells_of(bounds, np.int64(group))
        below = up_to = start
        halves = equal = uint64(0)
        for i in range(middle, stop):
            while up_to < middle and scores[up_to] <= scores[i]:
                up_to += uint64(1)
            if up_to > start and scores[up_to - uint64(1)] == scores[i]:
                while scores[below] < scores[i]:
                    below += uint64(1)
            else:
                below = up_to
            halves += (below - start) + (up_to - start)
            equal += up_to - below
        tied[group] = equal
        aucs[group] = halves / (2.0 * (middle - start) * (stop - middle))


@kernel
def _add(total: float, error: float, term: float) -> tuple[float, float]:
    """Knuth's two-sum: `total + error` stays accurate over any number of terms."""
    new_total = total + term
    kept = new_total - total
    return new_total, error + ((total - (new_total - kept)) + (term - kept))


@kernel
def _merge_weighted(
    scores: Array, weights: Array, bounds: Array, totals: Array, groups: Array, aucs: Array
) -> None:
    for group in groups:
        start, middle, stop = _cells_of(bounds, np.int64(group))
        at = start
        passed = passed_error = share = share_error = halves = 0.0
        for i in range(middle, stop):
            if i == middle or scores[i] != scores[i - uint64(1)]:
                while at < middle and scores[at] < scores[i]:
                    passed, passed_error = _add(passed, passed_error, weights[at])
                    at += uint64(1)
                halves = passed + passed_error
                while at < middle and scores[at] == scores[i]:
                    passed, passed_error = _add(passed, passed_error, weights[at])
                    at += uint64(1)
                halves += passed + passed_error
            won = (weights[i] / totals[2 * group + 1]) * (halves / (2.0 * totals[2 * group]))
            share, share_error = _add(share, share_error, won)
        share += share_error
        aucs[group] = 1.0 if share > 1.0 else share


@kernel
def _weigh(weights: Array, bounds: Array, totals: Array) -> None:
    for cell in range(len(totals)):
        total = error = 0.0
        for i in range(uint64(bounds[cell]), uint64(bounds[cell + 1])):
            total, error = _add(total, error, weights[i])
        totals[cell] = total + error


@kernel
def _weigh_clicks(
    worth: Array, bounds: Array, offsets: Array, above: Array, rows: Array, gains: Array, out: Array
) -> None:
    for group in range(len(offsets) - 1):
        start, middle, stop = _cells_of(bounds, group)
        total = squares = wins = (0.0, 0.0)
        for i in range(middle, stop):
            total, squares = _add(*total, worth[i]), _add(*squares, worth[i] * worth[i])
        for tie in range(uint64(offsets[group]), uint64(offsets[group + 1])):
            wins = _add(*wins, gains[tie] * (stop - start - above[tie] - (rows[tie] + 1) / 2))
        out[0, group], out[1, group], out[2, group] = sum(total), sum(squares), sum(wins)


@kernel
def _accumulate(weights: Array, total: float, totals: Array) -> None:
    error = 0.0
    for i in range(len(weights)):
        total, error = _add(total, error, weights[i])
        totals[i] = total + error


@kernel
def _merge_runs(scores: Array, weights: Array | None, bounds: Array, totals: Array) -> int:
    negative, middle, stop = _cells_of(bounds, 0)
    count, last, sums = uint64(0), scores[:1].sum(), (0.0, 0.0, 0.0, 0.0)
    for positive in range(middle, stop + uint64(1)):
        while negative < middle and (positive == stop or scores[negative] <= scores[positive]):
            is_new = (scores[negative] != last) | (count == 0)
            last, count = scores[negative], count + uint64(is_new)
            sums = _add_row(sums, is_new, False, weights, negative)
            at, negative = count - uint64(1), negative + uint64(1)
            totals[0, at], totals[1, at] = sums[0] + sums[1], sums[2] + sums[3]
        if positive < stop:
            is_new = (scores[positive] != last) | (count == 0)
            last, count = scores[positive], count + uint64(is_new)
            sums, at = _add_row(sums, is_new, True, weights, positive), count - uint64(1)
            totals[0, at], totals[1, at] = sums[0] + sums[1], sums[2] + sums[3]
    return int(np.int64(count))


@kernel
def _add_row(
    sums: tuple[float, float, float, float],
    is_new: bool,
    is_positive: bool,
    weights: Array | None,
    row: int | uint64,
) -> tuple[float, float, float, float]:
    """Add a row to its score's weights of negatives and of positives, each with its error."""
    of_negatives = (0.0, 0.0) if is_new else (sums[0], sums[1])
    of_positives = (0.0, 0.0) if is_new else (sums[2], sums[3])
    total, error = of_positives if is_positive else of_negatives
    own = (total + 1.0, 0.0) if weights is None else _add(total, error, weights[row])
    return of_negatives + own if is_positive else own + of_positives
