"""One objective's checked rows: whole groups in partitions, and skewed groups apart."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np

from rankgauge.dataflow.chunks import Chunk, concatenate, copied, length, merged
from rankgauge.dataflow.datasets import Change, Dataset, Shuffled, sample_size
from rankgauge.dataflow.skew import SKEWED, split_off_skewed
from rankgauge.engines.memory import custom_weights
from rankgauge.engines.memory.arranged import Arranged, arrange
from rankgauge.engines.partitioned.layout import EXTRA, Layout
from rankgauge.engines.partitioned.lists import Listing, Lists
from rankgauge.engines.partitioned.skewed import SkewedGroups
from rankgauge.metrics.sums import GroupWithoutWeight

type GroupWork = Callable[[int, Any, Chunk], tuple[dict[int, Chunk], Any]]
"""Work on a list, some of its groups (`Arranged` or `SkewedGroups`) and their example rows."""


@dataclass
class PartitionedRows:
    layout: Layout
    count: int
    sample: Chunk
    pieces: Dataset
    """All rows."""
    whole_groups: Dataset
    fragments: Shuffled
    """The rows of the skewed groups."""
    examples: Chunk | None = None
    """One row of each skewed group."""
    changes: tuple[Change, ...] = ()
    shared_work: GroupWork | None = None
    """Work on list 0 that goes with the next look, to save a pass. It keeps nothing under 0."""
    shared_result: tuple[Shuffled, Any] | None = None
    _answers: dict[Any, Any] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, shuffled: Shuffled, layout: Layout, sample: Chunk) -> "PartitionedRows":
        """Takes rows that are shuffled by group, if there are groups."""
        backend = shuffled.backend
        rows = cls(
            layout, shuffled.rows, sample, shuffled.pieces(), Dataset(backend), shuffled.only([])
        )
        if not layout.ids:
            return rows
        rows.whole_groups, rows.fragments, examples = split_off_skewed(
            shuffled, layout.ids, partial(_Examples.of, layout)
        )
        rows.examples = examples and examples.rows
        return rows

    def changed(self, change: Change) -> "PartitionedRows":
        """The same rows with other labels or scores."""
        return PartitionedRows(
            self.layout,
            self.count,
            change(self.sample),
            self.pieces.map(change),
            self.whole_groups.map(change),
            self.fragments,
            self.examples and change(self.examples),
            (*self.changes, change),
        )

    @cached_property
    def lists(self) -> Lists:
        """The lists of all rows, whatever their groups."""
        return Lists(self.pieces, self.count, self.sample, Listing(self.layout), self.layout.units)

    @cached_property
    def skewed_rows(self) -> Dataset:
        return reduce(Dataset.map, self.changes, self.fragments.pieces())

    @cached_property
    def _skewed_lists(self) -> Lists:
        assert self.examples is not None
        count = self.fragments.rows
        size = sample_size(self.pieces.backend, count * (1 + len(self.layout.views)))
        sample = self.skewed_rows.sample(size)
        extras = [name for name in sample if name.startswith(EXTRA)]
        listing = Listing(self.layout, length(self.examples))
        return Lists(self.skewed_rows, count, sample, listing, [*extras, *self.layout.views])

    def skewed_groups(self, depth: int) -> Iterator[tuple[int, SkewedGroups, Chunk]]:
        """Yields each slice's skewed groups. Without groups, all of its rows are one."""
        if not self.layout.ids:
            yield 0, SkewedGroups(self.lists, [0], depth, self._answers), self.sample
        if (examples := self.examples) is None:
            return
        by_slice: dict[int, list[int]] = {}
        for key in sorted(self._skewed_lists.totals):
            by_slice.setdefault(key // length(examples), []).append(key)
        for slice_, keys in by_slice.items():
            skewed = SkewedGroups(self._skewed_lists, keys, depth, self._answers)
            own = np.array(keys) % length(examples)
            skewed.example_rows = skewed.clusters = own
            if "group_weights" in examples:
                skewed.custom_weights = examples["group_weights"][own]
            yield slice_, skewed, examples

    def over_groups(
        self, work: GroupWork, depth: int, keeps: bool, slices: bool = True
    ) -> tuple[Shuffled, Any]:
        """Runs work on every group of every list, or of list 0 alone."""
        if shared_work := self.shared_work:
            self.shared_work = None
            both = partial(_both, work, shared_work)
            shuffled, (found, of_shared) = self.over_groups(both, depth, True, slices)
            self.shared_result = shuffled, of_shared
            return shuffled.only([0]), found
        on_partition = partial(_over_partition, self.layout, work, depth, slices)
        shuffled, found = self.whole_groups.shuffle(on_partition, keeps)
        lists = (entry for entry in self.skewed_groups(depth) if slices or not entry[0])
        kept, of_skewed = _gathered(self.layout, work, lists)
        for destination, chunk in kept.items():
            shuffled += Dataset.of(shuffled.backend, chunk).shuffle(partial(_to, destination))[0]
        return shuffled, merged(found, of_skewed)


def _both(
    work: GroupWork, shared_work: GroupWork, list_: int, groups: Any, rows: Chunk
) -> tuple[dict[int, Chunk], Any]:
    kept, found = work(list_, groups, rows)
    also_kept, of_shared = ({}, None) if list_ else shared_work(list_, groups, rows)
    return kept | also_kept, (found, of_shared)


def _to(destination: int, chunk: Chunk) -> tuple[dict[int, Chunk], None]:
    return {destination: chunk}, None


def arranged_groups(
    layout: Layout, depth: int, chunk: Chunk, check: bool = False
) -> Iterator[Arranged]:
    """Yields the chunk's arranged groups, whose clusters are the rows that hold their units."""
    rows = layout.checked_rows(chunk) if check else layout.rows(chunk)
    for make in arrange(rows, depth, track_rows=True):
        groups = make()
        groups.clusters = groups.example_rows
        yield groups


def _over_partition(
    layout: Layout, work: GroupWork, depth: int, slices: bool, chunk: Chunk
) -> tuple[dict[int, Chunk], Any]:
    to_place = layout.rows(chunk) if slices and depth and layout.views else None
    arranged = (
        (list_, groups, rows)
        for list_, rows in (layout.lists(chunk, to_place) if slices else [(0, chunk)])
        for groups in arranged_groups(layout, depth, rows, check=not list_)
    )
    return _gathered(layout, work, arranged)


def _gathered(
    layout: Layout, work: GroupWork, arranged: Iterator[tuple[int, Any, Chunk]]
) -> tuple[dict[int, Chunk], Any]:
    kept: dict[int, list[Chunk]] = {}
    total = None
    for list_, groups, rows in arranged:
        try:
            own, summary = work(list_, groups, rows)
        except GroupWithoutWeight as error:
            raise custom_weights.lacking(layout.rows(rows), error.args[0]) from None
        for destination, chunk in own.items():
            kept.setdefault(destination, []).append(chunk)
        total = merged(total, summary)
    return {destination: concatenate(chunks) for destination, chunks in kept.items()}, total


@dataclass(frozen=True)
class _Examples:
    """A summary: one row of each skewed group, which its other rows agree with where they must."""

    layout: Layout
    rows: Chunk

    @classmethod
    def of(cls, layout: Layout, chunk: Chunk) -> "_Examples":
        if layout.check_units or "group_weights" in chunk:
            for _ in arranged_groups(layout, 0, chunk, check=True):
                pass
        order = np.arange(length(chunk))
        if "group_weights" in chunk:  # a weight that is missing anywhere is missing
            order = np.argsort(~np.isnan(chunk["group_weights"]), kind="stable")
        firsts = np.unique(chunk[SKEWED][order], return_index=True)[1]
        return cls(layout, copied(chunk, order[firsts]))

    def __add__(self, other: "_Examples") -> "_Examples":
        return self.of(self.layout, concatenate([self.rows, other.rows]))
