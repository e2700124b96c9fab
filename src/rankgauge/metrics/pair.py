"""Pair metrics for binary labels: how often the scores order two rows as their labels do."""

import math
from functools import partial
from numbers import Real

import numpy as np

from rankgauge._types import Array
from rankgauge.columns.needs import Needs
from rankgauge.kernels.placements import write_auc_terms
from rankgauge.metrics.definition import PerGroup, Pooled
from rankgauge.metrics.means import GroupValues, times_power_of_two
from rankgauge.metrics.parameters import Choice, Count
from rankgauge.metrics.sums import (
    Block,
    GroupSums,
    GroupWithoutWeight,
    PairSums,
    ScoreRange,
    Terms,
    Totals,
)
from rankgauge.runtime.errors import InputError, warn_undefined

CHANCE_AUC = 0.5
_MOST_THRESHOLDS = 1_000_000
_ROUNDING = 1e-12  # a weighted constant score gets 0.5 only up to this


def auc_needs(thresholds: int | None) -> Needs:
    if thresholds and thresholds > _MOST_THRESHOLDS:
        raise InputError(
            f"thresholds may be at most {_MOST_THRESHOLDS:,}. Leave it out to be exact."
        )
    return Needs(bins=thresholds)


def _share_won(won: float, positives: float, negatives: float) -> float | str:
    if not positives or not negatives:
        return f"there are no {'negative' if positives else 'positive'} rows"
    return won / positives


def _auc(scores: ScoreRange, thresholds: int | None) -> Totals:
    """One range's sums: a positive beats all negatives of lower ranges, and some in its own."""
    negatives, positives = scores.own
    beaten = (scores.below.negatives + scores.auc() * negatives) / (scores.total.negatives or 1)
    return Totals([positives * beaten, positives, negatives], scores.rows, _share_won)


def _auc_terms(placed: Block, totals: Totals, thresholds: int | None) -> Terms:
    """The rows' terms of AUC's interval: b is half a row's share of its class, a = e + auc * b.

    A row's placement is the share of the other class that it is rightly ordered against, and e is
    its share of its own class times (placement - auc).
    """
    won, positives, negatives = totals.sums
    auc = won / positives
    by_class = [[0.5 / negatives, 2 - auc, -1 / positives], [0.5 / positives, -auc, 1 / negatives]]
    a, b = np.empty((2, len(placed.labels)))
    write_auc_terms(placed.labels, placed.scores, placed.weights, np.array(by_class), a, b)
    return Terms(a, b, 1.0)


def use_custom_weights(groups: GroupValues, sums: GroupSums) -> None:
    weights = sums.custom_weights
    assert weights is not None
    if (lacking := groups.used() & np.isnan(weights)).any():
        raise GroupWithoutWeight(int(lacking.argmax()))
    groups.left_out.append(("zero_weight", weights == 0))
    groups.weight_factors = [weights]


def _group_aucs(group: GroupSums, weighting: str, min_positives: int, min_rows: int) -> GroupValues:
    sums = group.pairs()
    left_out = [
        ("no_positives", sums.positive_rows == 0),
        ("no_negatives", sums.positive_rows == sums.rows),
    ]
    if min_rows > 2:
        left_out.append(("min_rows", sums.rows < min_rows))
    if min_positives > 1:
        left_out.append(("min_positives", sums.positive_rows < min_positives))
    groups = GroupValues(sums.auc, sums.rows, left_out)
    if weighting == "custom":
        use_custom_weights(groups, group)
    elif weighting != "uniform":
        groups.weight_factors, groups.weight_exponents = _group_weights(sums, weighting)
    return groups


def _group_weights(sums: PairSums, weighting: str) -> tuple[list[Array], Array | None]:
    positives, negatives, exponents = sums.positives, sums.negatives, sums.exponents
    if weighting == "clicks":
        return [positives], exponents and exponents[0]
    if weighting == "pairs":
        return [positives, negatives], exponents and exponents[0] + exponents[1]
    if exponents is None:
        return [positives + negatives], None
    larger = np.maximum(*exponents)
    positives = times_power_of_two(positives, exponents[0] - larger)
    return [positives + times_power_of_two(negatives, exponents[1] - larger)], larger


MIN_ROWS = Count("min_rows", 1, "Leave out groups with fewer rows.")
_MINIMA = (Count("min_positives", 1, "Leave out groups with fewer positive rows."), MIN_ROWS)
WEIGHTING = Choice(
    "weighting",
    "impressions",
    "A group weighs its rows (impressions), its positives (clicks), 1 (uniform), its pairs with "
    "different labels (pairs), or what the group weight column says (custom).",
    ("impressions", "clicks", "uniform", "pairs", "custom"),
)

AUC = Pooled(
    name="auc",
    explanation="The share of all positive-negative pairs in which the positive has the higher "
    "score. A tie counts half.",
    parameters=(
        Count(
            "thresholds",
            None,
            "Round scores down to this many even steps from 0 to 1, as binned AUCs do.",
            least=2,
        ),
    ),
    needs=auc_needs,
    weighs_classes_alike=True,
    has_rela_impr=True,
    reads_rows=False,
    compute=_auc,
    row_terms=_auc_terms,
)
GAUC = PerGroup(
    name="gauc",
    explanation="The weighted mean of each group's AUC, over the groups that have both classes.",
    parameters=(WEIGHTING, *_MINIMA),
    has_rela_impr=True,
    takes_tensors=True,
    compute=_group_aucs,
)
UAUC = PerGroup(
    name="uauc",
    explanation="GAUC in which every group weighs the same: gauc(weighting=uniform).",
    parameters=_MINIMA,
    has_rela_impr=True,
    takes_tensors=True,
    compute=partial(_group_aucs, weighting="uniform"),
)


def relative_improvement(value: float, base: float) -> tuple[float, str | None]:
    """RelaImpr, or NaN and the reason."""
    if math.isnan(value) or math.isnan(base):
        return math.nan, "one of the two values is undefined"
    if base <= CHANCE_AUC + _ROUNDING:
        return math.nan, f"the baseline ({base:.4f}) is no better than chance (0.5)"
    return (value - CHANCE_AUC) / (base - CHANCE_AUC) - 1, None


def rela_impr(value: float, base: float) -> float:
    """How much further above chance an AUC is than the baseline's, as a fraction.

    This is RelaImpr, (value - 0.5) / (base - 0.5) - 1, as in Zhou et al., "Deep Interest Network
    for Click-Through Rate Prediction", 2018. It is NaN, with a warning, if `base` <= 0.5.

    >>> f"{rela_impr(0.6083, 0.5970):.2%}"
    '11.65%'
    """
    improvement, note = relative_improvement(_as_auc("value", value), _as_auc("base", base))
    if note:
        warn_undefined("rela_impr", note)
    return improvement


def _as_auc(name: str, given: object) -> float:
    number = given.item() if getattr(given, "ndim", None) == 0 else given  # type: ignore[attr-defined]
    if not isinstance(number, Real) or number < 0 or float(number) > 1:
        raise InputError(f"{name} must be an AUC between 0 and 1, not {given!r}.")
    return float(number)
