"""Two tables with a row for each group, and the questions that they answer."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np

from rankgauge._types import Array
from rankgauge.dataflow.chunks import Chunk, Sample, added_up, concatenate, cut, length, only, take
from rankgauge.dataflow.datasets import Dataset, Shuffled, partitions_for, sample_size
from rankgauge.diagnosis.scores import Scale
from rankgauge.engines.partitioned.layout import LABEL, WEIGHT, Layout, score_name
from rankgauge.engines.partitioned.ledger import Ledger, as_units, by_unit, entries, unit_names
from rankgauge.engines.partitioned.lists import Listing, Lists
from rankgauge.metrics.definition import Metric
from rankgauge.metrics.means import times_power_of_two
from rankgauge.metrics.pointwise import probabilities
from rankgauge.metrics.sums import Block, GroupSums, Outcome
from rankgauge.stats.uncertainty import settle

USED, CLASSES = 1, 2
"""The tables' keys: the lead metric's groups with values, and all groups with class weights."""
AUC_STEPS = 20
_WEIGHT_BITS = 13  # the low bits to drop from a float32, which leaves bins of a thousandth
_MEAN_BITS = 40  # means that differ only by the order of a sum must tie


@dataclass(frozen=True)
class GroupWork:
    """Computes the diagnosis's means and its two tables, on some whole groups."""

    metrics: Sequence[Metric]
    """The metrics to compute. The first is the lead metric."""
    grouped: bool
    scales: Sequence[Scale | None] | None
    """How each model's scores are read as probabilities; None unless the labels are binary."""
    top: int | None

    def __call__(self, part: Any, units: Chunk) -> tuple[dict[int, Chunk], Any]:
        sums = [part.sums_of(model) for model in range(part.models)]
        values = {
            (at, model): metric.compute(of_model)
            for at, metric in enumerate(self.metrics)
            for model, of_model in enumerate(sums)
        }
        means = {key: of_groups.mean() for key, of_groups in values.items()}
        if not self.grouped:
            return {}, means
        units = as_units(units)
        chosen = np.flatnonzero(values[0, 0].used())
        _, weights, exponent = values[0, 0].subset(chosen).terms()
        used = {
            "rows": part.rows[chosen].astype(np.int64),
            WEIGHT: weights,
            "exponent": np.full(len(chosen), exponent),
        }
        used |= {score_name(m): values[0, m].values[chosen] for m in range(len(sums))}
        tables = {USED: used | take(units, chosen)}
        if self.scales is not None:
            tables[CLASSES] = self._classes(sums) | units
        return tables, means

    def _classes(self, sums: Sequence[GroupSums]) -> Chunk:
        pairs, table = sums[0].pairs(), {}
        classes = {"positives": pairs.positives, "negatives": pairs.negatives}
        for at, (name, weights) in enumerate(classes.items()):
            powers = (pairs.exponents[at] if pairs.exponents else 0) - (self.top or 0)
            table[name] = np.ldexp(
                weights.astype(float), np.clip(powers, -2200, 2200).astype(np.int32)
            )
        with np.errstate(all="ignore"):  # scores may be infinite
            for model, (of_model, scale) in enumerate(zip(sums, self.scales or (), strict=True)):
                means = table[score_name(model)] = of_model.means(attrgetter("scores"))
                if scale and any(scale):
                    means = of_model.means(partial(_chances, scale))
                table[f"chance {model}"] = means
        return table


def _chances(scale: Scale, rows: Block) -> Array:
    return probabilities(rows.scores, *scale)


def _weights(table: Chunk, exponent: int) -> Array:
    return times_power_of_two(table[WEIGHT], table["exponent"] - exponent)


@dataclass(frozen=True)
class GroupCounts:
    """Counts of the groups that the lead metric uses: by size, by value and by weight."""

    sizes: Array
    counts: Array
    """The number of groups of each of the ascending `sizes`."""
    by_value: Array
    """For each model, the number of groups in each bin of the lead metric."""
    by_weight: Array
    """The number of groups, and their total weight, in fine ascending bins of weight."""

    @classmethod
    def of(cls, used: Dataset, models: int, exponent: int) -> "GroupCounts":
        of_sizes, by_value, by_weight = used.fold(partial(_count, models, exponent))
        sizes, counts = np.array(sorted(of_sizes.items())).T
        return cls(sizes, counts, by_value, by_weight[:, by_weight[0] > 0])

    def share_of_heaviest(self, few: int) -> float:
        counts, weights = self.by_weight[:, ::-1]
        return float(np.interp(few, [0, *counts.cumsum()], [0, *weights.cumsum()]) / weights.sum())


