"""Evaluate one objective: overall, in each slice, and with the figures that stand beside it."""

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np

from rankgauge._types import Array, Slice
from rankgauge.columns.checks import Inputs, NoRowsError, check_rows
from rankgauge.columns.distinct import number_rows
from rankgauge.columns.numbers import to_numbers
from rankgauge.columns.rows import Rows
from rankgauge.columns.series import to_series
from rankgauge.config.settings import Estimate
from rankgauge.diagnosis.evidence import Evidence
from rankgauge.diagnosis.inspected import InMemory
from rankgauge.engines.memory.engine import compute
from rankgauge.engines.memory.group_sums import depth_of
from rankgauge.engines.memory.placements import placements_of
from rankgauge.engines.memory.slices import cuts_groups, over_slices
from rankgauge.engines.memory.units import first_split_group
from rankgauge.engines.query import Computed, Query
from rankgauge.evaluation.propensity import estimate_propensities, look_up
from rankgauge.evaluation.request import OTHER_DEFAULTS, Request, Task, bind_metrics
from rankgauge.kernels.jit import as_words, read_only
from rankgauge.metrics.definition import Metric
from rankgauge.metrics.pair import GAUC
from rankgauge.metrics.sums import Outcome, no_rows
from rankgauge.pipeline.breakdowns import Breakdown
from rankgauge.pipeline.pipeline import SESSION, Pipeline, Selection
from rankgauge.pipeline.plan import Stage
from rankgauge.report.groups import KeptGroups
from rankgauge.report.propensities import Propensities
from rankgauge.report.records import Result, RowCounts
from rankgauge.runtime.errors import InputError, prefixed

BY_PAIRS = GAUC.bind({"weighting": "pairs"})
_FEWEST_REAL_LABELS = 11  # fewer distinct labels may well be binary ones with codes for 'discard'
PROBED_LABELS = 100_000


@dataclass
class Evaluated:
    rows: RowCounts
    results: list[Result] = field(default_factory=list)
    groups: KeptGroups | None = None
    propensities: Propensities | None = None
    evidence: Evidence | None = None


def evaluate_objective(
    pipeline: Pipeline,
    request: Request,
    task: Task,
    breakdowns: Sequence[Breakdown],
    per_group: bool,
    diagnosis: bool,
) -> Evaluated:
    settings, stage = request.settings, task.stage
    selection = pipeline.selections[stage.name]
    evaluated = Evaluated(RowCounts(len(pipeline.loaded.filtered), dict(selection.dropped)))
    metrics = task.metrics
    query = Query(
        request.has_chance_levels, settings.intervals, settings.intervals and task.share is not None
    )
    if isinstance(settings.propensity, Estimate) and any(m.needs.propensity for m in metrics):
        evaluated.propensities = estimate_propensities(pipeline, stage, settings)

    def checked(selection: Selection, task: Task = task) -> Rows:
        inputs = inputs_of(pipeline, task, selection, evaluated.propensities)
        return check_rows(inputs, [metric.needs for metric in task.metrics], settings.missing)

    try:
        rows = checked(selection) if len(selection.table) else None
    except NoRowsError as error:
        if stage.name is None:
            raise
        rows = None
        evaluated.rows.dropped |= error.dropped
    if rows is None:
        if stage.name is None:
            raise no_rows_error()
        evaluated.results += results_of(request, task, None, None)
        return evaluated
    evaluated.rows.dropped |= rows.dropped
    evaluated.rows.scored_shares = {
        name: model.scored_share for name, model in zip(request.models, rows.models, strict=True)
    }

    def narrowed(values: Array) -> Array:
        return values if rows.kept is None else values[rows.kept]

    if settings.intervals and any(metric.needs.groups for metric in metrics):
        check_groups_lie_in_clusters(rows, stage)
    if query.influences:
        rows.clusters = read_only(narrowed(selection.narrowed(pipeline.shared_clusters(stage))))
    positions = None
    if rows.propensities is not None:  # without positions, equal propensities stand for them
        column = settings.position and selection.table.numbers(settings.position)
        positions = read_only(
            narrowed(number_rows([column])[0]) if column else as_words(rows.propensities)
        )

    def computed_on(rows: Rows, positions: Array | None, query: Query = query) -> Computed:
        computed = compute(rows, metrics, query)
        if positions is not None:
            plain = replace(rows, group_weights=None, propensities=None)
            raw = compute(plain, [BY_PAIRS])
            same_position = compute(replace(plain, keys=positions), [BY_PAIRS])
            add_uncorrected(computed, raw, same_position, metrics)
        return computed

    overall = computed_on(rows, positions, replace(query, groups=per_group, arranged=diagnosis))
    if diagnosis and stage.label is not None:
        shown_at = selection.table.column(settings.position) if settings.position else None
        evaluated.evidence = Evidence(
            InMemory(rows, overall.arranged, settings.intervals, shown_at),
            metrics,
            settings.intervals,
        )
    if stage.after is not None:
        everything = pipeline.select(replace(stage, after=None), pipeline.loaded.filtered)
        ranking = task.rank_metrics_only()
        try:
            on_all_rows = (
                compute(checked(everything, ranking), ranking.metrics) if ranking.metrics else None
            )
        except InputError:  # such as labels that exist only after the earlier stage
            on_all_rows = None
        weighing = np.flatnonzero(pipeline.weighing(everything.table))
        ids = pipeline.inputs(replace(stage, scores=[]), everything, bool(stage.group)).ids
        groups = len(number_rows([column.subset(weighing) for column in ids])[1]) if ids else 0
        add_funnel(overall, task, on_all_rows, len(weighing), groups)
    evaluated.results += results_of(request, task, overall, None)
    if overall.parts:
        names = [*stage.group, SESSION][: len(rows.id_columns)]
        evaluated.groups = KeptGroups.of(overall.parts, metrics, names, rows.ids_at)
    placed = cache(lambda: replace(rows, placements=placements_of(rows)))
    for breakdown in breakdowns:
        codes = narrowed(selection.narrowed(breakdown.codes))
        sliced = placed() if depth_of(metrics) and cuts_groups(rows, codes) else rows
        by_code = over_slices(sliced, codes, len(breakdown.slices), computed_on, positions)
        for code, slice_ in breakdown.slices.items():
            if by_code[code] is not None:
                evaluated.results += results_of(request, task, by_code[code], slice_)
    return evaluated


