"""`GroupSums` of groups that are too large for one partition, from ranges of their scores."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from rankgauge._types import Array
from rankgauge.columns.roles import least_of
from rankgauge.dataflow.chunks import Chunk
from rankgauge.dataflow.ranges import SCORE, is_tie
from rankgauge.engines.memory.arranged import CONSTANT_MODEL
from rankgauge.engines.partitioned.layout import LABEL, WEIGHT, Layout, unscored_name
from rankgauge.engines.partitioned.lists import (
    BY_LABEL,
    Listing,
    Lists,
    as_one_group,
    block_of,
    class_totals,
    scored,
)
from rankgauge.kernels.ties import Ties
from rankgauge.metrics.sums import GradedSums, PairSums, RowTerm, WorthSums, gains_of


@dataclass(frozen=True)
class _Mean:
    """A summary in which equal values have exactly that mean."""

    value: float
    weight: float

    def __add__(self, other: "_Mean") -> "_Mean":
        weight = self.weight + other.weight
        return _Mean(self.value + (other.value - self.value) * (other.weight / weight), weight)


def _mean(layout: Layout, model: int, term: RowTerm, chunk: Chunk) -> _Mean:
    scores = layout.scores(chunk, model).order
    (mean,) = as_one_group(chunk | {SCORE: scores}).means(term)
    return _Mean(mean, chunk[WEIGHT].sum() if WEIGHT in chunk else len(scores))


def _as_one_tie(gain: RowTerm | None, chunk: Chunk) -> Array:
    """A row of `Ties`: the rows above, the rows, the positives and the gains."""
    rows, positives = class_totals(chunk)[:2]
    gains = gains_of(block_of(chunk, chunk.get(SCORE, np.zeros(int(rows)))), gain)
    return np.array([[0, rows, positives, gains[chunk[LABEL] > 0].sum()]])


def _top_ties(
    gain: RowTerm | None,
    depth: int,
    unranked: bool,
    listing: Listing | None,
    list_: int,
    place: int,
    chunk: Chunk,
) -> tuple[int, dict[int, Array]] | None:
    """The range's number of rows, and its ties by list.

    With `listing`, a slice's ties come from the whole skewed group's rows, among which they rank.
    """
    floor = least_of(chunk[SCORE]) if unranked else None

    def ties(rows: Chunk) -> Array:
        if is_tie(place):
            return _as_one_tie(gain, rows) * int(rows[SCORE][0] != floor)
        return np.column_stack(as_one_group(rows, depth, floor).ties(gain)[1:])

    if listing is None:
        return len(chunk[LABEL]), {list_: ties(chunk)}
    if list_ >= listing.skewed:
        return None
    slices = listing.layout.lists(chunk, None if is_tie(place) else scored(chunk, floor))
    return len(chunk[LABEL]), {at * listing.skewed + list_: ties(rows) for at, rows in slices}


def _unranked_rows(model: int, chunk: Chunk) -> Array:
    return np.bincount(chunk[LABEL][chunk[unscored_name(model)]] > 0, minlength=2)


def _worth_sums(worth: RowTerm, _: int, place: int, chunk: Chunk) -> Array:
    sums = as_one_group(chunk).worth_sums(worth)
    return np.array([len(chunk[LABEL]), sums.total[0], sums.squares[0], sums.wins[0]])


def _tied_pairs(_: int, place: int, chunk: Chunk) -> Array:
    tied = 0 if is_tie(place) else as_one_group(chunk).tied_pairs()
    return np.append(class_totals(chunk)[:2], tied)


class SkewedGroups:
    """Skewed groups, which stand where `Arranged` groups would."""

    def __init__(
        self, lists: Lists, keys: Sequence[int], depth: int, answers: dict[Any, Any]
    ) -> None:
        """Takes `answers`, which all instances with the same `lists` share."""
        self.lists, self.keys, self.depth, self._answers = lists, keys, depth, answers
        self.models = lists.listing.layout.models
        totals = self.of_each(lists.totals).T
        self.rows, self.positive_rows = totals[:2].astype(np.int64)
        self.negatives, self.positives = totals[2:].copy()
        self.exponents = self.of_each(lists.listing.tops) if lists.listing.tops else None
        self.example_rows = self.clusters = np.zeros(len(keys), np.intp)
        self.custom_weights: Array | None = None

    def of_each(self, by_list: Any, pick: Callable[[Any], Any] = lambda found: found) -> Array:
        return np.array([pick(by_list[key]) for key in self.keys])

    def once(self, question: tuple[Any, ...], answer: Callable[[], Any]) -> Any:
        """An answer that takes a pass, kept for the other slices' equal questions."""
        question = tuple(
            (q.func, q.args, *q.keywords.items()) if isinstance(q, partial) else q for q in question
        )
        if question not in self._answers:
            self._answers[question] = answer()
        return self._answers[question]

    def sums_of(self, model: int) -> "_Sums":
        return _Sums(self, model)


