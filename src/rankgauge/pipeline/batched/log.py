"""A log that is read in batches. Each batch goes through the ordinary pipeline.

What depends on other rows is settled first, in passes of its own: the types of text, windows,
group sizes, quantiles and sessions.
"""

__lazy_modules__ = ["rankgauge.pipeline.sql.tree"]

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from rankgauge._types import Array
from rankgauge.columns.matrix import to_column_or_matrix
from rankgauge.columns.series import column_to_series
from rankgauge.config.settings import Derived, Estimate, Join, LabelRule, Settings, listed
from rankgauge.dataflow.chunks import Chunk, Most, by_hash, length, only, take
from rankgauge.dataflow.datasets import Backend, Dataset, Shuffled, partitions_for
from rankgauge.dataflow.quantiles import quantiles_of
from rankgauge.dataflow.skew import SKEWED, split_off_skewed
from rankgauge.io import text
from rankgauge.io.batches import ROW
from rankgauge.pipeline import sql
from rankgauge.pipeline.batched.keyed_columns import GroupSizes, KeyedColumn, Sessions
from rankgauge.pipeline.derived import quantile_shares, sources_of, times_of, values_to_cut
from rankgauge.pipeline.id_text import IdText, UnsettledIds
from rankgauge.pipeline.joins import Joined
from rankgauge.pipeline.lineage import Lineage
from rankgauge.pipeline.loading import Counts, Loaded, filtered_by
from rankgauge.pipeline.log import PipelineWork
from rankgauge.pipeline.pipeline import LogFacts, Pipeline, recipes, session_name
from rankgauge.pipeline.plan import Stage, choosing_rows, named_in
from rankgauge.pipeline.sql.tree import partitioned_by
from rankgauge.pipeline.table import Recipe, Table
from rankgauge.runtime.errors import counted, prefixed

_KEY = "\0key"


def unmatched_name(title: str) -> str:
    """The name of the column that marks the rows for which a join found no match."""
    return f"\0unmatched {title}"


@dataclass(frozen=True)
class Reader:
    """Makes a pipeline of a batch, in this process or on an executor."""

    settings: Settings
    stages: list[Stage]
    as_text: frozenset[str]
    joins: Sequence[tuple[Join, str]] = ()
    """The joins that are already done, each with its title for messages."""
    early: Sequence[str] = ()
    """The conditions on the log's own columns."""
    known: LogFacts = field(default_factory=LogFacts)

    def table(self, batch: Chunk, derived: dict[str, Recipe]) -> Table:
        first_row = getattr(batch, "first_row", None)
        stored = {
            name: replace(to_column_or_matrix(f"Column {name!r}", values), first_row=first_row)
            for name, values in batch.items()
        }
        return Table(
            stored,
            self.as_text & set(batch),
            derived,
            types=self.known.types,
            first_row=first_row,
            id_texts=self.known.id_texts,
        )

    def _load(self, batch: Chunk, derived: dict[str, Recipe]) -> Loaded:
        whole = self.table(batch, derived)
        joins = [
            Joined(
                whole, join, title, batch[unmatched_name(title)].fill_null(False).to_numpy(), set()
            )
            for join, title in self.joins
        ]
        return filtered_by(whole, listed(self.settings.where), self.early, joins)

    def pipeline(self, batch: Chunk) -> Pipeline:
        return Pipeline(partial(self._load, batch), self.settings, self.stages, self.known)

    def run(self, work: PipelineWork, batch: Chunk) -> tuple[dict[int, Chunk], Any]:
        try:
            with in_batch(batch):
                pipeline = self.pipeline(batch)
                kept, summary = work(pipeline)
        except UnsettledIds as error:
            return {}, (Counts(), None, dict.fromkeys(error.args))
        return kept, (pipeline.loaded.counts, summary, {})


def in_batch(batch: Chunk) -> AbstractContextManager[None]:
    """Prefixes errors with the batch's size, since their counts cover only its rows."""
    return prefixed(f"In a batch of {counted(length(batch), 'row')}")


