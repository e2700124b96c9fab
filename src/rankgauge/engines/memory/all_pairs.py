"""Weigh the pairs of all rows with real labels, exactly or in a sample."""

from collections.abc import Callable
from functools import cache

import numpy as np

from rankgauge._types import Array
from rankgauge.kernels import buckets
from rankgauge.kernels.graded import pairs_in_label_order
from rankgauge.kernels.jit import read_only
from rankgauge.kernels.sorting import dense_ranks, sorted_order
from rankgauge.metrics.sums import Block, PairCounter, PooledPairs
from rankgauge.runtime.threads import in_threads

type Fetch = Callable[[Array], Block]
"""A function that gives the rows at some positions."""


def counter_of(rows: int, exact: Callable[[], Array], fetch: Fetch | None) -> PairCounter:
    """A `PairCounter` that caches its counts. Without `fetch`, it is exact and never samples."""

    @cache
    def counted(size: int | None, seed: int) -> PooledPairs:
        if size is not None and fetch is not None:
            return _sampled(fetch, rows, size, seed)
        concordant, discordant, tied = exact().tolist()
        return PooledPairs(concordant, discordant, tied, rows * (rows - 1) / 2, rows)

    def count(sample_size: Callable[[int], int | None], seed: int) -> PooledPairs:
        size = sample_size(rows) if fetch else None
        return counted(size, 0 if size is None else seed)

    return count


def joined_pairs(within: Array, across: Array, table: Array) -> Array:
    """The concordant, discordant and tied weight of all pairs, added up from three kinds of pair.

    A pair lies `within` one range of scores; or else `across` those, in one range of labels; or
    else it is settled by the `table` of the weight in each range of labels (rows) and of scores.
    """
    of_lower_labels = np.vstack([np.zeros(table.shape[1]), table[:-1].cumsum(axis=0)])
    behind = of_lower_labels.cumsum(axis=1)[:, :-1]
    ahead = of_lower_labels[:, ::-1].cumsum(axis=1)[:, -2::-1]
    settled = (table[:, 1:] * behind).sum(), (table[:, :-1] * ahead).sum()
    return np.asarray(within.sum(axis=0) + np.append(across[:, :2].sum(axis=0) + settled, 0))


def exact_pairs(rows: Block) -> Array:
    """The concordant, discordant and tied weight. Rows are cut into ranges that fit the cache."""
    by_label = buckets.by_score(rows.labels)
    weights = [] if rows.weights is None else [rows.weights]
    labels, scores, *moved = by_label.scatter([rows.labels, rows.scores, *weights])

    def sort_range(span: slice) -> None:
        labels[span], order = sorted_order(labels[span])
        for column in (scores, *moved):
            column[span] = column[span][order]

    in_threads(sort_range, by_label.spans())
    by_score = buckets.by_score(read_only(scores))
    range_count = len(by_score.spans())

    def across_score_ranges(span: slice) -> tuple[Array, Array]:
        range_weights = moved[0][span] if moved else None
        return pairs_in_label_order(
            labels[span], by_score.bucket_of(span), range_count, range_weights
        )

    across = in_threads(across_score_ranges, by_label.spans())
    counts, table = map(np.array, zip(*across, strict=True))

    # One at a time, so that no more than one column is in memory twice.
    del by_label
    (labels,) = by_score.scatter([labels])
    (scores,) = by_score.scatter([scores])
    moved = by_score.scatter(moved)

    def within_score_range(span: slice) -> Array:
        range_weights = moved[0][span] if moved else None
        return pairs_in_label_order(labels[span], *dense_ranks(scores[span]), range_weights)[0]

    return joined_pairs(np.array(in_threads(within_score_range, by_score.spans())), counts, table)


def _sampled(fetch: Fetch, rows: int, size: int, seed: int) -> PooledPairs:
    """Weigh a sample of pairs of two different rows, drawn evenly and with replacement."""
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
