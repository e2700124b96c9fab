"""Weigh the pairs of all rows with real labels, exactly or in a sample."""

from collections.abc import Callable
from functools import cache

import numpy as np

from rankgauge._types import Array
from rankgauge.columns.rows import Rows, Scores
from rankgauge.kernels import buckets
from rankgauge.kernels.graded import pairs_in_label_order
from rankgauge.kernels.jit import read_only
from rankgauge.kernels.sorting import dense_ranks, sorted_order
from rankgauge.metrics.graded import PairCounter
from rankgauge.metrics.sums import Block, PooledPairs
from rankgauge.runtime.threads import in_threads

type Fetch = Callable[[Array], Block]
"""The rows at these positions."""


def pair_counter(rows: Rows, scores: Scores, weights: Array | None) -> PairCounter:
    @cache
    def labels() -> Array:
        return read_only(rows.positive.astype(np.float32)) if rows.labels is None else rows.labels

    return counter_of(
        len(rows),
        lambda: exact_pairs(labels(), scores.order, weights),
        lambda at: Block(labels()[at], scores.order[at], None if weights is None else weights[at]),
    )


def counter_of(rows: int, exact: Callable[[], PooledPairs], fetch: Fetch | None) -> PairCounter:
    """Without `fetch`, the exact weights stand in for any sample."""

    @cache
    def counted(size: int | None, seed: int) -> PooledPairs:
        return exact() if size is None or fetch is None else _sampled(fetch, rows, size, seed)

    def count(sample_size: Callable[[int], int | None], seed: int) -> PooledPairs:
        size = sample_size(rows) if fetch else None
        return counted(size, 0 if size is None else seed)

    return count


def across_cells(table: Array) -> tuple[float, float]:
    """The concordant and discordant weight of the pairs that differ in both row and column.

    `table` has the weight in each range of labels (rows) and of scores (columns), both rising.
    """
    of_lower_labels = np.vstack([np.zeros(table.shape[1]), table[:-1].cumsum(axis=0)])
    behind = of_lower_labels.cumsum(axis=1)[:, :-1]
    ahead = of_lower_labels[:, ::-1].cumsum(axis=1)[:, -2::-1]
    return (table[:, 1:] * behind).sum(), (table[:, :-1] * ahead).sum()


def exact_pairs(labels: Array, scores: Array, weights: Array | None) -> PooledPairs:
    """Sort by label, then cut into ranges of scores, so that all the work fits the cache.

    A pair lies within one range of scores; or else within one range of labels; or else a table of
    the weight in each range of both settles it.
    """
    by_label = buckets.by_score(labels)
    labels, scores, *moved = by_label.scatter(
        [labels, scores, *([] if weights is None else [weights])]
    )

    def sort_range(span: slice) -> None:
        labels[span], order = sorted_order(labels[span])
        for column in (scores, *moved):
            column[span] = column[span][order]

    in_threads(sort_range, by_label.spans())
    by_score = buckets.by_score(read_only(scores))
    range_count = len(by_score.spans())

    def across_score_ranges(span: slice) -> tuple[Array, Array]:
        part_weights = moved[0][span] if moved else None
        return pairs_in_label_order(
            labels[span], by_score.bucket_of(span), range_count, part_weights
        )

    counts, table = map(
        np.array, zip(*in_threads(across_score_ranges, by_label.spans()), strict=True)
    )
    concordant, discordant = counts[:, :2].sum(axis=0) + across_cells(table)

    # One at a time, so that no more than one column is in memory twice.
    del by_label
    (labels,) = by_score.scatter([labels])
    (scores,) = by_score.scatter([scores])
    moved = by_score.scatter(moved)

    def within_score_range(span: slice) -> Array:
        part_weights = moved[0][span] if moved else None
        return pairs_in_label_order(labels[span], *dense_ranks(scores[span]), part_weights)[0]

    within = in_threads(within_score_range, by_score.spans())
    totals = np.sum([np.array([concordant, discordant, 0]), *within], axis=0).tolist()
    rows = len(labels)
    return PooledPairs(totals[0], totals[1], totals[2], rows * (rows - 1) / 2, rows)


def _sampled(fetch: Fetch, rows: int, size: int, seed: int) -> PooledPairs:
    """Pairs of two different rows, drawn evenly and with replacement."""
    random = np.random.default_rng(seed)
    at = random.integers(rows, size=size)
    first, second = fetch(at), fetch((at + random.integers(1, rows, size=size)) % rows)
    differing = (first.labels != second.labels).astype(np.float64)
    if first.weights is not None and second.weights is not None:
        differing *= first.weights * second.weights
    tied = first.scores == second.scores
    alike = (first.labels < second.labels) == (first.scores < second.scores)
    concordant, discordant, level = (
        float(differing[pairs].sum()) for pairs in (alike & ~tied, ~alike & ~tied, tied)
    )
    return PooledPairs(concordant, discordant, level, size, rows, size)
