"""Check each batch, and remember what was wrong where it cannot be raised at once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rankgauge.columns.checks import GapError, Inputs, NoRowsError, check_rows
from rankgauge.columns.convert import Column
from rankgauge.columns.needs import Needs
from rankgauge.columns.rows import Rows
from rankgauge.columns.tensors import LARGEST_WEIGHT, TensorRows, invalid_rows
from rankgauge.runtime.errors import InputError, counted


def check_on_host(inputs: Inputs, needs: Sequence[Needs]) -> Rows | None:
    """Checks a batch on the CPU, and gives its rows; None if every row has weight 0."""
    try:
        return check_rows(inputs, needs)
    except NoRowsError:
        return None
    except GapError as gap:
        raise InputError(f"{gap.cause} Fill them in, or give such rows weight 0.") from None


@dataclass
class Faults:
    """The errors that wait for `compute`. Only the first is reported."""

    message: str | None = None
    count: Tensor | int = 0
    """On the device: the bad rows so far."""
    first_bad: Tensor | None = None
    """On the device: where the first bad row was, and what it held."""

    def watch(self, rows: TensorRows, needs: Sequence[Needs], update: int) -> TensorRows:
        """Notes bad rows without a sync. Gives a copy with them and weightless ones blanked."""
        bad = invalid_rows(rows, needs)
        at = bad.view(torch.uint8).argmax().view(1)
        label, weight = (
            at.new_ones(1) if column is None else column[at]
            for column in (rows.labels, rows.weights)
        )
        scores = rows.scores[at]
        sizes = (at.new_full((1,), size) for size in (update, rows.width, rows.list_length))
        parts = (at, *sizes, label, weight, scores.min().view(1), scores.max().view(1))
        first_bad = torch.cat([part.double() for part in parts])
        if self.first_bad is not None:
            assert isinstance(self.count, Tensor)
            first_bad = self.first_bad.where(self.count > 0, first_bad)
        self.first_bad, self.count = first_bad, self.count + bad.sum()
        return rows.blanked(bad if rows.weights is None else bad | (rows.weights == 0))

    def describe(self, needs: Sequence[Needs]) -> str | None:
        """The first error's message, if there is one. It waits for the device."""
        if self.message is None and self.first_bad is not None and (count := int(self.count)):
            at, update, width, list_length, *values = self.first_bad.tolist()
            cause = _cause(int(at), int(width), int(list_length), values, needs)
            self.message = (
                f"Of {counted(count, 'bad row')}, the first was in update {update:.0f}: {cause}"
            )
        self.count, self.first_bad = 0, None
        return self.message


def _cause(
    at: int, width: int, list_length: int, values: list[float], needs: Sequence[Needs]
) -> str:
    label, weight, lowest, highest = (torch.tensor([v], dtype=torch.float64) for v in values)
    scores = torch.cat([lowest, highest.expand(width - 1)])[None] if width else lowest
    inputs = TensorRows(scores, label, None, weight).to_inputs()

    def placed(column: Any) -> Column:
        return replace(column, origin=np.array([at]), rows_per_list=list_length)  # type: ignore[no-any-return]

    label_column, score_column, weight_column = map(
        placed, (inputs.label, *inputs.scores, inputs.weight)
    )
    try:
        check_on_host(Inputs(label_column, [score_column], (), weight_column), needs)
    except InputError as error:
        return str(error)
    return f"weight is above {LARGEST_WEIGHT:g}. Divide all weights by a constant."
