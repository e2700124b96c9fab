"""What every array function does with its arguments."""

import sys
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal, get_args

import numpy as np

from rankgauge._types import Missing
from rankgauge.columns.checks import Inputs, check_rows
from rankgauge.columns.convert import Column, is_instance, is_on_device, to_column
from rankgauge.columns.matrix import to_column_or_matrix
from rankgauge.engines.memory.custom_weights import check_mapping
from rankgauge.engines.memory.engine import MemoryEngine
from rankgauge.engines.protocol import ONLY_VALUES
from rankgauge.engines.scopes import outcomes_on
from rankgauge.metrics.definition import Definition, Metric
from rankgauge.runtime.errors import InputError, warn_undefined

type Weighting = Literal["impressions", "clicks", "uniform", "pairs"] | Mapping[Any, float]


def value_of(
    definition: Definition,
    y_true: Any,
    y_score: Any,
    sample_weight: Any,
    missing: Missing,
    groups: Any = None,
    extras: Mapping[str, tuple[str, Any]] | None = None,
    **options: Any,
) -> float:
    """Computes one metric. `extras` has each of its extra columns' name and values, by key.

    The parameters are named as the array functions', so that those can pass their `locals()`.
    """
    if (
        is_instance(y_score, "torch", "Tensor")
        and (compiler := sys.modules["torch"].compiler).is_compiling()
    ):
        given = (y_true, y_score, sample_weight, missing, groups, extras)
        return float(compiler.disable(value_of)(definition, *given, **options))
    weighting, weight_of_group = options.get("weighting"), None
    if hasattr(weighting, "items"):
        weight_of_group, options["weighting"] = check_mapping(weighting), "custom"
    elif isinstance(weighting, str) and weighting == "custom":
        raise InputError("For custom weights, pass a mapping from group id to weight as weighting.")
    metric = definition.bind(options)
    outcome = None
    if is_on_device(y_score) and missing in get_args(Missing.__value__):
        from rankgauge.api.arrays.device import outcome_on_device

        outcome = outcome_on_device(metric, y_true, y_score, sample_weight, groups)
    if outcome is None:
        inputs = _inputs(metric, y_true, y_score, sample_weight, groups)
        if extras:
            inputs.extras = {key: to_column(name, data) for key, (name, data) in extras.items()}
        rows = check_rows(inputs, [metric.needs], missing)
        outcome = outcomes_on(MemoryEngine(rows, ONLY_VALUES, weight_of_group), [metric])[0][0, 0]
    if outcome.note:
        warn_undefined(definition.name, outcome.note, depth=1)
    return outcome.value


def _inputs(metric: Metric, y_true: Any, y_score: Any, sample_weight: Any, groups: Any) -> Inputs:
    needs = metric.needs
    if groups is None and needs.depth:
        if needs.group_weights:
            raise InputError("A mapping as weighting needs group ids. Pass flat arrays and groups.")
        return _from_lists(y_true, y_score, sample_weight)
    as_scores = to_column if needs.matrix == "never" else to_column_or_matrix
    return Inputs(
        None if needs.label == "none" else to_column("y_true", y_true),
        [as_scores("codes" if needs.label == "none" else "y_score", y_score)],
        id_columns(groups) if needs.groups else (),
        None if sample_weight is None else to_column("sample_weight", sample_weight),
    )


def id_columns(groups: Any) -> list[Column]:
    if is_composite(groups):
        return [to_column(f"groups[{at}]", column) for at, column in enumerate(groups)]
    if len(getattr(groups, "shape", ())) == 2:
        if is_instance(groups, "polars", "DataFrame"):
            return id_columns(tuple(groups.get_columns()))
        if is_instance(groups, "pandas", "DataFrame"):
            return id_columns(tuple(column for _, column in groups.items()))
    return [to_column("groups", groups)]


def is_composite(groups: Any) -> bool:
    """Whether `groups` is a tuple of columns, rather than one column written as a tuple."""
    item = groups[0] if isinstance(groups, tuple) and groups else None
    sized = hasattr(item, "__len__") and not isinstance(item, str | bytes)
    return sized and getattr(item, "ndim", 1) > 0


def _from_lists(y_true: Any, y_score: Any, sample_weight: Any) -> Inputs:
    """Makes inputs of matrices in which each row is a group."""
    label, score = to_column_or_matrix("y_true", y_true), to_column_or_matrix("y_score", y_score)
    if not score.width:
        raise InputError(
            "y_score has one value in each row, so pass groups. Without them, labels and scores "
            "must be matrices with a list in each row."
        )
    weight = None if sample_weight is None else to_column_or_matrix("sample_weight", sample_weight)
    if weight and not weight.width and weight.rows == score.rows:
        each = weight.subset(np.arange(score.rows).repeat(score.width))
        weight = replace(each, width=score.width, origin=None)
    for other in filter(None, (label, weight)):
        if (other.rows, other.width) != (score.rows, score.width):
            raise InputError(
                f"Shapes differ: {other.name} is {other.rows:,} by {other.width or 1:,} and "
                f"y_score is {score.rows:,} by {score.width:,}. Give them the same shape."
            )

    def flat(column: Column) -> Column:
        return replace(column, width=0, rows_per_list=score.width)

    return Inputs(flat(label), [flat(score)], (), weight and flat(weight), list_length=score.width)
