"""Open a log in Spark, which reads it, joins it and evaluates its SQL expressions."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate
from typing import Any

import polars as pl
import pyarrow as pa
from pyspark.sql import functions as sql

from rankgauge.engines.parted.chunks import Chunk
from rankgauge.engines.parted.datasets import Dataset, Stream
from rankgauge.engines.parted.local import in_batches
from rankgauge.engines.parted.spark import Source, Spark, explained
from rankgauge.errors import InputError, unknown_name
from rankgauge.logs import expressions
from rankgauge.logs.batches import ROW
from rankgauge.logs.derived import sources_of
from rankgauge.logs.item_lists import LIST_ROW
from rankgauge.logs.large import LargeLog, Reader, text_types, unmatched_name
from rankgauge.logs.loading import Counts, reason_for, refuse_hollow, title_of
from rankgauge.logs.names import require
from rankgauge.logs.opening import lists_of_labels
from rankgauge.logs.pipeline import Known
from rankgauge.logs.plan import Stage, choosing_rows, named_in, words_in
from rankgauge.logs.spark_joins import column, join_frames
from rankgauge.logs.spark_sources import SparkSource, by_item, open_frame
from rankgauge.settings import Estimate, Settings, listed, without_tables

_CASTS = {pl.Boolean: "boolean", pl.Int64: "long", pl.Float64: "double"}


def _decode(names: Sequence[str], most_rows: int, batches: Iterator[Any]) -> Iterator[Chunk]:
    for run in in_batches(((batch.num_rows, batch) for batch in batches), most_rows):
        table = pa.Table.from_batches([batch for _, batch in run])
        yield {name: pl.Series(values) for name, values in zip(names, table.columns, strict=True)}


def _dataset(backend: Spark, frame: Any, columns: dict[str, Any], rows: int | None) -> Dataset:
    chosen = frame.select([values.alias(f"c{at}") for at, values in enumerate(columns.values())])
    source = Source(chosen, partial(_decode, list(columns), backend.part_rows))
    return Dataset(backend, (Stream(source, rows),))


def _mentions(expression: str, names: Sequence[str]) -> list[str]:
    words = re.sub(r"'[^']*'", " ", expression)
    return [n for n in names if re.search(rf"(?<!\w){re.escape(n)}(?!\w)", words, re.IGNORECASE)]


class _Texts:
    """Finds the columns and expressions that Spark is to give for the settings' texts."""

    def __init__(self, columns: Sequence[str], settings: Settings) -> None:
        self._columns, self._settings = columns, settings
        self.stored: dict[str, None] = {}
        self.named: dict[str, str] = {}
        """Derived columns that expressions refer to, each after those that it needs."""
        for name in settings.columns.keys() & set(columns):
            raise InputError(
                f"There is more than one column called {name!r}. Give the derived column "
                "another name."
            )

    def add(self, name: str, within: tuple[str, ...] = (), wanted: bool = True) -> bool:
        """Whether Spark can give it. Strata, periods and sizes exist only on the executors."""
        derived = self._settings.columns
        if name in within:
            raise InputError(f"The column {name!r} is derived from itself. Use other columns.")
        if name in derived:
            recipe = derived[name]
            is_sql = isinstance(recipe, str)
            inner = [
                self.add(s, (*within, name), wanted or not is_sql)
                for s in sources_of(recipe, self._settings)
            ]
            if isinstance(recipe, str) and all(inner) and not wanted:
                self.named[name] = recipe
            return is_sql and all(inner)
        mentioned = [] if name in self._columns else _mentions(name, list(derived))
        in_spark = [self.add(own, within, False) for own in mentioned]
        if not all(in_spark):
            for root in expressions.columns_in(name, [*self._columns, *derived]):
                self.add(root, within)
            return False
        if wanted:
            self.stored[name] = None
        return True

    def roots(self, name: str) -> list[str]:
        """The frame's columns that it may depend on."""
        if name in self._columns:
            return [name]
        derived = self._settings.columns
        inner = (
            sources_of(derived[name], self._settings)
            if name in derived
            else _mentions(name, [*self._columns, *derived])
        )
        return [root for own in inner for root in self.roots(own)]


def _raw_name(name: str) -> str:
    return f"\0as stored {name}"


