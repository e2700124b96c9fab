"""Evaluate one objective: overall, in each slice, and with the figures that stand beside it."""

import math
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from rankgauge._types import Slice
from rankgauge.columns.needs import PROPENSITY
from rankgauge.columns.numbers import to_numbers
from rankgauge.columns.series import column_to_series
from rankgauge.config.settings import Estimate
from rankgauge.dataflow.chunks import Chunk, Sample, by_hash, numbered, take
from rankgauge.dataflow.datasets import partitions_for
from rankgauge.diagnosis import When
from rankgauge.diagnosis.evidence import Evidence
from rankgauge.engines.protocol import BySubject, Outcomes, Query
from rankgauge.evaluation.propensity import estimate_propensities
from rankgauge.evaluation.request import OTHER_DEFAULTS, Request, Task, bind_metrics
from rankgauge.evaluation.scan import CheckedRows, Scanned, Scanner
from rankgauge.metrics.pair import GAUC
from rankgauge.metrics.sums import Outcome, no_rows
from rankgauge.pipeline.log import Log, WholeLog
from rankgauge.pipeline.pipeline import Pipeline
from rankgauge.pipeline.plan import Stage
from rankgauge.report.groups import KeptGroups
from rankgauge.report.propensities import Propensities
from rankgauge.report.records import Result, RowCounts
from rankgauge.runtime.errors import FailedPassError, InputError

_BY_PAIRS = GAUC.bind({"weighting": "pairs"})
_FEWEST_REAL_LABELS = 11  # fewer distinct labels may well be binary ones with codes for 'discard'
_PROBED_LABELS = 100_000


@dataclass
class Evaluated:
    task: Task
    """The task, with the default metrics that suit its labels and scores."""
    rows: RowCounts
    propensities: Propensities | None
    results: list[Result] = field(default_factory=list)
    groups: KeptGroups | None = None
    evidence: Evidence | None = None


def evaluate_objective(
    scanner: Scanner, request: Request, task: Task, per_group: bool, diagnosis: When
) -> Evaluated:
    settings, stage = request.settings, task.stage
    diagnosis = "never" if stage.label is None else diagnosis
    estimated = None
    if isinstance(settings.propensity, Estimate) and PROPENSITY in task.extra_columns:
        estimated = estimate_propensities(scanner.log, stage, settings)
    task, scanned = _scan(scanner, request, task, estimated, diagnosis)
    evaluated = Evaluated(task, scanned.counts, estimated)
    if (rows := scanned.rows) is None:
        if stage.name is None:
            unmatched = "No rows are left to evaluate: none matches either label rule."
            raise InputError(scanned.emptied or unmatched)
        evaluated.results = _results(request, task, None, None)
        return evaluated
    is_combined = settings.intervals and task.share is not None
    query = Query(request.has_chance_levels, settings.intervals, is_combined, per_group)
    computed = rows.compute(task, query, diagnosis)
    evaluated.groups, evaluated.evidence = computed.groups, computed.evidence
    if PROPENSITY in task.extra_columns:
        _add_uncorrected(computed.outcomes, rows, task)
    if stage.after is not None:
        _add_funnel(computed.outcomes[0], scanner, task, estimated)
    for at, slice_ in {0: None, **scanner.slices}.items():
        if at in computed.outcomes:
            evaluated.results += _results(request, task, computed.outcomes[at], slice_)
    return evaluated


def _scan(
    scanner: Scanner, request: Request, task: Task, estimated: Propensities | None, diagnosis: When
) -> tuple[Task, Scanned]:
    """Scans with metrics that suit the labels. A large log tries the defaults, to save a pass."""
    if isinstance(scanner.log, WholeLog):
        task = _suited(scanner.log, request, task)
    try:
        return task, scanner.scan(task, estimated, diagnosis)
    except InputError:
        if (other := _suited(scanner.log, request, task)) == task:
            raise
    return other, scanner.scan(other, estimated, diagnosis)


