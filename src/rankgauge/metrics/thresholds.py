"""Metrics that sweep over all rows in the order of their scores."""

from itertools import pairwise
from typing import Any

import numpy as np

from rankgauge.kernels.jit import read_only
from rankgauge.kernels.mid_ranks import cut_cells
from rankgauge.kernels.pairs import running_totals
from rankgauge.kernels.pointwise import add_values
from rankgauge.metrics.definition import Pooled
from rankgauge.metrics.pointwise import SCALE_PARAMETERS, on_scale, per_positive, probability_needs
from rankgauge.metrics.sums import ScoreRange, Totals

_BINS = 10
# A mid-rank exactly on a bin's edge must not depend on the order of a sum.
_LIMITS = np.arange(1, _BINS) / _BINS - 1e-12


def _pr_auc(scores: ScoreRange) -> Totals:
    negatives, positives = scores.by_score()[:, ::-1]
    hits = running_totals(positives, scores.above.positives)
    precisions = hits / (hits + running_totals(negatives, scores.above.negatives))
    return Totals([(positives * precisions).sum(), positives.sum()], scores.rows, per_positive)


def _summed_gaps(weight: float, *gaps: float) -> float:
    return sum(map(abs, gaps)) / weight


def _ece(scores: ScoreRange, **scale: Any) -> Totals:
    limits = _LIMITS * sum(scores.total) - sum(scores.below)
    first, last = limits.searchsorted([0, sum(scores.own)])
    assert scores.cells is not None
    # Most ranges lie within one bin, and need no order.
    values, row_weights, bounds = scores.sorted_cells() if first < last else scores.cells
    passed = None
    if first < last and row_weights is not None:
        passed = np.append(0, running_totals(row_weights, 0))
    cuts = cut_cells(values, passed, bounds, limits[first:last])
    chances, gaps = read_only(on_scale(values, **scale)), [0.0] * _BINS
    for label, of_class in enumerate(cuts.tolist()):
        for at, (start, stop) in enumerate(pairwise(of_class), first):
            weights = None if row_weights is None else read_only(row_weights[start:stop])
            gaps[at] -= add_values(chances[start:stop], weights)
            if label:
                gaps[at] += stop - start if weights is None else add_values(weights, None)
    return Totals([sum(scores.own), *gaps], scores.rows, _summed_gaps)


PR_AUC = Pooled(
    name="pr_auc",
    explanation="Average precision: the mean, over positives, of the precision among all rows "
    "that score at least as high.",
    compute=_pr_auc,
)
ECE = Pooled(
    name="ece",
    explanation="Expected calibration error: the gaps between summed labels and summed "
    "probabilities in ten bins of equal weight, over the total weight. Equal scores share a bin.",
    parameters=SCALE_PARAMETERS,
    better="lower",
    needs=probability_needs,
    compute=_ece,
)
