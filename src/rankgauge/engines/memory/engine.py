"""The engine for rows in NumPy arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from rankgauge._types import Array
from rankgauge.columns.keys import count_distinct_rows
from rankgauge.columns.rows import Rows, Scores
from rankgauge.engines.memory import custom_weights
from rankgauge.engines.memory.all_pairs import counter_of, exact_pairs
from rankgauge.engines.memory.arranged import arrange
from rankgauge.engines.memory.grouped import Grouped, over_groups
from rankgauge.engines.memory.pooled import over_blocks_of, over_ranges_of
from rankgauge.engines.memory.units import TermsOfRows, Units
from rankgauge.engines.protocol import ONLY_VALUES, BySubject, Outcomes, Query, RowInfluences
from rankgauge.engines.scopes import outcomes_on
from rankgauge.engines.weights import rescaled, top_exponent
from rankgauge.kernels.jit import read_only
from rankgauge.metrics.bins import highest_threshold
from rankgauge.metrics.definition import Metric, Metrics, depth_of
from rankgauge.metrics.means import GroupMean
from rankgauge.metrics.sums import Block, GroupWithoutWeight, Outcome, PairCounter, Totals
from rankgauge.stats.uncertainty import settle

_SAFE_EXPONENT = 100


def compute(rows: Rows, metrics: Sequence[Metric]) -> list[Outcome]:
    """The first model's outcome for each metric."""
    found = outcomes_on(MemoryEngine(rows), metrics)[0]
    return [found[at, 0] for at in range(len(metrics))]


def group_means(rows: Rows, metrics: Metrics) -> dict[int, GroupMean]:
    """The first model's summaries of per-group metrics, to be added to those of other rows."""
    (engine := MemoryEngine(rows)).per_group(metrics)
    assert engine.grouped is not None
    return {at: engine.grouped.means[at, 0] for at in metrics}


class MemoryEngine:
    """An `Engine` whose rows are one slice."""

    def __init__(
        self,
        rows: Rows,
        query: Query = ONLY_VALUES,
        weight_of_group: Mapping[Any, float] | None = None,
    ) -> None:
        self._rows, self.query, self._weight_of_group = rows, query, weight_of_group
        self.models, self.classes = len(rows.models), rows.models[0].order.shape[-1]
        self.grouped: Grouped | None = None
        """The per-group metrics' summaries and kept partitions, once `per_group` has run."""

    @cached_property
    def _weights(self) -> Array | None:
        rows = self._rows
        if (top := top_exponent(rows.weights, rows.ages)) is None:
            return None
        if rows.ages is None and rows.weights is not None and abs(top) < _SAFE_EXPONENT:
            return read_only(rows.weights.astype(np.float64, copy=False))
        return read_only(rescaled(rows.weights, rows.ages, top))

    @cached_property
    def _units(self) -> Units:
        return Units(len(self._rows), self._rows.clusters)

    def _block(self, model: int) -> Block:
        scores = self._rows.models[model]
        values = scores.order if scores.values is None else scores.values
        return Block(self._rows.any_labels, values, self._weights, self._rows.extras)

    def per_group(self, metrics: Metrics) -> Outcomes:
        rows, query = self._rows, self.query
        if any(metric.needs.reads_values for metric in metrics.values()):
            rows = replace(rows, models=[Scores(self._block(m).scores) for m in range(self.models)])
        needs_keys = query.intervals and (query.influences or rows.clusters is not rows.keys)
        depth, clusters = depth_of(metrics.values()), rows.clusters if needs_keys else None
        try:
            partitions = arrange(rows, depth, self._weight_of_group, clusters, query.groups)
            self.grouped = over_groups(partitions, metrics, query)
        except GroupWithoutWeight as error:
            raise custom_weights.lacking(rows, error.args[0]) from None
        return {0: self.grouped.outcomes}

    def pooled(self, metrics: Metrics, bins: int | None) -> Outcomes:
        outcomes: BySubject[Outcome] = {}
        placing = [
            at for at, m in metrics.items() if self.query.intervals and m.definition.has_interval
        ]
        jobs: dict[int, list[TermsOfRows]] = {at: [] for at in placing}
        for model, scores in enumerate(self._rows.models):
            by_column: dict[int, tuple[Array, Metrics]] = {}
            for at, metric in metrics.items():  # they differ only where decimals became ranks
                column = self._block(model).scores if metric.needs.reads_values else scores.order
                by_column.setdefault(id(column), (column, {}))[1][at] = metric
            for column, chosen in by_column.values():
                column = read_only(highest_threshold(column, bins)) if bins else column
                rows = Block(self._rows.positive, column, self._weights)
                totals, placed = over_ranges_of(rows, chosen, bool(chosen.keys() & placing))
                outcomes |= {(at, model): chosen[at].outcome(sums) for at, sums in totals.items()}
                for at in chosen.keys() & placing:
                    assert placed is not None
                    jobs[at].append((partial(chosen[at].row_terms, totals[at]), placed))
        for at in placing:
            self._settle([outcomes[at, model] for model in range(self.models)], jobs.pop(at))
        return {0: outcomes}

    def row_totals(self, metrics: Metrics) -> dict[int, BySubject[Totals]]:
        by_model = (over_blocks_of(self._block(model), metrics) for model in range(self.models))
        return {0: {(at, m): t for m, totals in enumerate(by_model) for at, t in totals.items()}}

    def add_influences(self, requests: Sequence[RowInfluences]) -> None:
        for request in requests:
            jobs = [(terms, self._block(model)) for model, terms in enumerate(request.terms)]
            self._settle(request.outcomes, jobs, request.keep)

    def _settle(
        self, outcomes: Sequence[Outcome], jobs: Sequence[TermsOfRows], keep: bool = False
    ) -> None:
        """Compute one metric's spreads now, since each influence may be as long as the log."""
        self._units.of_rows([job for job in zip(jobs, outcomes, strict=True) if not job[1].note])
        settle(outcomes, keep or self.query.influences)

    def pair_counters(self, model: int) -> dict[int, PairCounter]:
        labels = self._rows.labels
        labels = read_only(self._rows.positive.astype(np.float32)) if labels is None else labels
        rows = Block(labels, self._rows.models[model].order, self._weights)
        return {0: counter_of(len(labels), partial(exact_pairs, rows), rows.__getitem__)}

    def distinct_rows(self, model: int) -> dict[int, tuple[int, int]]:
        return {0: (count_distinct_rows(self._rows.models[model].order), len(self._rows))}

    def against_rest(self, class_: int) -> "MemoryEngine":
        positive = read_only((self._class_labels == class_).view(np.uint8))
        binary = replace(self._rows, positive=positive, labels=None).with_arrays(
            lambda array: read_only(array[:, class_].copy()) if array.ndim > 1 else array
        )
        query = Query(intervals=self.query.intervals, influences=self.query.intervals)
        return MemoryEngine(binary, query, self._weight_of_group)

    @cached_property
    def _class_labels(self) -> Array:
        return self._rows.any_labels.astype(np.min_scalar_type(self.classes))
