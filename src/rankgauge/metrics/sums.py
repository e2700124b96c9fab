"""The sums that engines compute, and the summaries and outcomes that metrics make of them.

An engine computes sums for one partition's groups. A metric reduces them to a summary of bounded
size. Summaries of different partitions add up, in any order, to the summary of the whole log.
"""

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from rankgauge._types import Array
from rankgauge.kernels import pairs
from rankgauge.kernels.sorting import sort_cells
from rankgauge.kernels.ties import Ties
from rankgauge.metrics.libraries import as_float64


@dataclass(slots=True)
class PairSums:
    """Pair sums for binary labels. Here and below, an array has an entry for each group."""

    auc: Array
    """Each group's AUC, or NaN where it lacks a class."""
    positives: Array
    negatives: Array
    """The classes' total weights: their row counts, if rows are not weighted."""
    positive_rows: Array
    rows: Array
    exponents: tuple[Array, Array] | None = None
    """The powers of 2 that are the units of `positives` and `negatives`, if they are scaled."""
    tied: Array | None = None
    """The pairs with equal scores, if they were counted on the way."""


def pair_sums(scores: Array, weights: Array | None, bounds: Array) -> PairSums:
    """Each group's pair sums, from scores and float64 weights that are arranged in cells."""
    if weights is None:
        auc, sizes, tied = pairs.group_aucs(scores, bounds)
        return PairSums(auc, sizes[0], sizes[1], sizes[0], sizes[2], tied=tied)
    totals = pairs.weigh_cells(weights, bounds)
    auc, sizes = pairs.weighted_group_aucs(scores, weights, bounds, totals)
    return PairSums(auc, totals[1::2], totals[::2], sizes[0], sizes[2])


@dataclass(slots=True)
class GradedSums:
    """Pair sums for real labels: the weights of the pairs whose labels differ."""

    concordant: Array
    discordant: Array
    tied: Array
    weight: Array
    positive_weight: Array
    """The weight of the positive rows. `weight` is that of all rows."""
    exponents: Array | None = None
    """The power of 2 that is the unit of each group's row weights, if they are scaled."""


@dataclass(slots=True)
class Block:
    """A block of rows. For a metric that `takes_tensors`, the columns may be tensors."""

    labels: Array
    scores: Array
    weights: Array | None
    """Row weights on a scale of the engine's choice, so only their ratios count."""
    extras: Mapping[str, Array] = field(default_factory=dict)

    def __getitem__(self, rows: slice | Array) -> "Block":
        weights = None if self.weights is None else self.weights[rows]
        extras = {key: column[rows] for key, column in self.extras.items()}
        return Block(self.labels[rows], self.scores[rows], weights, extras)


type RowTerm = Callable[[Block], Array]
"""A function that gives a number for each row, from that row alone."""


def gains_of(rows: Block, gain: RowTerm | None) -> Array:
    return as_float64(rows.labels) if gain is None else gain(rows)


@dataclass(slots=True)
class WorthSums:
    """Sums over each group's positives of a number that each is worth."""

    total: Array
    squares: Array
    wins: Array
    """The sum of each one's worth times the other rows that it outscores, ties counting half."""


class GroupSums(Protocol):
    """What a per-group metric may ask about one model in one partition."""

    @property
    def rows(self) -> Array: ...

    @property
    def positive_rows(self) -> Array: ...

    @property
    def custom_weights(self) -> Array | None:
        """The caller's own weight for each group; NaN where it has none."""

    def pairs(self) -> PairSums: ...

    def graded_pairs(self) -> GradedSums: ...

    def ties(self, gain: RowTerm | None = None) -> Ties:
        """The positives' ties, down to the call's largest K. By default a row gains its label."""

    def ideal_ties(self, gain: RowTerm | None) -> Ties:
        """The ties of a model that orders rows by their labels."""

    def means(self, term: RowTerm) -> Array:
        """Each group's weighted mean of the term."""

    def worth_sums(self, worth: RowTerm) -> WorthSums: ...

    def tied_pairs(self) -> Array:
        """How many pairs of a positive and a negative have equal scores."""

    def unranked_rows(self) -> Array | None:
        """How many negatives and positives (rows) have no score; None if the model scores all."""


class Classes(NamedTuple):
    """The weights of the two classes among some rows."""

    negatives: float = 0.0
    positives: float = 0.0


NO_WEIGHT = Classes()


