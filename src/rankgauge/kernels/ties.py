"""Where each group's positives rank, from scores arranged in cells (see `cells`).

A tie is all of a group's rows with one score. Only ties that hold a positive are listed, from the
highest score down. Group g's are those from offsets[g] up to offsets[g + 1].
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import uint32, uint64

from rankgauge._types import Array
from rankgauge.kernels.instructions import LANES, count_below
from rankgauge.kernels.jit import kernel, summing_kernel
from rankgauge.kernels.sorting import sort_cells

# One pass over the group for each tie beats a sort, up to this many ties.
DIRECT_TIES = 48
WHOLE_LIST = 2**31
"""A depth that no list reaches."""


class Ties(NamedTuple):
    offsets: Array
    above: Array
    """How many of the group's rows have a higher score."""
    rows: Array
    positives: Array
    gains: Array


def list_ties(
    scores: Array, gains: Array | None, bounds: Array, depth: int, floor: Any = None
) -> Ties:
    """List each group's first tie, and those that reach its top `depth`, except at score `floor`.

    Without `gains`, a positive gains 1.
    """
    positives = bounds[2::2] - bounds[1::2]
    if depth > DIRECT_TIES and len(large := np.flatnonzero(positives > DIRECT_TIES)):
        scores, gains = sort_cells(scores, gains, bounds, large)
    room = int(positives.sum())
    above, rows, hits = np.empty((3, room), uint32)
    ties = Ties(np.zeros(len(positives) + 1, uint32), above, rows, hits, np.empty(room))
    floors = np.array([] if floor is None else [floor], scores.dtype)
    _list_ties(scores, gains, bounds, depth, floors, DIRECT_TIES, *ties)
    return Ties(ties.offsets, *(column[: ties.offsets[-1]] for column in ties[1:]))


@kernel
def _higher_and_level(scores: Array, start: uint64, stop: uint64, score: Any) -> tuple[Any, Any]:
    below, up_to, at = uint64(0), uint64(0), start
    while at < stop:
        lower, not_higher = count_below(scores, at, stop, score)
        below, up_to, at = below + lower, up_to + not_higher, at + uint64(LANES)
    return stop - start - up_to, up_to - below


@summing_kernel
def _list_ties(
    scores: Array,
    gains: Array | None,
    bounds: Array,
    depth: int,
    floors: Array,
    direct_ties: int,
    offsets: Array,
    tie_above: Array,
    tie_rows: Array,
    tie_positives: Array,
    tie_gains: Array,
) -> None:
    """Fill the ties. Few positives are ranked by counting, many by a search or in sorted order."""
    one, count = uint64(1), uint64(0)
    row_at, size_at = np.empty(direct_ties, uint64), np.empty(direct_ties, uint64)
    gain_at = np.empty(direct_ties)
    for group in range(len(offsets) - 1):
        start, middle = uint64(bounds[2 * group]), uint64(bounds[2 * group + 1])
        stop = uint64(bounds[2 * group + 2])
        are_few = stop - middle <= direct_ties
        is_sorted = depth > direct_ties and not are_few
        lowest = score = scores[min(middle, stop - one)]
        if are_few:
            for i in range(middle, stop):
                higher, level = _higher_and_level(scores, middle, stop, scores[i])
                row_at[higher], size_at[higher] = i, level
                if gains is not None:
                    gain_at[higher] = gains[i]
        else:
            for i in range(middle, stop):
                lowest, score = min(lowest, scores[i]), max(score, scores[i])
        passed, next_negative = uint64(0), middle
        while passed < stop - middle:
            positives, gain, following = uint64(0), 0.0, lowest
            if are_few:
                score, positives, gain = scores[row_at[passed]], size_at[passed], gain_at[passed]
            elif is_sorted:
                at = stop - passed
                while at > middle and scores[at - one] == score:
                    at -= one
                    gain += 0.0 if gains is None else gains[at]
                positives, following = stop - passed - at, scores[max(at, middle + one) - one]
            else:
                for i in range(middle, stop):
                    lower = scores[i] if scores[i] < score else lowest
                    following = lower if lower > following else following
                positives = _higher_and_level(scores, middle, stop, score)[1]
            if len(floors) and score == floors[0]:
                break
            if is_sorted:
                while next_negative > start and scores[next_negative - one] > score:
                    next_negative -= one
                higher = middle - next_negative
                while next_negative > start and scores[next_negative - one] == score:
                    next_negative -= one
                level = middle - next_negative - higher
            else:
                higher, level = _higher_and_level(scores, start, middle, score)
            if passed + higher >= depth and passed:
                break
            if gains is None:
                gain = float(positives)
            elif not is_sorted and (positives > 1 or not are_few):
                gain = 0.0
                for i in range(middle, stop):
                    gain += gains[i] if scores[i] == score else 0.0
            tie_above[count], tie_rows[count] = passed + higher, positives + level
            tie_positives[count], tie_gains[count] = positives, gain
            count += one
            passed += positives
            score = following
        offsets[group + 1] = count
