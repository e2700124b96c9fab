"""One objective's rows, kept so that a diagnosis can ask further questions of them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from rankgauge._types import Array
from rankgauge.columns.convert import Column
from rankgauge.columns.rows import Rows, Scores
from rankgauge.diagnosis.scores import Profile, auc_of_group_means, dispersion_of, profile_of
from rankgauge.engines.arranged import Arranged, arrange
from rankgauge.engines.group_sums import WHOLE_LIST
from rankgauge.engines.grouped import over_groups
from rankgauge.engines.wanted import ONLY_VALUES, Computed, Wanted
from rankgauge.kernels.jit import read_only
from rankgauge.metrics import probes
from rankgauge.metrics.definition import Metric
from rankgauge.metrics.graded import GXAUC
from rankgauge.metrics.means import used_shares
from rankgauge.metrics.pair import GAUC, UAUC
from rankgauge.metrics.pointwise import probabilities
from rankgauge.metrics.sums import Outcome
from rankgauge.settings import Settings
from rankgauge.threads import in_threads

WEIGHTINGS = ("impressions", "clicks", "uniform", "pairs")


@dataclass(frozen=True)
class UsedGroups:
    """Those that count in the lead metric."""

    rows: Array
    shares: Array
    values: list[Array]
    """By model."""


@dataclass(frozen=True)
class Positions:
    column: Column
    rows: Rows
    """Only their labels and weights."""


class Evidence:
    """It shares no memory with the caller's log, which may change in the meantime.

    The grouped metrics have made such a copy anyway, so keeping it takes no work.
    """

    def __init__(
        self,
        rows: Rows,
        arranged: Sequence[Arranged],
        metrics: Sequence[Metric],
        settings: Settings,
        shown_at: Column | None,
    ) -> None:
        self.binary, self.grouped = rows.labels is None, rows.keys is not None
        self.row_count, self.metrics, self.positions = len(rows), metrics, None
        asked = [metric for metric in metrics if metric.definition in (GAUC, UAUC, GXAUC)]
        self.lead = asked[0] if asked else (GAUC if self.binary else GXAUC).bind({})
        """The grouped pair metric that was asked for first, or the usual one."""
        self._as_given = [model.as_given for model in rows.models]
        self._scale = _scale(metrics)
        self._intervals = settings.intervals
        self._has_matrices = rows.models[0].order.ndim > 1
        self._arranged, self._rows = arranged, None
        if not arranged and not self._has_matrices and (self.binary or self.grouped):
            models = [Scores(model.order) for model in rows.models]
            self._rows = _copy(replace(rows, models=models, group_weights=None, propensities=None))
        if shown_at is not None and self.binary and not self._has_matrices:
            labels = Rows(rows.positive, None, [], weights=rows.weights, ages=rows.ages)
            kept = np.arange(len(rows)) if rows.kept is None else rows.kept
            self.positions = Positions(replace(shown_at.subset(kept), origin=None), _copy(labels))

    @cached_property
    def _parts(self) -> Sequence[Arranged]:
        if (rows := self._rows) is None:
            return [] if self._has_matrices else self._arranged
        if not self.grouped:
            rows = replace(rows, list_length=len(rows), clusters=None)
        clusters = rows.clusters if self._intervals and rows.clusters is not rows.keys else None
        parts = in_threads(lambda make: make(), arrange(rows, clusters=clusters))
        self._arranged, self._rows = parts, None
        return parts

    def _compute(self, metrics: Sequence[Metric], wanted: Wanted = ONLY_VALUES) -> Computed:
        parts = [partial(part.afresh, WHOLE_LIST) for part in self._parts]
        return over_groups(parts, dict(enumerate(metrics)), wanted)

    def _by_metric(self, computed: Computed, count: int) -> list[list[Outcome]]:
        models = range(len(self._as_given))
        return [[computed.outcomes[at, model] for model in models] for at in range(count)]

    @cached_property
    def _first_look(self) -> tuple[UsedGroups | None, list[float], dict[str, list[float]]]:
        """These share the work of comparing pairs."""
        if not self._parts:
            return None, [], {}
        names = WEIGHTINGS if self.grouped and len(self._as_given) > 1 else ()
        others = {n: probes.with_weighting(self.lead, n) for n in names if self._allows(n)}
        metrics = [self.lead, probes.tied_share(self.lead, self.binary), *others.values()]
        computed = self._compute(metrics, Wanted(groups=True))
        lead, tied, *by_weighting = (
            [outcome.value for outcome in by_model]
            for by_model in self._by_metric(computed, len(metrics))
        )
        groups = None
        if self.grouped and not math.isnan(lead[0]):
            by_model = [[p.values[0, m] for p in computed.parts] for m in range(len(lead))]
            used, shares = used_shares(by_model[0])
            rows = np.concatenate([part.rows for part in computed.parts])[used]
            values = [np.concatenate([p.values for p in parts])[used] for parts in by_model]
            groups = UsedGroups(rows, shares, values)
        return groups, tied, dict(zip(others, by_weighting, strict=True))

    def _allows(self, weighting: str) -> bool:
        return self.binary or weighting != "clicks"

    @property
    def used_groups(self) -> UsedGroups | None:
        return self._first_look[0]

    @property
    def tied_shares(self) -> list[float]:
        """By model, within groups if there are any."""
        return self._first_look[1]

    @property
    def by_weighting(self) -> dict[str, list[float]]:
        """The lead metric of each model, if there are several."""
        return self._first_look[2]

    def by_size(self, ranges: Sequence[tuple[int, int]]) -> list[list[Outcome]]:
        """The lead metric of each model, over the groups with from so many to so many rows."""
        metrics = [probes.of_sizes(self.lead, *sizes) for sizes in ranges]
        return self._by_metric(
            self._compute(metrics, Wanted(intervals=self._intervals)), len(ranges)
        )

    def auc_of_group_means(self, model: int) -> float:
        if not (self.binary and self.grouped and self._as_given[model] and self._parts):
            return math.nan
        return auc_of_group_means(self._parts, model)

    @cached_property
    def profiles(self) -> list[Profile]:
        """By model; none unless the labels are binary."""
        if not self.binary or not self._parts:
            return []
        return [
            profile_of(self._parts, model, self._to_probabilities if as_given else None)
            for model, as_given in enumerate(self._as_given)
        ]

    def dispersion(self, model: int) -> float:
        """For a model whose scores are probabilities."""
        return dispersion_of(self._parts, model, self.profiles[model], self._scale)

    def _to_probabilities(self, scores: Array, lowest: float, highest: float) -> Array | None:
        logits, negative_sampling_rate = self._scale
        if not logits and not 0 <= lowest <= highest <= 1:
            return None
        return probabilities(scores, logits, negative_sampling_rate)


def _scale(metrics: Sequence[Metric]) -> tuple[bool, float | None]:
    """How the first probability metric reads the scores."""
    options = next((metric.options for metric in metrics if "logits" in metric.options), {})
    return options.get("logits", False), options.get("negative_sampling_rate")


def _copy(rows: Rows) -> Rows:
    return replace(rows, id_columns=(), kept=None).with_arrays(lambda a: read_only(a.copy()))
