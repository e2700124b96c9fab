"""Read the log once, join the other tables to it, and apply its filters."""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from rankgauge._types import Array
from rankgauge.errors import InputError, counted, unknown_name
from rankgauge.logs.derived import sources_of
from rankgauge.logs.expressions import columns_in
from rankgauge.logs.joins import Joined, count_unmatched, join_table
from rankgauge.logs.plan import Stage, choosing_rows, named_in
from rankgauge.logs.source import Source, open_source
from rankgauge.logs.table import Recipe, Table
from rankgauge.settings import Join, Settings, listed


@dataclass(frozen=True)
class Loaded:
    whole: Table
    filtered: Table
    dropped: dict[str, int]
    added_by_joins: int
    unmatched: dict[str, int]
    """By joined table, the log's rows that stay without a match."""
    files: list[Path]


class _Names:
    """Traces names and expressions back to stored columns."""

    def __init__(self, tables: Sequence[Collection[str]], settings: Settings) -> None:
        self._homes, self._settings = [*tables, settings.columns], settings
        self._known = list(dict.fromkeys(name for home in self._homes for name in home))

    def stored_in(self, texts: Iterable[str], within: tuple[str, ...] = ()) -> list[str]:
        found = []
        for name in (name for text in texts for name in columns_in(text, self._known)):
            if sum(name in home for home in self._homes) > 1:
                raise InputError(
                    f"There is more than one column called {name!r}. Give the join a prefix, or "
                    "the derived column another name."
                )
            if name in within:
                raise InputError(f"The column {name!r} is derived from itself. Use other columns.")
            if name in self._settings.columns:
                sources = sources_of(self._settings.columns[name], self._settings)
                found += self.stored_in(sources, (*within, name))
            else:
                found.append(name)
        return list(dict.fromkeys(found))


def load(
    source: Any, settings: Settings, stages: list[Stage], derived: Mapping[str, Recipe]
) -> Loaded:
    log = open_source(source)
    others = [open_source(join.source) for join in settings.join]
    offered = [_offered(join, other) for join, other in zip(settings.join, others, strict=True)]
    names = _Names([log.names, *offered], settings)
    names.stored_in(settings.columns)  # also those that this call does not use must be sound
    for at, join in enumerate(settings.join):
        earlier = [name for table in (log.names, *offered[:at]) for name in table]
        fillable = [*offered[at], *(earlier if join.how == "full" else ())]
        for name in (name for name in join.fill if name not in fillable):
            raise unknown_name(f"column for a {join.how} join to fill:", name, fillable)
    filled = [name for join in settings.join for name in join.fill]
    needed = names.stored_in([*named_in(settings, stages), *filled])
    whole = replace(log.read([name for name in needed if name in log.names]), derived=derived)
    read, joins = len(whole), []
    for at, (join, other, own) in enumerate(zip(settings.join, others, offered, strict=True)):
        title = _title(join, at)
        try:
            table = other.read([*listed(join.on), *(own[name] for name in needed if name in own)])
        except InputError as error:
            raise InputError(f"In {title}: {error}") from None
        joins.append(join_table(whole, table, join, title))
        whole = joins[-1].table
    for text in choosing_rows(settings, stages):
        _refuse_hollow(text, names.stored_in([text]), joins)

    # A row that the log's own columns rule out needs no match. No other may vanish for lack of one.
    conditions = listed(settings.where)
    early = [text for text in conditions if set(names.stored_in([text])) <= set(log.names)]
    filtered = whole
    dropped: dict[str, int] = {}
    for text in early:
        filtered = _filter(filtered, text, conditions, dropped)
    unmatched = {joined.title: n for joined in joins if (n := count_unmatched(filtered, joined))}
    for text in (text for text in conditions if text not in early):
        filtered = _filter(filtered, text, conditions, dropped)
    files = [file.absolute() for opened in (log, *others) for file in opened.files]
    return Loaded(whole, filtered, dropped, len(whole) - read, unmatched, files)


def count_dropped(dropped: dict[str, int], reason: str, keep: Array) -> None:
    dropped[reason] = dropped.get(reason, 0) + len(keep) - int(np.count_nonzero(keep))


def reason_for(text: str, conditions: list[str]) -> str:
    return "where" if len(conditions) == 1 else f"where: {text}"


def _filter(table: Table, text: str, conditions: list[str], dropped: dict[str, int]) -> Table:
    keep = table.condition(text)
    if not keep.any():
        raise InputError(
            f"No rows are left to evaluate: {text!r} is true for none of "
            f"{counted(len(keep), 'row')}."
        )
    count_dropped(dropped, reason_for(text, conditions), keep)
    return table if keep.all() else table.filtered(np.flatnonzero(keep))


def _refuse_hollow(text: str, columns: list[str], joins: list[Joined]) -> None:
    """Parting a list's unjudged or unreturned rows from the rest would flatter the model."""
    for joined in joins:
        for name in joined.hollow.intersection(columns):
            raise InputError(
                f"{text!r} cannot choose or slice rows: the full join with {joined.title} leaves "
                f"{name!r} null wherever a row had no match. Give it a fill value, make it one of "
                "the join's keys, or join it afterwards from a table of its own."
            )


def _offered(join: Join, other: Source) -> dict[str, str]:
    """The joined table's columns, by the names that they get in the log."""
    keys = listed(join.on)
    if not keys or len(set(keys)) < len(keys):
        raise InputError(f"A join needs key columns, each named once, not {keys}.")
    return {join.prefix + name: name for name in other.names if name not in keys}


def _title(join: Join, at: int) -> str:
    source = join.source[0] if isinstance(join.source, list) else join.source
    is_path = isinstance(source, str | os.PathLike)
    return os.fspath(source) if is_path else f"the table of join[{at}]"