def _suited(log: Log, request: Request, task: Task) -> Task:
    """The task with default metrics in the form that a score matrix or real labels allow."""
    if not task.metrics_are_default or (found := log.fold(partial(_probe, task.stage))) is None:
        return task
    instead, labels = {}, np.unique(found[1].rows["labels"])
    if found[0]:
        instead = OTHER_DEFAULTS["score matrix"]
    # Labels between 0 and 1 are more likely to be scores in the wrong place.
    elif len(labels) >= _FEWEST_REAL_LABELS and np.nanmax(labels) > 1:
        instead = OTHER_DEFAULTS["real labels"]
    texts = [instead.get(metric.text, metric.text) for metric in task.metrics]
    return replace(task, metrics=bind_metrics(texts, request.settings))


def _probe(stage: Stage, pipeline: Pipeline) -> tuple[int, Sample] | None:
    """The width of the scores, and some labels."""
    selection = pipeline.selections[stage.name]
    if selection.label is None or not (count := len(selection.table)):
        return None
    rows = np.arange(0, count, max(count // _PROBED_LABELS, 1))
    labels = {"labels": to_numbers(selection.label.subset(rows)).values}
    sample = Sample(labels, rows / count, _PROBED_LABELS)
    return selection.table.column(stage.scores[0]).width, sample


def _results(
    request: Request, task: Task, outcomes: BySubject[Outcome] | None, slice_: Slice | None
) -> list[Result]:
    name, unit = task.stage.name, " and ".join(task.stage.cluster) or "row"
    return [
        Result(metric, model, name, slice_, outcomes[at, m] if outcomes else no_rows(), unit)
        for at, metric in enumerate(task.metrics)
        for m, model in enumerate(request.models)
    ]


def _put_beside(outcome: Outcome, **figures: float) -> None:
    outcome.beside = {**(outcome.beside or {}), **figures}


def _add_uncorrected(outcomes: Outcomes, rows: CheckedRows, task: Task) -> None:
    """Puts the plain GAUC, and the AUC within each position, beside the debiased metrics."""
    raw, same_position = (own.values([_BY_PAIRS]) for own in (rows, rows.by_position()))
    for slice_, of_slice in outcomes.items():
        for (at, model), outcome in of_slice.items():
            if PROPENSITY in task.metrics[at].needs.columns:
                first, second = (other[slice_][0, model].value for other in (raw, same_position))
                _put_beside(outcome, raw=first, same_position=second)


def _add_funnel(
    outcomes: BySubject[Outcome], scanner: Scanner, task: Task, estimated: Propensities | None
) -> None:
    """Puts a funnel stage's coverage, and its rank metrics over all rows, beside its outcomes."""
    log, stage = scanner.log, replace(task.stage, after=None)
    ranking = replace(task, stage=stage, metrics=[m for m in task.metrics if m.needs.ranks])
    on_all_rows = None
    try:
        if ranking.metrics and (rows := scanner.scan(ranking, estimated, only_values=True).rows):
            on_all_rows = rows.values(ranking.metrics)[0]
    except FailedPassError:
        raise
    except InputError:  # such as labels that exist only after the earlier stage
        pass
    ids, weighted = log.shuffle(
        partial(_weighted_ids, stage, partitions_for(log.backend, log.rows))
    )
    groups = ids.partitions().fold(lambda chunk: len(numbered(chunk, list(chunk))[1]))
    for (at, model), outcome in outcomes.items():
        used, metric = outcome.groups_used, task.metrics[at]
        _put_beside(
            outcome, coverage=outcome.rows_used / weighted if used is None else used / groups
        )
        if metric in ranking.metrics:
            found = on_all_rows and on_all_rows[ranking.metrics.index(metric), model]
            _put_beside(outcome, all_rows=found.value if found else math.nan)


def _weighted_ids(stage: Stage, count: int, pipeline: Pipeline) -> tuple[dict[int, Chunk], int]:
    """The distinct ids of the rows that weigh more than 0, and the number of those rows."""
    selection = pipeline.selection_of(stage) if len(pipeline.loaded.filtered) else None
    if selection is None or not len(selection.table):
        return {}, 0
    weighted = np.flatnonzero(pipeline.has_weight(selection.table))
    columns = pipeline.inputs(replace(stage, scores=[]), selection, bool(stage.group)).ids
    if not (columns and len(weighted)):
        return {}, len(weighted)
    ids = {str(at): column_to_series(column.subset(weighted)) for at, column in enumerate(columns)}
    return by_hash(take(ids, numbered(ids, list(ids))[1]), list(ids), count), len(weighted)
