"""Take one objective's checked rows out of a log: the part that is the same for every engine."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np

from rankgauge._types import Array, Slice
from rankgauge.columns.checks import Inputs, NoRowsError, check_rows
from rankgauge.columns.convert import Column
from rankgauge.columns.needs import NAMED_COLUMN, PROPENSITY
from rankgauge.columns.numbers import to_numbers
from rankgauge.columns.roles import widened
from rankgauge.columns.rows import Rows
from rankgauge.columns.series import to_series
from rankgauge.config.settings import Settings
from rankgauge.diagnosis import When
from rankgauge.diagnosis.evidence import Evidence
from rankgauge.engines.memory.units import first_split_group
from rankgauge.engines.protocol import Outcomes, Query
from rankgauge.evaluation.propensity import look_up
from rankgauge.evaluation.request import Task
from rankgauge.kernels.jit import as_words, read_only
from rankgauge.metrics.definition import Metric
from rankgauge.pipeline.log import Log
from rankgauge.pipeline.pipeline import Pipeline, Selection
from rankgauge.pipeline.plan import Stage
from rankgauge.pipeline.table import Table
from rankgauge.report.groups import KeptGroups
from rankgauge.report.propensities import Propensities
from rankgauge.report.records import RowCounts
from rankgauge.runtime.errors import InputError

POSITION = "position"
"""The key of an extra column that is equal for rows that were shown in the same place."""


@dataclass
class Computed:
    outcomes: Outcomes
    groups: KeptGroups | None = None
    evidence: Evidence | None = None


class CheckedRows(Protocol):
    """One objective's rows, with its slices, in the hands of an engine."""

    def compute(self, task: Task, query: Query, diagnosis: When) -> Computed: ...

    def values(self, metrics: Sequence[Metric]) -> Outcomes:
        """Computes the metrics' values, without intervals."""

    def by_position(self) -> "CheckedRows":
        """The same rows, with `POSITION` as their group."""


@dataclass(frozen=True)
class Scanned:
    counts: RowCounts
    rows: CheckedRows | None = None
    emptied: str | None = None
    """The reason, if the checks left no rows."""


class Scanner(Protocol):
    @property
    def log(self) -> Log: ...

    @property
    def slices(self) -> Mapping[int, Slice]:
        """The slices of all breakdowns, by their numbers from 1."""

    def scan(
        self,
        task: Task,
        estimated: Propensities | None,
        diagnosis: When = "never",
        only_values: bool = False,
    ) -> Scanned:
        """Checks an objective's rows. `only_values` skips slices and the check of units."""

    def settle(self) -> None:
        """Gives all outcomes their spreads, once the objectives are combined."""


@dataclass(frozen=True)
class Checked:
    """An objective's rows in one pipeline."""

    selection: Selection
    inputs: Inputs | None = None
    rows: Rows | None = None
    dropped: dict[str, int] = field(default_factory=dict)
    """The rows that the checks left out, by reason."""
    emptied: str | None = None

    def narrowed(self, values: Array) -> Array:
        """The checked rows' values, from those of all filtered rows."""
        values = self.selection.narrowed(values)
        return values if self.rows is None or self.rows.kept is None else values[self.rows.kept]


def check(pipeline: Pipeline, task: Task, estimated: Propensities | None) -> Checked:
    settings, selection = pipeline.settings, pipeline.selection_of(task.stage)
    if not len(table := selection.table):
        return Checked(selection)
    needs = [metric.needs for metric in task.metrics]
    inputs = pipeline.inputs(task.stage, selection, any(need.groups for need in needs))
    if settings.group_weight and any(need.group_weights for need in needs):
        inputs.group_weight = table.numbers(settings.group_weight)
    inputs.extras = {key: _extra(key, table, settings, estimated) for key in task.extra_columns}
    for column in inputs.scores:  # a batch without any list of scores has no width to check
        if settings.missing == "drop" and column.nulls is not None and column.nulls.all():
            inputs, needs = replace(inputs, scores=[column]), []
    try:
        rows = check_rows(inputs, needs, settings.missing)
    except NoRowsError as error:
        return Checked(selection, dropped=error.dropped, emptied=str(error))
    if PROPENSITY in rows.extras:  # without positions, equal propensities stand for them
        places = rows.extras[PROPENSITY]
        if settings.position:
            places = as_floats(rows.of_kept(table.numbers(settings.position)), np.nan)
        rows.extras[POSITION] = read_only(as_words(places + np.float64(0)))
    return Checked(selection, inputs, rows, rows.dropped)


def _extra(key: str, table: Table, settings: Settings, estimated: Propensities | None) -> Column:
    name = settings.propensity if key == PROPENSITY else key.removeprefix(NAMED_COLUMN)
    if isinstance(name, str):
        return table.numbers(name)
    assert settings.position is not None
    return look_up(table, settings.position, estimated or settings.propensity)


def as_floats(column: Column, gap: float = 0) -> Array:
    """The column's values, in place of the checks' ranks, which mean nothing in another batch."""
    numbers, ranks = to_numbers(column), to_numbers(column, keep_order=True)
    if ranks.ranked and len(np.unique(numbers.values)) < len(np.unique(ranks.values)):
        raise InputError(
            f"{column.name} has values that 64-bit floats cannot tell apart, which only a log in "
            "memory can. If they may tie, cast it to DOUBLE."
        )
    values = widened(numbers.values)
    return values if numbers.missing is None else np.where(numbers.missing, gap, values)


def checks_units(task: Task, settings: Settings) -> bool:
    """Whether a group could lie in several of the units that its interval takes as independent."""
    grouped = any(metric.needs.groups for metric in task.metrics)
    return settings.intervals and grouped and not set(task.stage.cluster) <= set(task.stage.group)


def check_groups_lie_in_clusters(rows: Rows, stage: Stage) -> None:
    if (row := first_split_group(rows)) is None:
        return
    ids = ", ".join(repr(to_series(ids).item()) for ids in rows.ids_at(np.array([row])))
    raise InputError(
        f"A cluster must hold whole groups, but the group {ids} has rows with different values of "
        f"{' and '.join(stage.cluster)}. Choose a coarser cluster, or add this one to the group."
    )
