"""The backend for Spark, through the DataFrame API alone.

A chunk travels as one binary value, so Spark shuffles a few large values instead of rows.
"""

import pickle
import uuid
import warnings
import weakref
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial, reduce
from itertools import groupby
from operator import itemgetter
from typing import Any

import polars as pl
import pyarrow as pa
from pyspark import StorageLevel, TaskContext
from pyspark.errors import PySparkException
from pyspark.sql import functions as sql
from pyspark.sql.pandas.types import from_arrow_schema

from rankgauge.dataflow.chunks import Chunk, concatenate, length, merged
from rankgauge.dataflow.datasets import Work
from rankgauge.dataflow.local import in_batches
from rankgauge.runtime.errors import FailedPassError, InputError

_SCHEMA = "destination int, origin long, data binary"
_ARROW = pa.schema([("destination", pa.int32()), ("origin", pa.int64()), ("data", pa.binary())])
_SUMMARY = -1
"""The destination of a task's summary."""
_MOST_SUMMARIES = 64  # that the driver takes from one job


@dataclass(frozen=True)
class Source:
    frame: Any
    decode: Callable[[Iterator[Any]], Iterator[Chunk]]
    """The function that turns a task's Arrow batches into chunks."""
    needs: Any = None
    """The stores that must stay cached while it is used."""


@dataclass(frozen=True)
class _Refusal:
    """A summary that reports bad input. Raised, it would be retried and lost in a trace."""

    message: str


class _Store:
    """The chunks as their tasks wrote them. Cached before the shuffle, none is much the largest."""

    def __init__(self, frame: Any) -> None:
        try:
            self.frame = frame.persist(StorageLevel.DISK_ONLY)
        except PySparkException:
            # Serverless Spark refuses it. Going without would not do: each job could number the
            # rows in its own way. Spark frees a checkpoint once no frame refers to it.
            with explained():
                self.frame = frame.localCheckpoint(storageLevel=StorageLevel.DISK_ONLY)
        self.close = weakref.finalize(self, _release, frame)
        self.close.atexit = False


def _release(frame: Any) -> None:
    with suppress(Exception):  # the session may have stopped
        frame.unpersist()


@contextmanager
def explained(subject: str = "Spark stopped") -> Iterator[None]:
    """Tells Spark's failures in a sentence, without the stack of Java."""
    try:
        yield
    except Exception as error:
        if not (isinstance(error, PySparkException) or type(error).__name__ == "Py4JJavaError"):
            raise
        lines = [line.strip() for line in str(error).splitlines() if line.strip()]
        causes = [line for line in lines if "] " in line or "Error: " in line]
        causes += [line for line in lines if "Exception: " in line] or lines
        cause = causes[0].partition(" SQLSTATE")[0].rpartition("Exception: ")[2]
        raise FailedPassError(f"{subject}: {cause[:400]}") from None


def _mapped(frame: Any, task: Callable[[Iterator[Any]], Iterator[Any]], schema: Any) -> Any:
    with warnings.catch_warnings():  # no pandas is involved
        warnings.filterwarnings("ignore", ".*pandas", FutureWarning)
        return frame.mapInArrow(task, schema)


def _serialized(rows: Iterable[tuple[int, int, Any]]) -> Any:
    columns = zip(*((to, origin, pickle.dumps(item, 5)) for to, origin, item in rows), strict=True)
    return pa.record_batch(list(map(list, columns)), schema=_ARROW)


def _deserialized(batches: Iterator[Any]) -> Iterator[tuple[int, Any]]:
    for batch in batches:
        for destination, data in zip(batch["destination"].to_pylist(), batch["data"], strict=True):
            yield destination, pickle.loads(data.as_buffer())


def _whole(batches: Iterator[Any]) -> Iterator[Chunk]:
    for _, pieces in groupby(_deserialized(batches), itemgetter(0)):
        yield concatenate([piece for _, piece in pieces])


def _any_cut(most_rows: int, batches: Iterator[Any]) -> Iterator[Chunk]:
    for batch in in_batches(((length(c), c) for _, c in _deserialized(batches)), most_rows):
        yield concatenate([piece for _, piece in batch])


def _task(
    decode: Callable[[Iterator[Any]], Iterator[Chunk]], work: Work, batches: Iterator[Any]
) -> Iterator[Any]:
    context, total = TaskContext.get(), None
    origin = (context.partitionId() if context else 0) << 32
    try:
        for at, chunk in enumerate(decode(batches)):
            kept, summary = work(chunk)
            total = merged(total, summary)
            if kept:
                yield _serialized((to, origin + at, rows) for to, rows in kept.items())
    except InputError as error:
        total = _Refusal(str(error))
    yield _serialized([(_SUMMARY, origin, total)])