@dataclass
class BatchedLog:
    batches: Dataset
    rows: int
    reader: Reader
    before: Counts = field(default_factory=Counts)
    """The counts of rows that were added or dropped before the log became batches."""
    counts: Counts = field(default_factory=Counts)
    """The counts of all rows, which are known after the first pass."""
    files: Sequence[Path] = ()
    checks: Sequence[Callable[[], None]] = ()
    """Checks that raise if files which Spark has read have changed since they were opened."""

    @property
    def backend(self) -> Backend:
        return self.batches.backend

    def require_unchanged(self) -> None:
        for check in self.checks:
            check()

    def shuffle(self, work: PipelineWork, keeps: bool = True) -> tuple[Shuffled, Any]:
        shuffled, found = self.batches.shuffle(partial(self.reader.run, work), keeps)
        counts, summary, unsettled = found or (Counts(), None, {})
        if unsettled:  # ids are seldom spelt like 1.0 or NULL, so other logs are spared this pass
            self._settle_ids(list(unsettled))
            return self.shuffle(work, keeps)
        self.counts = self.before + counts
        self.counts.require_rows(listed(self.reader.settings.where))
        return shuffled, summary

    def fold(self, summarise: Callable[[Pipeline], Any]) -> Any:
        """The sum of the summaries of the batches in which the conditions leave some rows."""
        return self.shuffle(
            lambda p: ({}, summarise(p) if len(p.loaded.filtered) else None), False
        )[1]

    def _add_known(self, **facts: Any) -> None:
        self.reader = replace(self.reader, known=replace(self.reader.known, **facts))

    def _settle_ids(self, names: Sequence[str]) -> None:
        known = self.reader.known.id_texts
        if names := [name for name in names if name in self.reader.as_text and name not in known]:
            self._add_known(id_texts={**known, **id_texts(self.batches, names)})

    def settle(self, stored: Sequence[str], sessions: bool) -> None:
        """Computes all that depends on other batches. `stored` are the batches' columns."""
        settings, stages = self.reader.settings, self.reader.stages
        lineage = Lineage([stored], settings, self.reader.known.rewritten)
        steps = lineage.steps(named_in(settings, stages))
        computed = lineage.expressions_in(steps)
        self._settle_types(lineage.stored_in([*computed, *_typed_in(settings, stages)]))
        for expression in filter(sql.spans_rows, computed):
            self._add_window(expression)
        sizes = [s for s in steps if getattr(settings.columns.get(s), "group_size", False)]
        if sizes or sessions:  # their passes cannot be repeated
            ids = [name for stage in stages for name in (*stage.group, *stage.cluster)]
            self._settle_ids(lineage.stored_in([*ids, *sizes]))
        for name, recipe in ((step, settings.columns.get(step)) for step in steps):
            if isinstance(recipe, Derived) and recipe.group_size:
                self._add_column(name, sources_of(recipe, settings), GroupSizes(name))
            elif isinstance(recipe, Derived) and recipe.quantiles:
                values = self.shuffle(partial(_values_to_cut, name, recipe))[0]
                edges = quantiles_of(values, quantile_shares(recipe))
                self._add_known(quantiles={**self.reader.known.quantiles, name: edges})
        for user in dict.fromkeys(stage.group[0] for stage in stages if sessions and stage.group):
            self._add_column(session_name(user), [user], Sessions(user))
        if settings.half_life:
            self._add_known(newest=(self.fold(_newest) or Most(0)).value)

    def _settle_types(self, typed: list[str]) -> None:
        known = self.reader.known.types
        if names := [name for name in typed if name in self.reader.as_text and name not in known]:
            self._add_known(types={**self.reader.known.types, **text_types(self.batches, names)})

    def _shuffled_by(self, keys: list[str], plain: bool) -> tuple[Shuffled, list[str]]:
        """The rows shuffled by the keys, and the keys' columns. `plain` skips the conditions."""
        names = [f"{_KEY} {at}" for at in range(len(keys))]
        count = partitions_for(self.batches.backend, self.rows)
        work = partial(_by_keys, self.reader, dict(zip(names, keys, strict=True)), plain, count)
        return self.batches.shuffle(work)[0], names

    def _add_window(self, expression: str) -> None:
        partitions = self._shuffled_by(partitioned_by(expression), plain=True)[0].partitions()
        self.batches = partitions.map(partial(_with_window, self.reader, expression))

    def _add_column(self, name: str, keys: list[str], column: KeyedColumn) -> None:
        whole, skewed, summary = split_off_skewed(
            *self._shuffled_by(keys, plain=False), partial(_summarise_skewed, self.reader, column)
        )
        self.batches = (whole + skewed.pieces()).map(
            partial(_with_column, self.reader, name, column, summary)
        )


