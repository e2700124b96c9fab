"""Pointwise metrics. They take `sample_weight` and `missing` as `auc` does."""

from typing import Any

from rankgauge._types import Missing
from rankgauge.api.arrays.call import value_of
from rankgauge.metrics import pointwise, thresholds


def log_loss(
    y_true: Any,
    y_score: Any,
    *,
    logits: bool = False,
    negative_sampling_rate: float | None = None,
    sample_weight: Any = None,
    missing: Missing = "error",
) -> float:
    """The mean of -ln(the probability given to the label), clipped to [1e-15, 1 - 1e-15].

    Args:
        logits: The scores are logits. Otherwise they must lie in [0, 1].
        negative_sampling_rate: The share r of negatives that the model was trained on. A score s
            becomes s / (s + (1 - s) / r).

    >>> round(log_loss([0, 1], [0.5, 0.5]), 4)
    0.6931
    """
    return value_of(pointwise.LOG_LOSS, **locals())


def normalized_entropy(
    y_true: Any,
    y_score: Any,
    *,
    eta: float = 1e-15,
    logits: bool = False,
    negative_sampling_rate: float | None = None,
    sample_weight: Any = None,
    missing: Missing = "error",
) -> float:
    """The `log_loss` over that of always predicting the mean label; below 1 beats that.

    The mean label is kept `eta` away from 0 and 1.
    See He et al., "Practical Lessons from Predicting Clicks on Ads at Facebook", 2014.

    >>> normalized_entropy([0, 1], [0.5, 0.5])
    1.0
    """
    return value_of(pointwise.NE, **locals())


def pcoc(
    y_true: Any,
    y_score: Any,
    *,
    logits: bool = False,
    negative_sampling_rate: float | None = None,
    sample_weight: Any = None,
    missing: Missing = "error",
) -> float:
    """The summed probabilities over the summed labels. The options are those of `log_loss`.

    >>> pcoc([0, 1], [0.5, 0.75])
    1.25
    """
    return value_of(pointwise.PCOC, **locals())


def ece(
    y_true: Any,
    y_score: Any,
    *,
    logits: bool = False,
    negative_sampling_rate: float | None = None,
    sample_weight: Any = None,
    missing: Missing = "error",
) -> float:
    """The gaps between labels and probabilities in ten bins of equal weight, over the total.

    Equal scores share a bin. The options are those of `log_loss`.

    >>> ece([0, 1], [0.75, 0.75])
    0.25
    """
    return value_of(thresholds.ECE, **locals())


def pr_auc(
    y_true: Any, y_score: Any, *, sample_weight: Any = None, missing: Missing = "error"
) -> float:
    """Average precision, as scikit-learn defines it: no interpolation between thresholds.

    >>> pr_auc([1, 0, 0, 1], [1, 2, 3, 4])
    0.75
    """
    return value_of(thresholds.PR_AUC, **locals())


def mae(
    y_true: Any, y_score: Any, *, sample_weight: Any = None, missing: Missing = "error"
) -> float:
    """The mean absolute error.

    >>> mae([1, 5], [2, 2])
    2.0
    """
    return value_of(pointwise.MAE, **locals())


def mse(
    y_true: Any, y_score: Any, *, sample_weight: Any = None, missing: Missing = "error"
) -> float:
    """The mean squared error.

    >>> mse([1, 5], [2, 2])
    5.0
    """
    return value_of(pointwise.MSE, **locals())


def accuracy(
    y_true: Any,
    y_score: Any,
    *,
    threshold: float | None = None,
    top_k: int | None = None,
    logits: bool = False,
    negative_sampling_rate: float | None = None,
    sample_weight: Any = None,
    missing: Missing = "error",
) -> float:
    """The share of rows whose label is predicted.

    Args:
        threshold: Higher scores predict a positive. Without it, scores must be probabilities (or
            `logits`), and it is 0.5.
        top_k: For a matrix with a column for each class: a row is right if its class is among
            this many with the highest scores; 1 if not given.

    >>> accuracy([0, 1, 1, 1], [0.2, 0.4, 0.6, 0.8])
    0.75
    """
    return value_of(pointwise.ACCURACY, **locals())


def unique_ratio(codes: Any, *, missing: Missing = "error") -> float:
    """Distinct rows over all rows of a matrix of semantic-ID codes.

    >>> unique_ratio([[1, 2], [2, 1], [1, 2], [1, 3]])
    0.75
    """
    return value_of(pointwise.UNIQUE_RATIO, None, codes, None, missing)
