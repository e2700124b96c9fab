"""The figures that the diagnosis rests on. Each is computed when it is first asked for."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import polars as pl

from rankgauge.dataflow.datasets import Shuffled
from rankgauge.diagnosis import groups, scores
from rankgauge.diagnosis.inspected import Inspected, OfGroups, OfRows
from rankgauge.metrics import probes
from rankgauge.metrics.definition import Metric
from rankgauge.metrics.graded import GXAUC
from rankgauge.metrics.means import GroupMean
from rankgauge.metrics.pair import GAUC, UAUC
from rankgauge.metrics.sums import Outcome

WEIGHTINGS = ("impressions", "clicks", "uniform", "pairs")
_LEAD, _TIED, _FIRST_WEIGHTING = range(3)


@dataclass(frozen=True)
class _PassResult:
    tables: Shuffled
    means: dict[tuple[int, int], GroupMean]
    steps: Any


class Evidence:
    def __init__(self, rows: Inspected, metrics: Sequence[Metric], intervals: bool) -> None:
        self._rows, self.metrics, self._intervals = rows, metrics, intervals
        self.binary, self.grouped, self.row_count = rows.binary, rows.grouped, rows.row_count
        self._models = range(len(rows.as_given))
        asked = [metric for metric in metrics if metric.definition in (GAUC, UAUC, GXAUC)]
        self.lead = asked[0] if asked else (GAUC if self.binary else GXAUC).bind({})
        """The grouped pair metric that was asked for first, or the usual one."""
        names = WEIGHTINGS if self.grouped and len(self._models) > 1 else ()
        self._weightings = [name for name in names if self.binary or name != "clicks"]

    @cached_property
    def _scales(self) -> list[scores.Scale | None]:
        """How each model's scores are read as probabilities; None where they cannot be."""
        options = next((m.options for m in self.metrics if "logits" in m.options), {})
        scale = options.get("logits", False), options.get("negative_sampling_rate")
        return [
            scale if as_given and scores.are_probabilities(ends, scale) else None
            for as_given, ends in zip(self._rows.as_given, self._rows.extent.ends, strict=True)
        ]

    @cached_property
    def work(self) -> tuple[OfGroups, OfRows] | None:
        """The work of the one pass, on groups and on rows; None if there is nothing to diagnose."""
        rows = self._rows
        if rows.has_matrices or not (self.binary or self.grouped):
            return None
        metrics = [self.lead, probes.tied_share(self.lead, self.binary)]
        metrics += [probes.with_weighting(self.lead, name) for name in self._weightings]
        scales = self._scales if self.binary else None
        work = groups.GroupWork(metrics, self.grouped, scales, rows.extent.top)
        of_rows = partial(scores.tally_steps, rows.extent) if self.binary else _nothing
        return work, of_rows

    @cached_property
    def _pass(self) -> _PassResult | None:
        return _PassResult(*self._rows.summarise(*self.work)) if self.work else None

    def _values(self, at: int) -> list[float]:
        result = self._pass
        return [result.means[at, model].outcome().value for model in self._models] if result else []

    @cached_property
    def group_counts(self) -> groups.GroupCounts | None:
        """Counts of the used groups; None unless the lead metric is defined over groups."""
        if not (self.grouped and (result := self._pass)) or math.isnan(self._values(_LEAD)[0]):
            return None
        used = result.tables.only([groups.USED]).pieces()
        return groups.GroupCounts.of(used, len(self._models), result.means[_LEAD, 0].exponent)

    @property
    def tied_shares(self) -> list[float]:
        """Each model's share of tied pairs, within groups if there are any."""
        return self._values(_TIED)

    @property
    def by_weighting(self) -> dict[str, list[float]]:
        """Each model's lead metric under each weighting; empty for a single model."""
        names = enumerate(self._weightings if self._pass else (), _FIRST_WEIGHTING)
        return {name: self._values(at) for at, name in names}

    def by_size(self, largest: Sequence[int]) -> list[list[Outcome]]:
        """The lead metric of each model, in the strata of group size that end at these sizes."""
        assert self._pass is not None
        used, exponent = self._pass.tables.only([groups.USED]), self._pass.means[_LEAD, 0].exponent
        return groups.by_size(used.pieces(), len(self._models), exponent, largest, self._intervals)

    def auc_of_group_means(self, model: int) -> float:
        if not (self.binary and self.grouped and self._rows.as_given[model] and self._pass):
            return math.nan
        return groups.auc_of_means(self._pass.tables.only([groups.CLASSES]), model)

    @cached_property
    def profiles(self) -> list[scores.Profile]:
        """Each model's score profile; empty unless the labels are binary."""
        if not (self.binary and self._pass):
            return []
        return list(
            map(scores.profile_of, self._pass.steps[1:], self._rows.extent.ends, self._scales)
        )

    def dispersion(self, model: int) -> float:
        """The variance of the positives' weight over its mean: 1 for rare, plain, unrelated rows.

        Uneven weights raise it, and so do units whose rows miss their predictions together.
        """
        result, profile = self._pass, self.profiles[model]
        assert result is not None
        assert profile.predicted is not None
        positives = profile.positives.sum()
        of_rows = float(result.steps[0] / (positives + profile.negatives.sum()))
        if not self.grouped:
            return of_rows
        classes = result.tables.only([groups.CLASSES])
        correction = positives / (profile.predicted.sum() or 1)
        return max(of_rows, groups.squared_residuals(classes, model, correction) / float(positives))

    def by_position(self) -> pl.DataFrame | None:
        if (rows := self._rows.positions) is None:
            return None
        found: scores.ByPosition = rows.fold(partial(scores.ByPosition.of, self._rows.extent.top))
        return found.table


def _nothing(_: Any) -> None:
    return None
