"""Order scores, by way of words that NumPy sorts several times faster than `argsort` works."""

import numpy as np
from numpy import uint32, uint64

from rankgauge._types import Array
from rankgauge.kernels.jit import kernel, read_only

# Past this many moves for each row, an indirect sort is quicker than the insertion sort.
_MOST_MOVES_PER_ROW = 16
_FEWEST_TO_LOOK_AT = 4096


def sorted_order(scores: Array) -> tuple[Array, Array]:
    """The scores in rising order, and the row that each came from.

    Each row becomes a word: its score rounded to float32, then its position. Scores that only
    differ beyond that rounding are put right afterwards.
    """
    scores = read_only(scores)
    words, ordered = np.empty(len(scores), uint64), np.empty_like(scores)
    _pack(rising_bits(scores), words)
    words.sort()
    if _unpack(words, scores, ordered):
        return ordered, words.view(np.int64)
    order = np.argsort(scores)
    return scores[order], order


def direction_of(scores: Array) -> int:
    """1 if the scores never fall, -1 if they never rise; otherwise, or if they are few, 0."""
    if len(scores) < _FEWEST_TO_LOOK_AT:
        return 0
    is_rising = scores[0] <= scores[-1]
    in_order = np.less_equal if is_rising else np.greater_equal
    for some in (scores[:: len(scores) // 16], scores):
        if not in_order(some[:-1], some[1:]).all():
            return 0
    return 1 if is_rising else -1


def dense_ranks(scores: Array) -> tuple[Array, int]:
    """Each row's rank among the distinct scores, from 0, and their number."""
    ranks = np.empty(len(scores), uint32)
    return ranks, _rank(*sorted_order(scores), ranks)


def sort_cells(
    scores: Array, companion: Array | None, bounds: Array, groups: Array
) -> tuple[Array, Array | None]:
    """The scores and their companion, with these groups' cells sorted. The inputs are kept."""
    given = scores
    for start, middle, stop in bounds[2 * groups[:, None] + np.arange(3)].tolist():
        for cell in (slice(start, middle), slice(middle, stop)):
            if (step := direction_of(given[cell])) == 1:
                continue
            if scores is given:
                scores, companion = given.copy(), None if companion is None else companion.copy()
            if step:
                scores[cell] = given[cell][::-1]
                if companion is not None:
                    companion[cell] = companion[cell][::-1]
            elif companion is None:
                scores[cell].sort()
            else:
                scores[cell], order = sorted_order(scores[cell])
                companion[cell] = companion[cell][order]
    return scores, companion


def rising_bits(scores: Array) -> Array:
    """32-bit words that never fall as the score rises, and are equal for equal scores."""
    words = np.empty(len(scores), uint32)
    _rising_bits(scores, words)
    return words


@kernel
def _rising_bits(scores: Array, words: Array) -> None:
    for i in range(len(scores)):
        bits = np.float32(np.float32(scores[i]) + np.float32(0)).view(uint32)  # -0.0 + 0 is 0.0
        words[i] = bits ^ (uint32(0xFFFFFFFF) if bits >> uint32(31) else uint32(0x80000000))


@kernel
def _pack(rising: Array, words: Array) -> None:
    for i in range(len(words)):
        words[i] = (uint64(rising[i]) << uint64(32)) | uint64(i)


@kernel
def _unpack(words: Array, scores: Array, ordered: Array) -> bool:
    """Leave only row numbers in `words`. Returns False if the sort would take too long."""
    for i in range(len(words)):
        words[i] &= uint64(0xFFFFFFFF)
        ordered[i] = scores[words[i]]
    moves_left = _MOST_MOVES_PER_ROW * len(words)
    for i in range(1, len(words)):
        at = i
        while at > 0 and ordered[at - 1] > ordered[at]:
            ordered[at - 1], ordered[at] = ordered[at], ordered[at - 1]
            words[at - 1], words[at] = words[at], words[at - 1]
            at -= 1
        moves_left -= i - at
        if moves_left < 0:
            return False
    return True


@kernel
def _rank(ordered: Array, order: Array, ranks: Array) -> int:
    count = 0
    for i in range(len(ordered)):
        count += int(i == 0 or ordered[i] != ordered[i - 1])
        ranks[uint64(order[i])] = count - 1
    return count
