"""`evaluate`, which takes its settings as keywords."""

import os
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any, Literal

from rankgauge._types import Missing
from rankgauge.config.settings import Settings, load_settings
from rankgauge.diagnosis import When
from rankgauge.evaluation.runner import prepare, report_of
from rankgauge.report.report import Report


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