def text_types(batches: Dataset, names: Sequence[str]) -> dict[str, Any]:
    """The types that all values of these text columns have."""
    found = batches.fold(lambda batch: {name: text.Types.of(batch[name]) for name in names})
    return {name: types.common for name, types in (found or {}).items()}


def id_texts(batches: Dataset, names: Sequence[str]) -> dict[str, IdText]:
    return dict(batches.fold(lambda batch: {name: IdText.of(batch[name]) for name in names}) or {})


def _typed_in(settings: Settings, stages: list[Stage]) -> list[str]:
    """The names whose text needs an inferred type. Ids, scores and labels take it as it is."""
    rules = [s.label.positive for s in stages if isinstance(s.label, LabelRule)]
    own = listed(settings.propensity.where) if isinstance(settings.propensity, Estimate) else []
    return [*choosing_rows(settings, stages), *rules, *own, *listed(settings.time)]


def _plain_table(reader: Reader, batch: Chunk) -> Table:
    return reader.table(batch, recipes(reader.settings, reader.known, None))


def _by_keys(
    reader: Reader, keys: dict[str, str], plain: bool, count: int, batch: Chunk
) -> tuple[dict[int, Chunk], None]:
    with in_batch(batch):
        if plain:
            columns = {name: _plain_table(reader, batch).series(key) for name, key in keys.items()}
        else:
            pipeline = reader.pipeline(batch)
            columns = {name: _of_filtered(key, pipeline) for name, key in keys.items()}
    return by_hash(batch | columns, list(keys), count), None


def _without_keys(partition: Chunk) -> Chunk:
    return only(partition, [name for name in partition if not name.startswith((_KEY, SKEWED))])


def _with_window(reader: Reader, expression: str, partition: Chunk) -> Chunk:
    partition = _without_keys(partition)
    if ROW in partition:  # a window may depend on the log's order
        partition = take(partition, partition[ROW].arg_sort().to_numpy())
    values = _plain_table(reader, partition).column(expression)
    return partition | {expression: column_to_series(values)}


def _skewed_keys_of(table: Table) -> Array:
    return np.asarray(table.column(SKEWED).values)


def _summarise_skewed(reader: Reader, column: KeyedColumn, fragments: Chunk) -> Any:
    pipeline = reader.pipeline(fragments)
    table = pipeline.loaded.filtered
    return column.summarise(pipeline, _skewed_keys_of(table)) if len(table) else None


def _with_column(
    reader: Reader, name: str, column: KeyedColumn, summary: Any, partition: Chunk
) -> Chunk:
    def values(table: Table) -> pl.Series:
        if SKEWED in partition:
            return column.of_skewed_keys(summary, pipeline, _skewed_keys_of(table))
        return column.of_whole_keys(pipeline)

    pipeline = reader.pipeline(partition)
    return _without_keys(partition) | {name: _for_all_rows(pipeline, values)}


def _for_all_rows(pipeline: Pipeline, of_filtered: Callable[[Table], pl.Series]) -> pl.Series:
    """Spreads a column of the filtered rows over the whole batch, with null in dropped rows."""
    whole, filtered = pipeline.loaded.whole, pipeline.loaded.filtered
    if not len(filtered):
        return pl.Series([None], dtype=pl.Int64).new_from_index(0, len(whole))
    values = of_filtered(filtered)
    if filtered.origin is None:
        return values
    rows = pl.Series([None], dtype=pl.Int64).new_from_index(0, len(whole))
    return values.gather(rows.scatter(filtered.origin, np.arange(len(filtered))))


def _of_filtered(name: str, pipeline: Pipeline) -> pl.Series:
    return _for_all_rows(pipeline, lambda table: column_to_series(table.ids(name)))


def _values_to_cut(name: str, recipe: Derived, pipeline: Pipeline) -> tuple[dict[int, Chunk], None]:
    table = pipeline.loaded.filtered
    if not len(table):
        return {}, None
    return {0: {"values": values_to_cut(table, recipe, pipeline.used_rows(name, table))}}, None


def _newest(pipeline: Pipeline) -> Most | None:
    times = times_of(pipeline.loaded.filtered, pipeline.settings)
    newest: Any = times.ticks.max()
    return None if newest is None else Most(int(newest // times.per_second))
