"""Check the columns of one evaluation together, and apply the rule for missing values."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import get_args

import numpy as np

from rankgauge._types import Array, Missing
from rankgauge.columns import roles
from rankgauge.columns.convert import Column
from rankgauge.columns.keys import group_keys
from rankgauge.columns.needs import Needs
from rankgauge.columns.numbers import Numbers, either, located, to_numbers
from rankgauge.columns.rows import Rows, Scores
from rankgauge.kernels.jit import read_only
from rankgauge.runtime.errors import InputError, unknown_name

MOST_ROWS = 2**31 - 1  # two cells for each row can then be numbered in 32 bits
_MISSING_RULES = get_args(Missing.__value__)


@dataclass(slots=True)
class Inputs:
    label: Column | None
    scores: Sequence[Column]
    ids: Sequence[Column] = ()
    weight: Column | None = None
    group_weight: Column | None = None
    age: Column | None = None
    extras: Mapping[str, Column] = field(default_factory=dict)
    """The extra columns that `Needs.columns` names, by key."""
    cluster: Sequence[Column] = ()
    list_length: int = 0
    """If not 0, there are no ids, and each run of this many rows is a group."""


class NoRowsError(InputError):
    """Every row was dropped; `dropped` counts them by reason."""

    dropped: dict[str, int]


class GapError(InputError):
    """A column has missing values. `cause` is the message without its remedies."""

    cause: str


def check_rows(inputs: Inputs, needs: Sequence[Needs], missing: Missing = "error") -> Rows:
    if missing not in _MISSING_RULES:
        raise unknown_name("rule for missing values", missing, _MISSING_RULES)
    plain = [inputs.label, inputs.weight, inputs.age, *inputs.extras.values()]
    length = common_length([inputs.label, *inputs.scores, *inputs.ids, *plain, inputs.group_weight])
    if length > MOST_ROWS:
        raise InputError(
            f"There are {length:,} rows, over the limit of {MOST_ROWS:,} at once. Use evaluate, "
            "which works partition by partition."
        )
    classes = common_width(inputs.scores, needs)
    only_ordered = all(need.label == "number" and not need.reads_values for need in needs)
    numbers = [
        to_numbers(c, keep_order=only_ordered and c is inputs.label) if c else None for c in plain
    ]
    scores = [to_numbers(score, keep_order=True) for score in inputs.scores]
    keys, clusters, gaps = _keys(inputs)
    required = [*numbers[:1], *(scores if missing != "unranked" or classes else []), *numbers[1:]]
    gaps[:0] = [(c.source, c.missing) for c in required if c and c.missing is not None]
    kept = None
    dropped: dict[str, int] = {}
    if gaps or inputs.weight:
        advice = partial(_advice_on_gaps, inputs, needs)
        kept, dropped = _rows_to_keep(gaps, missing, numbers[1], length, advice)
    list_length = inputs.list_length
    if kept is not None:
        numbers = [column and column.subset(kept) for column in numbers]
        scores = [score.subset(kept) for score in scores]
        are_groups = clusters is keys
        keys = kept.view(np.uint64) // list_length if list_length else _subset(keys, kept)
        clusters = keys if are_groups and inputs.cluster else _subset(clusters, kept)
        list_length, length = 0, len(kept)
    label, weight, age, *extras = numbers

    positive, labels = (
        roles.to_labels(label, needs, classes) if label else (np.zeros(length, np.uint8), None)
    )
    rows = Rows(
        read_only(positive),
        None if labels is None else read_only(labels),
        [_to_scores(score, needs) for score in scores],
        None if keys is None else read_only(keys),
        list_length,
        id_columns=inputs.ids,
        kept=kept,
        dropped=dropped,
    )
    if clusters is not None:
        rows.clusters = rows.keys if clusters is keys else read_only(clusters)
    if weight:
        rows.weights = read_only(roles.to_weights(weight))
        if refusing := [need.metric for need in needs if not need.weights]:
            roles.require_unit_weights(weight, refusing[0])
            rows.weights = None
    if age:
        rows.ages = read_only(age.values)
    for key, extra in zip(inputs.extras, filter(None, extras), strict=True):
        rows.extras[key] = read_only(roles.to_extra(key, extra))
    if inputs.group_weight:
        given = rows.of_kept(inputs.group_weight)
        rows.group_weights = read_only(roles.to_weights(to_numbers(given)))
    return rows


def check_scores(column: Column, rows: Rows, needs: Sequence[Needs]) -> Scores:
    """Check new scores for rows that are checked already."""
    scores = to_numbers(column, keep_order=True)
    scores = scores if rows.kept is None else scores.subset(rows.kept)
    if scores.missing is not None:
        raise InputError(f"{column.name} is NaN {located(scores.missing, scores.source)}.")
    return _to_scores(scores, needs)


def _keys(inputs: Inputs) -> tuple[Array | None, Array | None, list[tuple[Column, Array]]]:
    """The group keys, the cluster keys (the same array for the same columns), and missing ids."""
    known: dict[int, tuple[Array, Array | None]] = {}
    keys, gaps = group_keys(inputs.ids, known) if inputs.ids else (None, [])
    if not inputs.cluster:
        return keys, None, gaps
    in_groups = set(known)
    if set(map(id, inputs.cluster)) == in_groups:
        return keys, keys, gaps
    clusters, more = group_keys(inputs.cluster, known)
    return keys, clusters, gaps + [gap for gap in more if id(gap[0]) not in in_groups]


def _subset(values: Array | None, kept: Array) -> Array | None:
    return None if values is None else values[kept]


def _to_scores(column: Numbers, needs: Sequence[Needs]) -> Scores:
    width = column.source.width
    order = roles.widened(column.values)
    scores = Scores(read_only(order.reshape(-1, width) if width else order))
    scores.as_given = not column.ranked and column.missing is None
    arithmetic = [need for need in needs if need.reads_values]
    if column.missing is not None:
        if arithmetic:
            raise InputError(
                f"{column.source.name} is NaN or null {located(column.missing, column.source)}, "
                f"and {arithmetic[0].metric} needs a score in every row. Ask for it in another "
                "call, with missing set to 'drop'."
            )
        order, scores.floor = roles.below_all_scores(scores.order, column.missing)
        scores.order, scores.scored_share = read_only(order), 1 - float(column.missing.mean())
    if arithmetic:
        values = to_numbers(column.source) if column.ranked else column
        roles.check_score_values(values, arithmetic)
        scores.values = (
            read_only(values.values.reshape(scores.order.shape)) if column.ranked else scores.order
        )
    return scores


def common_length(columns: Sequence[Column | None]) -> int:
    first, *others = filter(None, columns)
    length = first.rows
    for other in others:
        if other.rows != length:
            raise InputError(
                f"Lengths differ: {first.name} has {length:,} values and {other.name} has "
                f"{other.rows:,}. Give each of them one value for each row."
            )
    if not length:
        raise InputError("There are no rows to evaluate. Check what produced the input.")
    return length


def common_width(scores: Sequence[Column], needs: Sequence[Needs]) -> int:
    first = scores[0]
    for score in scores[1:]:
        if score.width != first.width:
            raise InputError(
                f"{first.name} has {first.width or 1} and {score.name} has {score.width or 1} "
                "values in each row. Give all models scores of one shape."
            )
    for need in needs:
        if need.matrix == "never" and first.width:
            raise InputError(
                f"{first.name} has {first.width} values in each row, but {need.metric} needs one. "
                "Pass one class's scores, or ask for multiclass_auc."
            )
        if need.matrix == "always" and first.width < 2:
            raise InputError(
                f"{need.metric} needs a score for each class in each row of {first.name}."
            )
    return first.width


def _advice_on_gaps(inputs: Inputs, needs: Sequence[Needs], column: Column) -> str:
    """The remedy for a column's missing values, which depends on what the column is for."""
    drop = "missing to 'drop' to leave such rows out"
    if column is inputs.label:
        zero = "give these rows the label 0, as COALESCE(label, 0) does"
        if any(need.depth for need in needs):
            return f"To keep their places in the list, {zero}; or set {drop} and move others up."
        return f"If nothing happened there, {zero}. If that is unknown, set {drop}."
    only_ranked = not (column.width or any(need.reads_values for need in needs))
    if only_ranked and any(column is score for score in inputs.scores):
        return (
            f"If the model passed these rows over, set missing to 'unranked', which ranks them "
            f"last. If it never saw them, set {drop}."
        )
    return f"Correct them, or set {drop}."


