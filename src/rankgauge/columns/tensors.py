"""Rows in torch tensors, and which of them the checks would refuse, without leaving their device.

The device only spots such rows. `checks.check_rows` says what is wrong with them, on the host.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce

import torch
from torch import Tensor

from rankgauge._types import Array
from rankgauge.columns.checks import Inputs
from rankgauge.columns.convert import Column, is_on_device, to_column
from rankgauge.columns.needs import NAMED_COLUMN, PROPENSITY, Needs
from rankgauge.columns.roles import LARGEST_LABEL, widened
from rankgauge.kernels.jit import read_only

_FIELDS = ("scores", "labels", "keys", "weights", "group_weights")
_ARGUMENTS = dict(
    zip(_FIELDS, ("preds", "target", "grouping_key", "weight", "group_weight"), strict=True)
)
LARGEST_WEIGHT = 1e290  # any number of rows then add up


def argument_of(key: str) -> str:
    """The name that `update` gives a column."""
    return (
        "propensity" if key == PROPENSITY else _ARGUMENTS.get(key, key.removeprefix(NAMED_COLUMN))
    )


@dataclass(slots=True)
class TensorRows:
    """Tensors of one length on one device."""

    scores: Tensor
    labels: Tensor | None = None
    keys: Tensor | None = None
    """Integer ids, with a column for each component of the key."""
    weights: Tensor | None = None
    group_weights: Tensor | None = None
    list_length: int = 0
    """If not 0, there are no keys, and each run of this many rows is a group."""
    extras: Mapping[str, Tensor] = field(default_factory=dict)

    @classmethod
    def of(cls, columns: Mapping[str, Tensor], list_length: int = 0) -> "TensorRows":
        """The inverse of `columns`. Other entries are left out."""
        extras = {k: c for k, c in columns.items() if k == PROPENSITY or k.startswith(NAMED_COLUMN)}
        fields = {name: columns[name] for name in _FIELDS if name in columns}
        return cls(**fields, list_length=list_length, extras=extras)

    def __len__(self) -> int:
        return self.scores.shape[0]

    @property
    def on_device(self) -> bool:
        return is_on_device(self.scores)

    @property
    def width(self) -> int:
        """The number of scores in each row of a matrix, or 0 for one score in each row."""
        return self.scores.shape[1] if self.scores.ndim > 1 else 0

    def columns(self) -> dict[str, Tensor]:
        found = {name: column for name in _FIELDS if (column := getattr(self, name)) is not None}
        return {**found, **self.extras} if self.extras else found

    def map(self, change: Callable[[Tensor], Tensor]) -> "TensorRows":
        changed = {name: change(column) for name, column in self.columns().items()}
        return TensorRows.of(changed, self.list_length)

    def with_keys(self) -> "TensorRows":
        if not self.list_length:
            return self
        lists = torch.arange(len(self), device=self.scores.device) // self.list_length
        return replace(self, keys=lists[:, None], list_length=0)

    def without_zero_weights(self) -> "TensorRows":
        """The rows that weigh above 0, without weights if all are 1. Waits for the device."""
        if self.weights is None:
            return self
        rows = self
        if not self.weights.all():
            kept = self.weights.nonzero()[:, 0]
            rows = self.with_keys().map(lambda column: column[kept])
        assert rows.weights is not None
        return replace(rows, weights=None) if (rows.weights == 1).all() else rows

    def blanked(self, rows: Tensor) -> "TensorRows":
        """A copy with zeros in the marked rows, so that nothing in them can trip a formula."""
        return self.map(lambda c: c.masked_fill(rows[:, None] if c.ndim > 1 else rows, 0))

    def to_inputs(self) -> Inputs:
        """The rows as columns on the host, under the names that `update` gives them."""

        def column(name: str, values: Tensor) -> Column:
            flat = to_column(argument_of(name), values.numpy(force=True).reshape(-1))
            flat.width, flat.rows_per_list = self.width * (name == "scores"), self.list_length
            return flat

        found = {name: column(name, c) for name, c in self.columns().items() if name != "keys"}
        ids = () if self.keys is None else self.keys.numpy(force=True).T
        return Inputs(
            found.get("labels"),
            [found["scores"]],
            [to_column(argument_of("keys"), part) for part in ids],
            found.get("weights"),
            found.get("group_weights"),
            extras={key: found[key] for key in self.extras},
            list_length=self.list_length,
        )


def sortable(values: Tensor) -> Tensor:
    """Values in a type that torch sorts and compares everywhere. 64-bit ids keep their bits."""
    if values.dtype in (torch.uint16, torch.uint32):
        return values.long()
    if values.dtype == torch.uint64:
        return values.view(torch.int64)
    if values.dtype == torch.bool:
        return values.view(torch.uint8)
    return values.float() if values.is_floating_point() and values.itemsize < 4 else values


def on_host(values: Tensor) -> Array:
    """Scores or real labels, as the kernels take them."""
    return read_only(widened(values.contiguous().numpy(force=True)))


def invalid_rows(rows: TensorRows, needs: Sequence[Needs]) -> Tensor:
    """A mask of the rows that break a rule. A row of weight 0 may hold anything."""
    scores, width = rows.scores, rows.width
    valid = scores == scores
    if any(need.is_share(width) for need in needs):
        valid = (scores >= 0) & (scores <= 1)
    elif any(need.score == "number" for need in needs):
        valid = scores.isfinite()
    rules = [valid.all(1) if width else valid]
    rules += [column.isfinite() for key, column in rows.extras.items() if key != PROPENSITY]
    if rows.labels is not None:
        by_label = {need.label: need for need in needs}
        rules += [_valid_labels(rows.labels, need, width) for need in by_label.values()]
    if (weights := rows.weights) is None:
        return ~reduce(torch.logical_and, rules)
    if all(need.weights for need in needs):
        rules.append((weights > 0) & (weights.double() <= LARGEST_WEIGHT))
    else:
        rules.append(weights == 1)
    return ~reduce(torch.logical_and, rules) & (weights != 0)


def _valid_labels(labels: Tensor, need: Needs, classes: int) -> Tensor:
    if need.is_binary(classes):
        return (labels == 0) | (labels == 1)
    values = labels.double()
    if need.label == "class":
        return (values >= 0) & (values < classes) & (values == values.floor())
    if need.label in LARGEST_LABEL:
        return (values >= 0) & (values <= LARGEST_LABEL[need.label])
    return values.abs() < math.inf
