"""Weigh the pairs of rows whose real labels differ: concordant, discordant and tied in score.

Each of the three is summed directly, so it is exactly 0 where there is no such pair.
"""

from typing import Any

import numpy as np
from numpy import uint64

from rankgauge._types import Array
from rankgauge.kernels.jit import kernel, summing_kernel
from rankgauge.kernels.sorting import dense_ranks, sorted_order

# Up to here, comparing all pairs of a group beats two sorts.
DIRECT_ROWS = 640
# Totals are kept block by block, so that rounding does not build up over many rows.
_BLOCK_ROWS = 1024


def group_pairs(scores: Array, labels: Array, weights: Array | None, starts: Array) -> Array:
    """Each group's (columns) concordant, discordant and tied weight. `starts` includes the end."""
    counts = np.empty((3, len(starts) - 1))
    # Small counts are exact in float32, of which a vector holds twice as many.
    factors = np.ones(len(scores), np.float32) if weights is None else weights
    _compare_all(scores, labels, factors, factors.dtype.type(0), starts, DIRECT_ROWS, counts)
    for group in np.flatnonzero(starts[1:] - starts[:-1] > DIRECT_ROWS):
        rows = slice(starts[group], starts[group + 1])
        ordered, order = sorted_order(labels[rows])
        ranks, distinct = dense_ranks(scores[rows][order])
        moved = None if weights is None else weights[rows][order]
        counts[:, group] = pairs_in_label_order(ordered, ranks, distinct, moved)[0]
    return counts


def pairs_in_label_order(
    labels: Array, ranks: Array, distinct: int, weights: Array | None
) -> tuple[Array, Array]:
    """The concordant, discordant and tied weight of rows in label order, and that of each rank."""
    levels = max(distinct - 1, 0).bit_length()
    tree = np.zeros(2 << levels, float if weights is None else complex)
    counts = np.zeros((3, len(labels) // _BLOCK_ROWS + 1))
    _sweep(
        labels, ranks, None if weights is None else _split_weights(weights), levels, tree, counts
    )
    leaves = tree[1 << levels :][:distinct]
    return counts.sum(axis=1), leaves.real + leaves.imag


def _split_weights(weights: Array) -> Array:
    """Split weights into an exactly summable real part and an imaginary rest too small to drift."""
    step = np.ldexp(1.0, max(int(np.frexp(weights.max(initial=0))[1]) - 22, -1000))
    whole = np.floor(weights / step) * step
    return np.asarray(whole + 1j * (weights - whole))


@summing_kernel
def _compare_all(
    scores: Array,
    labels: Array,
    weights: Array,
    zero: Any,
    starts: Array,
    most_rows: int,
    counts: Array,
) -> None:
    for group in range(len(starts) - 1):
        start, stop = uint64(starts[group]), uint64(starts[group + 1])
        concordant = discordant = tied = 0.0
        for i in range(start, stop if stop - start <= most_rows else start):
            behind = ahead = level = zero
            for j in range(start, stop):
                weight = weights[j]
                weight = weight if labels[j] < labels[i] else zero
                behind += weight if scores[j] < scores[i] else zero
                ahead += weight if scores[j] > scores[i] else zero
                level += weight if scores[j] == scores[i] else zero
            concordant += weights[i] * behind
            discordant += weights[i] * ahead
            tied += weights[i] * level
        counts[0, group], counts[1, group], counts[2, group] = concordant, discordant, tied


@kernel
def _sweep(
    labels: Array, ranks: Array, weights: Array | None, levels: int, tree: Array, counts: Array
) -> None:
    """Count pairs label by label. `tree`, a heap over the ranks, holds the lower labels' weight."""
    one, first_leaf = uint64(1), uint64(1 << levels)
    start = uint64(0)
    while start < len(labels):
        stop = start
        while stop < len(labels) and labels[stop] == labels[start]:
            node = first_leaf + ranks[stop]
            behind, ahead, level = tree[0], tree[0], tree[node]
            for _ in range(levels):
                # The sibling is behind a right child and ahead of a left one. Node 0 stays empty.
                if_left = (node & one) - one
                behind += tree[(node - one) & ~if_left]
                ahead += tree[(node + one) & if_left]
                node >>= one
            weight = 1.0 if weights is None else weights[stop].real + weights[stop].imag
            block = stop // uint64(_BLOCK_ROWS)
            counts[0, block] += weight * (behind.real + behind.imag)
            counts[1, block] += weight * (ahead.real + ahead.imag)
            counts[2, block] += weight * (level.real + level.imag)
            stop += one
        for i in range(start, stop):
            node = first_leaf + ranks[i]
            for _ in range(levels + 1):
                tree[node] += 1.0 if weights is None else weights[i]
                node >>= one
        start = stop
