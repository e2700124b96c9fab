"""Top-K metrics. Every function takes its input as `recall_at_k` does."""

from collections.abc import Mapping
from typing import Any, Literal

from rankgauge._types import Missing
from rankgauge.api.arrays.call import value_of
from rankgauge.metrics import top_k

type Weighting = Literal["uniform"] | Mapping[Any, float]


def recall_at_k(
    y_true: Any,
    y_score: Any,
    groups: Any = None,
    *,
    k: int,
    average: Literal["macro", "micro"] = "macro",
    weighting: Weighting = "uniform",
    empty_groups: Literal["skip", "zero"] = "skip",
    sample_weight: Any = None,
    missing: Missing = "error",
) -> float:
    """The share of a group's positives that are in its top K, averaged over groups.

    Tied scores give the expected value over all orders of the tie.

    Args:
        y_true: Labels, 0/1 or boolean.
        y_score: Scores, compared exactly as given.
        groups: Ids, as for `gauc`. Without them, labels and scores are matrices of one shape,
            with a list in each row.
        k: The cut-off.
        average: "micro" gives all hits over all positives.
        weighting: "uniform", or a mapping from group id to weight, which needs `groups`.
        empty_groups: A group without a positive is left out, or counts as 0.
        sample_weight: Only 0, which leaves a row out, and 1.
        missing: As for `auc`. An "unranked" row is never a hit, but counts among the positives.

    >>> recall_at_k([[0, 1, 0, 1]], [[4, 3, 2, 1]], k=2)
    0.5
    """
    return value_of(top_k.RECALL, **locals())


def precision_at_k(
    y_true: Any,
    y_score: Any,
    groups: Any = None,
    *,
    k: int,
    weighting: Weighting = "uniform",
    empty_groups: Literal["skip", "zero"] = "skip",
    sample_weight: Any = None,
    missing: Missing = "error",
) -> float:
    """The positives in a group's top K, over K. See `recall_at_k`.

    >>> precision_at_k([[0, 1, 0, 1]], [[4, 3, 2, 1]], k=10)
    0.2
    """
    return value_of(top_k.PRECISION, **locals())


def hit_rate_at_k(
    y_true: Any,
    y_score: Any,
    groups: Any = None,
    *,
    k: int,
    weighting: Weighting = "uniform",
    empty_groups: Literal["skip", "zero"] = "skip",
    sample_weight: Any = None,
    missing: Missing = "error",
) -> float:
    """The share of groups with a positive in their top K. See `recall_at_k`.

    >>> hit_rate_at_k([[0, 1, 0, 1]], [[4, 3, 2, 1]], k=2)
    1.0
    """
    return value_of(top_k.HIT_RATE, **locals())


def ndcg_at_k(
    y_true: Any,
    y_score: Any,
    groups: Any = None,
    *,
    k: int,
    gain: Literal["linear", "exponential"] = "linear",
    weighting: Weighting = "uniform",
    empty_groups: Literal["skip", "zero"] = "skip",
    sample_weight: Any = None,
    missing: Missing = "error",
) -> float:
    """The gains in a group's top K, each over log2(rank + 1), as a share of the most possible.

    Labels may be any numbers >= 0. A row gains its label, or with "exponential" 2^label - 1. See
    `recall_at_k`.

    >>> ndcg_at_k([[0, 0, 3]], [[3, 2, 1]], k=3)
    0.5
    """
    return value_of(top_k.NDCG, **locals())


def map_at_k(
    y_true: Any,
    y_score: Any,
    groups: Any = None,
    *,
    k: int,
    weighting: Weighting = "uniform",
    empty_groups: Literal["skip", "zero"] = "skip",
    sample_weight: Any = None,
    missing: Missing = "error",
) -> float:
    """The precision at each positive in the top K, summed, over all positives. See `recall_at_k`.

    >>> map_at_k([[0, 1, 0, 1]], [[4, 3, 2, 1]], k=2)
    0.25
    """
    return value_of(top_k.MAP, **locals())


def mrr(
    y_true: Any,
    y_score: Any,
    groups: Any = None,
    *,
    k: int | None = None,
    weighting: Weighting = "uniform",
    empty_groups: Literal["skip", "zero"] = "skip",
    sample_weight: Any = None,
    missing: Missing = "error",
) -> float:
    """1 over the rank of a group's first positive; 0 if that is past `k`. See `recall_at_k`.

    >>> mrr([[0, 1, 0, 1]], [[4, 3, 2, 1]])
    0.5
    """
    return value_of(top_k.MRR, **locals())
