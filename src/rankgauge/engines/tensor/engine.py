"""The engine for rows in tensors, which may be spread over ranks.

It brings whole groups or ranges of scores to one rank. There, the device or the host's kernels
make summaries, and every rank adds up all of them.
"""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce

import numpy as np
import torch
from torch import Tensor

from rankgauge._types import Array
from rankgauge.columns.checks import check_rows
from rankgauge.columns.keys import row_codes
from rankgauge.columns.tensors import TensorRows, on_host
from rankgauge.engines.memory import all_pairs
from rankgauge.engines.memory import engine as memory
from rankgauge.engines.memory.group_sums import depth_of
from rankgauge.engines.memory.grouped import outcome_of
from rankgauge.engines.memory.pooled import Beyond, over_ranges_of
from rankgauge.engines.tensor.batches import distinct_rows
from rankgauge.engines.tensor.graded import pooled_pairs
from rankgauge.engines.tensor.group_sums import DeviceSums, has_sums_for
from rankgauge.engines.tensor.ranks import ALONE, Ranks
from rankgauge.kernels.jit import read_only
from rankgauge.metrics.bins import highest_threshold
from rankgauge.metrics.definition import Metric
from rankgauge.metrics.sums import Block, Outcome, PooledPairs, Summary, Totals

Metrics = dict[int, Metric]
"""By position."""


def compute(rows: TensorRows, metrics: Sequence[Metric], ranks: Ranks = ALONE) -> list[Outcome]:
    """The rows keep the metrics' rules and weigh more than 0. Some rank has at least one."""
    if ranks.size == 1 and not rows.on_device:
        checked = check_rows(rows.to_inputs(), [metric.needs for metric in metrics])
        outcomes = memory.compute(checked, metrics).outcomes
        return [outcomes[at, 0] for at in range(len(metrics))]
    ways: dict[Callable[[TensorRows, Metrics, Ranks], dict[int, Outcome]], Metrics] = {}
    for at, metric in enumerate(metrics):
        ways.setdefault(_WAYS[metric.definition.scope], {})[at] = metric
    found: dict[int, Outcome] = {}
    for way, chosen in ways.items():
        found |= way(rows.with_keys(), chosen, ranks)
    return [found[at] for at in range(len(metrics))]


def _added_up(
    summarise: Callable[[], dict[int, Summary]], rows: TensorRows, ranks: Ranks
) -> dict[int, Summary]:
    parts = [part for part in ranks.gather(lambda: summarise() if len(rows) else {}) if part]
    return {at: reduce(operator.add, [part[at] for part in parts]) for at in parts[0]}


def _outcomes(summaries: dict[int, Summary]) -> dict[int, Outcome]:
    return {at: summary.outcome() for at, summary in summaries.items()}


def _pooled(rows: TensorRows, ranks: Ranks) -> TensorRows:
    """Only what pooled metrics need, with weights on one scale whose products are finite."""
    if (weights := rows.weights) is not None:
        heaviest = max(ranks.gather(lambda: float(weights.max()) if len(weights) else 0.0))  # type: ignore[union-attr,arg-type]
        scale = math.ldexp(1, -max(math.frexp(heaviest)[1], -1000))
        weights = (weights.double() * scale).clamp(min=2.0**-1000)
    return TensorRows(rows.scores, rows.labels, None, weights)


def _host_block(rows: TensorRows, binary: bool = False) -> Block:
    assert rows.labels is not None
    labels = read_only(rows.labels.byte().numpy(force=True)) if binary else on_host(rows.labels)
    return Block(
        labels, on_host(rows.scores), None if rows.weights is None else on_host(rows.weights)
    )


def _over_groups(rows: TensorRows, metrics: Metrics, ranks: Ranks) -> dict[int, Outcome]:
    assert rows.keys is not None
    own = ranks.by_key(rows, rows.keys)
    means = _added_up(partial(_group_means, own, metrics), own, ranks)
    return {at: outcome_of(means[at], metric) for at, metric in metrics.items()}


