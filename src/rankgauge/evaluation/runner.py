"""Evaluate models on a log."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from rankgauge._types import Slice
from rankgauge.config.settings import Estimate, Settings, as_keywords
from rankgauge.diagnosis import Diagnosis, When
from rankgauge.evaluation.engine_choice import is_for_spark, open_for_engine, opened
from rankgauge.evaluation.gates import check_gates, parse_gates
from rankgauge.evaluation.objectives import Evaluated, evaluate_objective, naming, suited
from rankgauge.evaluation.propensity import check_estimate
from rankgauge.evaluation.request import COMBINED, Request, Task, check_request, reported_metrics
from rankgauge.io.files.paths import PathLike, as_paths, find_files
from rankgauge.io.item_lists import LIST_ROW
from rankgauge.pipeline.breakdowns import break_down
from rankgauge.pipeline.loading import Counts, Reading
from rankgauge.pipeline.pipeline import Pipeline
from rankgauge.pipeline.plan import check_plan, lists_of_labels
from rankgauge.pipeline.sampling import settled_rate
from rankgauge.report.comparing import combine, compare_models, with_interval
from rankgauge.report.groups import table_of_groups
from rankgauge.report.records import Contents, RowCounts, undefined_values
from rankgauge.report.report import Report
from rankgauge.runtime.errors import warn_undefined

if TYPE_CHECKING:
    from rankgauge.evaluation.rescan import ReadAgain
    from rankgauge.pipeline.batched.log import BatchedLog


@dataclass(frozen=True)
class Prepared:
    request: Request
    source: Any
    """In a form that can be opened again."""
    opened: Any


def prepare(source: Any, settings: Settings) -> Prepared:
    """If labels turn out to be lists, each row is a group unless another is named."""
    by_request = msgspec.structs.replace(settings, group=settings.group or LIST_ROW)
    request = _checked(by_request)  # before anything is read
    if not is_for_spark(source, settings.engine) and (paths := as_paths(source)):
        source = find_files(paths, settings.temp_dir)  # a pipe can be read only once
    log = open_for_engine(source, settings)
    if not (settings.group or lists_of_labels(log, settings)):
        request = _checked(settings)
    rate = settled_rate(settings, [task.stage for task in request.tasks], log.names)
    if rate != settings.negative_sampling_rate:
        request = _checked(msgspec.structs.replace(request.settings, negative_sampling_rate=rate))
    return Prepared(request, source, log)


def report_of(
    prepared: Prepared, config: PathLike | None, per_group: bool, diagnosis: When
) -> Report:
    request = prepared.request
    with opened(prepared.opened, request) as log:
        run = (
            _in_memory(log, request, per_group, diagnosis != "never")
            if isinstance(log, Reading)
            else _in_parts(log, prepared, diagnosis)
        )
        contents, evaluated = _contents(request, run), run.evaluated.items()
        evidence = {name: part.evidence for name, part in evaluated if part.evidence}
        found = Diagnosis(contents, evidence, run.again and run.again.evidence)
        found.settle(diagnosis)
    for subject, reason in undefined_values(contents.results, contents.comparisons):
        warn_undefined(subject, reason, depth=1)
    kept = {name: part.groups for name, part in evaluated if part.groups}
    return Report(
        contents,
        (run.again or partial(table_of_groups, kept, request.models)) if per_group else None,
        {name: part.propensities for name, part in evaluated if part.propensities},
        found,
        [*log.files, *([] if config is None else [Path(config).absolute()])],
    )


def _checked(settings: Settings) -> Request:
    request = check_request(settings)
    parse_gates(request, reported_metrics(request.tasks))
    check_plan(settings)
    if isinstance(settings.propensity, Estimate):
        check_estimate(settings.propensity)
    return request


@dataclass
class _Run:
    counts: Counts
    tasks: list[Task]
    """With the metrics that suit the log."""
    evaluated: dict[str | None, Evaluated]
    slices: list[Slice]
    settle: Callable[[], None] = lambda: None
    again: "ReadAgain | None" = None
    """For a large log."""


def _in_memory(reading: Reading, request: Request, per_group: bool, diagnosis: bool) -> _Run:
    pipeline = Pipeline(reading.load, request.settings, reading.stages)
    tasks, evaluated = [], {}
    for task in request.tasks:
        with naming(task):
            tasks.append(suited(task, pipeline.selections[task.stage.name], request))
    parse_gates(request, reported_metrics(tasks))  # the default metrics may have changed
    breakdowns = [break_down(pipeline.loaded.filtered, texts) for texts in request.breakdowns]
    for task in tasks:
        with naming(task):
            done = evaluate_objective(pipeline, request, task, breakdowns, per_group, diagnosis)
        evaluated[task.stage.name] = done
    slices = [slice_ for breakdown in breakdowns for slice_ in breakdown.slices.values()]
    return _Run(pipeline.loaded.counts, tasks, evaluated, slices)


def _in_parts(log: "BatchedLog", prepared: Prepared, diagnosis: When) -> _Run:
    from rankgauge.evaluation.large_objectives import LargeObjectives
    from rankgauge.evaluation.rescan import ReadAgain

    request = prepared.request
    objectives = LargeObjectives(log, request, diagnosis)
    tasks, evaluated = [], {}
    for task in request.tasks:
        with naming(task):
            suited_task, evaluated[task.stage.name] = objectives.evaluate(task)
        tasks.append(suited_task)
    slices = [slice_ for view in objectives.views for slice_ in view.slices.values()]
    again = ReadAgain(prepared.source, replace(request, tasks=tasks), objectives.fingerprints)
    return _Run(log.counts, tasks, evaluated, slices, objectives.settle, again)


def _contents(request: Request, run: _Run) -> Contents:
    settings, counts, reported = request.settings, run.counts, reported_metrics(run.tasks)
    rows = RowCounts(
        counts.read,
        counts.dropped,
        added_by_joins=counts.added_by_joins,
        unmatched=counts.unmatched,
    )
    for name, objective in run.evaluated.items():
        rows.include(name, objective.rows)
    results = [result for objective in run.evaluated.values() for result in objective.results]
    if shares := {task.stage.name: task.share for task in run.tasks if task.share is not None}:
        results += combine(results, shares, reported[COMBINED], [None, *run.slices], COMBINED)
    run.settle()
    for result in results:
        result.outcome.influence = None
    if settings.intervals:
        results = [with_interval(result, settings.confidence) for result in results]
    contents = Contents(
        as_keywords(settings),
        rows,
        request.models,
        results,
        compare_models(results, settings.confidence),
        settings.confidence if settings.intervals else None,
    )
    contents.gates.extend(check_gates(parse_gates(request, reported), contents))
    return contents
