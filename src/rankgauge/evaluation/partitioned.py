"""Shuffle the objectives of a log in batches by group, for the partitioned engine."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from rankgauge.columns.numbers import to_numbers
from rankgauge.columns.roles import below_all_scores, least_of
from rankgauge.columns.rows import Rows
from rankgauge.columns.series import column_to_series
from rankgauge.dataflow.chunks import Chunk, Least, Most, Sample, by_hash, portable
from rankgauge.dataflow.datasets import partitions_for, sample_size
from rankgauge.diagnosis import When
from rankgauge.diagnosis.evidence import Evidence
from rankgauge.diagnosis.inspected import SHOWN_AT, Extent, InPartitions
from rankgauge.engines.partitioned.engine import PartitionedEngine
from rankgauge.engines.partitioned.layout import (
    EXTRA,
    LABEL,
    PER_ROW,
    Layout,
    score_name,
    unscored_name,
    weights_in,
)
from rankgauge.engines.partitioned.ledger import Ledger
from rankgauge.engines.partitioned.rows import PartitionedRows
from rankgauge.engines.protocol import Outcomes, Query
from rankgauge.engines.scopes import outcomes_on
from rankgauge.engines.weights import top_exponent
from rankgauge.evaluation.batched_breakdowns import BatchedBreakdown, breakdowns_of
from rankgauge.evaluation.fingerprint import Fingerprint
from rankgauge.evaluation.request import Request, Task
from rankgauge.evaluation.scan import (
    POSITION,
    Checked,
    Computed,
    Scanned,
    as_floats,
    check,
    check_groups_lie_in_clusters,
    checks_units,
)
from rankgauge.io.batches import ROW
from rankgauge.metrics.definition import Metric
from rankgauge.pipeline.batched.log import BatchedLog
from rankgauge.pipeline.pipeline import Pipeline
from rankgauge.report.propensities import Propensities
from rankgauge.report.records import RowCounts
from rankgauge.runtime.errors import InputError


@dataclass(frozen=True)
class Scan:
    """Checks an objective's rows in one batch, summarises them, and partitions them by group."""

    task: Task
    views: Sequence[BatchedBreakdown]
    estimated: Propensities | None
    partitions: int
    sample_size: int
    diagnosis: bool

    def __call__(self, pipeline: Pipeline) -> tuple[dict[int, Chunk], Any]:
        if not len(filtered := pipeline.loaded.filtered):
            return {}, None
        checked = check(pipeline, self.task, self.estimated)
        counts: dict[str, Any] = {
            "read": len(filtered),
            "selecting": dict(checked.selection.dropped),
            "checking": checked.dropped,
            "emptied": checked.emptied and Most(checked.emptied),
        }
        if (rows := checked.rows) is None:
            return {}, counts
        chunk, layout = self._chunk(pipeline, checked, rows)
        facts = {
            "layout": _Same(layout),
            "fingerprint": Fingerprint.of(chunk, layout),
            "graded": int(rows.labels is not None),
            "sample": Sample.of(chunk, self.sample_size),
            "unscored": np.array(
                [np.count_nonzero(chunk.get(unscored_name(m), 0)) for m in range(layout.models)]
            ),
        }
        if self.diagnosis or pipeline.settings.missing == "unranked":
            facts["ends"] = _ends(chunk, layout)
        if self.diagnosis and (top := top_exponent(*weights_in(chunk))) is not None:
            facts["top"] = Most(top)
        return by_hash(chunk, layout.ids, self.partitions if layout.ids else 1), counts | facts

    def _chunk(self, pipeline: Pipeline, checked: Checked, rows: Rows) -> tuple[Chunk, Layout]:
        settings, table, kept = pipeline.settings, checked.selection.table, rows.of_kept
        inputs = checked.inputs
        assert inputs is not None
        chunk: Chunk = {LABEL: rows.any_labels}
        if inputs.label and to_numbers(inputs.label, keep_order=True).ranked:
            chunk[LABEL] = as_floats(kept(inputs.label))
        for model, (scores, column) in enumerate(zip(rows.models, inputs.scores, strict=True)):
            chunk[score_name(model)] = (
                scores.order
                if scores.as_given
                else as_floats(kept(column)).reshape(scores.order.shape)
            )
            if settings.missing == "unranked":
                chunk[unscored_name(model)] = (
                    np.zeros(len(rows), bool)
                    if scores.floor is None
                    else scores.order == scores.floor
                )
        chunk |= {name: values for name in PER_ROW if (values := getattr(rows, name)) is not None}
        chunk |= {EXTRA + key: values for key, values in rows.extras.items()}
        names: dict[int, str] = {}
        units = inputs.cluster or ([table.column(ROW)] if settings.intervals else [])
        for column in (*inputs.ids, *units):
            if id(column) not in names:
                names[id(column)] = f"id {len(names)}"
                chunk[names[id(column)]] = portable(kept(column))
        views = [f"view {at}" for at in range(len(self.views))]
        for name, view in zip(views, self.views, strict=True):
            chunk[name] = checked.narrowed(view.lists_of(pipeline.loaded.filtered))
        if self.diagnosis and settings.position:
            chunk[SHOWN_AT] = column_to_series(kept(table.column(settings.position)))
        ids, of_units = (
            [names[id(column)] for column in columns] for columns in (inputs.ids, units)
        )
        return chunk, Layout(
            len(rows.models), ids, of_units, views, 1 + sum(len(v.slices) for v in self.views)
        )


