"""Pooled metrics of each slice, from its ranges of scores."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from rankgauge.dataflow.chunks import Chunk, merged
from rankgauge.dataflow.ranges import is_tie
from rankgauge.engines.memory.pooled import over_ranges_of
from rankgauge.engines.partitioned.ledger import Ledger, entries_of_rows
from rankgauge.engines.partitioned.lists import binary_block
from rankgauge.engines.partitioned.rows import PartitionedRows
from rankgauge.metrics.definition import Metrics, reading_rows
from rankgauge.metrics.sums import Block, Outcome, ScoreRange, Terms, Totals

type _Ranges = Mapping[int, Mapping[int, ScoreRange]]
"""The ranges without their rows, by slice and place."""


def over_ranges(
    rows: PartitionedRows, metrics: Metrics, model: int, bins: int | None, ledger: Ledger | None
) -> dict[int, dict[int, Outcome]]:
    """One model's outcomes, by slice and metric."""
    shuffled, ranges = rows.lists.ranges(model, bins), rows.lists.score_ranges(model, bins)
    reading = reading_rows(metrics)
    swept = shuffled.fold(partial(_sweep, reading, ranges)) if reading else {}
    outcomes: dict[int, dict[int, Outcome]] = {}
    terms_of: dict[int, dict[int, Callable[[Block], Terms]]] = {}
    for slice_, by_place in ranges.items():
        totals: dict[int, Totals] = {}
        for place, scores in by_place.items():
            done = swept.get(slice_, {}).get(place) or {}
            if is_tie(place):
                scores = _as_heavy_rows(scores, shuffled.edges.values[place // 2])
            own = {at: done.get(at) or metric.compute(scores) for at, metric in metrics.items()}
            totals = merged(totals, own)
        outcomes[slice_] = {at: metric.outcome(totals[at]) for at, metric in metrics.items()}
        for at, metric in metrics.items():
            if not (ledger and metric.definition.has_interval):
                continue
            if ledger.open(subject := ledger.reserve(1), outcomes[slice_][at]):
                terms_of.setdefault(slice_, {})[subject] = partial(metric.row_terms, totals[at])
    if ledger and terms_of:
        ledger.enter(shuffled.run(partial(_entries, rows.layout.units, terms_of, ranges))[0])
    return outcomes


def _as_heavy_rows(tie: ScoreRange, score: Any) -> ScoreRange:
    """The rows of a frequent score stay where they lie, and one row stands for each class."""
    weights = np.array([weight for weight in tie.own if weight], float)
    bounds = np.array([0, bool(tie.own.negatives), len(weights)], np.uint32)
    return replace(tie, cells=(np.full(len(weights), score), weights, bounds))


def _sweep(metrics: Metrics, ranges: _Ranges, slice_: int, place: int, chunk: Chunk) -> Any:
    if is_tie(place):
        return None
    return over_ranges_of(binary_block(chunk), metrics, whole=ranges[slice_][place])[0]


def _entries(
    units: Sequence[str],
    terms_of: Mapping[int, Mapping[int, Callable[[Block], Terms]]],
    ranges: _Ranges,
    slice_: int,
    place: int,
    chunk: Chunk,
) -> tuple[Chunk | None, None]:
    if slice_ not in terms_of:
        return None, None
    rows, whole = binary_block(chunk), ranges[slice_][place]
    if is_tie(place):  # of which these rows are only some
        halves = (2 * np.array(whole.below) + whole.own)[::-1]
        placed = replace(rows, scores=halves[rows.labels])
    else:
        placed = over_ranges_of(rows, {}, True, whole)[1] or rows
    terms = {subject: of(placed) for subject, of in terms_of[slice_].items()}
    return entries_of_rows(chunk, units, terms), None
