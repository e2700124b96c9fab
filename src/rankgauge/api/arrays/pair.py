"""Pair metrics. Every function takes `sample_weight` and `missing` as `auc` does."""

from typing import Any, Literal

from rankgauge._types import Missing
from rankgauge.api.arrays.call import Weighting, value_of
from rankgauge.columns.needs import PROPENSITY
from rankgauge.metrics import debiased, graded, multiclass, pair


def auc(
    y_true: Any,
    y_score: Any,
    *,
    sample_weight: Any = None,
    missing: Missing = "error",
    thresholds: int | None = None,
) -> float:
    """The share of positive-negative pairs in which the positive has the higher score.

    A tie counts half. The result is NaN, with a warning, if a class is absent.

    Args:
        y_true: Labels, 0/1 or boolean.
        y_score: Scores, compared exactly as given.
        sample_weight: Row weights, finite and >= 0. A pair weighs the product of its rows'.
        missing: What a NaN or null does: "error"; "drop" leaves the row out; "unranked" keeps a
            row without a score and ties it below all others.
        thresholds: To reproduce a binned AUC: round scores down to this many even steps from 0
            to 1.

    >>> round(auc([0, 1, 0, 1, 1], [0.1, 0.2, 0.3, 0.4, 0.5]), 4)
    0.8333
    """
    return value_of(pair.AUC, **locals())


def gauc(
    y_true: Any,
    y_score: Any,
    groups: Any,
    *,
    weighting: Weighting = "impressions",
    sample_weight: Any = None,
    min_positives: int = 1,
    min_rows: int = 1,
    missing: Missing = "error",
) -> float:
    """Group AUC: the weighted mean of each group's AUC, over the groups with both classes.

    The result is NaN, with a warning, if no group qualifies. See Zhou et al., "Deep Interest
    Network for Click-Through Rate Prediction", 2018.

    Args:
        y_true: Labels, 0/1 or boolean.
        y_score: Scores, compared exactly as given.
        groups: Ids of any type, in any order; a tuple of columns is a composite key.
        weighting: A group weighs its rows ("impressions"), its positives ("clicks"), 1
            ("uniform"), its positive-negative pairs ("pairs"), or what a mapping from id to
            weight says.
        sample_weight: Row weights, finite and >= 0. A pair weighs the product of its rows'.
        min_positives: Leave out groups with fewer positive rows.
        min_rows: Leave out groups with fewer rows.
        missing: As for `auc`.

    >>> gauc([0, 1, 0, 1, 1], [0.1, 0.2, 0.3, 0.4, 0.5], ["a", "a", "b", "a", "b"])
    1.0
    """
    return value_of(pair.GAUC, **locals())


def uauc(
    y_true: Any,
    y_score: Any,
    groups: Any,
    *,
    min_positives: int = 1,
    min_rows: int = 1,
    sample_weight: Any = None,
    missing: Missing = "error",
) -> float:
    """`gauc` in which every group weighs the same.

    >>> uauc([0, 1, 0, 0, 1], [1, 2, 4, 5, 3], ["a", "a", "b", "b", "b"])
    0.5
    """
    return value_of(pair.UAUC, **locals())


def debiased_gauc(
    y_true: Any,
    y_score: Any,
    groups: Any,
    *,
    propensity: Any,
    clip: float | None = None,
    sample_weight: Any = None,
    missing: Missing = "error",
) -> float:
    """An estimate of `gauc(weighting="pairs")` on relevance, from clicks biased by position.

    With x = click / propensity, the ordered pair (i, j) of a group weighs x_i (1 - x_j). The result
    is NaN, with a warning, if the propensities do not fit the clicks.

    Args:
        propensity: For each row, the chance in (0, 1] that its position is examined.
        clip: Raise smaller propensities to this.

    >>> debiased_gauc([1, 0, 0], [2, 1, 3], [7, 7, 7], propensity=[0.5, 1, 0.25])
    0.5
    """
    extras = {PROPENSITY: ("propensity", propensity)}
    return value_of(
        debiased.DEBIASED_GAUC, y_true, y_score, sample_weight, missing, groups, extras, clip=clip
    )


