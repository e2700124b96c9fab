"""Open a log in Spark, which reads it, joins it, filters it and computes its windows."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import accumulate, chain, takewhile
from typing import Any
from urllib.parse import urlparse
from urllib.request import url2pathname

import polars as pl
import pyarrow as pa
from pyspark.sql import functions as sql

from rankgauge.config.settings import Estimate, Settings, listed, without_tables
from rankgauge.dataflow.chunks import Chunk
from rankgauge.dataflow.datasets import Dataset, Stream
from rankgauge.dataflow.local import in_batches
from rankgauge.dataflow.spark import Source, Spark, column, explained
from rankgauge.io.batches import ROW
from rankgauge.io.failures import READ_ERRORS
from rankgauge.io.item_lists import LIST_ROW
from rankgauge.io.names import require
from rankgauge.io.spark.source import SparkSource, by_item, open_frame
from rankgauge.pipeline.batched.log import BatchedLog, Reader, id_texts, text_types, unmatched_name
from rankgauge.pipeline.batched.spark_joins import join_frames
from rankgauge.pipeline.derived import sources_of
from rankgauge.pipeline.id_text import NO_ID, WHOLE_FLOAT
from rankgauge.pipeline.lineage import Lineage
from rankgauge.pipeline.loading import Counts, reason_for, refuse_unfilled, title_of
from rankgauge.pipeline.pipeline import LogFacts
from rankgauge.pipeline.plan import Stage, choosing_rows, lists_of_labels, named_in, words_in
from rankgauge.pipeline.sampling import check_rated_columns, rates_of
from rankgauge.pipeline.sql import spans_rows
from rankgauge.pipeline.sql.spark import SparkExpressions, for_spark
from rankgauge.pipeline.sql.tree import names_in
from rankgauge.runtime.errors import FailedPassError

_CASTS = {pl.Boolean: "boolean", pl.Int64: "long", pl.Float64: "double"}


def _decode(
    names: Sequence[str], zones: Mapping[str, str], most_rows: int, batches: Iterator[Any]
) -> Iterator[Chunk]:
    for run in in_batches(((batch.num_rows, batch) for batch in batches), most_rows):
        table = pa.Table.from_batches([batch for _, batch in run])
        chunk = {name: pl.Series(values) for name, values in zip(names, table.columns, strict=True)}
        yield chunk | {n: chunk[n].dt.convert_time_zone(zones[n]) for n in zones.keys() & names}


def _dataset(
    backend: Spark,
    frame: Any,
    columns: dict[str, Any],
    rows: int | None,
    zones: Mapping[str, str] | None = None,
) -> Dataset:
    chosen = frame.select([values.alias(f"c{at}") for at, values in enumerate(columns.values())])
    source = Source(chosen, partial(_decode, list(columns), zones or {}, backend.partition_rows))
    return Dataset(backend, (Stream(source, rows),))


def open_in_spark(
    source: SparkSource,
    settings: Settings,
    stages: list[Stage],
    backend: Spark,
    with_rows: bool,
    is_combined: bool,
) -> tuple[BatchedLog, list[str]]:
    """Gives the log in batches, and the names of their columns."""
    frame, as_text = source.frame, source.as_text
    if lists_of_labels(source, settings):
        frame = by_item(source, words_in(named_in(settings, stages), settings))
    zones, checks = time_zones(source), [source.require_unchanged]
    own, joined, unfilled = set(frame.columns), [], {}
    with explained():
        rows = read = frame.count()
    for at, join in enumerate(settings.join):
        title = title_of(join, at)
        other = open_frame(frame.sparkSession, join.source, join)
        frame, table = (
            _with_plain_ids(backend, side, sorted(text.intersection(listed(join.on), side.columns)))
            for side, text in ((frame, as_text), (other.frame, other.as_text))
        )
        zones |= {join.prefix + name: zone for name, zone in time_zones(other).items()}
        frame, unfilled[title], rows = join_frames(frame, table, join, title, unmatched_name(title))
        as_text |= {join.prefix + name for name in other.as_text - set(listed(join.on))}
        joined.append((join, title))
        checks.append(other.require_unchanged)
    named, conditions = named_in(settings, stages), listed(settings.where)
    expressions = SparkExpressions(dict(frame.dtypes), settings.columns, rates_of(settings))
    sources = [
        text for recipe in settings.columns.values() for text in sources_of(recipe, settings)
    ]
    texts = [t for t in (*named, *sources) if t not in frame.columns and t not in settings.columns]
    rewritten = {text: new for text in texts if (new := expressions.rewritten(text)) != text}
    pieces = expressions.pieces
    lineage = Lineage([frame.columns, pieces], settings, rewritten)
    check_rated_columns(settings, stages, lineage)

    def frame_columns(texts: Sequence[str]) -> list[str]:
        found = (names_in(pieces[n]) if n in pieces else [n] for n in lineage.stored_in(texts))
        return list(dict.fromkeys(chain.from_iterable(found)))

    for title, names in unfilled.items():
        for name in choosing_rows(settings, stages):
            refuse_unfilled(name, frame_columns([name]), title, names)
    stored = lineage.stored_in(named)
    require(frame_columns(named), frame.columns)
    operands = frame_columns([text for text in lineage.steps(named) if text in texts])
    types = dict(source.types)
    if untyped := [name for name in operands if name in as_text and name not in types]:
        types |= text_types(
            _dataset(backend, frame, {n: column(n) for n in untyped}, rows), untyped
        )
    frame = _with_types(frame, operands, types)
    kinds = dict(frame.dtypes)
    columns = {name: column(_raw_name(name) if name in operands else name) for name in stored}
    for at, name in enumerate(filter(pieces.__contains__, stored)):
        alias = f"\0piece {at}"  # Spark would take names that differ only in case for one
        with explained(f"Cannot compute {name}"):
            frame = frame.withColumn(alias, sql.expr(for_spark(pieces[name], kinds)))
        is_decimal = getattr(frame.schema[alias].dataType, "scale", 0)  # as a literal 0.5 makes it
        columns[name] = column(alias).cast("double") if is_decimal else column(alias)
    before = Counts(added_by_joins=rows - read)
    estimates = isinstance(settings.propensity, Estimate) and settings.propensity.where
    if not (joined or estimates or any(map(spans_rows, lineage.expressions_in(named)))):
        plain = list(takewhile(bool, (expressions.as_filter(c, kinds) for c in conditions)))
        frame, before = _filtered(frame, conditions, plain, rows)
        rows -= before.read
    columns |= {unmatched_name(title): column(unmatched_name(title)) for _, title in joined}
    if with_rows:
        columns[ROW] = sql.monotonically_increasing_id()
    early = [name for name in conditions if set(frame_columns([name])) <= own]
    known = LogFacts(types=types, rewritten=rewritten)
    portable = without_tables(settings)
    titled = list(zip(portable.join, unfilled, strict=True))
    reader = Reader(portable, stages, as_text, titled, early, known)
    batches = _dataset(backend, frame, columns, rows, zones)
    # Spark numbers rows anew in each job, and after a shuffle in another order. Combined
    # objectives must agree on which unit a row is, so the numbered rows are kept.
    if is_combined and (with_rows or LIST_ROW in columns):
        batches = batches.shuffle(lambda batch: ({0: batch}, None))[0].pieces()
    return BatchedLog(batches, rows, reader, before, checks=checks), list(columns)


def time_zones(source: SparkSource) -> dict[str, str]:
    """The zones that timestamps have in local Parquet files. Spark keeps only its session's."""
    timestamps = [name for name, kind in source.frame.dtypes if kind == "timestamp"]
    with suppress(*READ_ERRORS, FailedPassError), explained():
        if timestamps and (file := min(source.frame.inputFiles(), default="")).startswith("file:"):
            schema = pl.read_parquet_schema(url2pathname(urlparse(file).path))
            return {
                n: zone for n in timestamps if (zone := getattr(schema.get(n), "time_zone", None))
            }
    return {}


