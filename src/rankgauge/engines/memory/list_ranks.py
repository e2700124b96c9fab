"""Where each positive row ranks in its whole group, so that a slice is not ranked on its own.

A list rank holds the number of rows above the row in its high 32 bits, and the size of its tie in
the low ones. It is 0 for a row that can be no hit: a negative, or one without a score.
"""

from collections.abc import Callable

import numpy as np

from rankgauge._types import Array
from rankgauge.columns.rows import Rows
from rankgauge.engines.memory.partitions import Partition, cut_by_group
from rankgauge.kernels.jit import read_only
from rankgauge.kernels.ties import WHOLE_LIST, Ties, list_ties
from rankgauge.runtime.threads import in_threads


def _positives(bounds: Array) -> tuple[Array, Array]:
    """The positions of the positives among rows that are arranged in cells, and their groups."""
    counts = np.diff(bounds)[1::2].astype(np.intp)
    groups = np.arange(len(counts)).repeat(counts)
    return (bounds[2::2] - counts.cumsum())[groups] + np.arange(len(groups)), groups


def list_ranks_of(rows: Rows) -> list[Array]:
    """Each row's list rank: a column for each model, and a last one for a constant score."""
    found = [np.zeros(len(rows), np.uint64) for _ in range(len(rows.models) + 1)]

    def place(build: Callable[[], Partition]) -> None:
        partition = build()
        (*columns, numbers), (positives, groups) = partition.columns, _positives(partition.bounds)
        found[-1][numbers[positives]] = np.diff(partition.bounds[::2])[groups]
        for out, model, scores in zip(found, rows.models, columns, strict=False):
            best = scores[positives].argsort()[::-1]  # two plain sorts are faster than lexsort
            ranked = positives[best[np.sort(groups[best] << 32 | np.arange(len(best))) % 2**32]]
            if model.floor is not None:
                ranked = ranked[scores[ranked] != model.floor]
            ties = list_ties(scores, None, partition.bounds, WHOLE_LIST, model.floor)
            ranks = ties.above.astype(np.uint64) << 32 | ties.rows
            out[numbers[ranked]] = ranks.repeat(ties.positives)

    columns = [*(model.order for model in rows.models), np.arange(len(rows), dtype=np.uint32)]
    in_threads(place, cut_by_group(rows, columns, track_rows=False))
    return list(map(read_only, found))


def ranked_ties(list_ranks: Array, gains: Array | None, bounds: Array, depth: int) -> Ties:
    """What `list_ties` would give if the groups' other rows were there, as negatives."""
    positives, groups = _positives(bounds)
    ranked = list_ranks[positives] > 0
    positives, groups = positives[ranked], groups[ranked].astype(np.uint64)
    _, firsts, of_rows, hits = np.unique(
        groups << 32 | list_ranks[positives] >> 32,
        return_index=True,
        return_inverse=True,
        return_counts=True,
    )
    totals = hits if gains is None else np.bincount(of_rows, gains[positives])
    placed, groups = list_ranks[positives[firsts]], groups[firsts].astype(np.intp)
    listed = (placed >> 32 < depth) | (np.diff(groups, prepend=-1) > 0)
    offsets = np.bincount(groups[listed] + 1, minlength=len(bounds) // 2 + 1).cumsum()
    counts = (offsets, placed[listed] >> 32, placed[listed], hits[listed])
    return Ties._make([*(c.astype(np.uint32) for c in counts), totals[listed].astype(np.float64)])