def _ends(chunk: Chunk, layout: Layout) -> dict[int, tuple[Least, Most]]:
    """Each model's lowest and highest score, as a summary."""
    ends = {}
    for model in range(layout.models):
        scores, unscored = chunk[score_name(model)], chunk.get(unscored_name(model))
        if len(scores := scores if unscored is None else scores[~unscored]):
            ends[model] = (Least(scores.min()), Most(scores.max()))
    return ends


@dataclass(frozen=True)
class _Same:
    """A summary that is equal in all batches."""

    value: Any

    def __add__(self, _: "_Same") -> "_Same":
        return self


class PartitionedScanner:
    """A `Scanner` of a log that is spilled or on Spark."""

    def __init__(self, log: BatchedLog, request: Request) -> None:
        self.log, self._request = log, request
        self._breakdowns = breakdowns_of(log, request.breakdowns)
        self.slices = {
            at: slice_ for view in self._breakdowns for at, slice_ in view.slices.items()
        }
        self.fingerprints: dict[str | None, Fingerprint] = {}
        self._ledgers: dict[tuple[str, ...], Ledger] = {}

    def settle(self) -> None:
        for ledger in self._ledgers.values():
            ledger.settle()

    def scan(
        self,
        task: Task,
        estimated: Propensities | None,
        diagnosis: When = "never",
        only_values: bool = False,
    ) -> Scanned:
        log, views = self.log, [] if only_values else self._breakdowns
        size = sample_size(log.backend, log.rows * (1 + len(views)))
        count = partitions_for(log.backend, log.rows)
        shuffled, facts = log.shuffle(
            Scan(task, views, estimated, count, size, diagnosis != "never")
        )
        counts = _counted(facts, shuffled.rows, self._request.models)
        if not shuffled.rows:
            return Scanned(counts, emptied=facts["emptied"] and facts["emptied"].value)
        layout, extent = _described(facts)
        if not only_values:
            self.fingerprints[task.stage.name] = facts["fingerprint"]
            if checks_units(task, self._request.settings):
                check_units = partial(check_groups_lie_in_clusters, stage=task.stage)
                layout = replace(layout, check_units=check_units)
        rows = PartitionedRows.of(shuffled, layout, facts["sample"].rows)
        ledger = self._ledgers.setdefault(tuple(task.stage.cluster), Ledger(log.backend))
        return Scanned(counts, ShuffledRows(rows, ledger, not facts["graded"], extent))


@dataclass(frozen=True)
class ShuffledRows:
    rows: PartitionedRows
    ledger: Ledger
    binary: bool
    extent: Extent

    def compute(self, task: Task, query: Query, diagnosis: When) -> Computed:
        evidence, is_deferred = None, diagnosis == "when shown"
        if diagnosis != "never":
            # A deferred diagnosis keeps only the rows, and not what the metrics spill besides.
            inspected = InPartitions(
                replace(self.rows) if is_deferred else self.rows, self.binary, self.extent
            )
            evidence = Evidence(inspected, task.metrics, query.intervals)
            if not is_deferred and (work := evidence.work):
                inspected.share_pass(*work)
        ledger = self.ledger if query.intervals else None
        engine = PartitionedEngine(self.rows, ledger, query.chance_levels)
        return Computed(outcomes_on(engine, task.metrics), evidence=evidence)

    def values(self, metrics: Sequence[Metric]) -> Outcomes:
        return outcomes_on(PartitionedEngine(self.rows), metrics)

    def by_position(self) -> "ShuffledRows":
        rows = self.rows
        layout = replace(rows.layout, ids=[EXTRA + POSITION], check_units=None)
        bare = rows.pieces.map(
            lambda chunk: {n: c for n, c in chunk.items() if n != "group_weights"}
        )
        return replace(
            self, rows=PartitionedRows.of(bare.by_key(layout.ids, rows.count), layout, rows.sample)
        )


def _counted(facts: Mapping[str, Any], kept: int, models: Sequence[str]) -> RowCounts:
    counts = RowCounts(facts["read"], facts["selecting"] | dict(sorted(facts["checking"].items())))
    if counts.used != kept:
        raise InputError(f"{counts.used:,} rows were checked, but {kept:,} were kept. Run again.")
    if kept:
        unscored = zip(models, facts["unscored"].tolist(), strict=True)
        counts.scored_shares = {name: 1 - count / kept for name, count in unscored}
    return counts


def _described(facts: Mapping[str, Any]) -> tuple[Layout, Extent]:
    ends, unranked = [], {}
    for model, lacking in enumerate(facts["unscored"]):
        extremes = [end.value for end in facts.get("ends", {}).get(model, ())] or [0, 0]
        scores = np.array(extremes, facts["sample"].rows[score_name(model)].dtype)
        if lacking:
            unranked[model] = bool(scores[0] == least_of(scores))
            scores = below_all_scores(scores, np.array([True, False]), unranked[model])[0]
        ends.append(tuple(scores))
    top = facts["top"].value if facts.get("top") else None
    return replace(facts["layout"].value, unranked=unranked), Extent(ends, top)
