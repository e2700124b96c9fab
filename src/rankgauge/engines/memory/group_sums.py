"""`GroupSums` in memory: run the kernels on one partition, for whatever its metrics ask."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from rankgauge._types import Array
from rankgauge.columns.roles import widened
from rankgauge.engines.memory.list_ranks import ranked_ties
from rankgauge.kernels import decay, graded, pairs
from rankgauge.kernels.jit import read_only
from rankgauge.kernels.profiles import write_group_means
from rankgauge.kernels.ties import WHOLE_LIST, Ties, list_ties
from rankgauge.metrics.sums import (
    Block,
    GradedSums,
    PairSums,
    RowTerm,
    WorthSums,
    gains_of,
    pair_sums,
)


@dataclass
class Groups:
    """What all models share in a partition. The columns are arranged in cells."""

    bounds: Array
    depth: int
    """The largest K of the call."""
    labels: Array | None = None
    weights: Array | None = None
    ages: Array | None = None
    extras: Mapping[str, Array] = field(default_factory=dict)
    custom_weights: Array | None = None
    ideal_ties: dict[RowTerm | None, Ties] = field(default_factory=dict)
    """A cache of the ties in the labels' own order, by gain."""

    @cached_property
    def rows(self) -> Array:
        return np.diff(self.bounds[::2])

    @cached_property
    def positive_rows(self) -> Array:
        return np.asarray(self.bounds[2::2] - self.bounds[1::2])

    @cached_property
    def real_labels(self) -> Array:
        if self.labels is not None:
            return self.labels
        return np.repeat(
            np.tile(np.array([0, 1], np.float32), len(self.rows)), np.diff(self.bounds)
        )

    @cached_property
    def decayed_by_cell(self) -> tuple[Array, Array]:
        return decay.rescale(self.weights, self.ages, self.bounds)

    @cached_property
    def scaled_by_group(self) -> tuple[Array, Array]:
        return decay.rescale(self.weights, self.ages, self.bounds[::2].copy())


class ModelSums:
    __slots__ = ("_floor", "_graded", "_groups", "_list_ranks", "_pairs", "_scores", "_ties")

    def __init__(
        self,
        groups: Groups,
        scores: Array,
        floor: float | None = None,
        list_ranks: Array | None = None,
    ) -> None:
        """`list_ranks` are for a slice, whose rows keep their places in the whole groups."""
        self._groups, self._scores, self._floor = groups, scores, floor
        self._list_ranks = list_ranks
        self._pairs: PairSums | None = None
        self._graded: GradedSums | None = None
        self._ties: dict[RowTerm | None, Ties] = {}

    @property
    def rows(self) -> Array:
        return self._groups.rows

    @property
    def positive_rows(self) -> Array:
        return self._groups.positive_rows

    @property
    def custom_weights(self) -> Array | None:
        return self._groups.custom_weights

    def pairs(self) -> PairSums:
        groups = self._groups
        if self._pairs is None and groups.ages is None:
            self._pairs = pair_sums(self._scores, groups.weights, groups.bounds)
        elif self._pairs is None:
            weights, exponents = groups.decayed_by_cell
            self._pairs = pair_sums(self._scores, weights, groups.bounds)
            self._pairs.exponents = (exponents[1::2], exponents[::2])
        return self._pairs

    def graded_pairs(self) -> GradedSums:
        if self._graded is None:
            groups = self._groups
            weights = exponents = None
            weight, positive_weight = groups.rows, groups.positive_rows
            if groups.weights is not None or groups.ages is not None:
                weights, exponents = groups.scaled_by_group
                totals = pairs.weigh_cells(weights, groups.bounds)
                weight, positive_weight = totals[::2] + totals[1::2], totals[1::2]
            starts = groups.bounds[::2].copy()
            won, lost, tied = graded.group_pairs(self._scores, groups.real_labels, weights, starts)
            self._graded = GradedSums(won, lost, tied, weight, positive_weight, exponents)
        return self._graded

    def _block(self) -> Block:
        groups, weights = self._groups, None
        if groups.weights is not None or groups.ages is not None:
            weights = groups.scaled_by_group[0]
        return Block(groups.real_labels, self._scores, weights, groups.extras)

    def ties(self, gain: RowTerm | None = None) -> Ties:
        groups = self._groups
        if gain not in self._ties:
            gains = gains_of(self._block(), gain) if gain or groups.labels is not None else None
            self._ties[gain] = (
                list_ties(self._scores, gains, groups.bounds, groups.depth, self._floor)
                if self._list_ranks is None
                else ranked_ties(self._list_ranks, gains, groups.bounds, groups.depth)
            )
        return self._ties[gain]

    def ideal_ties(self, gain: RowTerm | None) -> Ties:
        groups = self._groups
        if groups.labels is None and gain is None:  # one tie of all positives, on top
            positives = groups.positive_rows
            offsets = np.arange(len(positives) + 1, dtype=np.uint32)
            rows = np.maximum(positives, 1)
            return Ties(offsets, np.zeros_like(rows), rows, positives, positives.astype(np.float64))
        if gain not in groups.ideal_ties:
            groups.ideal_ties[gain] = ModelSums(groups, groups.real_labels).ties(gain)
        return groups.ideal_ties[gain]

    def tied_pairs(self) -> Array:
        tied = self._pairs.tied if self._pairs else None
        return pairs.group_aucs(self._scores, self._groups.bounds)[2] if tied is None else tied

    def unranked_rows(self) -> Array | None:
        if self._floor is None:
            return None
        so_far = np.append(0, (self._scores == self._floor).cumsum())
        return np.diff(so_far[self._groups.bounds]).reshape(-1, 2).T

    def means(self, term: RowTerm) -> Array:
        rows, means = self._block(), np.empty(len(self.rows))
        write_group_means(read_only(widened(term(rows))), rows.weights, self._groups.bounds, means)
        return means

    def worth_sums(self, worth: RowTerm) -> WorthSums:
        values, bounds = worth(self._block()), self._groups.bounds
        offsets, above, rows, _, gains = list_ties(self._scores, values, bounds, WHOLE_LIST)
        return WorthSums(*pairs.weigh_clicks(values, bounds, offsets, above, rows, gains))
