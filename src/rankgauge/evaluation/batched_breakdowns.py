"""The slices of a log that comes in batches, numbered alike in all of them."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from rankgauge._types import Array, Slice
from rankgauge.columns.distinct import number_rows
from rankgauge.columns.series import column_to_series
from rankgauge.dataflow.chunks import Chunk, concatenate, numbered, take
from rankgauge.pipeline.batched.log import BatchedLog
from rankgauge.pipeline.breakdowns import break_down, require_few_slices
from rankgauge.pipeline.pipeline import Pipeline
from rankgauge.pipeline.table import Table
from rankgauge.runtime.errors import InputError


@dataclass(frozen=True)
class BatchedBreakdown:
    """One breakdown of a large log."""

    examples: Chunk
    """A row of each slice."""
    lists: Array
    """The number of each example's slice, which is its list in the partitioned engine."""
    slices: dict[int, Slice]
    """The slices by number, in the order of their values."""

    def lists_of(self, table: Table) -> Array:
        own, of_rows = _distinct(texts := list(self.examples), table)
        codes, firsts = numbered(concatenate([self.examples, own]), texts)
        of_codes = np.zeros(len(firsts), self.lists.dtype)
        of_codes[codes[: len(self.lists)]] = self.lists
        if not (found := of_codes[codes[len(self.lists) :]]).all():
            raise InputError("The source changed while it was read. Run again once it is whole.")
        return found[of_rows]


def _distinct(texts: list[str], table: Table) -> tuple[Chunk, Array]:
    """The distinct rows of these columns, and each row's index among them."""
    columns = [table.column(text) for text in texts]
    codes, firsts = number_rows(columns)
    require_few_slices(texts, len(firsts))
    examples = (column_to_series(column.subset(firsts.astype(np.intp))) for column in columns)
    return dict(zip(texts, examples, strict=True)), codes


@dataclass(frozen=True)
class _Slices:
    """A summary: the distinct rows, and the text columns among them with their sources."""

    rows: Chunk
    as_text: dict[str, str]

    def __add__(self, other: "_Slices") -> "_Slices":
        both = concatenate([self.rows, other.rows])
        firsts = numbered(both, list(both))[1]
        require_few_slices(list(both), len(firsts))
        return _Slices(take(both, firsts), self.as_text)


def _slices_in(breakdowns: list[list[str]], pipeline: Pipeline) -> tuple[_Slices, ...]:
    table = pipeline.loaded.filtered
    return tuple(
        _Slices(
            _distinct(texts, table)[0],
            {text: table.resolve_alias(text) for text in texts if table.is_text(text)},
        )
        for texts in breakdowns
    )


def breakdowns_of(log: BatchedLog, breakdowns: list[list[str]]) -> list[BatchedBreakdown]:
    batched, first = [], 1
    for found in log.fold(partial(_slices_in, breakdowns)) if breakdowns else ():
        types = {text: log.reader.known.types[source] for text, source in found.as_text.items()}
        table = replace(
            log.reader.table(found.rows, {}), as_text=set(types), types=types, id_texts=None
        )
        breakdown = break_down(table, list(found.rows))
        slices = {first + code: slice_ for code, slice_ in breakdown.slices.items()}
        batched.append(BatchedBreakdown(found.rows, breakdown.codes + np.uint32(first), slices))
        first += len(slices)
    return batched
