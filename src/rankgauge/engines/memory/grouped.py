"""Compute grouped metrics: group once for all of them, and run the partitions on all cores."""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from rankgauge._types import Array
from rankgauge.engines.memory.arranged import CONSTANT_MODEL, Arranged
from rankgauge.engines.memory.units import Units
from rankgauge.engines.protocol import BySubject, Query
from rankgauge.metrics.definition import Metrics, depth_of
from rankgauge.metrics.means import GroupMean, GroupValues, KeptPartition, count_wins
from rankgauge.metrics.sums import GroupWithoutWeight, Outcome, Terms
from rankgauge.runtime.threads import in_threads
from rankgauge.stats.uncertainty import settle


@dataclass(slots=True)
class _UsedGroups:
    """What intervals need of one metric in one partition."""

    terms: list[tuple[Array, Array, int]]
    """Each model's terms, as `GroupValues.terms` gives them."""
    clusters: Array | None


@dataclass(slots=True)
class _PartitionResult:
    means: BySubject[GroupMean]
    used: dict[int, _UsedGroups]
    kept: KeptPartition | None = None
    arranged: Arranged | None = None


@dataclass(slots=True)
class Grouped:
    """The outcomes of per-group metrics, and what the query had them keep."""

    outcomes: BySubject[Outcome]
    means: BySubject[GroupMean]
    """The summaries, which add up with those of the log's other partitions."""
    parts: Sequence[KeptPartition] = ()
    arranged: Sequence[Arranged] = ()


def over_groups(
    partitions: Sequence[Callable[[], Arranged]], metrics: Metrics, query: Query
) -> Grouped:
    done = in_threads(lambda build: summarise(build(), metrics, query), partitions)
    totals = done[0].means
    for partition in done[1:]:
        sums = map(operator.add, totals.values(), partition.means.values())
        totals = dict(zip(totals, sums, strict=True))
    outcomes = outcomes_of(totals, metrics)
    for at in metrics if query.intervals else ():
        used = [partition.used.pop(at) for partition in done]
        by_model = [outcomes[at, model] for model in range(len(used[0].terms))]
        _add_influences(used, by_model)
        settle(by_model, query.influences)
    kept = [partition.kept for partition in done if partition.kept]
    arranged = [partition.arranged for partition in done if partition.arranged]
    return Grouped(outcomes, totals, kept, arranged)


def outcomes_of(means: BySubject[GroupMean], metrics: Metrics) -> BySubject[Outcome]:
    outcomes = {key: metrics[key[0]].outcome(mean) for key, mean in means.items()}
    chances = {at: outcomes.pop((at, CONSTANT_MODEL), None) for at in metrics}
    for (at, _), outcome in outcomes.items():
        if constant := chances[at]:
            outcome.beside = {"chance": constant.value}
    return outcomes


def summarise(partition: Arranged, metrics: Metrics, query: Query) -> _PartitionResult:
    models = range(partition.models)
    values: BySubject[GroupValues] = {}
    try:
        for model in models:
            sums = partition.sums_of(model)
            for at, metric in metrics.items():
                values[at, model] = metric.compute(sums)
    except GroupWithoutWeight as error:
        assert partition.example_rows is not None
        raise GroupWithoutWeight(partition.example_rows[error.args[0]]) from None
    done = _PartitionResult({key: of_groups.mean() for key, of_groups in values.items()}, {})
    for at in metrics if query.intervals or len(models) > 1 else ():
        chosen = np.flatnonzero(values[at, 0].used())  # the same for all models
        used = [values[at, model].subset(chosen) for model in models]
        for model in models[1:]:
            done.means[at, model].wins = count_wins(used[model], used[0])
        if query.intervals:
            clusters = None if partition.clusters is None else partition.clusters[chosen]
            done.used[at] = _UsedGroups([of_groups.terms() for of_groups in used], clusters)
    if query.chance_levels and depth_of(metrics.values()):
        sums = partition.sums_of(CONSTANT_MODEL)
        for at, metric in metrics.items():
            if metric.needs.depth:
                done.means[at, CONSTANT_MODEL] = metric.compute(sums).mean()
    if query.groups:
        done.kept = KeptPartition(
            partition.example_rows, partition.rows, partition.positive_rows, values
        )
    if query.arranged:
        done.arranged = partition.without_cache()
    return done


def _add_influences(partitions: list[_UsedGroups], by_model: list[Outcome]) -> None:
    keys = [partition.clusters for partition in partitions if partition.clusters is not None]
    if not (count := by_model[0].groups_used):
        return
    units = Units(count, np.concatenate(keys) if keys else None)
    for model, outcome in enumerate(by_model):
        if outcome.note:
            continue
        terms = [partition.terms[model] for partition in partitions]
        top = max(exponent for _, _, exponent in terms)
        joined, start = np.empty((2, count)), 0
        for a, b, exponent in terms:
            for row, column in zip(joined, (a, b), strict=True):
                np.multiply(column, math.ldexp(1, exponent - top), out=row[start : start + len(a)])
            start += len(a)
        outcome.influence = units.of_groups(Terms(*joined), outcome.value)
