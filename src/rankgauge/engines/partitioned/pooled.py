"""Metrics over all rows of each list."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np

from rankgauge.columns.keys import row_codes
from rankgauge.dataflow.chunks import Chunk, concatenate, cut, merged
from rankgauge.engines.memory import all_pairs
from rankgauge.engines.memory.pooled import Beyond, over_blocks_of, over_ranges_of
from rankgauge.engines.partitioned.layout import Layout
from rankgauge.engines.partitioned.ledger import Ledger, entries_of_rows
from rankgauge.engines.partitioned.lists import Listing, block_of
from rankgauge.engines.partitioned.ranges import LIST, SCORE, is_tie
from rankgauge.engines.partitioned.rows import PartitionedRows
from rankgauge.kernels.jit import read_only
from rankgauge.metrics.definition import Metric
from rankgauge.metrics.pair import PooledAuc
from rankgauge.metrics.sums import Block, Outcome, PooledPairs, Terms

type Metrics = dict[int, Metric]
type Outcomes = dict[tuple[int, int, int], Outcome]
"""By list, metric and model."""
type TermsOf = Mapping[int, Mapping[int, Callable[[Chunk], Terms]]]
"""By list and subject, the terms of some of the list's rows."""


def enter_terms(rows: PartitionedRows, ledger: Ledger, terms_of: TermsOf) -> None:
    if terms_of:
        ledger.enter(rows.pieces.shuffle(partial(_entries, rows.lists.listing, terms_of))[0])


def _entries(listing: Listing, terms_of: TermsOf, chunk: Chunk) -> tuple[dict[int, Chunk], None]:
    found = [
        entries_of_rows(rows, listing.layout.units, {s: of(rows) for s, of in terms_of[at].items()})
        for at, rows in listing(chunk)
        if at in terms_of
    ]
    return {0: concatenate([rows for rows in found if rows])} if found else {}, None


def over_blocks(rows: PartitionedRows, metrics: Metrics, ledger: Ledger | None) -> Outcomes:
    outcomes: Outcomes = {}
    terms_of: dict[int, dict[int, Callable[[Chunk], Terms]]] = {}
    for list_, found in rows.lists.fold(partial(_block_totals, rows.layout, metrics)).items():
        for (at, model), totals in found.items():
            outcome = outcomes[list_, at, model] = totals.outcome()
            if ledger and not outcome.note:
                outcome.influence = ledger.open(subject := ledger.reserve(1), outcome.value)
                terms = partial(_block_terms, rows.layout, metrics[at], model, totals)
                terms_of.setdefault(list_, {})[subject] = terms
    if ledger:
        enter_terms(rows, ledger, terms_of)
    return outcomes


def _block(layout: Layout, model: int, chunk: Chunk) -> Block:
    return block_of(chunk, layout.scores(chunk, model).order)


def _block_totals(layout: Layout, metrics: Metrics, chunk: Chunk) -> dict[tuple[int, int], Any]:
    return {
        (at, model): summed.summary
        for model in range(layout.models)
        for at, summed in over_blocks_of(_block(layout, model, chunk), metrics).items()
    }


def _block_terms(layout: Layout, metric: Metric, model: int, totals: Any, chunk: Chunk) -> Terms:
    assert metric.definition.row_terms is not None
    return metric.definition.row_terms(_block(layout, model, chunk), totals, **metric.options)


def _surroundings(auc: PooledAuc) -> dict[int, Beyond]:
    """Of each range of one list."""
    totals = np.array([(part.negatives, part.positives) for part in auc.ranges])
    below = np.vstack([np.zeros(2), totals[:-1].cumsum(0)]).tolist()
    above = np.vstack([totals[:0:-1].cumsum(0)[::-1], np.zeros(2)]).tolist()
    return {
        r.place: Beyond(r.place, tuple(b), tuple(a))
        for r, b, a in zip(auc.ranges, below, above, strict=True)
    }


def over_range_pairs(rows: PartitionedRows, metrics: Metrics, ledger: Ledger | None) -> Outcomes:
    outcomes: Outcomes = {}
    for at, metric in metrics.items():
        for model in range(rows.layout.models):
            key = (model, metric.options["thresholds"])
            placing = {}
            for list_, auc in rows.lists.aucs(*key).items():
                outcome = outcomes[list_, at, model] = auc.outcome()
                if ledger and not outcome.note:
                    outcome.influence = ledger.open(subject := ledger.reserve(1), outcome.value)
                    placing[list_] = (subject, auc, _surroundings(auc))
            if ledger and placing:
                work = partial(_placed, rows.layout.units, metric, placing)
                ledger.enter(rows.lists.ranges(*key).run(work)[0])
    return outcomes