def open_in_spark(
    source: SparkSource,
    settings: Settings,
    stages: list[Stage],
    backend: Spark,
    with_rows: bool,
    is_combined: bool,
) -> tuple[LargeLog, list[str]]:
    """The log, and its batches' columns."""
    frame, as_text = source.frame, source.as_text
    if lists_of_labels(source, settings):
        frame = by_item(source, words_in(named_in(settings, stages), settings))
    own, joined, hollow = set(frame.columns), [], {}
    with explained():
        rows = read = frame.count()
    for at, join in enumerate(settings.join):
        title = title_of(join, at)
        other = open_frame(frame.sparkSession, join.source, join)
        frame, hollow[title], rows = join_frames(
            frame, other.frame, join, title, unmatched_name(title)
        )
        as_text |= {join.prefix + name for name in other.as_text - set(listed(join.on))}
        joined.append((join, title))
    texts = _Texts(frame.columns, settings)
    for name in named_in(settings, stages):
        texts.add(name)
    for title, names in hollow.items():
        for name in choosing_rows(settings, stages):
            refuse_hollow(name, texts.roots(name), title, names)
    computed = [name for name in texts.stored if name not in frame.columns]
    require([name for name in texts.stored if name in frame.columns], frame.columns)
    roots = list(dict.fromkeys(root for name in computed for root in texts.roots(name)))
    types = {}
    if untyped := [name for name in roots if name in as_text]:
        types = text_types(_dataset(backend, frame, {n: column(n) for n in untyped}, rows), untyped)
    columns = {name: column(name) for name in texts.stored if name not in computed}
    frame, values = _with_expressions(frame, texts, roots, types, computed)
    columns = {
        name: column(_raw_name(name)) if name in roots else c for name, c in columns.items()
    } | values
    conditions = listed(settings.where)
    before = Counts(added_by_joins=rows - read)
    estimates = isinstance(settings.propensity, Estimate) and settings.propensity.where
    if conditions and not (joined or estimates) and all(c in values for c in conditions):
        frame, before = _filtered(frame, conditions, values, rows)
        rows -= before.read
    columns |= {unmatched_name(title): column(unmatched_name(title)) for _, title in joined}
    if with_rows:
        columns[ROW] = sql.monotonically_increasing_id()
    early = [name for name in conditions if set(texts.roots(name)) <= own]
    known = Known(types=types, expressions=frozenset(computed))
    portable = without_tables(settings)
    titled = list(zip(portable.join, hollow, strict=True))
    reader = Reader(portable, stages, as_text, titled, early, known)
    batches = _dataset(backend, frame, columns, rows)
    # Spark numbers rows anew in each job, and after a shuffle in another order. Combined
    # objectives must agree on which unit a row is, so the numbered rows are kept.
    if is_combined and (with_rows or LIST_ROW in columns):
        batches = batches.deal(lambda batch: ({0: batch}, None))[0].pieces()
    return LargeLog(batches, rows, reader, before), list(columns)


def _with_expressions(
    frame: Any, texts: _Texts, roots: list[str], types: dict[str, Any], computed: list[str]
) -> tuple[Any, dict[str, Any]]:
    """Expressions see text in the type that it has, and NaN as null."""
    kinds, names = dict(frame.dtypes), frame.columns
    frame = frame.withColumns({_raw_name(name): column(name) for name in roots}) if roots else frame
    for name in roots:
        values = column(name)
        if name in types:
            values = sql.trim(values)
            values = values.try_cast(_CASTS[types[name]]) if types[name] in _CASTS else values
        if kinds[name] in ("float", "double") or types.get(name) == pl.Float64:
            values = sql.when(~sql.isnan(values), values)
        elif kinds[name] in ("tinyint", "smallint", "int"):
            values = values.cast("long")  # narrow integers would overflow
        frame = frame.withColumn(name, values)
    found: dict[str, Any] = {}
    for name, expression in [*texts.named.items(), *zip(computed, computed, strict=True)]:
        if expression not in names:
            _check_quotes(expression, [*names, *texts.named])
        try:
            with explained(f"Cannot compute {expression!r}"):
                values = column(expression) if expression in names else sql.expr(f"({expression})")
                target = name if name in texts.named else f"\0expression {len(found)}"
                frame = frame.withColumn(target, values)
                # A literal such as 0.5 makes the result a decimal.
                if getattr(frame.schema[target].dataType, "scale", 0):
                    frame = frame.withColumn(target, column(target).cast("double"))
        except InputError:
            if expressions.is_only_words(expression):
                raise unknown_name("column", expression, names) from None
            raise
        if name not in texts.named:
            found[name] = column(target)
    return frame, found


def _check_quotes(expression: str, names: list[str]) -> None:
    """What Polars takes for a column would silently be a constant here."""
    for quoted in re.findall("'[^']*'|" + '"([^"]*)"', expression):
        if quoted in names:
            raise InputError(
                f'In Spark, "{quoted}" is text. Write `{quoted}` for the column, or use single '
                "quotes for the text."
            )
    if not _mentions(expression, names):
        raise unknown_name("column", expression, names)


def _filtered(
    frame: Any, conditions: list[str], values: dict[str, Any], rows: int
) -> tuple[Any, Counts]:
    """Spark can then skip whole files. The counts are those of the rows that it drops."""
    kinds = frame.select([values[name] for name in conditions]).dtypes
    if any(kind != "boolean" for _, kind in kinds):
        return frame, Counts()
    so_far = list(accumulate((values[name] for name in conditions), lambda a, b: a & b))
    with explained():
        left = [rows, *frame.select([sql.count_if(kept) for kept in so_far]).first()]
    dropped = {
        reason_for(c, conditions): left[at] - left[at + 1] for at, c in enumerate(conditions)
    }
    return frame.where(so_far[-1]), Counts(rows - left[-1], dropped)
