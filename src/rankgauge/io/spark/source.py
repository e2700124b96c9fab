"""Any source as a Spark frame with a row for each item."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl
from pyspark.logger import PySparkLogger
from pyspark.sql import SparkSession
from pyspark.sql import functions as sql

from rankgauge.config.settings import Settings, TextOptions
from rankgauge.dataflow.chunks import POINTER_BYTES
from rankgauge.dataflow.spark import column, explained
from rankgauge.io.files.paths import as_paths
from rankgauge.io.item_lists import LIST_POSITION, LIST_ROW, unequal_lists
from rankgauge.io.opening import lists_among
from rankgauge.io.sizes import Size
from rankgauge.io.spark.files import SparkFiles

_TABLE_NAME = re.compile(r"\w+(\.\w+){0,2}")
_FIXED_BYTES = {"boolean": 1, "tinyint": 1, "smallint": 2, "int": 4, "float": 4}
_ITEM, _PLACE = "\0item", "\0place"


@dataclass(frozen=True)
class SparkSource:
    frame: Any
    as_text: frozenset[str] = frozenset()
    """The columns that had no type in their files."""
    types: Mapping[str, Any] = field(default_factory=dict)
    """The types of the text columns that come from folders' names, and so need no pass."""
    require_unchanged: Callable[[], None] = lambda: None

    def __post_init__(self) -> None:
        _ = self.frame.schema  # until it is asked for, Spark Connect notices no bad source

    @property
    def names(self) -> list[str]:
        return list(self.frame.columns)

    def holds_lists(self, name: str) -> bool:
        return bool(dict(self.frame.dtypes)[name].startswith("array"))


def session_of(source: Any) -> Any:
    """The source's session, the active one, or a new one.

    A new one logs nothing, since its failures are told in a sentence.
    """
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
        files = SparkFiles(session, paths)
        frame, as_text, types = files.read(options)
    return SparkSource(frame, as_text, types, files.require_unchanged)


def size_of(log: SparkSource, settings: Settings, words: Sequence[str], of_items: bool) -> Size:
    """The width of the columns among `words`, in the log and the tables that are joined to it.

    If the log's lists are `of_items`, each of their values becomes a row.
    """
    tables = ((j.prefix, open_frame(log.frame.sparkSession, j.source, j)) for j in settings.join)
    size, wanted = Size(), {word.casefold() for word in words}
    for prefix, table in [("", log), *tables]:
        frame, varying = table.frame, []
        for name, kind in frame.dtypes:
            if (prefix + name).casefold() not in wanted or frame.columns.count(name) > 1:
                continue
            if kind.startswith("array") and not of_items:
                varying.append(8 * sql.size(column(name)))
            elif kind in ("string", "binary"):
                varying.append(sql.octet_length(column(name)))
            else:
                size = size.beside(Size(mean=_FIXED_BYTES.get(kind, 8)))
        if varying:  # the largest of the tasks' means, since long values may lie together
            sized = frame.select(sql.spark_partition_id(), *varying)
            names = [f"c{at}" for at in range(len(varying))]
            means = sized.toDF("task", *names).groupBy("task").avg(*names)
            with explained():
                widths = means.select([sql.max(column(name)) for name in means.columns[1:]]).first()
            for width in (POINTER_BYTES + (width or 0) for width in widths):
                size = size.beside(Size(0, width, width, width))
    return size


def by_item(requests: SparkSource, words: Sequence[str]) -> Any:
    """The frame with a row for each item. `words` hold the names of the columns in use."""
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
