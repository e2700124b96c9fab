"""Grouped metrics of each list."""

from functools import partial
from typing import Any

from rankgauge.dataflow.chunks import Chunk, concatenate, only, take
from rankgauge.engines.memory.group_sums import depth_of
from rankgauge.engines.memory.grouped import outcomes_of, summarise
from rankgauge.engines.partitioned.layout import Layout
from rankgauge.engines.partitioned.ledger import Ledger, entries
from rankgauge.engines.partitioned.pooled import Metrics, Outcomes
from rankgauge.engines.partitioned.rows import PartitionedRows
from rankgauge.engines.query import Query


def over_groups(
    rows: PartitionedRows, metrics: Metrics, ledger: Ledger | None, chance_levels: bool
) -> Outcomes:
    layout = rows.layout
    subjects = {
        key: n for n, key in enumerate((at, m) for at in metrics for m in range(layout.models))
    }
    first = ledger.reserve(len(subjects) * layout.list_count) if ledger else 0
    query = Query(chance_levels, intervals=ledger is not None)
    work = partial(_summarise, layout, metrics, query, first, subjects)
    shuffled, by_list = rows.look(work, depth_of(metrics.values()), keeps=query.intervals)
    outcomes: Outcomes = {}
    for list_, means in by_list.items():
        for key, outcome in outcomes_of(means, metrics).items():
            outcomes[list_, *key] = outcome
            if ledger and not outcome.note:
                subject = first + list_ * len(subjects) + subjects[key]
                outcome.influence = ledger.open(subject, outcome.value, means[key].exponent)
    if ledger:
        ledger.enter(shuffled)
    return outcomes


def _summarise(
    layout: Layout,
    metrics: Metrics,
    query: Query,
    first: int,
    subjects: dict[tuple[int, int], int],
    list_: int,
    part: Any,
    rows: Chunk,
) -> tuple[dict[int, Chunk], Any]:
    done, found = summarise(part, metrics, query), []
    for at, used in done.used.items():
        assert used.clusters is not None
        units = take(only(rows, layout.units), used.clusters)
        for model, terms in enumerate(used.terms):
            found.append(
                entries(units, first + list_ * len(subjects) + subjects[at, model], *terms)
            )
    return {0: concatenate(found)} if found else {}, {list_: done.means}
