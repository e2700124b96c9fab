"""The engine for rows in memory: hands each metric to the way of cutting rows that it needs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from rankgauge._types import Array
from rankgauge.columns.keys import row_codes
from rankgauge.columns.rows import Rows, Scores
from rankgauge.engines.memory import custom_weights, pooled
from rankgauge.engines.memory.all_pairs import pair_counter
from rankgauge.engines.memory.arranged import arrange
from rankgauge.engines.memory.group_sums import depth_of
from rankgauge.engines.memory.grouped import over_groups
from rankgauge.engines.memory.units import Units
from rankgauge.engines.query import ONLY_VALUES, Computed, Query
from rankgauge.kernels.jit import read_only
from rankgauge.metrics.definition import Metric
from rankgauge.metrics.multiclass import terms_of_mix
from rankgauge.metrics.sums import GroupWithoutWeight, Influence, Outcome, Pending, Terms
from rankgauge.stats.uncertainty import settle


def compute(
    rows: Rows,
    metrics: Sequence[Metric],
    query: Query = ONLY_VALUES,
    weight_of_group: Mapping[Any, float] | None = None,
) -> Computed:
    grouped = {at: m for at, m in enumerate(metrics) if m.definition.scope == "groups"}
    computed = _grouped(rows, grouped, query, weight_of_group) if grouped else Computed({})
    if len(grouped) == len(metrics):
        return computed
    weights, outcomes = pooled.row_weights(rows), computed.outcomes
    units = cache(partial(Units, len(rows), rows.clusters))
    sums: list[dict[int, pooled.Summed]] = []
    for model, scores in enumerate(rows.models):
        count_pairs = pair_counter(rows, scores, weights)
        sums.append(pooled.over_score_ranges(rows, scores, weights, metrics, query.intervals))
        sums[model] |= pooled.over_blocks_of_rows(rows, scores, weights, metrics)
        for at, metric in enumerate(metrics):
            if at in sums[model]:
                outcomes[at, model] = sums[model][at].summary.outcome()
            elif metric.definition.scope == "all pairs":
                outcomes[at, model] = metric.compute(count_pairs)
            elif metric.definition.scope == "codes":
                distinct = int(row_codes(scores.order).max()) + 1
                outcomes[at, model] = metric.compute(distinct, len(rows))
    models = range(len(rows.models))
    for at, metric in enumerate(metrics):
        if metric.definition.scope == "classes":
            classes = _Classes(rows, weights, query.intervals, weight_of_group)
            outcomes |= {(at, m): metric.compute(classes, m) for m in models}
        elif query.intervals and metric.definition.row_terms:
            jobs = [(partial(sums[m].pop(at).terms, metric), outcomes[at, m]) for m in models]
            units().of_rows([job for job in jobs if not job[1].note])
        else:
            continue
        settle([outcomes[at, model] for model in models], query.influences)
    return computed


def _grouped(
    rows: Rows,
    metrics: dict[int, Metric],
    query: Query,
    weight_of_group: Mapping[Any, float] | None,
) -> Computed:
    needs_keys = query.intervals and (query.influences or rows.clusters is not rows.keys)
    clusters = rows.clusters if needs_keys else None
    try:
        parts = arrange(rows, depth_of(metrics.values()), weight_of_group, clusters, query.groups)
        return over_groups(parts, metrics, query)
    except GroupWithoutWeight as error:
        raise custom_weights.lacking(rows, error.args[0]) from None


class _Classes:
    """`OneVsRest` for all models, which share the work of each class."""

    def __init__(
        self,
        rows: Rows,
        weights: Array | None,
        intervals: bool,
        weight_of_group: Mapping[Any, float] | None,
    ) -> None:
        self._rows, self._row_weights, self._weight_of_group = rows, weights, weight_of_group
        self._wanted = Query(intervals=intervals, influences=intervals)
        classes, labels = (
            rows.models[0].order.shape[1],
            rows.positive if rows.labels is None else rows.labels,
        )
        self._labels = labels.astype(np.min_scalar_type(classes))
        self._done: dict[Metric, list[Computed]] = {}
        self.weights = (
            [float(np.count_nonzero(self._labels == class_)) for class_ in range(classes)]
            if weights is None
            else np.bincount(self._labels, weights, classes).tolist()
        )

    def outcomes(self, metric: Metric, model: int) -> list[Outcome]:
        if metric not in self._done:
            self._done[metric] = [self._against_rest(at, metric) for at in range(len(self.weights))]
        return [computed.outcomes.pop((0, model)) for computed in self._done[metric]]

    def influence_of_mix(self, by_class: Array, mean: float) -> Influence | Pending | None:
        def terms(span: slice) -> Terms:
            weights = None if self._row_weights is None else self._row_weights[span]
            return replace(
                terms_of_mix(by_class, self._labels[span], weights), weight=sum(self.weights)
            )

        outcome = Outcome(mean, 0)
        if self._wanted.intervals:
            Units(len(self._rows), self._rows.clusters).of_rows([(terms, outcome)])
        return outcome.influence

    def _against_rest(self, class_: int, metric: Metric) -> Computed:
        positive = read_only((self._labels == class_).view(np.uint8))
        columns = [read_only(model.order[:, class_].copy()) for model in self._rows.models]
        models = [Scores(column, column) for column in columns]
        binary = replace(self._rows, positive=positive, labels=None, models=models)
        return compute(binary, [metric], self._wanted, self._weight_of_group)