def _added(summaries: Iterable[Any]) -> Any:
    total = None
    for summary in summaries:
        if isinstance(summary, _Refusal):
            return summary
        total = merged(total, summary)
    return total


def _add_summaries(batches: Iterator[Any]) -> Iterator[Any]:
    yield _serialized([(_SUMMARY, 0, _added(summary for _, summary in _deserialized(batches)))])


def _tables(
    source: Any, to_table: Callable[[Chunk], pl.DataFrame], schema: Any, batches: Iterator[Any]
) -> Iterator[Any]:
    for chunk in source(batches):
        yield from to_table(chunk).to_arrow().rename_columns(schema.names).cast(schema).to_batches()


class Spark:
    workers = 2
    """The step in which the number of partitions grows. Spark chooses the real workers."""

    def __init__(self, session: Any, partition_rows: int, partition_bytes: int = 0) -> None:
        self._session = session
        self.partition_rows, self.partition_bytes = partition_rows, partition_bytes
        self._stores: weakref.WeakSet[_Store] = weakref.WeakSet()
        self._require_session()

    def close(self) -> None:
        for store in list(self._stores):
            store.close()

    def _require_session(self) -> None:
        """Raises if the session has stopped, as it may before a report is asked for more."""
        context = vars(self._session).get("_sc")  # only Spark Connect tells it in public
        if context._jsc is None if context else self._session.is_stopped:
            raise FailedPassError(
                "Spark's session has stopped. Show or pickle a report before stopping it."
            )

    def run(self, source: Source, rows: int | None, work: Work, keeps: bool) -> tuple[Any, Any]:
        self._require_session()
        task = partial(_task, source.decode, work)
        # Spark would answer an equal plan from an earlier report's cache, even if files are new.
        vars(task)["run"] = uuid.uuid4()
        frame, store = _mapped(source.frame, task, _SCHEMA), None
        if keeps:
            self._stores.add(store := _Store(frame))
            frame = store.frame
        summaries = frame.where(sql.col("destination") == _SUMMARY)
        if (rows or 0) > _MOST_SUMMARIES * self.partition_rows:
            gathered = summaries.repartition(_MOST_SUMMARIES, "origin")
            summaries = _mapped(gathered.sortWithinPartitions("origin"), _add_summaries, _SCHEMA)
        with explained():
            found = sorted(summaries.collect(), key=itemgetter(1))
        total = _added(pickle.loads(row[2]) for row in found)
        if isinstance(total, _Refusal):
            raise InputError(total.message)
        return store, total

    def read(
        self, stores: Sequence[_Store], sizes: dict[int, int], whole: bool, unused: Collection[str]
    ) -> Source:
        self._require_session()
        frame = reduce(lambda a, b: a.union(b), [store.frame for store in stores])
        frame = frame.where(sql.expr(f"destination IN ({', '.join(map(str, sizes))})"))
        if not whole:
            return Source(frame, partial(_any_cut, self.partition_rows), stores)
        tasks = min(len(sizes), -(-2 * sum(sizes.values()) // self.partition_rows))
        shuffled = frame.repartition(tasks, "destination")
        return Source(shuffled.sortWithinPartitions("destination", "origin"), _whole, stores)

    def source_of(self, chunk: Chunk) -> Source:
        self._require_session()
        table = pa.Table.from_batches([_serialized([(0, 0, chunk)])])
        return Source(self._session.createDataFrame(table), _whole)

    def frame(
        self, source: Source, to_table: Callable[[Chunk], pl.DataFrame], like: pl.DataFrame
    ) -> Any:
        signed = like.with_columns(pl.selectors.unsigned_integer().cast(pl.Int64))
        schema = signed.to_arrow().rename_columns([f"c{at}" for at in range(like.width)]).schema
        plain = [pa.string() if pa.types.is_large_string(kind) else kind for kind in schema.types]
        schema = pa.schema(zip(schema.names, plain, strict=True))
        tables = partial(_tables, source.decode, to_table, schema)
        return _mapped(source.frame, tables, from_arrow_schema(schema)).toDF(*like.columns)

    def stacked(self, frames: Sequence[Any], sorted_by: Sequence[str] = ()) -> Any:
        """The frames one below the other, unsorted, since sorting would run the job twice."""
        return reduce(lambda a, b: a.unionByName(b, allowMissingColumns=True), frames)


def column(name: str) -> Any:
    """`col`, which would take a dot for the field of a struct."""
    return sql.col("`" + name.replace("`", "``") + "`")