def _placed(
    units: Sequence[str],
    metric: Metric,
    placing: Mapping[int, Any],
    list_: int,
    place: int,
    chunk: Chunk,
) -> tuple[Chunk | None, None]:
    if list_ not in placing:
        return None, None
    subject, auc, surroundings = placing[list_]
    block, beyond = block_of(chunk, chunk[SCORE]), surroundings[place]
    if is_tie(place):  # of which these rows are only some
        (tie,) = (part for part in auc.ranges if part.place == place)
        halves = np.array(
            [2 * beyond.below[1] + tie.positives, 2 * beyond.below[0] + tie.negatives]
        )
        placed = replace(block, scores=halves[block.labels])
    else:
        placed = over_ranges_of(block, {0: metric}, True, beyond)[0].rows  # type: ignore[assignment]
    assert metric.definition.row_terms is not None
    terms = metric.definition.row_terms(placed, auc, **metric.options)
    return entries_of_rows(chunk, units, {subject: terms}), None


def over_score_ranges(rows: PartitionedRows, metrics: Metrics, _: Ledger | None) -> Outcomes:
    outcomes: Outcomes = {}
    for model in range(rows.layout.models):
        aucs, ranges = rows.lists.aucs(model), rows.lists.ranges(model)
        beyond = {list_: _surroundings(auc) for list_, auc in aucs.items()}
        found = ranges.fold(partial(_swept_range, metrics, beyond))
        for list_, auc in aucs.items():
            for tie in (part for part in auc.ranges if is_tie(part.place)):  # as two heavy rows
                weights = np.array([tie.negatives, tie.positives])
                (labels,) = weights.nonzero()
                scores = ranges.edges.values[[tie.place // 2] * len(labels)]
                block = Block(*map(read_only, (labels.astype(np.uint8), scores, weights[labels])))
                found[list_][tie.place] = _swept(metrics, block, beyond[list_][tie.place])
            count = sum(part.rows for part in auc.ranges)
            for at, totals in reduce(merged, found[list_].values()).items():
                outcomes[list_, at, model] = replace(totals, rows=count).outcome()
    return outcomes


def _swept(metrics: Metrics, block: Block, beyond: Beyond) -> dict[int, Any]:
    return {
        at: summed.summary for at, summed in over_ranges_of(block, metrics, False, beyond).items()
    }


def _swept_range(
    metrics: Metrics,
    beyond: Mapping[int, Mapping[int, Beyond]],
    list_: int,
    place: int,
    chunk: Chunk,
) -> Any:
    if is_tie(place):
        return None
    return _swept(metrics, block_of(chunk, chunk[SCORE]), beyond[list_][place])


def over_all_pairs(rows: PartitionedRows, metrics: Metrics, _: Ledger | None) -> Outcomes:
    outcomes: Outcomes = {}
    for model in range(rows.layout.models):
        for list_, weights in rows.lists.graded_pairs(model).items():
            count = int(rows.lists.totals[list_][0])
            concordant, discordant, tied = weights.tolist()
            pairs = partial(
                PooledPairs, concordant, discordant, tied, count * (count - 1) / 2, count
            )
            counter = all_pairs.counter_of(count, pairs, None)
            outcomes |= {(list_, at, model): m.compute(counter) for at, m in metrics.items()}
    return outcomes


def over_codes(rows: PartitionedRows, metrics: Metrics, _: Ledger | None) -> Outcomes:
    outcomes: Outcomes = {}
    for model in range(rows.layout.models):
        codes = rows.pieces.map(partial(_distinct_codes, rows.layout, model))
        count = rows.count * (1 + len(rows.layout.views))
        for list_, distinct in (
            codes.by_key([LIST, SCORE], count).parts().fold(_count_codes).items()
        ):
            length = int(rows.lists.totals[list_][0])
            outcomes |= {
                (list_, at, model): m.compute(distinct, length) for at, m in metrics.items()
            }
    return outcomes


def _distinct_codes(layout: Layout, model: int, chunk: Chunk) -> Chunk:
    found = []
    for list_, rows in layout.lists(chunk):
        codes = layout.scores(rows, model).order
        codes = codes[np.unique(row_codes(codes), return_index=True)[1]]
        found.append({LIST: np.full(len(codes), list_), SCORE: codes})
    return concatenate(found)


def _count_codes(chunk: Chunk) -> dict[int, int]:
    return {
        at: int(row_codes(rows[SCORE]).max()) + 1 for at, rows in cut(chunk, chunk[LIST]).items()
    }
