"""The seam between engines and metrics.

An engine computes sums for the groups of one part. A metric reduces them to a summary of bounded
size. Summaries of different parts add up, in any order, to the summary of the whole log.
"""

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np

from rankgauge._types import Array
from rankgauge.kernels.sorting import sort_cells
from rankgauge.kernels.ties import Ties


@dataclass(slots=True)
class PairSums:
    """For binary labels. Here and below, an array has an entry for each group of a part."""

    auc: Array
    """NaN where the group lacks a class."""
    positives: Array
    negatives: Array
    """The classes' total weights: their row counts, if rows are not weighted."""
    positive_rows: Array
    rows: Array
    exponents: tuple[Array, Array] | None = None
    """If given, `positives` and `negatives` are in units of 2 to these powers."""
    tied: Array | None = None
    """The pairs with equal scores, if they were counted on the way."""


@dataclass(slots=True)
class GradedSums:
    """For real labels: the weights of the pairs whose labels differ."""

    concordant: Array
    discordant: Array
    tied: Array
    weight: Array
    positive_weight: Array
    """Of the rows."""
    exponents: Array | None = None
    """If given, row weights are in units of 2 to this power."""


@dataclass(slots=True)
class ClickSums:
    """With x = click / propensity."""

    total: Array
    squares: Array
    wins: Array
    """The sum of each row's x times the other rows that it outscores, ties counting half."""


class GroupSums(Protocol):
    """What a grouped metric may ask about one model in one part. Each answer is computed once."""

    @property
    def rows(self) -> Array: ...

    @property
    def positive_rows(self) -> Array: ...

    @property
    def custom_weights(self) -> Array | None:
        """The caller's own weight for each group; NaN where it has none."""

    def pairs(self) -> PairSums: ...

    def graded_pairs(self) -> GradedSums: ...

    def ties(self, gain: str = "linear") -> Ties:
        """Down to the largest K of the call."""

    def ideal_ties(self, gain: str) -> Ties:
        """Those of a model that orders rows by their labels."""


class SumsWithPropensities(GroupSums, Protocol):
    def clicks(self, least_propensity: float) -> ClickSums: ...


class ProbedSums(GroupSums, Protocol):
    """What the diagnosis asks besides."""

    def tied_pairs(self) -> Array:
        """How many pairs of a positive and a negative have equal scores."""

    def unranked_rows(self) -> Array | None:
        """How many negatives and positives (rows) have no score; None if the model scores all."""

    def mean_scores(self, change: Callable[[Array], Array] | None = None) -> Array: ...


@dataclass(slots=True)
class ScoreRange:
    """The rows of one range of scores, laid out like one group (see `kernels.cells`)."""

    scores: Array
    weights: Array | None
    bounds: Array
    weight: float
    below: float
    """The weight of all rows in lower ranges."""
    negatives_above: float
    positives_above: float
    total: float
    _is_sorted: bool = False

    def sort(self) -> None:
        """Each class by rising score."""
        if not self._is_sorted:
            cells = sort_cells(self.scores, self.weights, self.bounds, np.zeros(1, int))
            (self.scores, self.weights), self._is_sorted = cells, True


@dataclass(slots=True)
class Block:
    """Some rows, for metrics that look at one row at a time. The columns may be tensors."""

    labels: Array
    scores: Array
    weights: Array | None


@dataclass(slots=True)
class PooledPairs:
    """The weights of the pairs of all rows, or of a sample of pairs."""

    concordant: float
    discordant: float
    tied: float
    """In score, but not in label."""
    all_pairs: float
    rows: int
    sampled: int | None = None


class GroupWithoutWeight(Exception):
    """Its argument is the group's position in the part. Only the engine knows the group's id."""


@dataclass(slots=True)
class Terms:
    """What rows, groups or units add to the two sums of a ratio; see `uncertainty`."""

    a: Array
    b: Array
    weight: float | None = None
    """For some of the rows: the sum of b over all of them. No row's b is below 0."""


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
    """In place of an influence whose units are elsewhere: a sum of an engine's subjects."""

    parts: list[tuple[float, int]]
    """Coefficients and subjects."""
    ask: Callable[["Outcome", "Outcome"], None]
    """Has the engine give an outcome its spreads later. It takes the baseline's too."""


@dataclass(frozen=True, slots=True)
class Spread:
    std_error: float
    units: int
    effective_units: float
    effective_by_pairs: float
    """The same where a unit's weight grows with the square of its rows."""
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
    """Only until the spreads are settled."""
    spread: Spread | None = None
    paired: Spread | None = None
    """Of the difference from the first model."""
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
