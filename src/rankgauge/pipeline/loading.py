"""Read the log once, join the other tables to it, and apply its filters."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from rankgauge._types import Array
from rankgauge.columns.series import column_to_series
from rankgauge.config.settings import Join, Settings, listed
from rankgauge.dataflow.chunks import merged
from rankgauge.io.item_lists import by_item
from rankgauge.io.opening import also_spelt, open_source
from rankgauge.io.sizes import Size
from rankgauge.io.source import Source
from rankgauge.pipeline import joins
from rankgauge.pipeline.lineage import Lineage
from rankgauge.pipeline.plan import Stage, choosing_rows, lists_of_labels, named_in, words_in
from rankgauge.pipeline.sampling import check_rated_columns
from rankgauge.pipeline.table import Recipe, Table
from rankgauge.runtime.errors import InputError, counted


@dataclass(frozen=True)
class Counts:
    """What became of the log's rows. Those of its batches add up."""

    read: int = 0
    dropped: dict[str, int] = field(default_factory=dict)
    """By reason, in the order of the conditions."""
    unmatched: dict[str, int] = field(default_factory=dict)
    """By joined table, the log's rows that stay without a match."""
    added_by_joins: int = 0

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(
            self.read + other.read,
            merged(dict(self.dropped), other.dropped),
            merged(dict(self.unmatched), other.unmatched),
            self.added_by_joins + other.added_by_joins,
        )

    def require_rows(self, conditions: list[str]) -> None:
        if not (left := self.read):
            raise InputError("There are no rows to evaluate. Check what produced the input.")
        for reason, count in self.dropped.items():
            if count == left:
                text = next(c for c in conditions if reason_for(c, conditions) == reason)
                raise InputError(
                    f"No rows are left to evaluate: {text!r} is true for none of "
                    f"{counted(left, 'row')}."
                )
            left -= count


@dataclass(frozen=True)
class Loaded:
    whole: Table
    filtered: Table
    counts: Counts


@dataclass(frozen=True)
class TableToJoin:
    join: Join
    title: str
    source: Source
    columns: list[str]


class Reading:
    """The log and its tables, opened, and the columns that are needed of each."""

    def __init__(self, source: Any, settings: Settings, stages: list[Stage]) -> None:
        self.settings, self.stages = settings, stages
        opened = [open_source(source, settings, settings.temp_dir)]
        opened += [open_source(join.source, join, settings.temp_dir) for join in settings.join]
        try:
            self._find_columns(*opened)
        except InputError:  # such as a key that only later lines of JSON have
            if not sum(own.look_further() for own in opened):
                raise
            self._find_columns(*opened)
        self.files = [Path(file.location) for own in opened for file in own.files]

    def _find_columns(self, log: Source, *tables: Source) -> None:
        settings, stages = self.settings, self.stages
        if labels := lists_of_labels(log, settings):
            log = by_item(log, labels)
        log, *others = _as_spelt([log, *tables], settings, stages)
        self.log = log
        offered = [_offered(join, other) for join, other in zip(settings.join, others, strict=True)]
        self.lineage = names = Lineage([log.names, *offered], settings)
        names.stored_in(settings.columns)  # also those that this call does not use must be sound
        for at, join in enumerate(settings.join):
            earlier = [name for table in (log.names, *offered[:at]) for name in table]
            joins.check_fill(join, offered[at], earlier)
        filled = [name for join in settings.join for name in join.fill]
        needed = names.stored_in([*named_in(settings, stages), *filled])
        check_rated_columns(settings, stages, names)
        self.own_columns = [name for name in needed if name in log.names]
        self.tables = [
            TableToJoin(
                join,
                title_of(join, at),
                other,
                [*listed(join.on), *(own[name] for name in needed if name in own)],
            )
            for at, (join, other, own) in enumerate(
                zip(settings.join, others, offered, strict=True)
            )
        ]
        conditions = listed(settings.where)
        self.early = [text for text in conditions if set(names.stored_in([text])) <= set(log.names)]

    def size(self, fits: Callable[[Size], bool]) -> Size:
        """The log's size after the joins. What is read to measure it is kept, if it all fits."""
        size = Size().beside(self.log.measure(self.own_columns, fits))
        for table in self.tables:
            with joins.blaming(table.title):
                own = table.source.measure(table.columns, lambda own: fits(size.beside(own)))  # noqa: B023
            size = size.beside(own)
        if not fits(size):
            for source in (self.log, *(table.source for table in self.tables)):
                source.kept.clear()
        return size

    def refuse_unfilled(self, title: str, unfilled: set[str]) -> None:
        for text in choosing_rows(self.settings, self.stages):
            refuse_unfilled(text, self.lineage.stored_in([text]), title, unfilled)

    def load(self, derived: Mapping[str, Recipe]) -> Loaded:
        whole = replace(_table(self.log, self.own_columns), derived=derived)
        read, joined = len(whole), []
        for table in self.tables:
            with joins.blaming(table.title):
                other = _table(table.source, table.columns)
            joined.append(joins.join_table(whole, other, table.join, table.title, table.join.how))
            if not joined[-1].has_matches:
                keys = listed(table.join.on)
                firsts = (
                    tuple(column_to_series(t.column(key))[0] for key in keys)
                    for t in (whole, other)
                )
                raise joins.without_any_match(table.title, keys, *firsts)
            self.refuse_unfilled(table.title, joined[-1].unfilled)
            whole = joined[-1].table
        loaded = filtered_by(whole, listed(self.settings.where), self.early, joined)
        loaded.counts.require_rows(listed(self.settings.where))
        return replace(loaded, counts=replace(loaded.counts, added_by_joins=len(whole) - read))


