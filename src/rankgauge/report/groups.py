"""The table with one row for each group."""

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import polars as pl

from rankgauge._types import Array
from rankgauge.columns.series import to_series
from rankgauge.metrics.definition import Metric
from rankgauge.metrics.means import GroupMean, GroupValues, KeptPartition
from rankgauge.runtime.errors import InputError


@dataclass(frozen=True)
class KeptGroups:
    """Copies of the groups' ids and values, so that the caller may change or free the log."""

    ids: list[tuple[str, Array | pl.Series]]
    metrics: Sequence[Metric]
    parts: Sequence[KeptPartition]

    @classmethod
    def of(
        cls,
        parts: Sequence[KeptPartition],
        metrics: Sequence[Metric],
        id_names: Sequence[str],
        ids_at: Callable[[Array], list[Any]],
    ) -> "KeptGroups":
        ids = ids_at(np.concatenate([p.example_rows for p in parts if p.example_rows is not None]))
        return cls(list(zip(id_names, ids, strict=True)), metrics, parts)

    def table(
        self,
        models: Sequence[str],
        objective: str | None,
        means: Mapping[int, GroupMean] | None = None,
    ) -> pl.DataFrame:
        """Builds the table. If these are only some groups, `means` are the whole log's."""
        columns = [(name, to_series(values)) for name, values in self.ids]
        rows = _joined([part.rows for part in self.parts]).cast(pl.Int64)
        if objective is not None:
            columns.insert(0, ("objective", pl.repeat(objective, len(rows), eager=True)))
        key_count = len(columns)
        positives = _joined([part.positive_rows for part in self.parts]).cast(pl.Int64)
        columns += [("rows", rows), ("positives", positives)]
        for at, metric in enumerate(self.metrics):
            if (at, 0) not in self.parts[0].values:
                continue
            by_model = [[part.values[at, m] for part in self.parts] for m in range(len(models))]
            for model, parts in zip(models, by_model, strict=True):
                values = _joined([part.values for part in parts]).fill_nan(None)
                columns.append((f"{metric.text}[{model}]", values))
            # Which groups count is the same for all models, and in a mean so is how much.
            if by_model[0][0].totals is None:
                columns.append(
                    (f"{metric.text}.share", _shares(by_model[0], means[at] if means else None))
                )
            columns.append((f"{metric.text}.left_out", _reasons(by_model[0])))
        table: dict[str, pl.Series] = {}
        for name, column in columns:
            while name in table:
                name += "_"
            table[name] = column
        return pl.DataFrame(table).sort(pl.nth(range(key_count)))


def _joined(parts: list[Array]) -> pl.Series:
    return pl.Series(np.concatenate(parts))


def no_groups_error() -> InputError:
    return InputError("A per-group table needs a group and a metric such as gauc.")


def table_of_groups(groups: Mapping[str | None, KeptGroups], models: Sequence[str]) -> pl.DataFrame:
    if not groups:
        raise no_groups_error()
    tables = [of_objective.table(models, name) for name, of_objective in groups.items()]
    return pl.concat(tables, how="diagonal_relaxed")


def _shares(parts: list[GroupValues], whole: GroupMean | None) -> pl.Series:
    """Each group's share of the mean's weight."""
    whole = whole or reduce(operator.add, [part.mean() for part in parts])
    shares = []
    for part in parts:
        _, weights, exponent = part.terms()
        scale = math.ldexp(1, min(exponent - whole.exponent, 0))
        shares.append(np.where(part.used(), weights * scale / (whole.weight or 1), 0))
    return _joined(shares)


def _reasons(parts: list[GroupValues]) -> pl.Series:
    reasons = [None, *(reason for reason, _ in parts[0].left_out)]
    codes = [
        np.select([groups for _, groups in part.left_out], range(1, len(reasons))) for part in parts
    ]
    return pl.Series(reasons, dtype=pl.String).gather(np.concatenate(codes))
