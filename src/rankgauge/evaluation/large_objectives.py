"""Evaluate the objectives of a large log, as `objectives` does those of one in memory."""

from dataclasses import replace
from functools import partial

import numpy as np

from rankgauge.columns.numbers import to_numbers
from rankgauge.columns.series import column_to_series
from rankgauge.config.settings import Estimate
from rankgauge.dataflow.chunks import Chunk, Sample, by_hash, numbered, take
from rankgauge.dataflow.datasets import partitions_for
from rankgauge.diagnosis import When
from rankgauge.diagnosis.evidence import Evidence
from rankgauge.diagnosis.inspected import InPartitions
from rankgauge.engines.partitioned.engine import compute
from rankgauge.engines.partitioned.ledger import Ledger
from rankgauge.engines.partitioned.rows import PartitionedRows
from rankgauge.engines.query import Computed
from rankgauge.evaluation.objectives import (
    BY_PAIRS,
    PROBED_LABELS,
    Evaluated,
    add_funnel,
    add_uncorrected,
    for_labels,
    no_rows_error,
    results_of,
)
from rankgauge.evaluation.propensity import estimate_in_parts
from rankgauge.evaluation.request import Request, Task
from rankgauge.evaluation.scan import POSITION, Fingerprint, Scanned, scan, selection_of, views_of
from rankgauge.pipeline.batched.log import BatchedLog
from rankgauge.pipeline.pipeline import Pipeline
from rankgauge.pipeline.plan import Stage
from rankgauge.report.propensities import Propensities
from rankgauge.runtime.errors import FailedPassError, InputError


class LargeObjectives:
    def __init__(self, log: BatchedLog, request: Request, diagnosis: When) -> None:
        self._log, self._request, self._diagnosis = log, request, diagnosis
        self.backend = log.batches.backend
        self.fingerprints: dict[str | None, Fingerprint] = {}
        self.views = views_of(log, request.breakdowns)
        self._ledgers: dict[tuple[str, ...], Ledger] = {}

    def settle(self) -> None:
        """Give all values their spreads, once the objectives are combined."""
        for ledger in self._ledgers.values():
            ledger.settle()

    def scan(self, task: Task) -> tuple[Task, Scanned, Propensities | None]:
        """The task's default metrics may change to suit its labels and scores."""
        log, request, estimated = self._log, self._request, None
        if isinstance(request.settings.propensity, Estimate) and any(
            m.needs.propensity for m in task.metrics
        ):
            estimated = estimate_in_parts(log, task.stage, request.settings)
        diagnosis = self._diagnosis != "never" and task.stage.label is not None
        try:
            return task, scan(log, request, task, self.views, estimated, diagnosis), estimated
        except InputError:  # most logs suit the defaults, and are spared the look at their labels
            if not task.metrics_are_default or (other := self._suited(task)) == task:
                raise
        return other, scan(log, request, other, self.views, estimated, diagnosis), estimated

    def _suited(self, task: Task) -> Task:
        found = self._log.fold(partial(_probe, task.stage))
        return (
            task
            if found is None
            else for_labels(task, self._request, found[0] > 0, found[1].rows["labels"])
        )

    def evaluate(self, task: Task) -> tuple[Task, Evaluated]:
        task, scanned, estimated = self.scan(task)
        settings, stage, metrics = self._request.settings, task.stage, task.metrics
        evaluated = Evaluated(scanned.counts, propensities=estimated)
        if (rows := scanned.rows) is None:
            if stage.name is None:
                raise InputError(scanned.emptied) if scanned.emptied else no_rows_error()
            evaluated.results += results_of(self._request, task, None, None)
            return task, evaluated
        self.fingerprints[stage.name], ledger = scanned.fingerprint, None
        if settings.intervals:
            ledger = self._ledgers.setdefault(tuple(stage.cluster), Ledger(self.backend))
        if self._diagnosis != "never" and stage.label is not None:
            evaluated.evidence = self.evidence_of(task, scanned)
        by_list = compute(rows, metrics, ledger, self._request.has_chance_levels)
        if POSITION in rows.sample:
            raw, same_position = (compute(r, [BY_PAIRS]) for r in (rows, _by_position(rows)))
            for list_, computed in by_list.items():
                add_uncorrected(computed, raw[list_], same_position[list_], metrics)
        if stage.after is not None:
            self._add_funnel(by_list[0], task, estimated)
        slices = {0: None} | {at: s for view in self.views for at, s in view.slices.items()}
        for list_, slice_ in slices.items():
            if list_ in by_list:
                evaluated.results += results_of(self._request, task, by_list[list_], slice_)
        return task, evaluated

    def evidence_of(self, task: Task, scanned: Scanned) -> Evidence:
        rows, is_later = scanned.rows, self._diagnosis == "when shown"
        assert rows is not None
        # A later one gets only the rows, and none of what the metrics spill besides.
        inspected = InPartitions(
            replace(rows) if is_later else rows, scanned.binary, scanned.extent
        )
        evidence = Evidence(inspected, task.metrics, self._request.settings.intervals)
        if not is_later and (questions := evidence.questions):
            inspected.ride_along(*questions)
        return evidence

    def _add_funnel(self, overall: Computed, task: Task, estimated: Propensities | None) -> None:
        log, stage = self._log, replace(task.stage, after=None)
        ranking, on_all_rows = replace(task.rank_metrics_only(), stage=stage), None
        try:
            if ranking.metrics:
                rows = scan(log, self._request, ranking, [], estimated, False).rows
                on_all_rows = compute(rows, ranking.metrics)[0] if rows else None
        except FailedPassError:
            raise
        except InputError:  # such as labels that exist only after the earlier stage
            on_all_rows = None
        ids, weighing = log.shuffle(
            partial(_weighing_ids, stage, partitions_for(log.batches.backend, log.rows))
        )
        groups = ids.parts().fold(lambda chunk: len(numbered(chunk, list(chunk))[1]))
        add_funnel(overall, task, on_all_rows, weighing, groups or 0)


def _probe(stage: Stage, pipeline: Pipeline) -> tuple[int, Sample] | None:
    """Whether the scores are a matrix, and some labels."""
    selection = pipeline.selections[stage.name]
    if selection.label is None or not len(selection.table):
        return None
    labels = {"labels": to_numbers(selection.label).values}
    return selection.table.column(stage.scores[0]).width, Sample.of(labels, PROBED_LABELS)


def _by_position(rows: PartitionedRows) -> PartitionedRows:
    layout = replace(rows.layout, ids=[POSITION], check_units=None)
    bare = rows.pieces.map(lambda chunk: {n: c for n, c in chunk.items() if n != "group_weights"})
    return PartitionedRows.of(bare.by_key(layout.ids, rows.count), layout, rows.sample)


def _weighing_ids(stage: Stage, parts: int, pipeline: Pipeline) -> tuple[dict[int, Chunk], int]:
    """The distinct ids of the rows that weigh more than 0, and the number of those rows."""
    if not len(pipeline.loaded.filtered) or not len(
        (selection := selection_of(pipeline, stage)).table
    ):
        return {}, 0
    weighing = np.flatnonzero(pipeline.weighing(selection.table))
    columns = pipeline.inputs(replace(stage, scores=[]), selection, bool(stage.group)).ids
    if not (columns and len(weighing)):
        return {}, len(weighing)
    ids = {str(at): column_to_series(column.subset(weighing)) for at, column in enumerate(columns)}
    return by_hash(take(ids, numbered(ids, list(ids))[1]), list(ids), parts), len(weighing)
