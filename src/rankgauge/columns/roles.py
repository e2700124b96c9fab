"""Check labels, scores, weights and propensities, and give them as the kernels take them."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from rankgauge._types import Array
from rankgauge.columns.needs import PROPENSITY, Needs
from rankgauge.columns.numbers import Numbers, bad_values, ends_of
from rankgauge.kernels.jit import read_only
from rankgauge.kernels.pointwise import mark_positives
from rankgauge.runtime.threads import in_long_blocks, over_blocks

LARGEST_LABEL = {"exponent": 900, "gain": 2.0**900}  # sums of gains then stay finite


def _require(column: Numbers, rule: str, fix: str, allows: Callable[[Array], Array]) -> None:
    """Raise unless all values lie in the interval that `allows` tests. Extremes are tried first."""
    values = column.values
    if column.ends is None:
        column.ends = ends_of(values)
    if not allows(column.ends).all():
        bad = ~allows(values) & (values == values)
        if bad.any():
            raise bad_values(column.source, rule, values, bad, fix)


def to_labels(column: Numbers, needs: Sequence[Needs], classes: int) -> tuple[Array, Array | None]:
    """One byte for each row that says whether it is positive; and the labels, if not binary."""
    values = column.values
    if values.dtype == bool or (
        values.itemsize == 1 and max(in_long_blocks(np.maximum.reduce, values.view(np.uint8))) <= 1
    ):
        return values.view(np.uint8), None
    positive = np.empty(len(values), np.uint8)
    plain = read_only(widened(values) if values.dtype == np.float16 else values)
    if all(over_blocks(lambda block: mark_positives(plain[block], positive[block]), len(values))):
        return positive, None
    for need in needs:
        _check_real_labels(column, need, classes)
    return positive, widened(values)


def _check_real_labels(column: Numbers, need: Needs, classes: int) -> None:
    values, purpose = column.values, f"for {need.metric}"
    if need.is_binary(classes):
        discard = "" if need.depth else " If -1 means 'discard', leave its rows out."
        fix = (
            "Turn the label into a condition such as label > 0, which keeps the other rows as "
            f"negatives.{discard} Real labels suit xauc, ndcg, and gxauc unless it weighs by "
            "clicks. Are labels and scores swapped?"
        )
        rule = f"0 or 1 (or boolean) {purpose}"
        raise bad_values(column.source, rule, values, (values != 0) & (values != 1), fix)
    if values.dtype.kind == "f":
        _require(column, f"finite {purpose}", "Correct these rows.", np.isfinite)
    if most := LARGEST_LABEL.get(need.label):
        fix = (
            "Give these rows the label 0, as CASE WHEN label < 0 THEN 0 ELSE label END does. "
            "Leaving them out would move the rows below them up."
        )
        _require(column, f">= 0 {purpose}", fix, lambda label: label >= 0)
        fix = "Use gain=linear." if need.label == "exponent" else "Scale the labels down."
        _require(
            column, f"at most {most:g} {purpose}", fix, lambda label: label <= np.float64(most)
        )
    if need.label == "class":
        bad = (values < 0) | (values >= classes)
        if values.dtype.kind == "f":
            bad |= values != np.floor(values)
        if bad.any():
            rule = f"a column of the score matrix, from 0 to {classes - 1}, {purpose}"
            raise bad_values(column.source, rule, values, bad, "Number the classes from 0.")


def widened(values: Array) -> Array:
    """The values, exactly, as float32 if their type is narrower than the kernels take."""
    return values.astype(np.float32) if values.itemsize < 4 else values


def check_score_values(column: Numbers, needs: Sequence[Needs]) -> None:
    for need in {(need.score, bool(need.bins)): need for need in needs}.values():
        if need.is_share(column.source.width):
            rule = f"a probability, from 0 to 1, for {need.metric}"
            fix = "If the scores are logits, set logits to true."
            if need.bins:
                fix = "Apply the sigmoid first, or leave thresholds out."
            _require(column, rule, fix, lambda score: (score >= 0) & (score <= 1))
        elif need.score == "number":
            _require(column, f"finite for {need.metric}", "Correct these rows.", np.isfinite)


def least_of(scores: Array) -> float:
    return -np.inf if scores.dtype.kind == "f" else np.iinfo(scores.dtype).min


def below_all_scores(
    scores: Array, unranked: Array, crowded: bool | None = None
) -> tuple[Array, float]:
    """A copy in which the `unranked` rows tie below every other row, and their score there.

    `crowded` says whether a row of the log has the least score of its type. By default these rows
    are the log.
    """
    if crowded is None:
        crowded = bool(((scores == least_of(scores)) & ~unranked).any())
        if crowded and scores.dtype.kind != "f":
            scores, crowded = np.unique(scores, return_inverse=True)[1], False
    scores = _rising_integers(scores) if crowded else scores
    return np.where(unranked, scores.dtype.type(least_of(scores)), scores), least_of(scores)


def _rising_integers(scores: Array) -> Array:
    """64-bit integers in the scores' order, with room below. Two extreme integers then tie."""
    least = np.iinfo(np.int64).min
    if scores.dtype.kind == "f":
        bits = (scores + np.float64(0)).view(np.int64)  # -0.0 + 0 is 0.0
        return np.where(bits < 0, bits ^ ~least, bits)
    if scores.dtype == np.uint64:
        return np.asarray(np.minimum(scores, 2**64 - 2) - np.uint64(2**63 - 1)).view(np.int64)
    return np.maximum(scores.astype(np.int64), least + 1)


def to_weights(column: Numbers) -> Array:
    """The weights, checked to be finite and not negative, with NaN where one is missing."""
    values = column.values if column.values.dtype.char in "fd" else column.values.astype(float)
    if column.missing is not None:
        values = np.where(column.missing, np.nan, values)
    most = min(1e307 / len(values), float(np.finfo(values.dtype).max))  # sums must stay finite
    ends = column.ends if values is column.values else None
    weights = Numbers(column.source, values, None, ends=ends)
    try:
        fix = "Divide all weights by a constant, which changes no value."
        rule = "small enough to add up"
        _require(weights, rule, fix, lambda weight: (weight >= 0) & (weight <= most))
    except ValueError:
        fix = "Correct them, or give weight 0 to leave a row out."
        _require(
            weights, "finite and >= 0", fix, lambda weight: (weight >= 0) & (weight < math.inf)
        )
        raise
    return values


def require_unit_weights(column: Numbers, metric: str) -> None:
    fix = "It has no meaning with other weights, so ask for it in a call without them."
    _require(column, f"0 or 1 for {metric}", fix, lambda weight: weight == 1)


def to_extra(key: str, column: Numbers) -> Array:
    if key == PROPENSITY:
        fix = "It is the chance that the row's position is examined."
        _require(column, "above 0 and at most 1", fix, lambda chance: (chance > 0) & (chance <= 1))
    else:
        _require(column, "finite", "Correct these rows.", np.isfinite)
    return column.values.astype(np.float64, copy=False)
