"""Hand each metric what its scope asks of an engine."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from rankgauge._types import Array
from rankgauge.engines.protocol import Engine, Outcomes, RowInfluences
from rankgauge.metrics import definition as scopes
from rankgauge.metrics.definition import Metric, Metrics
from rankgauge.metrics.libraries import library_of
from rankgauge.metrics.pointwise import weighted_sum
from rankgauge.metrics.sums import Block, Outcome, Terms, Totals
from rankgauge.stats.uncertainty import combination, settle


def outcomes_on(engine: Engine, metrics: Sequence[Metric]) -> Outcomes:
    """Every metric of every model in every slice, with its spread if the query asks for it."""
    found = _unsettled(engine, dict(enumerate(metrics)))
    for outcomes in found.values() if engine.query.intervals else ():
        for at in range(len(metrics)):
            by_model = [outcomes[at, model] for model in range(engine.models)]
            if not any(outcome.spread for outcome in by_model):
                settle(by_model, engine.query.influences)
    return found


def _unsettled(engine: Engine, metrics: Metrics) -> Outcomes:
    by_scope: dict[type, Metrics] = {}
    for at, metric in metrics.items():
        by_scope.setdefault(type(metric.definition), {})[at] = metric
    return _merged([_SCOPES[scope](engine, chosen) for scope, chosen in by_scope.items()])


def _merged(parts: Sequence[Outcomes]) -> Outcomes:
    for part in parts[1:]:
        for slice_, outcomes in part.items():
            parts[0].setdefault(slice_, {}).update(outcomes)
    return parts[0]


def _per_row(engine: Engine, metrics: Metrics) -> Outcomes:
    found: Outcomes = {}
    requests, models = [], range(engine.models)
    for slice_, totals in engine.row_totals(metrics).items():
        own = found[slice_] = {key: metrics[key[0]].outcome(sums) for key, sums in totals.items()}
        for at, metric in metrics.items() if engine.query.intervals else ():
            if metric.definition.has_interval:
                terms = [partial(metric.row_terms, totals[at, model]) for model in models]
                requests.append(RowInfluences(slice_, [own[at, m] for m in models], terms))
    if requests:
        engine.add_influences(requests)
    return found


def _pooled(engine: Engine, metrics: Metrics) -> Outcomes:
    by_bins: dict[int | None, Metrics] = {}
    for at, metric in metrics.items():
        by_bins.setdefault(metric.needs.bins, {})[at] = metric
    return _merged([engine.pooled(chosen, bins) for bins, chosen in by_bins.items()])


def _all_pairs(engine: Engine, metrics: Metrics) -> Outcomes:
    found: Outcomes = defaultdict(dict)
    for model in range(engine.models):
        for slice_, count in engine.pair_counters(model).items():
            found[slice_] |= {(at, model): m.compute(count) for at, m in metrics.items()}
    return found


def _distinct(engine: Engine, metrics: Metrics) -> Outcomes:
    found: Outcomes = defaultdict(dict)
    for model in range(engine.models):
        for slice_, counts in engine.distinct_rows(model).items():
            found[slice_] |= {(at, model): m.compute(*counts) for at, m in metrics.items()}
    return found


def _class_weights(rows: Block) -> Totals:
    marks = (rows.labels == class_ for class_ in range(rows.scores.shape[1]))
    return Totals([weighted_sum(rows, m.view(library_of(m).uint8)) for m in marks], 0, max)


_CLASS_WEIGHTS = scopes.PerRow(
    name="class weights", explanation="", compute=_class_weights, is_light=True, takes_tensors=True
).bind({})


def _terms_of_shares(values: Array, weight: float, rows: Block) -> Terms:
    weights = np.ones(len(rows.labels)) if rows.weights is None else rows.weights
    return Terms(values[rows.labels.astype(np.intp)] * weights, weights, weight)


def _one_vs_rest(engine: Engine, metrics: Metrics) -> Outcomes:
    found: Outcomes = {}
    requests, models = [], range(engine.models)
    weighted = [at for at, metric in metrics.items() if metric.compute()]
    totals = engine.row_totals({0: _CLASS_WEIGHTS}) if weighted else {}
    for at, metric in metrics.items():
        assert isinstance(metric.definition, scopes.OneVsRest)
        own = metric.definition.binary
        binary = {0: own.bind({p.name: metric.options[p.name] for p in own.parameters})}
        by_class = [_unsettled(engine.against_rest(c), binary) for c in range(engine.classes)]
        for slice_ in by_class[0]:
            weights = totals[slice_][0, 0].sums if at in weighted else [1.0] * engine.classes
            parts = [[of_class[slice_][0, model] for of_class in by_class] for model in models]
            means = [_mean_of_classes(of_model, weights) for of_model in parts]
            found.setdefault(slice_, {}).update({(at, m): means[m] for m in models})
            if at in weighted and engine.query.intervals:  # the classes' shares are estimates too
                values = [np.nan_to_num([part.value for part in of_model]) for of_model in parts]
                terms = [partial(_terms_of_shares, of_model, sum(weights)) for of_model in values]
                request = RowInfluences(slice_, list(map(replace, means)), terms, keep=True)
                requests.append((means, request))
    if requests:
        engine.add_influences([request for _, request in requests])
    for means, request in requests:
        for mean, of_shares in zip(means, request.outcomes, strict=True):
            mean.influence = combination([(1.0, mean.influence), (1.0, of_shares.influence)])
    return found


def _mean_of_classes(outcomes: Sequence[Outcome], weights: Sequence[float]) -> Outcome:
    for class_, outcome in enumerate(outcomes):
        if outcome.note and weights[class_]:
            return Outcome(math.nan, 0, f"for class {class_} against the rest, {outcome.note}")
    parts = [(weight, outcome) for weight, outcome in zip(weights, outcomes, strict=True) if weight]
    total = sum(weights)
    return Outcome(
        float(sum(weight * outcome.value for weight, outcome in parts) / total),
        max(outcome.rows_used for _, outcome in parts),
        influence=combination([(weight / total, outcome.influence) for weight, outcome in parts]),
    )


_SCOPES: dict[type, Callable[[Engine, Metrics], Outcomes]] = {
    scopes.PerRow: _per_row,
    scopes.PerGroup: lambda engine, metrics: engine.per_group(metrics),
    scopes.Pooled: _pooled,
    scopes.AllPairs: _all_pairs,
    scopes.Distinct: _distinct,
    scopes.OneVsRest: _one_vs_rest,
}
