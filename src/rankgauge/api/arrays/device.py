"""An array function's tensors, evaluated on their GPU."""

from typing import Any

import torch
from torch import Tensor

from rankgauge.columns.tensors import TensorRows, invalid_rows, sortable
from rankgauge.engines.tensor import engine as tensors
from rankgauge.metrics.definition import Metric
from rankgauge.metrics.sums import Outcome


def outcome_on_device(
    metric: Metric, y_true: Any, y_score: Tensor, sample_weight: Any, groups: Any
) -> Outcome | None:
    """Computes on the device; None for unusual input, which the host then handles or explains."""
    needs = metric.needs
    lists = groups is None and needs.depth > 0
    ids = [] if lists or not needs.groups else groups if isinstance(groups, tuple) else [groups]
    numbers = [y_score, *[y_true] * (needs.label != "none")]
    numbers += [] if sample_weight is None else [sample_weight]
    if needs.columns or needs.group_weights or not all(map(_is_plain, [*numbers, *ids])):
        return None
    if any(c.dtype == torch.uint64 for c in numbers) or any(c.is_floating_point() for c in ids):
        return None
    list_length = y_score.shape[-1] if lists else 0
    if lists and (
        y_score.ndim < 2 or list_length < 2 or any(c.shape != y_score.shape for c in numbers)
    ):
        return None
    moved = (sortable(column.detach().to(y_score.device)) for column in (*numbers, *ids))
    scores, *others = (c.flatten() if lists or c.shape[1:] == (1,) else c for c in moved)
    shapes = {"never": (1,), "always": (2,), "either": (1, 2)}[needs.matrix]
    if scores.ndim not in shapes or any(c.shape != scores.shape[:1] for c in others):
        return None
    labels = None if needs.label == "none" else others.pop(0)
    weights = None if sample_weight is None else others.pop(0)
    if needs.groups and not (lists or others):
        return None
    keys = torch.stack([column.long() for column in others], 1) if others else None
    rows = TensorRows(scores, labels, keys, weights, list_length=list_length)
    if invalid_rows(rows, [needs]).any() or not len(rows := rows.without_zero_weights()):
        return None
    return tensors.compute(rows, [metric])[0]


def _is_plain(column: Any) -> bool:
    dense = isinstance(column, Tensor) and column.layout == torch.strided
    return dense and column.ndim in (1, 2) and column.numel() > 0 and not column.is_complex()