def _group_means(rows: TensorRows, metrics: Metrics) -> dict[int, Summary]:
    means: dict[int, Summary] = {}
    if there := [at for at in metrics if rows.on_device and has_sums_for(metrics[at])]:
        sums = DeviceSums(rows, depth_of(metrics.values()))
        means = {at: metrics[at].compute(sums).mean() for at in there}
    if here := [at for at in metrics if at not in means]:
        checked = check_rows(rows.to_inputs(), [metrics[at].needs for at in here])
        computed = memory.compute(checked, [metrics[at] for at in here])
        means |= {at: computed.means[index, 0] for index, at in enumerate(here)}
    return means


def _over_score_ranges(rows: TensorRows, metrics: Metrics, ranks: Ranks) -> dict[int, Outcome]:
    rows, outcomes = _pooled(rows, ranks), dict[int, Outcome]()
    for thresholds in dict.fromkeys(m.options.get("thresholds") for m in metrics.values()):
        chosen = {at: m for at, m in metrics.items() if m.options.get("thresholds") == thresholds}
        own = rows
        if thresholds:
            own = replace(rows, scores=highest_threshold(rows.scores, thresholds))  # type: ignore[arg-type]
        if ranks.size > 1:
            own = ranks.exchange(own, ranks.ranges_of(own.scores))
        totals = np.array(ranks.gather(partial(_class_weights, own)))
        below, above = (
            tuple(side.sum(0)) for side in (totals[: ranks.rank], totals[ranks.rank + 1 :])
        )
        summarise = partial(_range_summaries, own, chosen, Beyond(ranks.rank, below, above))
        outcomes |= _outcomes(_added_up(summarise, own, ranks))
    return outcomes


def _class_weights(rows: TensorRows, classes: int = 2) -> list[float]:
    assert rows.labels is not None
    marks = (rows.labels == class_ for class_ in range(classes))
    return [float((m if rows.weights is None else rows.weights * m).sum()) for m in marks]


def _range_summaries(rows: TensorRows, metrics: Metrics, beyond: Beyond) -> dict[int, Summary]:
    if rows.on_device and all(m.definition.scope == "range pairs" for m in metrics.values()):
        sums = DeviceSums(rows).pairs()
        return {at: metric.compute(sums, beyond.place_of(0)) for at, metric in metrics.items()}
    summed = over_ranges_of(_host_block(rows, binary=True), metrics, beyond=beyond)
    return {at: of_metric.summary for at, of_metric in summed.items()}


def _over_blocks(rows: TensorRows, metrics: Metrics, ranks: Ranks) -> dict[int, Outcome]:
    rows = _pooled(rows, ranks)

    def summarise() -> dict[int, Summary]:
        totals = {at: totals_of(rows, metric) for at, metric in metrics.items()}
        return {at: replace(each, sums=list(map(float, each.sums))) for at, each in totals.items()}

    return _outcomes(_added_up(summarise, rows, ranks))


def totals_of(rows: TensorRows, metric: Metric) -> Totals:
    """Of a metric that looks at one row at a time. It does not wait for the device."""
    assert rows.labels is not None
    labels = rows.labels.byte() if metric.needs.is_binary(rows.width) else rows.labels
    columns = (labels, rows.scores, None if rows.weights is None else rows.weights.double())
    block = Block(*(c if c is None or rows.on_device else c.numpy() for c in columns))  # type: ignore[arg-type]
    totals: Totals = metric.compute(block)
    return totals


