"""Top-K metrics. Tied scores give the expected value over all orders of the tie."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from rankgauge._types import Array
from rankgauge.columns.needs import Needs
from rankgauge.kernels.ties import Ties
from rankgauge.kernels.top_k import first_positive, gained, positives_so_far
from rankgauge.metrics.definition import Definition, PerGroup
from rankgauge.metrics.libraries import as_float64, library_of
from rankgauge.metrics.means import GroupValues, ratio
from rankgauge.metrics.pair import use_custom_weights
from rankgauge.metrics.parameters import Choice, Count, Parameter
from rankgauge.metrics.sums import Block, GroupSums
from rankgauge.runtime.errors import InputError


def _ranks(ties: Ties, k: int | None) -> Array:
    """The ranks from 1 to K, or to the end of the lowest tie."""
    lowest = int((ties.above + ties.rows).max(initial=1))
    return np.arange(1.0, min(k or lowest, lowest) + 1)


def _hits(group: GroupSums, k: int) -> Array:
    return gained(ties := group.ties(), np.ones_like(_ranks(ties, k)))


def _recall(group: GroupSums, k: int) -> Array:
    return ratio(_hits(group, k), group.positive_rows)


def _precision(group: GroupSums, k: int) -> Array:
    return _hits(group, k) / k


def _hit_rate(group: GroupSums, k: int) -> Array:
    return first_positive(ties := group.ties(), np.ones_like(_ranks(ties, k)))


def _mrr(group: GroupSums, k: int | None) -> Array:
    return first_positive(ties := group.ties(), 1 / _ranks(ties, k))


def _map(group: GroupSums, k: int) -> Array:
    return ratio(positives_so_far(ties := group.ties(), 1 / _ranks(ties, k)), group.positive_rows)


def _dcg(ties: Ties, k: int) -> Array:
    return gained(ties, 1 / np.log2(_ranks(ties, k) + 1))


def _exponential_gain(rows: Block) -> Array:
    return library_of(rows.labels).expm1(math.log(2) * as_float64(rows.labels))  # type: ignore[no-any-return]


def _ndcg(group: GroupSums, k: int, gain: str) -> Array:
    term = None if gain == "linear" else _exponential_gain
    return ratio(_dcg(group.ties(term), k), _dcg(group.ideal_ties(term), k))


def _over_groups(
    per_group: Callable[..., Array],
    group: GroupSums,
    weighting: str,
    empty_groups: str,
    average: str = "macro",
    **options: Any,
) -> GroupValues:
    empty = group.positive_rows == 0
    values = np.minimum(per_group(group, **options), 1)  # rounding may overshoot
    values[empty] = 0 if empty_groups == "zero" else np.nan
    left_out = [("no_positives", empty & (empty_groups == "skip"))]
    weights = [group.positive_rows] if average == "micro" else []
    groups = GroupValues(values, group.rows, left_out, weights)
    if weighting == "custom":
        use_custom_weights(groups, group)
    return groups


def _needs(
    name: str,
    k: int | None,
    weighting: str,
    empty_groups: str,
    average: str = "macro",
    gain: str | None = None,
) -> Needs:
    if k is None and name != "mrr":
        raise InputError(f"{name} needs a cut-off. Write it as in '{name}@10'.")
    if average == "micro" and empty_groups == "zero":
        raise InputError("With average=micro, an empty group has no weight. Drop empty_groups.")
    if average == "micro" and weighting == "custom":
        raise InputError("With average=micro, a group weighs its positives. Drop weighting.")
    if gain is None:
        return Needs(weights=False, depth=k or 1)
    return Needs(label="gain" if gain == "linear" else "exponent", weights=False, depth=k or 1)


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
    weighting = Choice(
        "weighting",
        "uniform",
        "A group weighs 1 (uniform), or what the group weight column says (custom).",
        ("uniform", "custom"),
        unless=("average", "micro"),
    )
    return PerGroup(
        name=name,
        explanation=explanation,
        parameters=(cut_off, *own, weighting, empty_groups),
        needs=partial(_needs, name),
        takes_tensors=True,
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
