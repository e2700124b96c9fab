"""Sums of lists of any length: all rows of a slice, or the rows of a giant group in it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from rankgauge._types import Array
from rankgauge.columns.roles import widened
from rankgauge.columns.rows import Rows, Scores
from rankgauge.dataflow.chunks import Chunk, Most, concatenate, cut, length, only
from rankgauge.dataflow.datasets import Dataset
from rankgauge.dataflow.skew import SKEWED
from rankgauge.engines.memory.arranged import arrange
from rankgauge.engines.memory.group_sums import ModelSums
from rankgauge.engines.memory.pooled import over_ranges_of
from rankgauge.engines.partitioned.graded import weigh_pairs
from rankgauge.engines.partitioned.layout import (
    AGE,
    LABEL,
    WEIGHT,
    Layout,
    labelled,
    top_exponent,
    weights_on_scale,
)
from rankgauge.engines.partitioned.ranges import LIST, SCORE, Ranges, is_tie
from rankgauge.kernels.jit import read_only
from rankgauge.metrics.bins import highest_threshold
from rankgauge.metrics.pair import AUC, CHANCE_AUC, PooledAuc, RangeAuc
from rankgauge.metrics.sums import Block

BY_LABEL = -2
"""In place of a model: the one that knows the labels."""


@dataclass(frozen=True)
class Listing:
    """Cuts a chunk into its lists. That of giant g in slice s is s * giants + g."""

    layout: Layout
    giants: int = 0
    tops: Mapping[int, int] = field(default_factory=dict)
    """By list. If given, the weights come with their decay, in units of 2 to this power."""

    def __call__(self, chunk: Chunk) -> Iterator[tuple[int, Chunk]]:
        for slice_, of_slice in self.layout.lists(chunk):
            by_giant = cut(of_slice, of_slice[SKEWED]) if self.giants else {0: of_slice}
            for giant, rows in by_giant.items():
                list_ = slice_ * (self.giants or 1) + giant
                if self.tops:
                    rows = rows | {WEIGHT: weights_on_scale(rows, self.tops[list_])}
                    rows.pop(AGE, None)
                yield list_, rows


def _scores_of(layout: Layout, model: int, thresholds: int | None, chunk: Chunk) -> Array:
    scores = widened(chunk[LABEL]) if model == BY_LABEL else layout.scores(chunk, model).order
    return highest_threshold(scores, thresholds) if thresholds else scores


def _listed(
    listing: Listing, scores: Callable[[Chunk], Array], carried: Sequence[str], chunk: Chunk
) -> Chunk:
    """Each row once for each list that it is in."""
    names = [LABEL, WEIGHT, *carried]
    narrow = only(chunk, [*names, AGE, SKEWED, *listing.layout.views]) | {SCORE: scores(chunk)}
    kind = np.min_scalar_type(listing.layout.list_count * (listing.giants or 1))
    return concatenate(
        [
            only(rows, [*names, SCORE]) | {LIST: np.full(length(rows), list_, kind)}
            for list_, rows in listing(narrow)
        ]
    )


def block_of(chunk: Chunk, scores: Array) -> Block:
    rows = labelled(chunk, [])
    return Block(
        rows.positive if rows.labels is None else rows.labels, read_only(scores), rows.weights
    )


def class_totals(chunk: Chunk) -> Array:
    """The rows and positive rows, and the weights of the negatives and of the positives."""
    positive = chunk[LABEL] > 0
    rows, positives = len(positive), np.count_nonzero(positive)
    if WEIGHT not in chunk:
        return np.array([rows, positives, rows - positives, positives], float)
    return np.array(
        [rows, positives, chunk[WEIGHT][~positive].sum(), chunk[WEIGHT][positive].sum()]
    )


def scored(chunk: Chunk, floor: float | None) -> Rows:
    return labelled(chunk, [Scores(read_only(chunk[SCORE]), floor=floor)])


def as_one_group(chunk: Chunk, depth: int = 0, floor: float | None = None) -> ModelSums:
    (make,) = arrange(scored(chunk, floor), depth)
    return make().sums_of(0)


def _range_auc(_: int, place: int, chunk: Chunk) -> tuple[Array, float]:
    if is_tie(place):
        return class_totals(chunk), 0.0
    rows = replace(block_of(chunk, chunk[SCORE]), labels=labelled(chunk, []).positive)
    return class_totals(chunk), over_ranges_of(rows, {0: AUC.bind({})})[0].summary.outcome().value


class Lists:
    """Each answer takes some passes over the rows, and is kept."""

    def __init__(
        self, rows: Dataset, count: int, sample: Chunk, listing: Listing, carried: Sequence[str]
    ) -> None:
        """`carried` are the columns, besides labels and weights, that go with the scores."""
        self.rows, self._count, self._sample, self._carried = rows, count, sample, carried
        self._plain = listing
        self._ranges: dict[tuple[int, int | None], Ranges] = {}
        self._aucs: dict[tuple[int, int | None], dict[int, PooledAuc]] = {}
        self._graded: dict[int, dict[int, Array]] = {}

    @cached_property
    def listing(self) -> Listing:
        plain = self._plain
        if top_exponent(self._sample) is None:
            return plain
        tops = self.rows.fold(lambda chunk: {at: Most(top_exponent(c)) for at, c in plain(chunk)})
        return replace(plain, tops={list_: top.value for list_, top in tops.items()})

    def fold(self, summarise: Callable[[Chunk], Any]) -> dict[int, Any]:
        listing = self.listing
        return dict(self.rows.fold(lambda chunk: {at: summarise(c) for at, c in listing(chunk)}))

    @cached_property
    def totals(self) -> dict[int, Array]:
        return self.fold(class_totals)

    def _of_model(self, model: int, thresholds: int | None) -> tuple[Dataset, int, Chunk]:
        scores = partial(_scores_of, self._plain.layout, model, thresholds)
        rows = self.rows.map(partial(_listed, self.listing, scores, self._carried))
        count = self._count * (1 + len(self._plain.layout.views))
        return rows, count, {SCORE: scores(self._sample), LABEL: self._sample[LABEL]}

    def ranges(self, model: int, thresholds: int | None = None) -> Ranges:
        if (model, thresholds) not in self._ranges:
            rows, count, sample = self._of_model(model, thresholds)
            self._ranges[model, thresholds] = Ranges(rows, count, SCORE, sample[SCORE])
        return self._ranges[model, thresholds]

    def aucs(self, model: int, thresholds: int | None = None) -> dict[int, PooledAuc]:
        def of_range(place: int, totals: Array, auc: float) -> RangeAuc:
            rows, _, negatives, positives = totals.tolist()
            return RangeAuc(
                place, CHANCE_AUC if is_tie(place) else auc, positives, negatives, int(rows)
            )

        if (model, thresholds) not in self._aucs:
            self._aucs[model, thresholds] = {
                list_: PooledAuc(tuple(of_range(place, *sums) for place, sums in by_place.items()))
                for list_, by_place in self.ranges(model, thresholds).fold(_range_auc).items()
            }
        return self._aucs[model, thresholds]

    def graded_pairs(self, model: int) -> dict[int, Array]:
        """The concordant, discordant and tied weight."""
        if model not in self._graded:
            self._graded[model] = weigh_pairs(*self._of_model(model, None), self.ranges(model))
        return self._graded[model]