def _with_plain_ids(backend: Spark, frame: Any, keys: list[str]) -> Any:
    """The frame with its text keys spelt as `Table.ids` spells them."""
    found = (
        id_texts(_dataset(backend, frame, {k: column(k) for k in keys}, None), keys) if keys else {}
    )
    for key in (key for key, text in found.items() if text.is_numeric):
        written, number = column(key), column(key).try_cast("double")
        is_whole = written.rlike(WHOLE_FLOAT) & (number % 1 == 0)
        plain = sql.when(is_whole, number.cast("long").cast("string"))
        frame = frame.withColumn(key, plain.when(~sql.lower(written).isin(NO_ID), written))
    return frame


def _raw_name(name: str) -> str:
    return f"\0as stored {name}"


def _with_types(frame: Any, names: list[str], types: dict[str, Any]) -> Any:
    """Casts text columns to their inferred types, and NaN to null, for Spark's SQL."""
    kinds = dict(frame.dtypes)
    for name in names:
        values = column(name)
        if name in types:
            values = sql.trim(values)
            values = values.try_cast(_CASTS[types[name]]) if types[name] in _CASTS else values
        if kinds[name] in ("float", "double") or types.get(name) == pl.Float64:
            values = sql.when(~sql.isnan(values), values)
        elif kinds[name] in ("tinyint", "smallint", "int"):
            values = values.cast("long")  # narrow integers would overflow
        frame = frame.withColumns({_raw_name(name): column(name), name: values})
    return frame


def _filtered(frame: Any, conditions: list[str], plain: list[Any], rows: int) -> tuple[Any, Counts]:
    """Applies the leading plain conditions, so that Spark can skip files; counts their drops."""
    if not plain:
        return frame, Counts()
    so_far = list(accumulate(map(sql.expr, plain), lambda a, b: a & b))
    with explained():
        left = [rows, *frame.select([sql.count_if(kept) for kept in so_far]).first()]
    dropped = {
        reason_for(c, conditions): left[at] - left[at + 1]
        for at, c in enumerate(conditions[: len(plain)])
    }
    return frame.where(so_far[-1]), Counts(rows - left[-1], dropped)
