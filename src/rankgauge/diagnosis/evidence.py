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
class _Look:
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
        """By model, as the first probability metric reads scores; None where they are none."""
        options = next((m.options for m in self.metrics if "logits" in m.options), {})
        scale = options.get("logits", False), options.get("negative_sampling_rate")
        return [
            scale if as_given and scores.are_probabilities(ends, scale) else None
            for as_given, ends in zip(self._rows.as_given, self._rows.extent.ends, strict=True)
        ]

    @cached_property
    def questions(self) -> tuple[OfGroups, OfRows] | None:
        """For the one pass over the rows."""
        rows = self._rows
        if rows.has_matrices or not (self.binary or self.grouped):
            return None
        metrics = [self.lead, probes.tied_share(self.lead, self.binary)]
        metrics += [probes.with_weighting(self.lead, name) for name in self._weightings]
        scales = self._scales if self.binary else None
        questions = groups.Questions(metrics, self.grouped, scales, rows.extent.top)
        of_rows = partial(scores.tally_steps, rows.extent) if self.binary else _nothing
        return questions, of_rows

    @cached_property
    def _look(self) -> _Look | None:
        return _Look(*self._rows.look(*self.questions)) if self.questions else None

    def _values(self, at: int) -> list[float]:
        look = self._look
        return [look.means[at, model].outcome().value for model in self._models] if look else []

    @cached_property
    def census(self) -> groups.Census | None:
        """None unless the lead metric is defined over groups."""
        if not (self.grouped and (look := self._look)) or math.isnan(self._values(_LEAD)[0]):
            return None
        used = look.tables.only([groups.USED]).pieces()
        return groups.Census.of(used, len(self._models), look.means[_LEAD, 0].exponent)

    @property
    def tied_shares(self) -> list[float]:
        """By model, within groups if there are any."""
        return self._values(_TIED)

    @property
    def by_weighting(self) -> dict[str, list[float]]:
        """The lead metric of each model, if there are several."""
        names = enumerate(self._weightings if self._look else (), _FIRST_WEIGHTING)
        return {name: self._values(at) for at, name in names}

    def by_size(self, largest: Sequence[int]) -> list[list[Outcome]]:
        """The lead metric of each model, in the strata of group size that end at these sizes."""
        assert self._look is not None
        used, exponent = self._look.tables.only([groups.USED]), self._look.means[_LEAD, 0].exponent
        return groups.by_size(used.pieces(), len(self._models), exponent, largest, self._intervals)

    def auc_of_group_means(self, model: int) -> float:
        if not (self.binary and self.grouped and self._rows.as_given[model] and self._look):
            return math.nan
        return groups.auc_of_means(self._look.tables.only([groups.CLASSES]), model)

    @cached_property
    def profiles(self) -> list[scores.Profile]:
        """By model; none unless the labels are binary."""
        if not (self.binary and self._look):
            return []
        return list(
            map(scores.profile_of, self._look.steps[1:], self._rows.extent.ends, self._scales)
        )

    def dispersion(self, model: int) -> float:
        """The variance of the positives' weight over its mean: 1 for rare, plain, unrelated rows.

        Uneven weights raise it, and so do units whose rows miss their predictions together.
        """
        look, profile = self._look, self.profiles[model]
        assert look is not None
        assert profile.predicted is not None
        positives = profile.positives.sum()
        of_rows = float(look.steps[0] / (positives + profile.negatives.sum()))
        if not self.grouped:
            return of_rows
        classes, correction = (
            look.tables.only([groups.CLASSES]),
            positives / (profile.predicted.sum() or 1),
        )
        return max(of_rows, groups.squared_misses(classes, model, correction) / float(positives))

    def by_position(self) -> pl.DataFrame | None:
        if (rows := self._rows.positions) is None:
            return None
        found: scores.ByPosition = rows.fold(partial(scores.ByPosition.of, self._rows.extent.top))
        return found.table


def _nothing(_: Any) -> None:
    return None
