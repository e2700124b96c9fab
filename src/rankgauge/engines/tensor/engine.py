"""The engine for rows in tensors, which may be spread over ranks.

It brings whole groups or ranges of scores to one rank. There, the device or the host's kernels
make summaries, and every rank adds up all of them.
"""

import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rankgauge._types import Array
from rankgauge.columns.checks import check_rows
from rankgauge.columns.keys import count_distinct_rows
from rankgauge.columns.tensors import TensorRows, on_host
from rankgauge.engines.memory import engine as memory
from rankgauge.engines.memory.all_pairs import counter_of, exact_pairs, joined_pairs
from rankgauge.engines.memory.pooled import over_ranges_of
from rankgauge.engines.protocol import ONLY_VALUES, BySubject, Outcomes, RowInfluences
from rankgauge.engines.scopes import outcomes_on
from rankgauge.engines.tensor.batches import distinct_rows
from rankgauge.engines.tensor.graded import pooled_pairs
from rankgauge.engines.tensor.group_sums import DeviceSums
from rankgauge.engines.tensor.ranks import ALONE, Ranks
from rankgauge.engines.weights import rescaled, top_exponent
from rankgauge.kernels.jit import read_only
from rankgauge.metrics.bins import highest_threshold
from rankgauge.metrics.definition import Metric, Metrics, depth_of, reading_rows
from rankgauge.metrics.means import GroupMean
from rankgauge.metrics.sums import (
    Block,
    Classes,
    Outcome,
    PairCounter,
    ScoreRange,
    Summary,
    Totals,
    surround,
)
from rankgauge.runtime.errors import InputError


def compute(rows: TensorRows, metrics: Sequence[Metric], ranks: Ranks = ALONE) -> list[Outcome]:
    """Each metric's outcome. Rows must be valid and weigh above 0, and some rank must have one."""
    if ranks.size == 1 and not rows.on_device:
        return memory.compute(check_rows(rows.to_inputs(), [m.needs for m in metrics]), metrics)
    found = outcomes_on(TensorEngine(rows.with_keys(), ranks), metrics)[0]
    return [found[at, 0] for at in range(len(metrics))]


class TensorEngine:
    """An `Engine` of one model and one slice, without intervals."""

    models, query = 1, ONLY_VALUES

    def __init__(self, rows: TensorRows, ranks: Ranks) -> None:
        self._rows, self._ranks, self.classes = rows, ranks, rows.width

    @cached_property
    def _pooled(self) -> TensorRows:
        """The rows without their groups, and with the weights of all ranks on one scale."""
        rows = self._rows
        weights: Any = rows.weights
        if weights is not None:
            tops = self._ranks.gather(lambda: top_exponent(weights) if len(rows) else None)
            weights = rescaled(weights, None, max(top for top in tops if top is not None))
        return TensorRows(rows.scores, rows.labels, None, weights, extras=rows.extras)

    def _added_up[S: Summary](
        self, summarise: Callable[[TensorRows], dict[int, S]], rows: TensorRows
    ) -> BySubject[S]:
        parts = [p for p in self._ranks.gather(lambda: summarise(rows) if len(rows) else {}) if p]
        return {(at, 0): reduce(operator.add, [part[at] for part in parts]) for at in parts[0]}

    def per_group(self, metrics: Metrics) -> Outcomes:
        assert self._rows.keys is not None
        own = self._ranks.by_key(self._rows, self._rows.keys)
        means = self._added_up(partial(_group_means, metrics), own)
        return {0: {(at, 0): metric.outcome(means[at, 0]) for at, metric in metrics.items()}}

    def pooled(self, metrics: Metrics, bins: int | None) -> Outcomes:
        own, ranks = replace(self._pooled, extras={}), self._ranks
        if bins:
            own = replace(own, scores=highest_threshold(own.scores, bins))  # type: ignore[arg-type]
        if ranks.size > 1:
            own = ranks.exchange(own, ranks.ranges_of(own.scores))
        ranges = ranks.gather(lambda: ScoreRange(len(own), Classes(*_class_weights(own, 2))))
        surround(ranges)
        totals = self._added_up(partial(_range_totals, metrics, ranges[ranks.rank]), own)
        return {0: {(at, 0): metric.outcome(totals[at, 0]) for at, metric in metrics.items()}}

    def row_totals(self, metrics: Metrics) -> dict[int, BySubject[Totals]]:
        def summarise(rows: TensorRows) -> dict[int, Totals]:
            totals = {at: totals_of(rows, metric) for at, metric in metrics.items()}
            return {at: replace(t, sums=list(map(float, t.sums))) for at, t in totals.items()}

        return {0: self._added_up(summarise, self._pooled)}

    def add_influences(self, requests: Sequence[RowInfluences]) -> None:
        raise InputError("Tensors have no intervals. Use evaluate.")

    def pair_counters(self, model: int) -> dict[int, PairCounter]:
        rows, ranks = replace(self._pooled, extras={}), self._ranks

        def fetch(positions: Array) -> Block:
            at = torch.from_numpy(positions).to(rows.scores.device)
            return _host_block(rows.map(lambda column: column[at]))

        if ranks.size == 1:
            return {0: counter_of(len(rows), partial(_pairs_of, rows), fetch)}
        length = sum(ranks.gather(lambda: len(rows)))
        return {0: counter_of(length, partial(_pairs_across, rows, ranks), None)}

    def distinct_rows(self, model: int) -> dict[int, tuple[int, int]]:
        codes = self._rows.scores if self._rows.width else self._rows.scores[:, None]
        own = self._ranks.by_key(TensorRows(codes), codes)
        counts = self._ranks.gather(lambda: (int(count_distinct(own)) if len(own) else 0, len(own)))
        distinct, length = map(sum, zip(*counts, strict=True))
        return {0: (distinct, length)}

    def against_rest(self, class_: int) -> "TensorEngine":
        rows = self._rows
        assert rows.labels is not None
        scores, labels = rows.scores[:, class_].contiguous(), (rows.labels == class_).byte()
        return TensorEngine(replace(rows, scores=scores, labels=labels), self._ranks)


