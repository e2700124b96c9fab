"""Hand each metric to the way of cutting rows that it needs."""

from collections.abc import Sequence
from functools import partial

from rankgauge.engines.partitioned import pooled
from rankgauge.engines.partitioned.classes import Compute, over_classes
from rankgauge.engines.partitioned.grouped import over_groups
from rankgauge.engines.partitioned.ledger import Ledger
from rankgauge.engines.partitioned.rows import PartitionedRows
from rankgauge.engines.query import Computed
from rankgauge.metrics.definition import Metric
from rankgauge.stats.uncertainty import settle


def compute(
    rows: PartitionedRows,
    metrics: Sequence[Metric],
    ledger: Ledger | None = None,
    chance_levels: bool = False,
) -> dict[int, Computed]:
    """By list. With a ledger, the outcomes get their spreads when it is settled."""
    by_list: dict[int, Computed] = {}
    for (list_, at, model), outcome in sorted(
        _outcomes(rows, dict(enumerate(metrics)), ledger, chance_levels).items()
    ):
        by_list.setdefault(list_, Computed({})).outcomes[at, model] = outcome
    for computed in by_list.values():
        for at in range(len(metrics)):
            settle([computed.outcomes[at, model] for model in range(rows.layout.models)], True)
    return by_list


def _outcomes(
    rows: PartitionedRows,
    metrics: pooled.Metrics,
    ledger: Ledger | None,
    chance_levels: bool = False,
) -> pooled.Outcomes:
    outcomes: pooled.Outcomes = {}
    grouped: Compute = partial(over_groups, chance_levels=chance_levels)
    for scope, way in {"groups": grouped, **_WAYS}.items():
        if chosen := {at: m for at, m in metrics.items() if m.definition.scope == scope}:
            outcomes |= way(rows, chosen, ledger)
    return outcomes


_WAYS: dict[str, Compute] = {
    "range pairs": pooled.over_range_pairs,
    "score ranges": pooled.over_score_ranges,
    "blocks": pooled.over_blocks,
    "all pairs": pooled.over_all_pairs,
    "classes": partial(over_classes, _outcomes),
    "codes": pooled.over_codes,
}
