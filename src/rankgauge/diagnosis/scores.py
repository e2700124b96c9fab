"""How each model's scores relate to binary labels, over all rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from rankgauge._types import Array
from rankgauge.dataflow.chunks import Chunk, concatenate
from rankgauge.diagnosis.inspected import SHOWN_AT, Extent
from rankgauge.engines.memory.arranged import Arranged
from rankgauge.engines.partitioned.layout import LABEL, weights_in
from rankgauge.engines.weights import rescaled
from rankgauge.kernels.jit import read_only
from rankgauge.kernels.profiles import add_to_steps
from rankgauge.kernels.sorting import rising_bits
from rankgauge.metrics.means import times_power_of_two
from rankgauge.metrics.pointwise import probabilities

type Scale = tuple[bool, float | None]
"""How scores are read as probabilities: `logits` and `negative_sampling_rate`."""

_STEP_BITS = 16


@dataclass(frozen=True)
class Profile:
    """The weight of each class in fine, rising steps of the score."""

    negatives: Array
    positives: Array
    predicted: Array | None
    """The expected weight of positives, if the scores can be probabilities."""

    def in_bins(self, count: int) -> tuple[Array, Array, Array]:
        """The weight, positives and predicted positives of bins of about equal weight."""
        assert self.predicted is not None
        weights = self.negatives + self.positives
        mid_ranks = (weights.cumsum() - weights / 2) / weights.sum()
        bins = np.minimum(count * mid_ranks + 1e-9, count - 1).astype(np.intp)
        totals = np.array([np.bincount(bins, x) for x in (weights, self.positives, self.predicted)])
        weights, positives, predicted = totals[:, totals[0] > 0]
        return weights, positives, predicted


def tally_steps(extent: Extent, part: Arranged) -> tuple[Any, ...]:
    """A summary: the squared weights, and each model's steps."""
    groups, weights, tallies = part.groups, None, []
    if extent.top is not None:
        weights, exponents = groups.scaled_by_group
        weights = times_power_of_two(weights, np.repeat(exponents - extent.top, groups.rows))
    for scores, ends in zip(map(read_only, part.scores), extent.ends, strict=True):
        low, high = rising_bits(read_only(np.array(ends)))
        shift = np.uint32(max(int(high - low).bit_length() - _STEP_BITS, 0))
        tallies.append(np.zeros((int((high - low) >> shift) + 1, 3)))
        add_to_steps(scores, rising_bits(scores), weights, groups.bounds, low, shift, tallies[-1])
    return len(part.scores[0]) if weights is None else np.square(weights).sum(), *tallies


def are_probabilities(ends: Sequence[Any], scale: Scale) -> bool:
    return bool(scale[0] or 0 <= ends[0] <= ends[1] <= 1)


def profile_of(steps: Array, ends: Sequence[Any], scale: Scale | None) -> Profile:
    with np.errstate(all="ignore"):  # scores may be infinite
        negatives, positives, summed = steps[steps[:, 0] + steps[:, 1] > 0].T
        weights = negatives + positives
        means = np.clip(summed / weights, *ends)
    return Profile(negatives, positives, probabilities(means, *scale) * weights if scale else None)


@dataclass(frozen=True)
class ByPosition:
    """A summary: the clicks and the weight at each position."""

    table: pl.DataFrame

    @classmethod
    def of(cls, top: int | None, chunk: Chunk) -> "ByPosition":
        weights = np.ones(len(chunk[LABEL])) if top is None else rescaled(*weights_in(chunk), top)
        return cls.added(
            {"at": chunk[SHOWN_AT], "clicks": weights * chunk[LABEL], "weight": weights}
        )

    @classmethod
    def added(cls, columns: Chunk) -> "ByPosition":
        return cls(pl.DataFrame(columns).group_by("at").sum())

    def __add__(self, other: "ByPosition") -> "ByPosition":
        return self.added(concatenate([self.table.to_dict(), other.table.to_dict()]))
