"""Sums of lists of any length: all rows of a slice, or the rows of a skewed group in it."""

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np

from rankgauge._types import Array
from rankgauge.columns.roles import widened
from rankgauge.columns.rows import Rows, Scores
from rankgauge.dataflow.chunks import Chunk, Most, concatenate, cut, length, only
from rankgauge.dataflow.datasets import Dataset
from rankgauge.dataflow.ranges import LIST, SCORE, Ranges, is_tie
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
    score_name,
    weights_in,
)
from rankgauge.engines.weights import rescaled, top_exponent
from rankgauge.kernels.jit import read_only
from rankgauge.metrics.bins import highest_threshold
from rankgauge.metrics.pair import AUC, CHANCE_AUC
from rankgauge.metrics.sums import Block, Classes, ScoreRange, surround

BY_LABEL = -2
"""The number that stands for the model which knows the labels."""
_AUC = {0: AUC.bind({})}


@dataclass(frozen=True)
class Listing:
    """Cuts a chunk into its lists. That of skewed group g in slice s is s * skewed + g."""

    layout: Layout
    skewed: int = 0
    tops: Mapping[int, int] = field(default_factory=dict)
    """Each list's exponent. If given, weights come with their decay, in units of 2 to its power."""

    def __call__(self, chunk: Chunk) -> Iterator[tuple[int, Chunk]]:
        for slice_, of_slice in self.layout.lists(chunk):
            by_group = cut(of_slice, of_slice[SKEWED]) if self.skewed else {0: of_slice}
            for group, rows in by_group.items():
                list_ = slice_ * (self.skewed or 1) + group
                if self.tops:
                    rows = rows | {WEIGHT: rescaled(*weights_in(rows), self.tops[list_])}
                    rows.pop(AGE, None)
                yield list_, rows


def _scores_of(layout: Layout, model: int, bins: int | None, chunk: Chunk) -> Array:
    scores = widened(chunk[LABEL]) if model == BY_LABEL else layout.scores(chunk, model).order
    return highest_threshold(scores, bins) if bins else scores


def _listed(
    listing: Listing, scores: Callable[[Chunk], Array], carried: Sequence[str], chunk: Chunk
) -> Chunk:
    """Each row once for each list that it is in."""
    names = [LABEL, WEIGHT, *carried]
    narrow = only(chunk, [*names, AGE, SKEWED, *listing.layout.views]) | {SCORE: scores(chunk)}
    kind = np.min_scalar_type(listing.layout.list_count * (listing.skewed or 1))
    parts = [
        only(rows, [*names, SCORE]) | {LIST: np.full(length(rows), list_, kind)}
        for list_, rows in listing(narrow)
    ]
    return concatenate(parts)


def block_of(chunk: Chunk, scores: Array) -> Block:
    rows = labelled(chunk, [])
    return Block(rows.any_labels, read_only(scores), rows.weights, rows.extras)


def binary_block(chunk: Chunk) -> Block:
    """The rows of a range of scores, with labels that only tell positives from negatives."""
    rows = labelled(chunk, [])
    return Block(rows.positive, read_only(chunk[SCORE]), rows.weights)


def class_totals(chunk: Chunk) -> Array:
    """The rows and positive rows, and the weights of the negatives and of the positives."""
    positive = chunk[LABEL] > 0
    rows, positives = len(positive), np.count_nonzero(positive)
    if WEIGHT not in chunk:
        return np.array([rows, positives, rows - positives, positives], float)
    weights = chunk[WEIGHT]
    return np.array([rows, positives, weights[~positive].sum(), weights[positive].sum()])


def scored(chunk: Chunk, floor: float | None) -> Rows:
    return labelled(chunk, [Scores(read_only(chunk[SCORE]), floor=floor)])


def as_one_group(chunk: Chunk, depth: int = 0, floor: float | None = None) -> ModelSums:
    (make,) = arrange(scored(chunk, floor), depth)
    return make().sums_of(0)


def _range_auc(_: int, place: int, chunk: Chunk) -> tuple[Array, float]:
    if is_tie(place):
        return class_totals(chunk), 0.0
    return class_totals(chunk), over_ranges_of(binary_block(chunk), _AUC)[0][0].outcome().value


class Lists:
    """The rows of all lists, and answers about them. Each takes some passes, and is kept."""

    def __init__(
        self, rows: Dataset, count: int, sample: Chunk, listing: Listing, carried: Sequence[str]
    ) -> None:
        """Takes in `carried` the columns, besides labels and weights, that go with the scores."""
        self.rows, self._count, self._sample, self._carried = rows, count, sample, carried
        self._plain = listing
        self._ranges: dict[tuple[int, int | None], Ranges] = {}
        self._score_ranges: dict[tuple[int, int | None], dict[int, dict[int, ScoreRange]]] = {}
        self._graded: dict[int, dict[int, Array]] = {}

    @cached_property
    def listing(self) -> Listing:
        plain = self._plain
        if top_exponent(*weights_in(self._sample)) is None:
            return plain
        tops = self.rows.fold(
            lambda chunk: {at: Most(top_exponent(*weights_in(c))) for at, c in plain(chunk)}
        )
        return replace(plain, tops={list_: top.value for list_, top in tops.items()})

    def fold(self, summarise: Callable[[Chunk], Any]) -> dict[int, Any]:
        listing = self.listing
        return dict(self.rows.fold(lambda chunk: {at: summarise(c) for at, c in listing(chunk)}))

    @cached_property
    def totals(self) -> dict[int, Array]:
        return self.fold(class_totals)

    def _of_model(self, model: int, bins: int | None) -> tuple[Dataset, int, Chunk]:
        scores = partial(_scores_of, self._plain.layout, model, bins)
        listed = partial(_listed, self.listing, scores, self._carried)
        others = {score_name(other) for other in range(self._plain.layout.models) if other != model}
        rows = self.rows.without(others).map(listed).narrowed(listed(self._sample))
        count = self._count * (1 + len(self._plain.layout.views))
        return rows, count, {SCORE: scores(self._sample), LABEL: self._sample[LABEL]}

    def ranges(self, model: int, bins: int | None = None) -> Ranges:
        if (model, bins) not in self._ranges:
            rows, count, sample = self._of_model(model, bins)
            self._ranges[model, bins] = Ranges(rows, count, SCORE, sample[SCORE])
        return self._ranges[model, bins]

    def score_ranges(self, model: int, bins: int | None = None) -> dict[int, dict[int, ScoreRange]]:
        """The ranges without their rows, by list and rising place."""

        def of_range(place: int, totals: Array, auc: float) -> ScoreRange:
            rows, _, negatives, positives = totals.tolist()
            own = Classes(negatives, positives)
            return ScoreRange(int(rows), own, known_auc=CHANCE_AUC if is_tie(place) else auc)

        if (model, bins) not in self._score_ranges:
            found = self._score_ranges[model, bins] = {
                list_: {place: of_range(place, *sums) for place, sums in by_place.items()}
                for list_, by_place in self.ranges(model, bins).fold(_range_auc).items()
            }
            for ranges in found.values():
                surround(list(ranges.values()))
        return self._score_ranges[model, bins]

    def auc(self, model: int, list_: int) -> float:
        totals = map(_AUC[0].compute, self.score_ranges(model)[list_].values())
        return _AUC[0].outcome(reduce(operator.add, totals)).value

    def graded_pairs(self, model: int) -> dict[int, Array]:
        """The concordant, discordant and tied weight."""
        if model not in self._graded:
            self._graded[model] = weigh_pairs(*self._of_model(model, None), self.ranges(model))
        return self._graded[model]
