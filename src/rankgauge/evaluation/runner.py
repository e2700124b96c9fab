"""Evaluate models on a log."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from rankgauge.config.settings import Estimate, Settings, as_keywords
from rankgauge.diagnosis import Diagnosis, When
from rankgauge.evaluation.engine_choice import is_for_spark, open_for_engine, opened
from rankgauge.evaluation.gates import check_gates, parse_gates
from rankgauge.evaluation.in_memory import MemoryScanner
from rankgauge.evaluation.objectives import Evaluated, evaluate_objective
from rankgauge.evaluation.partitioned import PartitionedScanner
from rankgauge.evaluation.propensity import check_estimate
from rankgauge.evaluation.request import COMBINED, Request, check_request, reported_metrics
from rankgauge.evaluation.rescan import Rescan
from rankgauge.evaluation.scan import Scanner
from rankgauge.io.files.paths import PathLike, as_paths, find_files
from rankgauge.io.item_lists import LIST_ROW
from rankgauge.pipeline.log import WholeLog
from rankgauge.pipeline.plan import check_plan, lists_of_labels
from rankgauge.pipeline.sampling import settled_rate
from rankgauge.report.comparing import combine, compare_models, with_interval
from rankgauge.report.groups import table_of_groups
from rankgauge.report.records import Contents, RowCounts, undefined_values
from rankgauge.report.report import Report
from rankgauge.runtime.errors import prefixed, warn_undefined


@dataclass(frozen=True)
class Prepared:
    request: Request
    source: Any
    """The source, in a form that can be opened again."""
    opened: Any


def prepare(source: Any, settings: Settings) -> Prepared:
    """Checks the settings and opens the source. Lists of labels make each row a default group."""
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
    request, evaluated = prepared.request, dict[str | None, Evaluated]()
    with opened(prepared.opened, request) as log:
        scanner = (
            MemoryScanner(log, request)
            if isinstance(log, WholeLog)
            else PartitionedScanner(log, request)
        )
        for task in request.tasks:
            name = task.stage.name
            with nullcontext() if name is None else prefixed(f"Objective {name}"):
                evaluated[name] = evaluate_objective(scanner, request, task, per_group, diagnosis)
        request = replace(request, tasks=[own.task for own in evaluated.values()])
        contents = _contents(request, scanner, evaluated)
        found = Diagnosis(
            contents, {n: own.evidence for n, own in evaluated.items() if own.evidence}
        )
        found.settle(diagnosis)
    for subject, reason in undefined_values(contents.results, contents.comparisons):
        warn_undefined(subject, reason, depth=1)
    estimated = {name: own.propensities for name, own in evaluated.items() if own.propensities}
    kept = {name: own.groups for name, own in evaluated.items() if own.groups}
    groups: Callable[[], Any] = partial(table_of_groups, kept, request.models)
    if isinstance(scanner, PartitionedScanner):
        groups = Rescan(prepared.source, request, scanner.fingerprints, estimated)
    inputs = [*log.files, *([] if config is None else [Path(config).absolute()])]
    return Report(contents, groups if per_group else None, estimated, found, inputs)


def _checked(settings: Settings) -> Request:
    request = check_request(settings)
    parse_gates(request, reported_metrics(request.tasks))
    check_plan(settings)
    if isinstance(settings.propensity, Estimate):
        check_estimate(settings.propensity)
    return request


def _contents(
    request: Request, scanner: Scanner, evaluated: Mapping[str | None, Evaluated]
) -> Contents:
    settings, counts = request.settings, scanner.log.counts
    reported = reported_metrics(request.tasks)
    rows = RowCounts(
        counts.read,
        counts.dropped,
        added_by_joins=counts.added_by_joins,
        unmatched=counts.unmatched,
    )
    for name, objective in evaluated.items():
        rows.include(name, objective.rows)
    results = [result for objective in evaluated.values() for result in objective.results]
    if shares := {task.stage.name: task.share for task in request.tasks if task.share is not None}:
        results += combine(
            results, shares, reported[COMBINED], [None, *scanner.slices.values()], COMBINED
        )
    scanner.settle()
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
