"""The ratio of two sums over groups, which every grouped metric ends in."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from rankgauge._types import Array
from rankgauge.kernels.totals import add_groups
from rankgauge.metrics.sums import Outcome

_REASONS = {
    "no_positives": "without a positive",
    "no_negatives": "without a negative",
    "no_pairs": "without a pair to compare",
    "min_rows": "below min_rows",
    "min_positives": "below min_positives",
    "zero_weight": "of weight 0",
}
_NO_EXPONENT = -(2**60)  # below that of any product of weights
_UNDERFLOW = -2200
_TIE = 1e-12  # sums in another order may differ by this much

WhyUndefined = Callable[[float, float], str | None]
"""A function that says why the two sums' ratio is no value of the metric; None if it is one."""


def describe_left_out(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {_REASONS[reason]}" for reason, count in counts.items())


def times_power_of_two(values: Array, exponents: Array | int) -> Array:
    """The values times 2^exponents, capped at 2^0: only groups that do not count lie above it."""
    return np.asarray(np.ldexp(values, np.clip(exponents, _UNDERFLOW, 0).astype(np.int32)))


@dataclass(slots=True)
class GroupMean:
    """A grouped metric's summary. `total` and `weight` are in units of 2^exponent."""

    total: float
    weight: float
    exponent: int
    rows_used: int
    groups_used: int
    left_out: dict[str, int]
    why_undefined: WhyUndefined | None
    wins: tuple[int, int] | None = None

    def __add__(self, other: "GroupMean") -> "GroupMean":
        exponent = max(self.exponent, other.exponent)
        mine, theirs = (math.ldexp(1, side.exponent - exponent) for side in (self, other))
        return GroupMean(
            self.total * mine + other.total * theirs,
            self.weight * mine + other.weight * theirs,
            exponent,
            self.rows_used + other.rows_used,
            self.groups_used + other.groups_used,
            {reason: count + other.left_out[reason] for reason, count in self.left_out.items()},
            self.why_undefined,
            self.wins
            and other.wins
            and (self.wins[0] + other.wins[0], self.wins[1] + other.wins[1]),
        )

    def outcome(self) -> Outcome:
        left_out = {reason: count for reason, count in self.left_out.items() if count}
        if not self.groups_used:
            note: str | None = f"every group is left out ({describe_left_out(left_out)})"
        else:
            note = self.why_undefined(self.total, self.weight) if self.why_undefined else None
        value = math.nan if note else self.total / self.weight
        return Outcome(value, self.rows_used, note, self.groups_used, left_out, wins=self.wins)


@dataclass(slots=True)
class GroupValues:
    """A grouped metric's value in each group of a partition, and which groups count."""

    values: Array
    rows: Array
    left_out: list[tuple[str, Array]]
    """Each reason to leave groups out, with their mask. A group counts under its first reason."""
    weight_factors: Sequence[Array] = ()
    """The factors of each group's weight. Without any, a group weighs 1."""
    weight_exponents: Array | None = None
    """The powers of 2 by which the weights are multiplied, if any."""
    totals: Array | None = None
    """Each group's value times weight, for a metric whose one factor may be 0 where this is not."""
    why_undefined: WhyUndefined | None = None

    def used(self) -> Array:
        return ~reduce(np.logical_or, [groups for _, groups in self.left_out])

    def subset(self, groups: Array) -> "GroupValues":
        """The values of the groups at these positions, which must all be used."""

        def chosen(column: Array | None) -> Array | None:
            return None if column is None else column.take(groups)

        return GroupValues(
            self.values.take(groups),
            self.rows.take(groups),
            [("", np.zeros(len(groups), bool))],
            [factor.take(groups) for factor in self.weight_factors],
            chosen(self.weight_exponents),
            chosen(self.totals),
        )

    def terms(self) -> tuple[Array, Array, int]:
        """The terms `(a, b, e)`: a used group adds a * 2^e to the total and b * 2^e to the weight.

        The scale e suits the used groups, however tiny or huge their weights are.
        """
        if not self.weight_factors:
            return self.values, np.ones(len(self.values)), 0
        first, *others = self.weight_factors
        if first.dtype.kind != "f":
            weights = math.prod(others, start=first.astype(np.float64))
            return self.values * weights, weights, 0
        exponents = np.zeros(len(first), np.int64)
        if self.weight_exponents is not None:
            exponents += self.weight_exponents
        weights = first
        if self.totals is None:
            weights = np.ones(len(first))
            for mantissas, powers in map(np.frexp, self.weight_factors):
                weights *= mantissas
                exponents += powers
        exponent = int(np.where(self.used(), exponents, _NO_EXPONENT).max(initial=_NO_EXPONENT))
        totals = self.values * weights if self.totals is None else self.totals
        scales = times_power_of_two(np.ones(1), exponents - exponent)
        return totals * scales, weights * scales, exponent

    def mean(self) -> GroupMean:
        totals, weights, exponent = self.terms()
        excluded = np.array([groups for _, groups in self.left_out])
        counts = np.empty(len(excluded), np.int64)
        total, weight, rows_used = add_groups(totals, weights, self.rows, excluded, counts)
        reasons = (reason for reason, _ in self.left_out)
        left_out = dict(zip(reasons, counts.tolist(), strict=True))
        groups_used = len(weights) - sum(counts.tolist())
        return GroupMean(
            total, weight, exponent, rows_used, groups_used, left_out, self.why_undefined
        )


def count_wins(groups: GroupValues, baseline: GroupValues) -> tuple[int, int]:
    """In how many groups the value is above the baseline's, and in how many below."""
    with np.errstate(all="ignore"):  # a ratio without a denominator beats any other
        own, base = (
            side.values if side.totals is None else side.totals / np.abs(side.weight_factors[0])
            for side in (groups, baseline)
        )
        lead = own - base
    return int(np.count_nonzero(lead > _TIE)), int(np.count_nonzero(lead < -_TIE))


@dataclass(slots=True)
class KeptPartition:
    """What a per-group table needs of one partition."""

    example_rows: Array | None
    rows: Array
    positive_rows: Array
    values: dict[tuple[int, int], GroupValues]
    """The groups' values, by the positions of the metric and of the model."""


def ratio(numerators: Array, denominators: Array) -> Array:
    """The quotients, with NaN where the denominator is 0."""
    return np.asarray(numerators / np.where(denominators == 0, np.nan, denominators))
