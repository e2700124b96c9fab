"""Any source as a Spark frame with a row for each item."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl
from pyspark.logger import PySparkLogger
from pyspark.sql import SparkSession
from pyspark.sql import functions as sql

from rankgauge.engines.parted.spark import explained
from rankgauge.errors import InputError
from rankgauge.logs.files.dialect import dialect_of
from rankgauge.logs.files.paths import as_paths
from rankgauge.logs.files.streams import not_decodable
from rankgauge.logs.item_lists import LIST_POSITION, LIST_ROW, unequal_lists
from rankgauge.logs.opening import lists_among
from rankgauge.logs.spark_joins import column
from rankgauge.settings import TextOptions, listed

_TABLE_NAME = re.compile(r"\w+(\.\w+){0,2}")
_FORMATS = {".orc": "orc", ".json": "json", ".jsonl": "json", ".ndjson": "json"}
_FORMATS |= dict.fromkeys([".csv", ".tsv", ".txt"], "csv")
_SAMPLED_LINES = 200
_ITEM, _PLACE = "\0item", "\0place"


@dataclass(frozen=True)
class SparkSource:
    frame: Any
    as_text: frozenset[str] = frozenset()
    """The columns that had no type in their files."""

    def __post_init__(self) -> None:
        _ = self.frame.schema  # until it is asked for, Spark Connect notices no bad source

    @property
    def names(self) -> list[str]:
        return list(self.frame.columns)

    def holds_lists(self, name: str) -> bool:
        return bool(dict(self.frame.dtypes)[name].startswith("array"))


def session_of(source: Any) -> Any:
    """One that is started here logs nothing, since its failures are told in a sentence."""
    if session := getattr(source, "sparkSession", None) or SparkSession.getActiveSession():
        return session
    for name in ("SQLQueryContextLogger", "DataFrameQueryContextLogger"):
        PySparkLogger.getLogger(name).disabled = True
    with explained("Cannot start Spark"):
        return SparkSession.builder.config("spark.log.level", "OFF").getOrCreate()


def open_frame(session: Any, source: Any, options: TextOptions) -> SparkSource:
    if hasattr(source, "sparkSession"):
        return SparkSource(source)
    if (given := as_paths(source)) is None:
        table = source.collect() if isinstance(source, pl.LazyFrame) else pl.DataFrame(source)
        wider = {pl.UInt8: pl.Int16, pl.UInt16: pl.Int32, pl.UInt32: pl.Int64, pl.UInt64: pl.String}
        return SparkSource(session.createDataFrame(table.cast(wider).to_arrow()))  # type: ignore[arg-type]
    paths = [os.path.expanduser(str(path)) for path in given]
    with explained(f"Cannot read {', '.join(paths)}"):
        if len(paths) == 1 and _TABLE_NAME.fullmatch(paths[0]) and not os.path.exists(paths[0]):
            return SparkSource(session.table(paths[0]))
        files = session.read.format("binaryFile").load(paths).inputFiles()
        suffixes = Path(min(files).lower()).suffixes if files else []
        format_ = next((_FORMATS[suffix] for suffix in suffixes if suffix in _FORMATS), "parquet")
        if format_ == "csv" or options.header or options.separator:
            frame = _read_text(session, paths, options)
        elif format_ == "json":
            frame = session.read.json(paths, mode="FAILFAST", encoding=options.encoding)
        else:
            return SparkSource(session.read.format(format_).load(paths))
    return SparkSource(frame, frozenset(name for name, kind in frame.dtypes if kind == "string"))


def _read_text(session: Any, paths: list[str], options: TextOptions) -> Any:
    lines = [row[0] for row in session.read.text(paths).head(_SAMPLED_LINES)]
    if not options.encoding and any("\ufffd" in line for line in lines):
        raise not_decodable(None)
    dialect = dialect_of("\n".join(lines), options.separator, listed(options.header))
    if dialect.lines_before_rows > 1:
        raise InputError("Spark needs the header on the first line. Remove what is above it.")
    frame = session.read.csv(
        paths,
        sep=dialect.separator,
        header=bool(dialect.lines_before_rows),
        quote='"' if dialect.quotes else "\0",
        escape='"' if dialect.quotes else "\0",
        multiLine=dialect.quotes,
        encoding=options.encoding,
        ignoreLeadingWhiteSpace=True,
        ignoreTrailingWhiteSpace=True,
        nullValue="\\N",
        enforceSchema=False,
        mode="FAILFAST",
    )
    names = listed(options.header)
    return frame.toDF(*names, *frame.columns[len(names) :])


def by_item(requests: SparkSource, words: Sequence[str]) -> Any:
    """As `item_lists` does it. `words` hold the names of the columns that are used."""
    frame, lists = requests.frame, lists_among(requests, words)
    lengths = [sql.when(column(name).isNotNull(), sql.size(column(name))) for name in lists]
    others = [name for name in frame.columns if name in words and name not in lists]
    unequal = frame.where(sql.greatest(lengths[0], *lengths) != sql.least(lengths[0], *lengths))
    with explained():
        row = unequal.select(*lengths, *map(column, others)).first()
    if row:
        values = ", ".join(f"{n} = {v!r}" for n, v in zip(others, row[len(lists) :], strict=True))
        found = {name: n for name, n in zip(lists, row, strict=False) if n is not None}
        raise unequal_lists(f"a row with {values}" if values else "a row", found)
    own = (sql.coalesce(column(name), sql.array()).alias(f"c{at}") for at, name in enumerate(lists))
    added = [name for name in (LIST_ROW, LIST_POSITION) if name not in frame.columns]
    if LIST_ROW in added:
        frame = frame.withColumn(LIST_ROW, sql.monotonically_increasing_id())
    frame = frame.select("*", sql.posexplode(sql.arrays_zip(*own)).alias(_PLACE, _ITEM))
    columns = {name: column(_ITEM)[f"c{at}"] for at, name in enumerate(lists)}
    columns |= {LIST_POSITION: column(_PLACE) + 1} if LIST_POSITION in added else {}
    return frame.withColumns(columns).drop(_PLACE, _ITEM)