def _over_all_pairs(rows: TensorRows, metrics: Metrics, ranks: Ranks) -> dict[int, Outcome]:
    rows = _pooled(rows, ranks)
    length = sum(ranks.gather(lambda: len(rows)))

    def exact() -> PooledPairs:
        weights = _pairs_of(rows) if ranks.size == 1 else _pairs_across(rows, ranks)
        concordant, discordant, tied = weights.tolist()
        return PooledPairs(concordant, discordant, tied, length * (length - 1) / 2, length)

    def fetch(positions: Array) -> Block:
        at = torch.from_numpy(positions).to(rows.scores.device)
        return _host_block(rows.map(lambda column: column[at]))

    count = all_pairs.counter_of(length, exact, fetch if ranks.size == 1 else None)
    return {at: metric.compute(count) for at, metric in metrics.items()}


def _pairs_of(rows: TensorRows) -> Array:
    """The concordant, discordant and tied weight."""
    assert rows.labels is not None
    if not len(rows):
        return np.zeros(3)
    if rows.on_device:
        return pooled_pairs(rows.scores, rows.labels, rows.weights).numpy(force=True)
    block = _host_block(rows)
    pairs = all_pairs.exact_pairs(block.labels, block.scores, block.weights)
    return np.array([pairs.concordant, pairs.discordant, pairs.tied])


def _pairs_across(rows: TensorRows, ranks: Ranks) -> Array:
    """A pair lies in one range of scores; or else in one of labels; or else a table settles it."""
    assert rows.labels is not None
    score_ranges = ranks.ranges_of(rows.scores)
    own = ranks.exchange(rows, score_ranges)
    within = sum(ranks.gather(lambda: _pairs_of(own)), np.zeros(3))
    own = ranks.exchange(replace(rows, scores=score_ranges.float()), ranks.ranges_of(rows.labels))
    by_range = replace(own, labels=own.scores)
    parts = ranks.gather(lambda: (_pairs_of(own), _class_weights(by_range, ranks.size)))
    across, table = map(np.array, zip(*parts, strict=True))
    within[:2] += across[:, :2].sum(0) + all_pairs.across_cells(table)
    return within


def _over_codes(rows: TensorRows, metrics: Metrics, ranks: Ranks) -> dict[int, Outcome]:
    codes = rows.scores if rows.width else rows.scores[:, None]
    own = ranks.by_key(TensorRows(codes), codes)
    counts = ranks.gather(lambda: (int(count_distinct(own)) if len(own) else 0, len(own)))
    distinct, length = map(sum, zip(*counts, strict=True))
    return {at: metric.compute(distinct, length) for at, metric in metrics.items()}


def count_distinct(codes: TensorRows) -> Tensor | int:
    return (
        distinct_rows(codes) if codes.on_device else int(row_codes(on_host(codes.scores)).max()) + 1
    )


class _Classes:
    """`OneVsRest`."""

    def __init__(self, rows: TensorRows, ranks: Ranks) -> None:
        self._rows, self._ranks = rows, ranks
        pooled = _pooled(rows, ranks)
        self.weights = np.sum(ranks.gather(lambda: _class_weights(pooled, rows.width)), 0).tolist()

    def outcomes(self, metric: Metric, model: int) -> list[Outcome]:
        rows, found = self._rows, []
        assert rows.labels is not None
        for class_, scores in enumerate(rows.scores.unbind(1)):
            binary = replace(
                rows, scores=scores.contiguous(), labels=(rows.labels == class_).byte()
            )
            found += compute(binary, [metric], self._ranks)
        return found

    def influence_of_mix(self, by_class: Array, mean: float) -> None:
        return None


def _over_classes(rows: TensorRows, metrics: Metrics, ranks: Ranks) -> dict[int, Outcome]:
    classes = _Classes(rows, ranks)
    return {at: metric.compute(classes, 0) for at, metric in metrics.items()}


_WAYS = {
    "groups": _over_groups,
    "range pairs": _over_score_ranges,
    "score ranges": _over_score_ranges,
    "blocks": _over_blocks,
    "all pairs": _over_all_pairs,
    "classes": _over_classes,
    "codes": _over_codes,
}
