"""Open a log that does not fit in memory, and join tables to it partition by partition."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from rankgauge.columns.series import column_to_series
from rankgauge.config.settings import Join, listed
from rankgauge.dataflow.chunks import Chunk, by_hash, length, only, take
from rankgauge.dataflow.datasets import Dataset, Shuffled, Stream, partitions_for
from rankgauge.dataflow.local import Local
from rankgauge.io.batches import ROW, numbered
from rankgauge.io.source import Source
from rankgauge.pipeline import joins
from rankgauge.pipeline.batched.log import BatchedLog, Reader, unmatched_name
from rankgauge.pipeline.id_text import IdText
from rankgauge.pipeline.loading import Counts, Reading
from rankgauge.pipeline.pipeline import LogFacts
from rankgauge.runtime.errors import InputError

_PLACE = "\0part"
_ROWS_PER_TABLE = 1 << 48


def open_spilled(reading: Reading, backend: Local, with_rows: bool) -> tuple[BatchedLog, list[str]]:
    """The log, and its batches' columns."""

    def dataset(source: Source, names: list[str], at: int) -> Dataset:
        def loaders() -> Iterator[Any]:
            return numbered(
                source.batches(names, backend.partition_rows), with_rows, at * _ROWS_PER_TABLE
            )

        return Dataset(backend, (Stream(loaders, source.rows),))

    for source in (reading.log, *(table.source for table in reading.tables)):
        source.look_further()  # which may find more text
    log, stored = reading.log, list(reading.own_columns)
    batches, rows = dataset(log, stored, 0), log.rows
    reader = Reader(reading.settings, reading.stages, frozenset(log.as_text), early=reading.early)
    added = 0
    for at, table in enumerate(reading.tables, 1):
        join, other, keys = table.join, table.source, listed(table.join.on)
        count = partitions_for(backend, max(rows, other.rows))
        left, in_log = batches.shuffle(partial(_by_keys, keys, reader.as_text, count))
        with joins.blaming(table.title):
            work = partial(_by_keys, keys, other.as_text, count)
            right, in_table = dataset(other, table.columns, at).shuffle(work)
        joiner = _Joiner(
            replace(reader, known=LogFacts(id_texts=in_log)),
            replace(reader, as_text=frozenset(other.as_text), known=LogFacts(id_texts=in_table)),
            join,
            table.title,
            left,
            right,
        )
        shuffled, (matches, unfilled, as_text) = joiner.run()
        if not matches:
            raise joins.without_any_match(table.title, keys, *joiner.first_keys())
        reading.refuse_unfilled(table.title, set(unfilled))
        reader = replace(
            reader, as_text=frozenset(as_text), joins=[*reader.joins, (join, table.title)]
        )
        stored += [join.prefix + name for name in table.columns if name not in keys]
        batches, rows, added = shuffled.pieces(), shuffled.rows, added + shuffled.rows - left.rows
    return BatchedLog(
        batches, rows, reader, Counts(added_by_joins=added), files=reading.files
    ), stored


def _by_keys(
    keys: list[str], as_text: Collection[str], count: int, batch: Chunk
) -> tuple[dict[int, Chunk], dict[str, IdText]]:
    """Partitions rows so that keys meet if they could match, in any type or spelling."""
    hashed: Chunk = {}
    for key in keys:
        if (values := batch[key]).dtype in (pl.Categorical, pl.Enum, pl.Date):
            values = values.cast(pl.String)
        if values.dtype == pl.String or values.dtype.is_integer():
            numbers = hashed[f"{key}\0"] = values.cast(pl.Float64, strict=False)
            values = values.zip_with(numbers.is_null(), values.clear(len(values))).cast(pl.String)
        hashed[key] = values
    rows = by_hash(hashed | {_PLACE: np.arange(length(batch))}, list(hashed), count)
    texts = {key: IdText.of(batch[key]) for key in keys if key in as_text}
    return {to: take(batch, own[_PLACE]) for to, own in rows.items()}, texts


class _Joiner:
    """A join of two shuffled tables.

    The joined table's keys are distinct, so its partitions are even. The log's go through in
    pieces.
    """

    def __init__(
        self, log: Reader, other: Reader, join: Join, title: str, left: Shuffled, right: Shuffled
    ) -> None:
        self._log, self._other, self._join, self._title = log, other, join, title
        self._left, self._right, self._keys = left, right, listed(join.on)
        if not left.rows or not right.rows:
            raise InputError(f"There are no rows {f'in {title}' if left.rows else 'to evaluate'}.")
        self._examples = [take(next(_chunks(side.pieces())), slice(1)) for side in (left, right)]

    def first_keys(self) -> list[Any]:
        return [tuple(example[key][0] for key in self._keys) for example in self._examples]

    def run(self) -> tuple[Shuffled, Any]:
        backend = self._left.backend
        return Dataset(backend, (Stream(self._jobs, None),)).shuffle(lambda job: job["work"]())

    def _jobs(self) -> Iterator[Any]:
        no_left, no_right = (take(example, slice(0)) for example in self._examples)
        for partition in sorted(self._left.sizes.keys() | self._right.sizes.keys()):
            rest = right = next(_chunks(self._right.only([partition]).partitions()), no_right)
            for left in _chunks(self._left.only([partition]).pieces()):
                yield partial(self._job, left, right, "left")
                if self._join.how == "full":
                    rest = take(
                        rest,
                        joins.unmatched_rows(*self._tables(left, rest), self._keys, self._title),
                    )
            if length(right) and partition not in self._left.sizes:
                yield partial(self._job, no_left, right, "left")  # its keys may repeat
            if self._join.how == "full" and length(rest):
                yield partial(self._job, no_left, rest, "full")

    def _tables(self, left: Chunk, right: Chunk) -> tuple[Any, Any]:
        return self._log.table(left, {}), self._other.table(
            only(right, [n for n in right if n != ROW]), {}
        )

    def _job(self, left: Chunk, right: Chunk, how: Any) -> Chunk:
        return {"rows": range(length(left) or 1), "work": partial(self._joined, left, right, how)}

    def _joined(self, left: Chunk, right: Chunk, how: Any) -> tuple[dict[int, Chunk], Any]:
        done = joins.join_table(*self._tables(left, right), self._join, self._title, how)
        rows = {name: column_to_series(column) for name, column in done.table.stored.items()}
        rows[unmatched_name(self._title)] = pl.Series(done.unmatched)
        if how == "full" and ROW in right:
            rows[ROW] = right[ROW]
        found = (
            int(done.has_matches),
            dict.fromkeys(done.unfilled),
            dict.fromkeys(done.table.as_text),
        )
        return {0: rows}, found


def _chunks(dataset: Dataset) -> Iterator[Chunk]:
    return (load() for stream in dataset.streams for load in stream.source())
