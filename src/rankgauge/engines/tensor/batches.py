"""Compute figures of one batch without waiting for the device. Any weights are 0 or 1."""

import torch
from torch import Tensor

from rankgauge.columns.tensors import TensorRows
from rankgauge.engines.tensor.runs import changes, order_by


def hits_and_positives(lists: TensorRows, k: int) -> tuple[Tensor, Tensor]:
    """All lists' top-K hits and positives. A tie at the cut-off counts by its share inside."""
    assert lists.labels is not None
    scores, positive = (c.view(-1, lists.list_length) for c in (lists.scores, lists.labels > 0))
    shown = None if lists.weights is None else lists.weights.view_as(scores) != 0
    if shown is not None:
        scores, positive = scores.where(shown, scores.min()), positive & shown
    cut_off = scores.topk(min(k, lists.list_length)).values[:, -1:]
    above, level = scores > cut_off, scores == cut_off
    if shown is not None:
        level &= shown
    inside = ((k - above.sum(1)).double() / level.sum(1).clamp(min=1)).clamp(max=1)
    return (positive & above).sum() + (inside * (positive & level).sum(1)).sum(), positive.sum()


def distinct_rows(codes: TensorRows) -> Tensor:
    columns = list(codes.scores.reshape(len(codes), -1).unbind(1))
    if codes.weights is not None:
        columns.append(codes.weights)
    order = order_by(columns)
    firsts = changes(*(column[order] for column in columns))
    return torch.sum(firsts if codes.weights is None else firsts & (codes.weights[order] != 0))