def _table(source: Source, names: list[str]) -> Table:
    return Table(source.read(names), set(source.as_text).intersection(names))


def _as_spelt(sources: list[Source], settings: Settings, stages: list[Stage]) -> list[Source]:
    """The log and its tables. A name that one of them has exactly is looked for in no other."""
    words = words_in([*named_in(settings, stages), *settings.columns], settings)
    prefixes = ["", *(join.prefix for join in settings.join)]
    exact = {p + name for p, own in zip(prefixes, sources, strict=True) for name in own.names}
    keys = [key for join in settings.join for key in listed(join.on)]
    free = [word for word in words if word not in exact and word not in settings.columns]
    return [
        also_spelt(own, [*keys, *(w.removeprefix(prefix) for w in free if w.startswith(prefix))])
        for prefix, own in zip(prefixes, sources, strict=True)
    ]


def filtered_by(
    whole: Table, conditions: list[str], early: Sequence[str], joined: Sequence[joins.Joined]
) -> Loaded:
    """A row that the `early` conditions drop needs no match. No other may vanish without one."""
    filtered, dropped = whole, dict[str, int]()
    for text in early:
        filtered = _filter(filtered, text, conditions, dropped)
    unmatched = {each.title: n for each in joined if (n := joins.count_unmatched(filtered, each))}
    for text in (text for text in conditions if text not in early):
        filtered = _filter(filtered, text, conditions, dropped)
    return Loaded(whole, filtered, Counts(len(whole), dropped, unmatched))


def count_dropped(dropped: dict[str, int], reason: str, keep: Array) -> None:
    dropped[reason] = dropped.get(reason, 0) + len(keep) - int(np.count_nonzero(keep))


def reason_for(text: str, conditions: list[str]) -> str:
    return "where" if len(conditions) == 1 else f"where: {text}"


def _filter(table: Table, text: str, conditions: list[str], dropped: dict[str, int]) -> Table:
    keep = table.condition(text) if len(table) else np.ones(0, bool)
    count_dropped(dropped, reason_for(text, conditions), keep)
    return table if keep.all() else table.filtered(np.flatnonzero(keep))


def refuse_unfilled(text: str, columns: list[str], title: str, unfilled: set[str]) -> None:
    """Parting a list's unjudged or unreturned rows from the rest would flatter the model."""
    for name in unfilled.intersection(columns):
        raise InputError(
            f"{text!r} cannot choose or slice rows: the full join with {title} leaves {name!r} "
            "null wherever a row had no match. Give it a fill value, make it one of the join's "
            "keys, or join it afterwards from a table of its own."
        )


def _offered(join: Join, other: Source) -> dict[str, str]:
    """The joined table's columns, by the names that they get in the log."""
    keys = joins.keys_of(join)
    return {join.prefix + name: name for name in other.names if name not in keys}


def title_of(join: Join, at: int) -> str:
    source = join.source[0] if isinstance(join.source, list) else join.source
    is_path = isinstance(source, str | os.PathLike)
    return os.fspath(source) if is_path else f"the table of join[{at}]"
