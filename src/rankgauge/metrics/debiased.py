"""GAUC of relevance, from clicks that also depend on position."""

from functools import partial

import numpy as np

from rankgauge._types import Array
from rankgauge.columns.needs import PROPENSITY, Needs
from rankgauge.metrics.definition import PerGroup
from rankgauge.metrics.means import GroupValues, ratio
from rankgauge.metrics.parameters import Number
from rankgauge.metrics.sums import Block, GroupSums

_ROUNDING = 1e-12
_LEAST_WEIGHT = 1e-9  # in pairs; less is what rounding leaves of weights that cancel


def _misfit(total: float, weight: float) -> str | None:
    if not weight > _LEAST_WEIGHT:
        return "the propensities do not fit this log: the pairs' total weight is not above 0"
    if not -_ROUNDING <= total / weight <= 1 + _ROUNDING:
        return f"the propensities do not fit this log: the estimate is {total / weight:.3f}"
    return None


def _inverse_propensity(least: float, rows: Block) -> Array:
    inverse: Array = np.maximum(rows.extras[PROPENSITY], least)
    return np.reciprocal(inverse, out=inverse)


def _debiased_gauc(group: GroupSums, clip: float | None) -> GroupValues:
    # The pair (i, j) weighs x_i - x_i x_j. Of the second terms of (i, j) and (j, i), whatever the
    # scores, exactly one is won.
    with np.errstate(over="ignore", invalid="ignore"):
        sums, rows = group.worth_sums(partial(_inverse_propensity, clip or 0.0)), group.rows
        products = sums.total**2 - sums.squares
        won, weight = sums.wins - products / 2, sums.total * (rows - 1.0) - products
        for difference in (won, weight):
            difference[np.abs(difference) < _ROUNDING * products] = 0
        values = ratio(won, weight)
    left_out = [("no_positives", group.positive_rows == 0), ("no_pairs", rows == 1)]
    return GroupValues(values, rows, left_out, [weight], totals=won, why_undefined=_misfit)


DEBIASED_GAUC = PerGroup(
    name="debiased_gauc",
    explanation="An estimate of gauc(weighting=pairs) on relevance, where a click also needs its "
    "position to be examined. With x = click / propensity, the pair (i, j) weighs x_i (1 - x_j).",
    parameters=(
        Number("clip", None, "Raise smaller propensities to this: less noise, some bias."),
    ),
    has_rela_impr=True,
    weighs_pairs=True,
    needs=Needs(weights=False, columns=(PROPENSITY,)),
    compute=_debiased_gauc,
)