def xauc(
    y_true: Any,
    y_score: Any,
    *,
    ties: Literal["half", "strict"] = "half",
    sample_ratio: float | None = None,
    max_pairs: int | None = None,
    seed: int = 0,
    sample_weight: Any = None,
    missing: Missing = "error",
) -> float:
    """AUC for real labels: the share of pairs with different labels that the scores order alike.

    It is exact, in O(n log n). See Zhan et al., "Deconfounding Duration Bias in Watch-time
    Prediction for Video Recommendation", 2022.

    Args:
        ties: With "half", equal scores count half. With "strict", all pairs count, and one that
            is tied in label or score is wrong.
        sample_ratio: Sample this share of all pairs.
        max_pairs: Sample at most this many pairs. A sample of as many pairs as there are rows
            costs as much as the exact value, so from there on the exact value is returned.
        seed: The sample's seed.

    >>> xauc([0, 0, 0, 1, 2, 3], [0.1, 0.1, 0.2, 0.2, 0.5, 0.4])
    0.875
    """
    return value_of(graded.XAUC, **locals())


def gxauc(
    y_true: Any,
    y_score: Any,
    groups: Any,
    *,
    ties: Literal["half", "strict"] = "half",
    weighting: Weighting = "impressions",
    min_rows: int = 1,
    sample_weight: Any = None,
    missing: Missing = "error",
) -> float:
    """The weighted mean of each group's exact `xauc`, over the groups with a pair to compare.

    `groups`, `weighting` and `min_rows` are as for `gauc`.

    >>> gxauc([3, 9, 5, 1], [1, 2, 3, 4], ["a", "a", "b", "b"])
    0.5
    """
    return value_of(graded.GXAUC, **locals())


def pnr(
    y_true: Any, y_score: Any, *, sample_weight: Any = None, missing: Missing = "error"
) -> float:
    """Pairs that the scores order like their labels, over pairs that they order the other way.

    >>> pnr([1, 2, 3], [0.1, 0.3, 0.2])
    2.0
    """
    return value_of(graded.PNR, **locals())


def gpnr(
    y_true: Any, y_score: Any, groups: Any, *, sample_weight: Any = None, missing: Missing = "error"
) -> float:
    """`pnr` of the pairs within groups: both counts are summed over all groups.

    >>> gpnr([3, 9, 5, 1], [1, 2, 3, 4], ["a", "a", "b", "b"])
    1.0
    """
    return value_of(graded.GPNR, **locals())


def multiclass_auc(
    y_true: Any,
    y_score: Any,
    *,
    average: Literal["macro", "weighted"] = "macro",
    thresholds: int | None = None,
    sample_weight: Any = None,
    missing: Missing = "error",
) -> float:
    """The mean of each class's `auc` against the rest.

    `y_score` has a column for each class, and a label is its class's column. A class weighs 1
    ("macro") or its rows ("weighted").

    >>> multiclass_auc([0, 1, 2], [[0.6, 0.3, 0.1], [0.2, 0.5, 0.3], [0.3, 0.3, 0.4]])
    1.0
    """
    return value_of(multiclass.MULTICLASS_AUC, **locals())


def multiclass_gauc(
    y_true: Any,
    y_score: Any,
    groups: Any,
    *,
    average: Literal["macro", "weighted"] = "macro",
    weighting: Weighting = "impressions",
    min_positives: int = 1,
    min_rows: int = 1,
    sample_weight: Any = None,
    missing: Missing = "error",
) -> float:
    """The mean of each class's `gauc` against the rest. See `multiclass_auc`.

    >>> multiclass_gauc([0, 1], [[0.6, 0.4], [0.7, 0.3]], [7, 7])
    0.0
    """
    return value_of(multiclass.MULTICLASS_GAUC, **locals())
