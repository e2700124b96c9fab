"""From a source to each objective's input columns, with an account of every row."""

import weakref
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import Any

import numpy as np
import polars as pl

from rankgauge._types import Array
from rankgauge.columns.checks import Inputs
from rankgauge.columns.convert import Column
from rankgauge.columns.distinct import number_rows
from rankgauge.columns.keys import group_keys
from rankgauge.columns.numbers import to_numbers
from rankgauge.config.settings import LabelRule, Settings, listed
from rankgauge.pipeline.derived import derive, times_of
from rankgauge.pipeline.id_text import IdText
from rankgauge.pipeline.loading import Loaded, count_dropped, reason_for
from rankgauge.pipeline.plan import Stage
from rankgauge.pipeline.sampling import corrected, rates_of
from rankgauge.pipeline.table import Corrected, Recipe, Table
from rankgauge.pipeline.times import seconds_in
from rankgauge.runtime.errors import InputError

SESSION = "session"


class _RowsNotChosenYet(InputError):
    pass


@dataclass(frozen=True)
class Selection:
    """The rows that an objective's conditions and label rules leave."""

    table: Table
    rows: Array | None
    """The rows' positions among the filtered rows; None if all are selected."""
    label: Column | None
    dropped: dict[str, int]

    def narrowed(self, values: Array) -> Array:
        return values if self.rows is None else values[self.rows]


@dataclass(frozen=True)
class LogFacts:
    """What a batch is told about the whole log."""

    types: Mapping[str, Any] = field(default_factory=dict)
    """The inferred types of text columns."""
    quantiles: Mapping[str, Array] = field(default_factory=dict)
    newest: int | None = None
    id_texts: Mapping[str, IdText] = field(default_factory=dict)
    rewritten: Mapping[str, str] = field(default_factory=dict)
    """The replacements of expressions of which Spark has computed a piece."""


def session_name(user: str) -> str:
    return f"\0session of {user}"


def recipes(
    settings: Settings, known: LogFacts, used_rows: Callable[[str, Table], Array] | None
) -> dict[str, Recipe]:
    derived: dict[str, Recipe] = {
        name: column
        if isinstance(column, str)
        else partial(
            derive,
            column,
            settings,
            partial(used_rows or _too_early, name),
            known.quantiles.get(name),
        )
        for name, column in {**settings.columns, **known.rewritten}.items()
    }
    for name, rate in rates_of(settings).items():
        derived[name] = Corrected(partial(corrected, rate, settings.logits), derived.get(name))
    return derived


def _too_early(column: str, _: Table) -> Array:
    raise _RowsNotChosenYet(
        f"The column {column!r} depends on which rows are used, so it cannot help to choose them. "
        "In conditions, labels and windows, use fixed edges or a window like "
        "COUNT(*) OVER (PARTITION BY user_id)."
    )


def _ids_of(stage: Stage, table: Table, name: str) -> Column:
    """An id column. Empty text is null, except in a group's later columns, such as a query."""
    return table.ids(name) if name in stage.group[1:] else table.keys(name)


