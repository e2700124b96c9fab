"""Metrics over all rows, from ranges of scores or from blocks of rows."""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from rankgauge._types import Array
from rankgauge.columns.rows import Rows, Scores
from rankgauge.engines.memory.group_sums import pair_sums
from rankgauge.kernels import buckets, decay, pairs
from rankgauge.kernels.cells import from_runs
from rankgauge.kernels.jit import as_words, read_only
from rankgauge.kernels.placements import place_rows
from rankgauge.kernels.sorting import direction_of
from rankgauge.metrics.bins import highest_threshold
from rankgauge.metrics.definition import Metric
from rankgauge.metrics.sums import Block, ScoreRange, Summary, Terms
from rankgauge.runtime.threads import in_threads, over_blocks

_BLOCK_VALUES = 1 << 17  # two float64 temporaries of this length fit the cache
_LIGHT_BLOCK_VALUES = 1 << 20
_SAFE_WEIGHTS = (2.0**-100, 2.0**100)


@dataclass(slots=True)
class Summed:
    summary: Summary
    rows: Block | None
    """All rows, as the metric's `row_terms` takes them."""

    def terms(self, metric: Metric, span: slice) -> Terms:
        assert metric.definition.row_terms is not None
        assert self.rows is not None
        return metric.definition.row_terms(_cut(self.rows, span), self.summary, **metric.options)


@dataclass(frozen=True, slots=True)
class Beyond:
    """Rows that are elsewhere, with scores below or above all of those at hand."""

    place: int = 0
    """Of the rows at hand among all such stretches."""
    below: tuple[float, float] = (0.0, 0.0)
    above: tuple[float, float] = (0.0, 0.0)
    """The weights of the negatives and of the positives."""

    def place_of(self, own_range: int) -> int:
        return self.place << 32 | own_range


_NOTHING_BEYOND = Beyond()


def _cut(rows: Block, span: slice) -> Block:
    weights = None if rows.weights is None else rows.weights[span]
    return Block(rows.labels[span], rows.scores[span], weights)


def _add_up(parts: Sequence[dict[int, Summary]], rows: Block | None) -> dict[int, Summed]:
    return {at: Summed(reduce(operator.add, [part[at] for part in parts]), rows) for at in parts[0]}


def row_weights(rows: Rows) -> Array | None:
    """With their decay, and scaled so that the products of the heavier ones are finite."""
    if rows.ages is None:
        if rows.weights is None:
            return None
        if _SAFE_WEIGHTS[0] < rows.weights.max() < _SAFE_WEIGHTS[1]:
            return read_only(rows.weights.astype(np.float64, copy=False))
    return read_only(decay.rescale(rows.weights, rows.ages, np.array([0, len(rows)], np.uint32))[0])


def over_blocks_of_rows(
    rows: Rows, scores: Scores, weights: Array | None, metrics: Sequence[Metric]
) -> dict[int, Summed]:
    chosen = {
        at: metric for at, metric in enumerate(metrics) if metric.definition.scope == "blocks"
    }
    if not chosen:
        return {}
    assert scores.values is not None
    whole = Block(rows.positive if rows.labels is None else rows.labels, scores.values, weights)
    return over_blocks_of(whole, chosen)


def over_blocks_of(whole: Block, chosen: dict[int, Metric]) -> dict[int, Summed]:
    def work(span: slice) -> dict[int, Summary]:
        block = _cut(whole, span)
        return {at: metric.compute(block) for at, metric in chosen.items()}

    are_light = all(m.definition.is_light and not any(m.options.values()) for m in chosen.values())
    block_rows = max(
        (_LIGHT_BLOCK_VALUES if are_light else _BLOCK_VALUES) // whole.scores[0].size, 1
    )
    return _add_up(over_blocks(work, len(whole.labels), block_rows), whole)


def over_score_ranges(
    rows: Rows, scores: Scores, weights: Array | None, metrics: Sequence[Metric], intervals: bool
) -> dict[int, Summed]:
    by_column: dict[tuple[int, int | None], tuple[Array, dict[int, Metric]]] = {}
    for at, metric in enumerate(metrics):
        if metric.definition.scope in ("range pairs", "score ranges"):
            column = scores.order if metric.needs.score == "order" else scores.values
            assert column is not None
            key = (id(column), metric.options.get("thresholds"))
            by_column.setdefault(key, (column, {}))[1][at] = metric
    sums: dict[int, Summed] = {}
    for (_, thresholds), (column, chosen) in by_column.items():
        if thresholds:
            column = read_only(highest_threshold(column, thresholds))
        placing = intervals and any(metric.definition.row_terms for metric in chosen.values())
        sums |= over_ranges_of(Block(rows.positive, column, weights), chosen, placing)
    return sums


def _range_starts(rising: Array) -> Array:
    """With the end. No tie is cut."""
    starts = rising.searchsorted(rising[:: buckets.BUCKET_ROWS])
    return np.append(np.unique(starts), len(rising)).astype(np.uint32)


def over_ranges_of(
    rows: Block, metrics: dict[int, Metric], placing: bool = False, beyond: Beyond = _NOTHING_BEYOND
) -> dict[int, Summed]:
    columns = [column for column in (rows.scores, rows.weights) if column is not None]
    if placing or not (step := direction_of(rows.scores)):
        layout = buckets.by_score(rows.scores, rows.labels)
        all_bounds, (scores, *weights) = layout.bounds, layout.scatter(columns)
    else:
        labels, *columns = (
            read_only(np.ascontiguousarray(c[::step])) for c in (rows.labels, *columns)
        )
        all_bounds, (scores, *weights) = from_runs(_range_starts(columns[0]), labels, columns)
    sweeps = any(metric.definition.scope == "score ranges" for metric in metrics.values())
    if sweeps or placing:
        totals = pairs.weigh_cells(weights[0], all_bounds) if weights else np.diff(all_bounds)
        halves = [*beyond.below, *totals.tolist(), *beyond.above]
    if placing:  # they take the place of a column that is no longer needed by then
        placements = weights[0] if weights else as_words(scores)
        if beyond is not _NOTHING_BEYOND:  # counts may then pass 32 bits
            placements = np.empty(len(scores))

    def work(place: int) -> dict[int, Summary]:
        bounds = all_bounds[2 * place : 2 * place + 3]
        span = slice(bounds[0], bounds[-1])
        cells = (scores[span], weights[0][span] if weights else None, bounds - bounds[0])
        if sweeps or placing:
            lower, above = halves[: 2 * place + 2], halves[2 * place + 4 :]
        if sweeps:
            swept = ScoreRange(
                *cells,
                weight=sum(halves[2 * place + 2 : 2 * place + 4]),
                below=math.fsum(lower),
                negatives_above=math.fsum(above[::2]),
                positives_above=math.fsum(above[1::2]),
                total=math.fsum(halves),
            )
        summaries = {
            at: metric.compute(swept)
            if metric.definition.scope == "score ranges"
            else metric.compute(pair_sums(*cells), beyond.place_of(place))
            for at, metric in metrics.items()
        }
        if placing:
            below = math.fsum(lower[::2]), math.fsum(lower[1::2])
            place_rows(*cells, below, placements[span])
        return summaries

    summaries = in_threads(work, range(len(all_bounds) // 2))
    return _add_up(summaries, replace(rows, scores=layout.restore(placements)) if placing else None)
