"""Metrics that sweep over the distinct scores of all rows."""

from typing import Any

import numpy as np

from rankgauge.kernels.pairs import running_totals
from rankgauge.metrics.definition import Definition
from rankgauge.metrics.pointwise import (
    SCALE_PARAMETERS,
    per_positive,
    probabilities,
    probability_needs,
)
from rankgauge.metrics.sums import ScoreRange, Totals

_BINS = 10
_ROUNDING = 1e-12  # a mid-rank exactly on a bin's edge must not depend on the order of a sum


def _pr_auc(scores: ScoreRange) -> Totals:
    positives, negatives = scores.positives[::-1], scores.negatives[::-1]
    hits = running_totals(positives, scores.positives_above)
    precisions = hits / (hits + running_totals(negatives, scores.negatives_above))
    sums = [(positives * precisions).sum(), positives.sum()]
    return Totals(sums, scores.rows, per_positive)


def _summed_gaps(weight: float, *gaps: float) -> float:
    return sum(map(abs, gaps)) / weight


def _ece(scores: ScoreRange, **scale: Any) -> Totals:
    weights = scores.positives + scores.negatives
    gaps = scores.positives - weights * probabilities(scores.scores, **scale)
    limits, weight = np.arange(1, _BINS) / _BINS - _ROUNDING, weights.sum()
    first, last = limits.searchsorted((scores.below + np.array([0, weight])) / scores.total)
    sums = [weight, *[0.0] * _BINS]
    if first == last:  # as most ranges are, it is within one bin
        sums[1 + first] = gaps.sum()
    else:
        mid_ranks = (running_totals(weights, scores.below) - weights / 2) / scores.total
        sums[1:] = (in_bin.sum() for in_bin in np.split(gaps, mid_ranks.searchsorted(limits)))
    return Totals(sums, scores.rows, _summed_gaps)


PR_AUC = Definition(
    name="pr_auc",
    explanation="Average precision: the mean, over positives, of the precision among all rows "
    "that score at least as high.",
    scope="score ranges",
    compute=_pr_auc,
)
ECE = Definition(
    name="ece",
    explanation="Expected calibration error: the gaps between summed labels and summed "
    "probabilities in ten bins of equal weight, over the total weight. Equal scores share a bin.",
    parameters=SCALE_PARAMETERS,
    better="lower",
    needs=probability_needs,
    scope="score ranges",
    compute=_ece,
)
