"""One objective's rows, in memory or in partitions, for the passes of a diagnosis."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Protocol

import numpy as np

from rankgauge.columns.convert import Column
from rankgauge.columns.rows import Rows, Scores
from rankgauge.columns.series import column_to_series
from rankgauge.dataflow.chunks import Chunk, merged, only, take
from rankgauge.dataflow.datasets import Dataset, Shuffled, Stream
from rankgauge.dataflow.local import Local
from rankgauge.engines.memory.arranged import Arranged, arrange
from rankgauge.engines.partitioned.layout import AGE, LABEL, WEIGHT, Layout
from rankgauge.engines.partitioned.rows import PartitionedRows, arranged_groups
from rankgauge.engines.weights import top_exponent
from rankgauge.kernels.jit import read_only
from rankgauge.runtime.threads import in_threads, thread_count

SHOWN_AT = "shown at"

type OfGroups = Callable[[Any, Chunk], tuple[dict[int, Chunk], Any]]
"""Work on whole groups (`Arranged` or `SkewedGroups`), which also gets each one's unit."""
type OfRows = Callable[[Arranged], Any]
"""Work on rows whose groups may be incomplete."""


@dataclass(frozen=True)
class Extent:
    ends: Sequence[tuple[Any, Any]]
    """Each model's lowest and highest score."""
    top: int | None
    """The exponent of the heaviest row's weight; None if rows are not weighted."""


class Inspected(Protocol):
    binary: bool
    grouped: bool
    row_count: int
    as_given: list[bool]
    """For each model, whether its scores are the given values, rather than only their order."""
    has_matrices: bool
    positions: Dataset | None
    """Each row's position, label and weight; None if there is no click rate by position."""

    @property
    def extent(self) -> Extent: ...

    def summarise(self, of_groups: OfGroups, of_rows: OfRows) -> tuple[Shuffled, Any, Any]:
        """Runs both in one pass. Gives the tables of `of_groups`, and the summaries of both."""


class InMemory:
    """A copy of a log's rows in memory, since the caller may change the log in the meantime.

    The grouped metrics have made such a copy anyway, so keeping it takes no work.
    """

    def __init__(
        self, rows: Rows, arranged: Sequence[Arranged], intervals: bool, shown_at: Column | None
    ) -> None:
        self.binary, self.grouped = rows.labels is None, rows.keys is not None
        self.row_count, self.as_given = len(rows), [model.as_given for model in rows.models]
        self.has_matrices = rows.models[0].order.ndim > 1
        self._arranged, self._rows, self._intervals = arranged, None, intervals
        if not arranged and not self.has_matrices and (self.binary or self.grouped):
            models = [Scores(model.order, floor=model.floor) for model in rows.models]
            bare = replace(rows, models=models, group_weights=None, extras={})
            self._rows = replace(bare, id_columns=(), kept=None).with_arrays(
                lambda a: read_only(a.copy())
            )
        self.positions: Dataset | None = None
        if shown_at is not None and self.binary and not self.has_matrices:
            kept = np.arange(len(rows)) if rows.kept is None else rows.kept
            own = {LABEL: rows.positive, WEIGHT: rows.weights, AGE: rows.ages}
            chunk: Chunk = {name: c.copy() for name, c in own.items() if c is not None}
            self.positions = Dataset.of(
                Local(), chunk | {SHOWN_AT: column_to_series(shown_at.subset(kept))}
            )

    @cached_property
    def _parts(self) -> Sequence[Arranged]:
        if (rows := self._rows) is None:
            return self._arranged
        if not self.grouped:
            rows = replace(rows, list_length=len(rows), clusters=None)
        clusters = rows.clusters if self._intervals and rows.clusters is not rows.keys else None
        self._rows = None
        return in_threads(lambda make: make(), arrange(rows, clusters=clusters))

    @cached_property
    def extent(self) -> Extent:
        def of_part(part: Arranged) -> tuple[Any, int | None]:
            top = top_exponent(part.groups.weights, part.groups.ages)
            return [(scores.min(), scores.max()) for scores in part.scores], top

        ends, tops = zip(*in_threads(of_part, self._parts), strict=True)
        by_model = map(np.array, zip(*ends, strict=True))
        return Extent(
            [(e.min(), e.max()) for e in by_model], None if tops[0] is None else max(tops)
        )

    def summarise(self, of_groups: OfGroups, of_rows: OfRows) -> tuple[Shuffled, Any, Any]:
        def loaded(at: int, part: Arranged) -> Chunk:
            units = (
                np.arange(len(part.rows)) + (at << 32) if part.clusters is None else part.clusters
            )
            return {"units": units, "part": part.without_cache()}

        def work(chunk: Chunk) -> tuple[dict[int, Chunk], Any]:
            kept, summary = of_groups(chunk["part"], only(chunk, ["units"]))
            return kept, (summary, of_rows(chunk["part"]))

        loaders = [partial(loaded, *entry) for entry in enumerate(self._parts)]
        parts = Dataset(Local(workers=thread_count()), (Stream(lambda: loaders, None),))
        shuffled, (groups, rows) = parts.shuffle(work)
        return shuffled, groups, rows


@dataclass
class InPartitions:
    rows: PartitionedRows
    binary: bool
    extent: Extent

    def __post_init__(self) -> None:
        layout, sample = self.rows.layout, self.rows.sample
        self.grouped, self.row_count = bool(layout.ids), self.rows.count
        self.as_given = [model not in layout.unranked for model in range(layout.models)]
        self.has_matrices = layout.scores(sample, 0).order.ndim > 1
        is_known = SHOWN_AT in sample and self.binary and not self.has_matrices
        self.positions = self.rows.pieces if is_known else None

    def share_pass(self, of_groups: OfGroups, of_rows: OfRows) -> None:
        """Has the grouped metrics' pass, if there will be one, do most of `summarise`."""
        self.rows.shared_work = partial(_summarise_groups, self.rows.layout, of_groups, of_rows)

    def summarise(self, of_groups: OfGroups, of_rows: OfRows) -> tuple[Shuffled, Any, Any]:
        layout, self.rows.shared_work = self.rows.layout, None
        work = partial(_summarise_groups, layout, of_groups, of_rows)
        shuffled, (groups, rows) = self.rows.shared_result or self.rows.over_groups(
            work, 0, True, slices=False
        )
        cut = self.rows.skewed_rows if self.grouped else self.rows.pieces
        return shuffled, groups, merged(rows, cut.fold(partial(_of_fragments, layout, of_rows)))


def _summarise_groups(
    layout: Layout, of_groups: OfGroups, of_rows: OfRows, _: int, part: Any, chunk: Chunk
) -> tuple[dict[int, Chunk], Any]:
    kept, summary = of_groups(
        part, take(only(chunk, layout.units or layout.ids), part.example_rows)
    )
    return kept, (summary, of_rows(part) if isinstance(part, Arranged) else None)


def _of_fragments(layout: Layout, of_rows: OfRows, chunk: Chunk) -> Any:
    bare = {name: column for name, column in chunk.items() if name != "group_weights"}
    (whole,) = arranged_groups(replace(layout, ids=()), 0, bare)
    return of_rows(whole)
