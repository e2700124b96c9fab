"""Top-K metrics. Tied scores give the expected value over all orders of the tie."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from rankgauge._types import Array
from rankgauge.columns.needs import Needs
from rankgauge.errors import InputError
from rankgauge.kernels.top_k import first_positive, gained, positives_so_far
from rankgauge.metrics.definition import Definition
from rankgauge.metrics.libraries import as_float64, library_of
from rankgauge.metrics.means import GroupValues, ratio
from rankgauge.metrics.parameters import Choice, Count, Parameter
from rankgauge.metrics.sums import GroupSums


def gains_of(labels: Array, gain: str) -> Array:
    gains = as_float64(labels)
    return gains if gain == "linear" else library_of(gains).expm1(math.log(2) * gains)


def _ranks(group: GroupSums, k: int | None) -> Array:
    """From 1 to K, or to the longest group's end."""
    longest = int(group.rows.max())
    return np.arange(1.0, min(k or longest, longest) + 1)


def _hits(group: GroupSums, k: int) -> Array:
    return gained(group.ties(), np.ones_like(_ranks(group, k)))


def _recall(group: GroupSums, k: int) -> Array:
    return ratio(_hits(group, k), group.positive_rows)


def _precision(group: GroupSums, k: int) -> Array:
    return _hits(group, k) / k


def _hit_rate(group: GroupSums, k: int) -> Array:
    return first_positive(group.ties(), np.ones_like(_ranks(group, k)))


def _mrr(group: GroupSums, k: int | None) -> Array:
    return first_positive(group.ties(), 1 / _ranks(group, k))


def _map(group: GroupSums, k: int) -> Array:
    return ratio(positives_so_far(group.ties(), 1 / _ranks(group, k)), group.positive_rows)


def _ndcg(group: GroupSums, k: int, gain: str) -> Array:
    discounts = 1 / np.log2(_ranks(group, k) + 1)
    return ratio(gained(group.ties(gain), discounts), gained(group.ideal_ties(gain), discounts))


def _over_groups(
    per_group: Callable[..., Array],
    group: GroupSums,
    empty_groups: str,
    average: str = "macro",
    **options: Any,
) -> GroupValues:
    empty = group.positive_rows == 0
    values = np.minimum(per_group(group, **options), 1)  # rounding may overshoot
    values[empty] = 0 if empty_groups == "zero" else np.nan
    left_out = [("no_positives", empty & (empty_groups == "skip"))]
    weights = [group.positive_rows] if average == "micro" else []
    return GroupValues(values, group.rows, left_out, weights)


def _needs(
    name: str, k: int | None, empty_groups: str, average: str = "macro", gain: str | None = None
) -> Needs:
    if k is None and name != "mrr":
        raise InputError(f"{name} needs a cut-off. Write it as in '{name}@10'.")
    if average == "micro" and empty_groups == "zero":
        raise InputError("With average=micro, an empty group has no weight. Drop empty_groups.")
    if gain is None:
        return Needs(weights=False)
    return Needs(label="gain" if gain == "linear" else "exponent", weights=False)


def _define(
    name: str, explanation: str, per_group: Callable[..., Array], *own: Parameter
) -> Definition:
    cut_off = Count("k", None, f"The cut-off, as in {name}@10.", least=1)
    empty_groups = Choice(
        "empty_groups",
        "skip",
        "A group without a positive is left out (skip) or counts as 0 (zero).",
        ("skip", "zero"),
    )
    return Definition(
        name=name,
        explanation=explanation,
        parameters=(cut_off, *own, empty_groups),
        has_chance_level=True,
        needs=partial(_needs, name),
        scope="groups",
        compute=partial(_over_groups, per_group),
    )


RECALL = _define(
    "recall",
    "The share of a group's positives that are in its top K.",
    _recall,
    Choice(
        "average",
        "macro",
        "The mean over groups (macro), or all hits over all positives (micro).",
        ("macro", "micro"),
    ),
)
PRECISION = _define("precision", "The positives in a group's top K, over K.", _precision)
HIT_RATE = _define("hit_rate", "The share of groups with a positive in their top K.", _hit_rate)
NDCG = _define(
    "ndcg",
    "The gains in a group's top K, each over log2(rank + 1), as a share of the most that any "
    "order could reach. Labels may be graded.",
    _ndcg,
    Choice(
        "gain",
        "linear",
        "A row gains its label (linear) or 2^label - 1 (exponential).",
        ("linear", "exponential"),
    ),
)
MAP = _define(
    "map",
    "The precision at each positive in a group's top K, summed, over all of the group's positives.",
    _map,
)
MRR = _define("mrr", "1 over the rank of a group's first positive; 0 if that is past K.", _mrr)
