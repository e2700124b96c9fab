"""The sums of one batch, for the metrics that keep nothing else. None waits for the device."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch

from rankgauge.columns.rows import Rows
from rankgauge.columns.tensors import TensorRows
from rankgauge.engines.memory import engine as memory
from rankgauge.engines.tensor import engine as tensors
from rankgauge.engines.tensor.batches import hits_and_positives
from rankgauge.engines.tensor.graded import pooled_pairs
from rankgauge.metrics.definition import Distinct, Metric
from rankgauge.metrics.graded import won_and_counted
from rankgauge.metrics.pointwise import per_positive
from rankgauge.metrics.sums import PooledPairs
from rankgauge.torch.tallies import Sums


def of_rows(metric: Metric) -> Sums:
    """The running sums of a metric that looks at one row at a time."""
    width = (0, 2) if metric.options.get("top_k") else (0,)
    columns = dict.fromkeys(["labels", *metric.needs.columns], torch.empty(0, device="cpu"))
    nothing = TensorRows.of(columns | {"scores": torch.empty(width, device="cpu")})
    return Sums(partial(_of_rows, metric), tensors.totals_of(nothing, metric).finish)


def _of_rows(metric: Metric, rows: TensorRows, _: Rows | None) -> Sequence[Any]:
    return tensors.totals_of(rows, metric).sums


def of_lists(recall: Metric) -> Sums:
    return Sums(partial(_hits, recall), per_positive)


def _hits(recall: Metric, lists: TensorRows, checked: Rows | None) -> Sequence[Any]:
    if checked is None:
        return hits_and_positives(lists, recall.options["k"])
    mean = memory.group_means(checked, {0: recall})[0]
    return mean.total, mean.weight


def mean_of_batches(metric: Metric) -> Sums:
    """The running mean of xauc or unique_ratio, over the batches in which it is defined."""
    return Sums(partial(_value_if_defined, metric), _mean)


def _mean(total: float, defined: float) -> float | str:
    return total / defined if defined else "it is undefined in every batch"


def _value_if_defined(metric: Metric, rows: TensorRows, checked: Rows | None) -> Sequence[Any]:
    if checked is not None:
        value = memory.compute(checked, [metric])[0].value
        return (0.0, 0) if math.isnan(value) else (value, 1)
    weights = rows.weights
    count = rows.scores.new_full((), len(rows), dtype=torch.float64)
    if weights is not None:
        count = weights.count_nonzero().double()
    if isinstance(metric.definition, Distinct):
        part, whole = tensors.count_distinct(rows), count
    else:
        assert rows.labels is not None
        weights = None if weights is None else weights.double() / weights.max()
        concordant, discordant, tied = pooled_pairs(rows.scores, rows.labels, weights)
        pairs = PooledPairs(concordant, discordant, tied, 0, 0)
        part, whole = won_and_counted(pairs, metric.options["ties"], count * (count - 1) / 2)
    defined = (whole > 0) & (part == part)
    return (part / whole).where(defined, 0), defined.long()