@dataclass(slots=True)
class ScoreRange:
    """All rows whose scores lie in one range. No tie is cut, and every row is in one range."""

    rows: int
    own: Classes
    below: Classes = NO_WEIGHT
    above: Classes = NO_WEIGHT
    known_auc: float | None = None
    cells: tuple[Array, Array | None, Array] | None = None
    """Scores, weights and bounds as in `kernels.cells`, for a metric that `reads_rows`.

    An engine may merge equal rows into a heavy one, so there may be weights in any log.
    """
    _is_sorted: bool = False

    @property
    def total(self) -> Classes:
        return Classes(*map(sum, zip(self.below, self.own, self.above, strict=True)))

    def auc(self) -> float:
        """The AUC among the range's own rows; 0 if they lack a class."""
        if not all(self.own):
            return 0.0
        if self.known_auc is None:
            assert self.cells is not None
            self.known_auc = float(pair_sums(*self.cells).auc[0])
        return self.known_auc

    def sorted_cells(self) -> tuple[Array, Array | None, Array]:
        """The cells, with each class in the order of its scores."""
        assert self.cells is not None
        if not self._is_sorted:
            self.cells = (*sort_cells(*self.cells, np.zeros(1, int)), self.cells[2])
            self._is_sorted = True
        return self.cells

    def by_score(self) -> Array:
        """The weights of the negatives and of the positives (rows) at each rising score."""
        return pairs.weigh_scores(*self.sorted_cells())


def surround(
    ranges: Sequence[ScoreRange], below: Classes = NO_WEIGHT, above: Classes = NO_WEIGHT
) -> None:
    """Tell each of these rising ranges the weights below and above it, given those beyond all."""
    for side, beyond, in_order in (("below", below, ranges), ("above", above, ranges[::-1])):
        for scores in in_order:
            setattr(scores, side, beyond)
            beyond = Classes(beyond[0] + scores.own[0], beyond[1] + scores.own[1])


@dataclass(slots=True)
class PooledPairs:
    """The weights of the pairs of all rows, or of a sample of pairs."""

    concordant: float
    discordant: float
    tied: float
    """The weight of the pairs that tie in score but not in label."""
    all_pairs: float
    rows: int
    sampled: int | None = None


type PairCounter = Callable[[Callable[[int], int | None], int], PooledPairs]
"""A function that weighs pairs, given the sample's size by row count (None: exact) and a seed."""


class GroupWithoutWeight(Exception):
    """A used group has no custom weight. The argument is its position; the engine knows its id."""


@dataclass(slots=True)
class Terms:
    """What rows, groups or units add to the two sums of a ratio; see `stats.uncertainty`."""

    a: Array
    b: Array
    weight: float | None = None
    """The sum of b over all rows, if these terms are only a block's. No row's b is below 0."""


@dataclass(slots=True)
class Influence:
    u: Array
    effective: Array
    """The two effective counts of a `Spread`."""
    tilt: float
    keys: Array | None = None
    """Each unit's cluster key. Without them, the units are the rows or the used groups."""


@dataclass(slots=True)
class Pending:
    """A stand-in for an influence whose units are in partitions: a sum of an engine's subjects."""

    parts: list[tuple[float, int]]
    """The sum's terms, each a coefficient and a subject."""
    ask: Callable[["Outcome", "Outcome"], None]
    """A function that has the engine set an outcome's spreads later, given the baseline's too."""


@dataclass(frozen=True, slots=True)
class Spread:
    std_error: float
    units: int
    effective_units: float
    effective_by_pairs: float
    """The effective units where a unit's weight grows with the square of its rows."""
    tilt: float
    """The part of the standard error that goes with the denominator, signed as the value moves."""


@dataclass(slots=True)
class Outcome:
    value: float
    rows_used: int
    note: str | None = None
    """Why the value is undefined."""
    groups_used: int | None = None
    groups_left_out: Mapping[str, int] | None = None
    beside: Mapping[str, float] | None = None
    """Figures that are reported with the value, such as its chance level."""
    influence: Influence | Pending | None = None
    """The units' influences, kept only until the spreads are computed."""
    spread: Spread | None = None
    paired: Spread | None = None
    """The spread of the difference from the first model."""
    wins: tuple[int, int] | None = None
    """The used groups in which this model beats the first, and those in which it is beaten."""


def no_rows() -> Outcome:
    return Outcome(math.nan, 0, "there are no rows")


class Summary(Protocol):
    def __add__(self, other: Self) -> Self: ...

    def outcome(self) -> Outcome: ...


@dataclass(slots=True)
class Totals:
    """A summary of plain sums. `finish` gives the value, or the reason that there is none."""

    sums: Sequence[Any]
    """Numbers, which may be on a torch device."""
    rows: int
    finish: Callable[..., float | str]

    def __add__(self, other: "Totals") -> "Totals":
        with np.errstate(over="ignore"):
            sums = list(map(operator.add, self.sums, other.sums))
        return Totals(sums, self.rows + other.rows, self.finish)

    def outcome(self) -> Outcome:
        value = self.finish(*map(float, self.sums))
        if not isinstance(value, str) and not math.isfinite(value):
            value = "its sums are too large for 64-bit floats"
        return Outcome(math.nan, 0, value) if isinstance(value, str) else Outcome(value, self.rows)
