"""Metrics that sweep over all rows in the order of their scores."""

from itertools import pairwise
from typing import Any

import numpy as np

from rankgauge.kernels.jit import read_only
from rankgauge.kernels.mid_ranks import cut_cells
from rankgauge.kernels.pairs import running_totals, weigh_scores
from rankgauge.kernels.pointwise import add_values
from rankgauge.metrics.definition import Definition
from rankgauge.metrics.pointwise import (
    SCALE_PARAMETERS,
    on_scale,
    per_positive,
    probability_needs,
)
from rankgauge.metrics.sums import ScoreRange, Totals

_BINS = 10
# A mid-rank exactly on a bin's edge must not depend on the order of a sum.
_LIMITS = np.arange(1, _BINS) / _BINS - 1e-12


def _pr_auc(scores: ScoreRange) -> Totals:
    scores.sort()
    negatives, positives = weigh_scores(scores.scores, scores.weights, scores.bounds)[:, ::-1]
    hits = running_totals(positives, scores.positives_above)
    precisions = hits / (hits + running_totals(negatives, scores.negatives_above))
    sums = [(positives * precisions).sum(), positives.sum()]
    return Totals(sums, len(scores.scores), per_positive)


def _summed_gaps(weight: float, *gaps: float) -> float:
    return sum(map(abs, gaps)) / weight


def _ece(scores: ScoreRange, **scale: Any) -> Totals:
    limits = _LIMITS * scores.total - scores.below
    first, last = limits.searchsorted([0, scores.weight])
    passed = None
    if first < last:  # most ranges lie within one bin, and need no order
        scores.sort()
        passed = None if scores.weights is None else np.append(0, running_totals(scores.weights, 0))
    cuts = cut_cells(scores.scores, passed, scores.bounds, limits[first:last])
    chances, gaps = read_only(on_scale(scores.scores, **scale)), [0.0] * _BINS
    for label, of_class in enumerate(cuts.tolist()):
        for at, (start, stop) in enumerate(pairwise(of_class), first):
            weights = None if scores.weights is None else read_only(scores.weights[start:stop])
            gaps[at] -= add_values(chances[start:stop], weights)
            if label:
                gaps[at] += stop - start if weights is None else add_values(weights, None)
    return Totals([scores.weight, *gaps], len(chances), _summed_gaps)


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