def no_rows_error() -> InputError:
    return InputError("No rows are left to evaluate: none matches either label rule.")


def naming(task: Task) -> AbstractContextManager[None]:
    name = task.stage.name
    return nullcontext() if name is None else prefixed(f"Objective {name}")


def results_of(
    request: Request, task: Task, computed: Computed | None, slice_: Slice | None
) -> list[Result]:
    unit = " and ".join(task.stage.cluster) or "row"
    return [
        Result(
            metric,
            name,
            task.stage.name,
            slice_,
            computed.outcomes[at, model] if computed else no_rows(),
            unit,
        )
        for at, metric in enumerate(task.metrics)
        for model, name in enumerate(request.models)
    ]


def inputs_of(
    pipeline: Pipeline, task: Task, selection: Selection, estimated: Propensities | None
) -> Inputs:
    settings, table, metrics = pipeline.settings, selection.table, task.metrics
    inputs = pipeline.inputs(task.stage, selection, any(m.needs.groups for m in metrics))
    if settings.group_weight and any(m.options.get("weighting") == "custom" for m in metrics):
        inputs.group_weight = table.numbers(settings.group_weight)
    if any(metric.needs.propensity for metric in metrics):
        if isinstance(settings.propensity, str):
            inputs.propensity = table.numbers(settings.propensity)
        else:
            assert settings.position is not None
            inputs.propensity = look_up(table, settings.position, estimated or settings.propensity)
    return inputs


def check_groups_lie_in_clusters(rows: Rows, stage: Stage) -> None:
    if set(stage.cluster) <= set(stage.group) or (row := first_split_group(rows)) is None:
        return
    ids = ", ".join(repr(to_series(ids).item()) for ids in rows.ids_at(np.array([row])))
    raise InputError(
        f"A cluster must hold whole groups, but the group {ids} has rows with different values of "
        f"{' and '.join(stage.cluster)}. Choose a coarser cluster, or add this one to the group."
    )


def suited(task: Task, selection: Selection, request: Request) -> Task:
    """With default metrics in the form that a score matrix or a label like watch time allows."""
    if not task.metrics_are_default or selection.label is None or not len(selection.table):
        return task
    probe = np.arange(0, selection.label.rows, max(selection.label.rows // PROBED_LABELS, 1))
    labels = to_numbers(selection.label.subset(probe)).values
    return for_labels(task, request, selection.table.column(task.stage.scores[0]).width > 0, labels)


def for_labels(task: Task, request: Request, has_matrices: bool, some_labels: Array) -> Task:
    instead, labels = {}, np.unique(some_labels)
    if has_matrices:
        instead = OTHER_DEFAULTS["score matrix"]
    # Labels between 0 and 1 are more likely to be scores in the wrong place.
    elif len(labels) >= _FEWEST_REAL_LABELS and np.nanmax(labels) > 1:
        instead = OTHER_DEFAULTS["real labels"]
    texts = [instead.get(metric.text, metric.text) for metric in task.metrics]
    return replace(task, metrics=bind_metrics(texts, request.settings))


def _put_beside(outcome: Outcome, **figures: float) -> None:
    outcome.beside = {**(outcome.beside or {}), **figures}


def add_uncorrected(
    computed: Computed, raw: Computed, same_position: Computed, metrics: list[Metric]
) -> None:
    """From `BY_PAIRS` of the groups, and of the rows at each position."""
    for (at, model), outcome in computed.outcomes.items():
        if metrics[at].needs.propensity:
            values = (other.outcomes[0, model].value for other in (raw, same_position))
            _put_beside(outcome, **dict(zip(("raw", "same_position"), values, strict=True)))


def add_funnel(
    computed: Computed, task: Task, on_all_rows: Computed | None, rows: int, groups: int
) -> None:
    """`on_all_rows` has the task's rank metrics."""
    ranking = task.rank_metrics_only().metrics
    for (at, model), outcome in computed.outcomes.items():
        used, metric = outcome.groups_used, task.metrics[at]
        _put_beside(outcome, coverage=outcome.rows_used / rows if used is None else used / groups)
        if metric in ranking:
            found = on_all_rows and on_all_rows.outcomes[ranking.index(metric), model]
            _put_beside(outcome, all_rows=found.value if found else math.nan)
