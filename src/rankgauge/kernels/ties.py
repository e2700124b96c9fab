"""Where each group's positives rank, from scores arranged in cells (see `cells`).

A tie is all of a group's rows with one score. Only ties that hold a positive are listed, from the
highest score down. Group g's are those from offsets[g] up to offsets[g + 1].
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import int32, uint32, uint64

from rankgauge._types import Array
from rankgauge.kernels.jit import kernel, summing_kernel
from rankgauge.kernels.sorting import sort_cells

# One pass over the group for each tie beats a sort, up to this many ties.
DIRECT_TIES = 48


class Ties(NamedTuple):
    offsets: Array
    above: Array
    """The rows with a higher score."""
    rows: Array
    positives: Array
    gains: Array


def list_ties(
    scores: Array, gains: Array | None, bounds: Array, depth: int, floor: Any = None
) -> Ties:
    """Each group's first tie, and those that reach into its top `depth`; none of score `floor`.

    Without `gains`, a positive gains 1.
    """
    positives = bounds[2::2] - bounds[1::2]
    if depth > DIRECT_TIES and len(large := np.flatnonzero(positives > DIRECT_TIES)):
        scores, gains = sort_cells(scores, gains, bounds, large)
    if depth > DIRECT_TIES:
        given, scores, gains = (
            (scores, gains),
            scores.copy(),
            None if gains is None else gains.copy(),
        )
        _sort_few_positives(*given, bounds, DIRECT_TIES, scores, gains)
    room = int(positives.sum())
    above, rows, hits = np.empty((3, room), uint32)
    ties = Ties(np.zeros(len(positives) + 1, uint32), above, rows, hits, np.empty(room))
    floors = np.array([] if floor is None else [floor], scores.dtype)
    _list_ties(scores, gains, bounds, depth, floors, DIRECT_TIES, *ties)
    return Ties(ties.offsets, *(column[: ties.offsets[-1]] for column in ties[1:]))


@kernel
def _sort_few_positives(
    scores: Array, gains: Any, bounds: Array, most: int, ordered: Array, moved_gains: Any
) -> None:
    """By counting the rows below each, which takes no branch."""
    for group in range(len(bounds) // 2):
        start, stop = uint64(bounds[2 * group + 1]), uint64(bounds[2 * group + 2])
        for i in range(start, stop if stop - start <= most else start):
            below = int32(0)
            for j in range(start, stop):
                below = int32(
                    below + ((scores[j] < scores[i]) | ((scores[j] == scores[i]) & (j < i)))
                )
            ordered[start + uint64(below)] = scores[i]
            if gains is not None:
                moved_gains[start + uint64(below)] = gains[i]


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
    one, count = uint64(1), uint64(0)
    for group in range(len(offsets) - 1):
        start, middle = uint64(bounds[2 * group]), uint64(bounds[2 * group + 1])
        stop = uint64(bounds[2 * group + 2])
        is_sorted = depth > direct_ties and stop - middle > direct_ties
        lowest = score = scores[min(middle, stop - one)]
        for i in range(middle, stop):
            lowest, score = min(lowest, scores[i]), max(score, scores[i])
        passed, next_negative = uint64(0), middle
        while passed < stop - middle and not (len(floors) and score == floors[0]):
            positives, gain, following = uint64(0), 0.0, lowest
            higher = level = int32(0)
            if depth > direct_ties:
                at = stop - passed
                while at > middle and scores[at - one] == score:
                    at -= one
                    gain += 1.0 if gains is None else gains[at]
                positives, following = stop - passed - at, scores[max(at, middle + one) - one]
            else:
                equal = int32(0)
                for i in range(middle, stop):
                    equal = int32(equal + int32(scores[i] == score))
                    lower = scores[i] if scores[i] < score else lowest
                    following = lower if lower > following else following
                    if gains is not None:
                        gain += gains[i] if scores[i] == score else 0.0
                positives, gain = uint64(equal), float(equal) if gains is None else gain
            if is_sorted:
                while next_negative > start and scores[next_negative - one] > score:
                    next_negative -= one
                higher = int32(middle - next_negative)
                while next_negative > start and scores[next_negative - one] == score:
                    next_negative -= one
                level = int32(middle - next_negative - uint64(higher))
            else:
                for i in range(start, middle):
                    higher = int32(higher + int32(scores[i] > score))
                    level = int32(level + int32(scores[i] == score))
            above = passed + uint64(higher)
            if above >= depth and passed:
                break
            tie_above[count], tie_rows[count] = above, positives + uint64(level)
            tie_positives[count], tie_gains[count] = positives, gain
            count += one
            passed += positives
            score = following
        offsets[group + 1] = count