def _host_block(rows: TensorRows, binary: bool = False) -> Block:
    assert rows.labels is not None
    labels = read_only(rows.labels.byte().numpy(force=True)) if binary else on_host(rows.labels)
    weights = None if rows.weights is None else on_host(rows.weights)
    return Block(labels, on_host(rows.scores), weights)


def _group_means(metrics: Metrics, rows: TensorRows) -> dict[int, GroupMean]:
    def fits_device(metric: Metric) -> bool:
        needs = metric.needs
        return metric.definition.takes_tensors and not (needs.columns or needs.group_weights)

    means: dict[int, GroupMean] = {}
    if by_torch := [at for at, m in metrics.items() if rows.on_device and fits_device(m)]:
        sums = DeviceSums(rows, depth_of(metrics.values()))
        means = {at: metrics[at].compute(sums).mean() for at in by_torch}
    if by_numpy := {at: metric for at, metric in metrics.items() if at not in means}:
        checked = check_rows(rows.to_inputs(), [metric.needs for metric in by_numpy.values()])
        means |= memory.group_means(checked, by_numpy)
    return means


def _class_weights(rows: TensorRows, classes: int) -> list[float]:
    assert rows.labels is not None
    marks = (rows.labels == class_ for class_ in range(classes))
    return [float((m if rows.weights is None else rows.weights * m).sum()) for m in marks]


def _range_totals(metrics: Metrics, whole: ScoreRange, rows: TensorRows) -> dict[int, Totals]:
    if rows.on_device and not reading_rows(metrics):
        whole.known_auc = float(DeviceSums(rows).pairs().auc[0])
        return {at: metric.compute(whole) for at, metric in metrics.items()}
    return over_ranges_of(_host_block(rows, binary=True), metrics, whole=whole)[0]


def totals_of(rows: TensorRows, metric: Metric) -> Totals:
    """The sums of a per-row metric. One that takes tensors does not wait for the device."""
    stays = rows.on_device and metric.definition.takes_tensors

    def as_input(column: Tensor) -> Any:
        return column if stays else column.numpy(force=True)

    assert rows.labels is not None
    labels = rows.labels.byte() if metric.needs.is_binary(rows.width) else rows.labels
    weights = None if rows.weights is None else as_input(rows.weights.double())
    extras = {key: as_input(column.double()) for key, column in rows.extras.items()}
    totals: Totals = metric.compute(Block(as_input(labels), as_input(rows.scores), weights, extras))
    return totals


def _pairs_of(rows: TensorRows) -> Array:
    """The concordant, discordant and tied weight."""
    assert rows.labels is not None
    if not len(rows):
        return np.zeros(3)
    if rows.on_device:
        return pooled_pairs(rows.scores, rows.labels, rows.weights).numpy(force=True)
    return exact_pairs(_host_block(rows))


def _pairs_across(rows: TensorRows, ranks: Ranks) -> Array:
    """`_pairs_of` over all ranks, each of which takes a range of scores and then one of labels."""
    assert rows.labels is not None
    score_ranges = ranks.ranges_of(rows.scores)
    own = ranks.exchange(rows, score_ranges)
    within = ranks.gather(lambda: _pairs_of(own))
    own = ranks.exchange(replace(rows, scores=score_ranges.float()), ranks.ranges_of(rows.labels))
    by_range = replace(own, labels=own.scores)
    parts = ranks.gather(lambda: (_pairs_of(own), _class_weights(by_range, ranks.size)))
    across, table = map(np.array, zip(*parts, strict=True))
    return joined_pairs(np.array(within), across, table)


def count_distinct(codes: TensorRows) -> Tensor | int:
    return distinct_rows(codes) if codes.on_device else count_distinct_rows(on_host(codes.scores))
