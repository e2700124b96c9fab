"""The pairs and ties of `GroupSums` on a torch device. Only their sums come to the host."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from rankgauge._types import Array
from rankgauge.columns.tensors import TensorRows
from rankgauge.engines.tensor.graded import weigh_pairs
from rankgauge.engines.tensor.runs import Runs, changes, order_by
from rankgauge.kernels.ties import Ties
from rankgauge.metrics.sums import Block, GradedSums, PairSums, RowTerm, gains_of


def _floats(values: Tensor) -> Array:
    return values.double().numpy(force=True)


def _counts(values: Tensor) -> Array:
    return values.int().numpy(force=True).view(np.uint32)


class DeviceSums:
    """The group sums of tensors. Without keys, all rows are one group. `depth` is the largest K."""

    custom_weights = None

    def __init__(self, rows: TensorRows, depth: int = 0) -> None:
        assert rows.labels is not None
        keys = () if rows.keys is None else rows.keys.unbind(1)
        order = order_by([*keys, rows.scores])
        self._given, self._depth = rows, depth
        self._scores, self._labels = rows.scores[order], rows.labels[order]
        self._weights = None if rows.weights is None else rows.weights[order].double()
        self._positive = self._labels > 0
        marks = changes(*(key[order] for key in keys)) if keys else order == order[0]
        self._groups = Runs(marks)
        self._listed: dict[RowTerm | None, Ties] = {}

    @cached_property
    def rows(self) -> Array:
        return _counts(self._groups.lengths())

    @cached_property
    def positive_rows(self) -> Array:
        return _counts(self._groups.totals(self._positive))

    @cached_property
    def _ties(self) -> tuple[Runs, Runs]:
        """The runs of rows with one group and score, and the runs of those ties with one group."""
        ties = Runs(self._groups.marks | changes(self._scores))
        return ties, Runs(self._groups.marks[ties.ends - ties.lengths() + 1])

    def pairs(self) -> PairSums:
        return self._pairs

    @cached_property
    def _pairs(self) -> PairSums:
        ties, groups = self._ties
        if self._weights is None:
            positives = ties.totals(self._positive)
            negatives = ties.lengths() - positives
        else:
            positives = ties.totals(self._weights * self._positive)
            negatives = ties.totals(self._weights * ~self._positive)
        totals = groups.totals(positives), groups.totals(negatives)
        pairs = totals[0] * totals[1]
        if self._weights is not None:  # as shares, so that products of weights cannot underflow
            positives = positives / groups.broadcast(totals[0])
            negatives, pairs = negatives / groups.broadcast(totals[1]), torch.ones_like(pairs)
        halves = groups.totals(positives * (2 * groups.before(negatives) + negatives))
        aucs = (halves.double() / (2 * pairs).double()).clamp(max=1)
        positive_weight, negative_weight = map(
            _counts if self._weights is None else _floats, totals
        )
        return PairSums(
            _floats(aucs), positive_weight, negative_weight, self.positive_rows, self.rows
        )

    def graded_pairs(self) -> GradedSums:
        return self._graded

    @cached_property
    def _graded(self) -> GradedSums:
        groups, weights, exponents = self._groups, self._weights, None
        weight, positive_weight = self.rows, self.positive_rows
        if weights is not None:  # each group on a scale of its own
            totals = groups.totals(weights)
            weight, exponents = np.frexp(_floats(totals))
            weights = weights / groups.broadcast(totals) * groups.broadcast(totals.frexp()[0])
            positive_weight = _floats(groups.totals(weights * self._positive))
        pairs = weigh_pairs(self._scores, self._labels, weights, groups, int(self.rows.max()))
        won, lost, tied = (_floats(groups.totals(kind)) for kind in pairs)
        return GradedSums(won, lost, tied, weight, positive_weight, exponents)

    def ties(self, gain: RowTerm | None = None) -> Ties:
        if gain not in self._listed:
            self._listed[gain] = self._list_ties(gain)
        return self._listed[gain]

    def _list_ties(self, gain: RowTerm | None) -> Ties:
        ties, groups = self._ties
        rows, positives = ties.lengths(), ties.totals(self._positive)

        def above(counts: Tensor) -> Tensor:
            return groups.broadcast(groups.totals(counts)) - groups.before(counts) - counts

        rows_above, gains = above(rows), positives
        if gain or (self._labels != self._positive).any():
            gains = ties.totals(gains_of(Block(self._labels, self._scores, None), gain))  # type: ignore[arg-type]
        listed = (positives > 0) & ((rows_above < self._depth) | (above(positives) == 0))
        chosen = listed.nonzero()[:, 0]
        of_groups = chosen.new_zeros(len(self.rows) + 1)
        of_groups[1:] = groups.totals(listed).cumsum(0)
        # Scores rise here, and fall in the list.
        group = torch.searchsorted(groups.ends, chosen)
        steps = torch.arange(len(chosen), device=chosen.device)
        chosen = chosen[of_groups[group] + of_groups[group + 1] - 1 - steps]
        counts = (_counts(column[chosen]) for column in (rows_above, rows, positives))
        return Ties._make([_counts(of_groups), *counts, _floats(gains[chosen])])

    def ideal_ties(self, gain: RowTerm | None) -> Ties:
        return self._ideal.ties(gain)

    @cached_property
    def _ideal(self) -> "DeviceSums":
        labels = self._given.labels
        assert labels is not None
        return DeviceSums(TensorRows(labels, labels, self._given.keys), self._depth)