def _rows_to_keep(
    gaps: list[tuple[Column, Array]],
    missing: Missing,
    weight: Numbers | None,
    length: int,
    advice: Callable[[Column], str],
) -> tuple[Array | None, dict[str, int]]:
    """The rows to keep (None for all), and the drops by reason. Weight 0 excuses any value."""
    weightless = None
    if weight is not None:
        weightless = weight.unless_missing(weight.values == 0)
        weightless = weightless if weightless.any() else None
    if weightless is not None:
        gaps = [(column, rest) for column, mask in gaps if (rest := mask & ~weightless).any()]
    if gaps and missing != "drop":
        column, mask = gaps[0]
        cause = f"{column.name} is NaN or null {located(mask, column)}."
        gap = GapError(f"{cause} {advice(column)}")
        gap.cause = cause
        raise gap
    incomplete = reduce(np.logical_or, [mask for _, mask in gaps]) if gaps else None
    drop = either(incomplete, weightless)
    if drop is None:
        return None, {}
    masks = {"missing": incomplete, "zero_weight": weightless}
    dropped = {why: int(np.count_nonzero(mask)) for why, mask in masks.items() if mask is not None}
    if sum(dropped.values()) == length:
        names = ", ".join(column.name for column, _ in gaps)
        cause = f"every row is NaN or null in {names}"
        if weight is not None and weightless is not None:
            cause = f"{weight.source.name} is 0 in every row{' that is complete' if gaps else ''}"
        error = NoRowsError(f"No rows are left to evaluate: {cause}.")
        error.dropped = dropped
        raise error
    return np.flatnonzero(~drop), dropped