def _count(models: int, exponent: int, used: Chunk) -> tuple[dict[int, int], Array, Array]:
    sizes, counts = (column.tolist() for column in np.unique(used["rows"], return_counts=True))
    steps = (
        (used[score_name(m)] * AUC_STEPS + (0.5 + 1e-9)).astype(np.intp) for m in range(models)
    )
    by_value = np.array([np.bincount(of_model, minlength=AUC_STEPS + 1) for of_model in steps])
    weights = _weights(used, exponent)
    bins = weights.astype(np.float32).view(np.int32) >> _WEIGHT_BITS
    by_weight = [np.bincount(bins, each, 1 << (31 - _WEIGHT_BITS)) for each in (None, weights)]
    return dict(zip(sizes, counts, strict=True)), by_value, np.array(by_weight)


def by_size(
    used: Dataset, models: int, exponent: int, largest: Sequence[int], intervals: bool
) -> list[list[Outcome]]:
    """Each model's lead metric, in the strata of group size that end at these sizes."""
    ledger = Ledger(used.backend)
    shuffled, sums = used.shuffle(
        partial(_terms_by_size, models, exponent, largest, intervals), intervals
    )
    ledger.enter(shuffled)
    found = []
    for at in range(len(largest)):
        *totals, weight = sums[at].tolist()
        found.append([Outcome(total / weight if weight else math.nan, 0) for total in totals])
        for model, outcome in enumerate(found[-1] if intervals and weight else ()):
            ledger.open(at * models + model, outcome)
        settle(found[-1])
    ledger.settle()
    return found


def _terms_by_size(
    models: int, exponent: int, largest: Sequence[int], keeps: bool, used: Chunk
) -> tuple[dict[int, Chunk], Any]:
    kept, sums = [], {}
    for at, groups in cut(used, np.asarray(np.searchsorted(largest, used["rows"]))).items():
        weights, units = _weights(groups, exponent), only(groups, unit_names(groups))
        totals = [groups[score_name(model)] * weights for model in range(models)]
        sums[at] = np.array([column.sum() for column in (*totals, weights)])
        kept += [entries(units, at * models + m, a, weights) for m, a in enumerate(totals) if keeps]
    return {0: concatenate(kept)} if kept else {}, sums


def auc_of_means(classes: Shuffled, model: int) -> float:
    """The AUC if each row had its group's mean score. A group's class is then one heavy row."""
    rows, count = classes.pieces().map(partial(_as_heavy_rows, model)), 2 * classes.rows
    size = sample_size(rows.backend, count)
    sample, infinite = rows.fold(
        lambda c: (Sample.of(c, size), int((~np.isfinite(c[score_name(0)])).sum()))
    )
    if infinite:
        return math.nan
    return Lists(rows, count, sample.rows, Listing(Layout(1)), ()).auc(0, 0)


def _as_heavy_rows(model: int, classes: Chunk) -> Chunk:
    mantissas, exponents = np.frexp(classes[score_name(model)])
    means = np.ldexp(np.ldexp(mantissas, _MEAN_BITS).round(), exponents - _MEAN_BITS)
    weights = np.append(classes["negatives"], classes["positives"])
    labels = np.repeat(np.array([0, 1], np.uint8), length(classes))
    return take({LABEL: labels, score_name(0): np.tile(means, 2), WEIGHT: weights}, weights > 0)


def squared_residuals(classes: Shuffled, model: int, correction: float) -> float:
    """The sum over units of (positives - `correction` x predicted positives) squared."""

    def shuffle(groups: Chunk) -> tuple[dict[int, Chunk], None]:
        predicted = groups[f"chance {model}"] * (groups["positives"] + groups["negatives"])
        residuals = only(groups, unit_names(groups)) | {
            "residual": groups["positives"] - correction * predicted
        }
        return by_unit(count, ["residual"], residuals)

    def add_up(residuals: Chunk) -> float:
        return float(np.square(added_up(residuals, ["residual"])["residual"]).sum())

    count = partitions_for(classes.backend, classes.rows)
    return float(classes.pieces().shuffle(shuffle)[0].partitions().fold(add_up))
