"""Sort rows, and add up the runs of equal values that result."""

from collections.abc import Sequence
from functools import cached_property

import torch
from torch import Tensor


def order_by(columns: Sequence[Tensor]) -> Tensor:
    """The order that sorts rows by the first column, then by the second, and so on."""
    order = columns[-1].argsort()
    for column in reversed(columns[:-1]):
        order = order[column[order].argsort(stable=True)]
    return order


def changes(*columns: Tensor) -> Tensor:
    """A mask of the first row, and of each row that differs from the one before."""
    marks = torch.ones_like(columns[0], dtype=torch.bool)
    torch.ne(columns[0][1:], columns[0][:-1], out=marks[1:])
    for column in columns[1:]:
        marks[1:] |= column[1:] != column[:-1]
    return marks


class Runs:
    """Runs of rows, each from one mark to the next. The values to add up are int64 or float64."""

    def __init__(self, marks: Tensor) -> None:
        self.marks = marks

    def firsts(self) -> Tensor:
        """For each row, where its run starts. `cummax` would compute it on one core of a GPU."""
        rows = torch.arange(len(self.marks), device=self.marks.device)
        runs = self.marks.cumsum(0)
        starts = rows.new_empty(len(rows) + 1)  # the rows that start no run all write to slot 0
        return starts.scatter_(0, runs * self.marks, rows)[runs]

    def before(self, values: Tensor) -> Tensor:
        """For each row, the sum over the earlier rows of its run. The host does not wait."""
        firsts = self.firsts()
        if not values.is_floating_point():
            earlier = values.cumsum(0) - values
            return earlier - earlier[firsts]
        # Differences of one running sum would lose a light run's digits after a heavy one.
        depth = torch.arange(len(values), device=values.device) - firsts
        sums, step = values.roll(1).masked_fill_(self.marks, 0), 1
        while step < len(values):
            sums[step:] += sums[:-step].masked_fill(depth[step:] < step, 0)
            step *= 2
        return sums

    @cached_property
    def ends(self) -> Tensor:
        """Each run's last row. Waits for the device, which alone knows how many runs there are."""
        return self.marks.roll(-1).nonzero()[:, 0]

    def lengths(self) -> Tensor:
        return self.ends.diff(prepend=self.ends.new_full((1,), -1))

    def totals(self, values: Tensor) -> Tensor:
        ends = self.ends
        if values.is_floating_point():
            return self.before(values)[ends] + values[ends]
        return values.cumsum(0)[ends].diff(prepend=ends.new_zeros(1))

    def broadcast(self, of_runs: Tensor) -> Tensor:
        """Each run's value, for each of its rows."""
        return of_runs[self.marks.cumsum(0) - 1]
