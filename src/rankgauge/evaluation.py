"""Evaluate models on a log."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import msgspec

from rankgauge._types import Missing, Slice
from rankgauge.diagnosis import Diagnosis, When
from rankgauge.engine_choice import is_for_spark, open_for_engine, opened
from rankgauge.errors import warn_undefined
from rankgauge.gates import check_gates, parse_gates
from rankgauge.logs.breakdowns import break_down
from rankgauge.logs.files.paths import PathLike, as_paths, find_files
from rankgauge.logs.item_lists import LIST_ROW
from rankgauge.logs.loading import Counts, Reading
from rankgauge.logs.opening import lists_of_labels
from rankgauge.logs.pipeline import Pipeline
from rankgauge.logs.plan import check_plan
from rankgauge.logs.sampling import settled_rate
from rankgauge.objectives import Evaluated, evaluate_objective, naming, suited
from rankgauge.propensity import check_estimate
from rankgauge.report.comparing import combine, compare_models, with_interval
from rankgauge.report.groups import table_of_groups
from rankgauge.report.records import Contents, RowCounts, undefined_values
from rankgauge.report.report import Report
from rankgauge.request import COMBINED, Request, Task, check_request, reported_metrics
from rankgauge.settings import Estimate, Settings, as_keywords, load_settings

if TYPE_CHECKING:
    from rankgauge.large.again import ReadAgain
    from rankgauge.logs.large import LargeLog


def evaluate(
    source: Any,
    *,
    config: str | os.PathLike[str] | None = None,
    label: str | Mapping[str, str] | None = None,
    score: str | Sequence[str] | None = None,
    group: str | Sequence[str] | None = None,
    metrics: str | Sequence[str] | None = None,
    where: str | Sequence[str] | None = None,
    by: str | Sequence[str | Sequence[str]] | None = None,
    weight: str | None = None,
    group_weight: str | None = None,
    missing: Missing | None = None,
    logits: bool | None = None,
    negative_sampling_rate: float | Mapping[str, float] | None = None,
    time: str | None = None,
    time_unit: Literal["s", "ms", "us", "ns"] | None = None,
    timezone: str | None = None,
    half_life: str | timedelta | None = None,
    session_gap: str | timedelta | None = None,
    position: str | None = None,
    propensity: str | Mapping[Any, Any] | None = None,
    columns: Mapping[str, str | Mapping[str, Any]] | Sequence[str] | None = None,
    objectives: Mapping[str, Mapping[str, Any]] | None = None,
    models: Mapping[str, str | Mapping[str, str]] | None = None,
    join: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None,
    intervals: bool | None = None,
    confidence: float | None = None,
    cluster: str | Sequence[str] | None = None,
    gate: str | Sequence[str] | None = None,
    header: str | Sequence[str] | None = None,
    separator: str | None = None,
    encoding: str | None = None,
    engine: Literal["local", "spark"] | None = None,
    memory_limit: str | int | None = None,
    temp_dir: str | os.PathLike[str] | None = None,
    per_group: bool = True,
    diagnosis: bool = True,
) -> Report:
    """Compute every metric for every model, and compare each model with the first.

    Wherever a column is named, a SQL expression of columns works too.

    Args:
        source: A file (Parquet, CSV, TSV, JSON Lines, Arrow, ORC), a folder, a glob, a URL or a
            list of them; a pandas, Polars, Arrow or Spark frame; or a dict of columns. If labels
            are lists, each row is a request, and by default a group.
        config: A TOML file with the keywords below as its keys, or a TorchEasyRec pipeline
            file. Keywords override it.
        label: The column of labels, or conditions as {"positive": ..., "negative": ...}.
        score: One column for each model. The first is the baseline.
        group: The column of group ids, or several for a composite key.
        metrics: Names such as "ndcg@10". By default, AUC and with groups GAUC, in the form that
            the labels and scores allow.
        where: Conditions that a row must meet.
        by: Columns to slice by, each on its own; a nested list crosses them.
        weight: A column of row weights, finite and >= 0.
        group_weight: A column that is constant within each group. It weighs the groups in every
            mean over groups that names no weighting of its own.
        missing: What a NaN or null does: "error" (the default); "drop" leaves the row out for all
            models; "unranked" keeps a row without a score and ties it below all others.
        logits: The scores are logits, for the metrics that read probabilities.
        negative_sampling_rate: By column, the share of negatives that it was trained on. The
            columns are corrected before any expression. One number will do if each model has
            only one column.
        time, time_unit, timezone: The column of times; the unit of Unix times, by default "s";
            and the zone in which periods are cut, by default "UTC".
        half_life: Such as "7d". A row's weight halves with each one before the newest row.
        session_gap: Such as "30m". A longer pause in a user's rows starts a new group.
        position, propensity: For "debiased_gauc". Propensities are a column, a mapping from
            position to propensity, or the keywords of `position_propensity` to estimate them.
        columns: Derived columns by name: an expression, or {"cut": ..., "quantiles": 3},
            {"cut": ..., "edges": [...]}, {"period": "1d"} or {"group_size": True}.
        objectives: In place of `label`: by name, a "label" and optionally "where", "share",
            "after", "metrics" and "group".
        models: In place of `score`: by name, a column, or one for each objective.
        join: Other tables, each with "source", "on" and optionally "how", "unmatched", "fill" and
            "prefix".
        intervals, confidence: Intervals and paired tests are on by default, at 0.95.
        cluster: The columns of the unit that intervals take as independent. By default the first
            group column, or the row where there are no groups.
        gate: Conditions such as "gauc.diff_low > -0.002", for `Report.passed`.
        header, separator, encoding: For text files: the columns' names if no line has them; the
            character between fields, which is usually found; and an encoding other than UTF-8.
        engine: "spark" has Spark read the paths or the table that `source` names.
        memory_limit, temp_dir: Such as "2GB", for the process or for each Spark task. A log that
            does not fit is spilled to the folder. By default the limit follows the free memory.
        per_group: False saves the time and memory that `Report.per_group` needs.
        diagnosis: False leaves out the diagnosis and the page's charts. They are computed when
            they are first shown, so until then the report holds a copy of the scores, on disk
            if the log is large.

    >>> log = {"user": ["a", "a", "b", "b"], "click": [0, 1, 0, 1], "model": [1, 2, 3, 4]}
    >>> report = evaluate(log, label="click", score="model", group="user")
    >>> report.value("auc"), report.value("gauc")
    (0.75, 1.0)
    """
    keywords = {k: v for k, v in locals().items() if k in Settings.__struct_fields__}
    settings = load_settings(config, keywords)
    when: When = "when shown" if diagnosis else "never"
    return report_of(prepare(source, settings), config, per_group, when)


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


def _in_parts(log: "LargeLog", prepared: Prepared, diagnosis: When) -> _Run:
    from rankgauge.large.again import ReadAgain
    from rankgauge.large.objectives import LargeObjectives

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
