"""Evaluate models on a log."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any, Literal

from rankgauge._types import Missing
from rankgauge.diagnosis import Diagnosis
from rankgauge.errors import InputError, warn_undefined
from rankgauge.gates import check_gates, parse_gates
from rankgauge.logs.breakdowns import break_down
from rankgauge.logs.pipeline import Pipeline
from rankgauge.objectives import evaluate_objective, suited
from rankgauge.propensity import check_estimate
from rankgauge.report.comparing import combine, compare_models, with_interval
from rankgauge.report.records import Contents, RowCounts, undefined_values
from rankgauge.report.report import Report
from rankgauge.request import COMBINED, Task, check_request, reported_metrics
from rankgauge.settings import Estimate, Settings, as_keywords, load_settings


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
    negative_sampling_rate: float | None = None,
    time: str | None = None,
    time_unit: Literal["s", "ms", "us", "ns"] | None = None,
    timezone: str | None = None,
    half_life: str | timedelta | None = None,
    session_gap: str | timedelta | None = None,
    position: str | None = None,
    propensity: str | Mapping[Any, Any] | None = None,
    columns: Mapping[str, str | Mapping[str, Any]] | None = None,
    objectives: Mapping[str, Mapping[str, Any]] | None = None,
    models: Mapping[str, str | Mapping[str, str]] | None = None,
    join: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None,
    intervals: bool | None = None,
    confidence: float | None = None,
    cluster: str | Sequence[str] | None = None,
    gate: str | Sequence[str] | None = None,
    per_group: bool = True,
    diagnosis: bool = True,
) -> Report:
    """Compute every metric for every model, and compare each model with the first.

    Wherever a column is named, a SQL expression of columns works too.

    Args:
        source: A Parquet or CSV file, a folder, a glob or a list of them; a pandas, Polars or
            Arrow frame; or a dict of columns.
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
        group_weight: A column that is constant within each group. It makes "custom" the default
            weighting.
        missing: What a NaN or null does: "error" (the default); "drop" leaves the row out for all
            models; "unranked" keeps a row without a score and ties it below all others.
        logits, negative_sampling_rate: The defaults of the probability metrics' parameters.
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
        per_group: False saves the time and memory that `Report.per_group` needs.
        diagnosis: False leaves out the diagnosis and the page's charts. They are computed when
            they are first shown, so until then the report holds a copy of the scores.

    >>> log = {"user": ["a", "a", "b", "b"], "click": [0, 1, 0, 1], "model": [1, 2, 3, 4]}
    >>> report = evaluate(log, label="click", score="model", group="user")
    >>> report.value("auc"), report.value("gauc")
    (0.75, 1.0)
    """
    keywords = {k: v for k, v in locals().items() if k in Settings.__struct_fields__}
    settings = load_settings(config, keywords)
    request = check_request(settings)
    parse_gates(request, reported_metrics(request.tasks))
    if isinstance(settings.propensity, Estimate):
        check_estimate(settings.propensity)
    pipeline = Pipeline(source, settings, [task.stage for task in request.tasks])
    loaded = pipeline.loaded
    tasks = []
    for task in request.tasks:
        with _naming(task):
            tasks.append(suited(task, pipeline.selections[task.stage.name], request))
    reported = reported_metrics(tasks)
    gates = parse_gates(request, reported)  # again, since the default metrics may have changed
    breakdowns = [break_down(loaded.filtered, texts) for texts in request.breakdowns]
    evaluated = {}
    rows = RowCounts(
        len(loaded.whole),
        loaded.dropped,
        added_by_joins=loaded.added_by_joins,
        unmatched=loaded.unmatched,
    )
    for task in tasks:
        with _naming(task):
            done = evaluate_objective(pipeline, request, task, breakdowns, per_group, diagnosis)
        evaluated[task.stage.name] = done
        rows.include(task.stage.name, done.rows)

    results = [result for objective in evaluated.values() for result in objective.results]
    if shares := {task.stage.name: task.share for task in tasks if task.share is not None}:
        slices = [slice_ for breakdown in breakdowns for slice_ in breakdown.slices.values()]
        results += combine(results, shares, reported[COMBINED], [None, *slices], COMBINED)
    if settings.intervals:
        results = [with_interval(result, settings.confidence) for result in results]
    comparisons = compare_models(results, settings.confidence)
    for subject, reason in undefined_values(results, comparisons):
        warn_undefined(subject, reason)
    contents = Contents(
        as_keywords(settings),
        rows,
        request.models,
        results,
        comparisons,
        settings.confidence if settings.intervals else None,
    )
    contents.gates.extend(check_gates(gates, contents))
    groups = {name: part.groups for name, part in evaluated.items() if part.groups}
    evidence = {name: part.evidence for name, part in evaluated.items() if part.evidence}
    return Report(
        contents,
        groups if per_group else None,
        {name: part.propensities for name, part in evaluated.items() if part.propensities},
        Diagnosis(contents, evidence),
        [*loaded.files, *([] if config is None else [Path(config).absolute()])],
    )


@contextmanager
def _naming(task: Task) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        name = task.stage.name
        raise (error if name is None else InputError(f"Objective {name}: {error}")) from None
