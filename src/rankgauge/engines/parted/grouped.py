"""Grouped metrics of each list."""

from functools import partial
from typing import Any

from rankgauge.engines.group_sums import depth_of
from rankgauge.engines.grouped import outcomes_of, summarise
from rankgauge.engines.parted.chunks import Chunk, concatenate, only, take
from rankgauge.engines.parted.layout import Layout
from rankgauge.engines.parted.ledger import Ledger, entries
from rankgauge.engines.parted.pooled import Metrics, Outcomes
from rankgauge.engines.parted.rows import PartedRows
from rankgauge.engines.wanted import Wanted


def over_groups(
    rows: PartedRows, metrics: Metrics, ledger: Ledger | None, chance_levels: bool
) -> Outcomes:
    layout = rows.layout
    subjects = {
        key: n for n, key in enumerate((at, m) for at in metrics for m in range(layout.models))
    }
    first = ledger.reserve(len(subjects) * layout.list_count) if ledger else 0
    wanted = Wanted(chance_levels, intervals=ledger is not None)
    work = partial(_summarise, layout, metrics, wanted, first, subjects)
    dealt, by_list = rows.look(work, depth_of(metrics.values()), keeps=wanted.intervals)
    outcomes: Outcomes = {}
    for list_, means in by_list.items():
        for key, outcome in outcomes_of(means, metrics).items():
            outcomes[list_, *key] = outcome
            if ledger and not outcome.note:
                subject = first + list_ * len(subjects) + subjects[key]
                outcome.influence = ledger.open(subject, outcome.value, means[key].exponent)
    if ledger:
        ledger.enter(dealt)
    return outcomes


def _summarise(
    layout: Layout,
    metrics: Metrics,
    wanted: Wanted,
    first: int,
    subjects: dict[tuple[int, int], int],
    list_: int,
    part: Any,
    rows: Chunk,
) -> tuple[dict[int, Chunk], Any]:
    done, found = summarise(part, metrics, wanted), []
    for at, used in done.used.items():
        assert used.clusters is not None
        units = take(only(rows, layout.units), used.clusters)
        for model, terms in enumerate(used.terms):
            found.append(
                entries(units, first + list_ * len(subjects) + subjects[at, model], *terms)
            )
    return {0: concatenate(found)} if found else {}, {list_: done.means}