class Pipeline:
    def __init__(
        self,
        load: Callable[[dict[str, Recipe]], Loaded],
        settings: Settings,
        stages: list[Stage],
        known: LogFacts | None = None,
    ) -> None:
        self.settings, self.stages, self._known = settings, stages, known or LogFacts()
        self._used: Array | None = None
        self._choosing = True
        # A strong reference from its own tables would keep a batch's columns until a collection.
        used_rows = weakref.WeakMethod(self.used_rows)
        self.loaded = load(recipes(settings, self._known, lambda *given: used_rows()(*given)))  # type: ignore[misc]
        self.selections: dict[str | None, Selection] = {}
        for stage in stages if len(self.loaded.filtered) else ():
            self.selections[stage.name] = self.select(stage, self.loaded.filtered)
        self._choosing = False
        self._sessions: dict[str, pl.Series] = {}
        self._clusters: dict[tuple[str, ...], Array] = {}

    def selection_of(self, stage: Stage) -> Selection:
        """The rows of one of the pipeline's stages, or of a variation of one."""
        if stage in self.stages:
            return self.selections[stage.name]
        return self.select(stage, self.loaded.filtered)

    def select(self, stage: Stage, table: Table) -> Selection:
        selection = Selection(table, None, None, {})

        def narrow(reason: str, keep: Array) -> Selection:
            count_dropped(selection.dropped, reason, keep)
            if keep.all():
                return selection
            rows = np.flatnonzero(keep) if selection.rows is None else selection.rows[keep]
            return replace(selection, table=table.subset(rows), rows=rows)

        if stage.after is not None:
            selection = narrow("after", self._positive_in(self.selections[stage.after]))
        for text in stage.where:
            selection = narrow(reason_for(text, stage.where), selection.table.condition(text))
        if isinstance(stage.label, LabelRule):
            positive = selection.table.condition(stage.label.positive)
            if stage.label.negative is not None:
                keep = positive | selection.table.condition(stage.label.negative)
                selection, positive = narrow("label_rule", keep), positive[keep]
            return replace(selection, label=selection.table.column_of("The label", positive))
        if stage.label is None:
            return selection
        return replace(selection, label=selection.table.numbers(stage.label))

    def inputs(self, stage: Stage, selection: Selection, with_groups: bool) -> Inputs:
        settings, table = self.settings, selection.table
        inputs = Inputs(selection.label, [table.scores(score) for score in stage.scores])
        inputs.ids = [_ids_of(stage, table, name) for name in stage.group]
        inputs.cluster = [_ids_of(stage, table, name) for name in stage.cluster]
        if with_groups and settings.session_gap is not None:
            sessions = self.sessions_of(stage.group[0])
            chosen = sessions if selection.rows is None else sessions.gather(selection.rows)
            inputs.ids.append(table.column_of(f"Column {settings.time!r}", chosen))
        if settings.weight is not None:
            inputs.weight = table.numbers(settings.weight)
        if settings.half_life is not None:
            ages = times_of(table, settings).ages(
                seconds_in("", settings.half_life), self._known.newest
            )
            inputs.age = table.column_of(f"Column {settings.time!r}", ages)
        return inputs

    def shared_clusters(self, stage: Stage) -> Array:
        """For each filtered row, a key of its unit that is the same in all objectives."""
        table, names = self.loaded.filtered, tuple(stage.cluster)
        if names not in self._clusters:
            ids = list(map(table.ids, names))
            self._clusters[names] = group_keys(ids)[0] if ids else np.arange(len(table), dtype="u4")
        return self._clusters[names]

    def has_weight(self, table: Table) -> Array:
        """Marks the rows whose weight is not 0."""
        if self.settings.weight is None:
            return np.ones(len(table), bool)
        weights = to_numbers(table.numbers(self.settings.weight))
        return ~weights.unless_missing(weights.values == 0)

    def _positive_in(self, earlier: Selection) -> Array:
        assert earlier.label is not None
        label = to_numbers(earlier.label)
        is_positive = label.unless_missing(label.values > 0)
        positive = np.zeros(len(self.loaded.filtered), bool)
        positive[slice(None) if earlier.rows is None else earlier.rows] = is_positive
        return positive

    def sessions_of(self, user: str) -> pl.Series:
        """Each filtered row's session. All objectives share them: they are cut at used rows."""
        table = self.loaded.filtered
        if session_name(user) in table.stored:
            return table.series(session_name(user))
        if user not in self._sessions:
            gap = seconds_in("", self.settings.session_gap or "")
            users = number_rows([table.ids(user)])[0]
            used = self.used_rows(SESSION, table)
            self._sessions[user] = times_of(table, self.settings).sessions(users, used, gap)
        return self._sessions[user]

    def used_rows(self, column: str, table: Table) -> Array:
        """Marks the filtered rows that some objective uses: quantiles and sizes are of those."""
        if self._choosing or table is not self.loaded.filtered:
            _too_early(column, table)
        if self._used is None:
            self._choosing = True
            self._used = np.zeros(len(self.loaded.filtered), bool)
            for stage in self.stages:
                selection = self.selections[stage.name]
                rows = slice(None) if selection.rows is None else selection.rows
                self._used[rows] |= ~self._unusable(stage, selection)
            self._choosing = False
        return self._used

    def _unusable(self, stage: Stage, selection: Selection) -> Array:
        settings, table = self.settings, selection.table
        unusable = ~self.has_weight(table)
        if settings.missing != "drop" or not len(table):
            return unusable
        numbers = [*stage.scores, *stage.extras, *listed(settings.weight)]
        times = listed(settings.time) if settings.half_life or settings.session_gap else []
        masks = [to_numbers(selection.label).missing] if selection.label else []
        for text in (*numbers, *stage.group, *stage.cluster, *times):
            # Such a column is missing only where what it is derived from is.
            with suppress(_RowsNotChosenYet):
                if text in numbers:
                    masks.append(to_numbers(table.scores(text)).missing)
                elif text in times:
                    masks.append(times_of(table, settings).ticks.is_null().to_numpy())
                else:
                    masks += [mask for _, mask in group_keys([_ids_of(stage, table, text)])[1]]
        return reduce(np.logical_or, [mask for mask in masks if mask is not None], unusable)