class _Sums:
    def __init__(self, groups: SkewedGroups, model: int) -> None:
        self._groups, self._lists, self._model = groups, groups.lists, model
        self.rows, self.positive_rows = groups.rows, groups.positive_rows
        self.custom_weights = groups.custom_weights

    def _by_range(self, summarise: Callable[..., Any], *options: Any) -> dict[int, dict[int, Any]]:
        work, key = partial(summarise, *options), (summarise, self._model, *options)
        return dict(self._groups.once(key, lambda: self._lists.ranges(self._model).fold(work)))

    def pairs(self) -> PairSums:
        groups = self._groups
        aucs = np.array([self._lists.auc(self._model, key) for key in groups.keys])
        exponents = None if groups.exponents is None else (groups.exponents, groups.exponents)
        return PairSums(
            aucs, groups.positives, groups.negatives, self.positive_rows, self.rows, exponents
        )

    def graded_pairs(self) -> GradedSums:
        groups = self._groups
        won, lost, tied = groups.of_each(self._lists.graded_pairs(self._model)).T.copy()
        weight = groups.negatives + groups.positives
        return GradedSums(won, lost, tied, weight, groups.positives, groups.exponents)

    def ties(self, gain: RowTerm | None = None) -> Ties:
        groups, depth, listing = self._groups, self._groups.depth, self._lists.listing
        # The best order of a slice is that of its own rows. A model's is that of the whole group.
        is_ideal = self._model == BY_LABEL
        ranked_in = {key: key if is_ideal else key % listing.skewed for key in groups.keys}
        if self._model == CONSTANT_MODEL:
            whole = groups.once((gain,), lambda: self._lists.fold(partial(_as_one_tie, gain)))
            found = {key: {1: (whole[key][0, 1], whole)} for key in ranked_in.values()}
        else:
            options = (gain, depth, self._model in listing.layout.unranked)
            work = partial(_top_ties, *options, None if is_ideal else listing)
            found = groups.once(
                (_top_ties, self._model, *options),
                lambda: self._lists.ranges(self._model).fold(work),
            )
        listed = []
        for key in groups.keys:
            above, ties = 0, []
            for place, (rows, by_list) in reversed(found[ranked_in[key]].items()):
                if (own := by_list.get(key)) is not None:
                    ties.append(own[own[:, 2] > 0] + [above, 0, 0, 0])
                    if is_tie(place):  # with the rows of the other slices
                        ties[-1][:, 1] = rows
                above += rows
            every = np.concatenate(ties)
            listed.append(every[: max(np.count_nonzero(every[:, 0] < depth), 1)])
        *counts, gains = np.concatenate(listed).T.copy()
        offsets = np.cumsum([0, *map(len, listed)]).astype(np.uint32)
        return Ties._make([offsets, *(column.astype(np.int64) for column in counts), gains])

    def ideal_ties(self, gain: RowTerm | None) -> Ties:
        return self._groups.sums_of(BY_LABEL).ties(gain)

    def worth_sums(self, worth: RowTerm) -> WorthSums:
        def added(by_place: dict[int, Array]) -> list[float]:
            rows, totals, squares, wins = np.array(list(by_place.values())).T
            wins = np.where(list(map(is_tie, by_place)), totals * (rows - 1) / 2, wins)
            return [totals.sum(), squares.sum(), (wins + totals * (rows.cumsum() - rows)).sum()]

        return WorthSums(*self._groups.of_each(self._by_range(_worth_sums, worth), added).T)

    def tied_pairs(self) -> Array:
        def added(by_place: dict[int, Array]) -> float:
            rows, positives, tied = np.array(list(by_place.values())).T
            tied = np.where(list(map(is_tie, by_place)), positives * (rows - positives), tied)
            return float(tied.sum())

        return self._groups.of_each(self._by_range(_tied_pairs), added)

    def unranked_rows(self) -> Array | None:
        if self._model not in self._lists.listing.layout.unranked:
            return None
        return self._groups.of_each(self._lists.fold(partial(_unranked_rows, self._model))).T

    def means(self, term: RowTerm) -> Array:
        work = partial(_mean, self._lists.listing.layout, self._model, term)
        means = self._groups.once((_mean, self._model, term), lambda: self._lists.fold(work))
        return self._groups.of_each(means, lambda mean: mean.value)
