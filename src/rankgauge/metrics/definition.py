"""What a metric declares, and a metric with its parameters set.

A definition's class is its scope, which says what `compute` takes besides the parameters. Every
engine supplies each scope, and none knows which metric asked.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, Concatenate, Literal

from rankgauge.columns.needs import Needs
from rankgauge.kernels.ties import WHOLE_LIST
from rankgauge.metrics.means import GroupValues
from rankgauge.metrics.parameters import ColumnName, Parameter
from rankgauge.metrics.sums import (
    Block,
    GroupSums,
    Outcome,
    PairCounter,
    ScoreRange,
    Summary,
    Terms,
    Totals,
)
from rankgauge.runtime.errors import InputError, unknown_name

type RowTerms = Callable[Concatenate[Block, Totals, ...], Terms]
"""A function from some rows and the whole log's totals to the rows' terms of an interval."""

_ROUNDING = 1e-9  # by which a sum may overshoot its metric's bounds


@dataclass(frozen=True, kw_only=True, eq=False)
class Definition:
    """One entry of the registry. Its functions are pickled, so they cannot be closures."""

    name: str
    explanation: str
    compute: Callable[..., Any]
    parameters: tuple[Parameter, ...] = ()
    needs: Needs | Callable[..., Needs] = field(default_factory=Needs)
    """What the metric reads. A function takes the parameters, and refuses those that conflict."""
    bounds: tuple[float, float] = (0.0, 1.0)
    better: Literal["higher", "lower", "nearer to 1"] = "higher"
    has_rela_impr: bool = False
    weighs_pairs: bool = False
    """Whether a group weighs its pairs, whatever the parameters are."""
    is_ratio: bool = False
    """Whether the metric divides by a sum that may rest on a few events, such as the positives."""
    weighs_classes_alike: bool = False
    """Whether positives and negatives each hold half of the weight, however rare one of them is."""
    takes_tensors: bool = False
    """Whether `compute` works on a torch device, whose `GroupSums` has only pairs and ties."""

    @property
    def has_interval(self) -> bool:
        return getattr(self, "row_terms", None) is not None

    def bind(self, given: Mapping[str, object], text: str | None = None) -> "Metric":
        """The metric with these parameters. None stands for a parameter's default."""
        try:
            return _bound_cached(id(self), self, text or self.name, **given)
        except TypeError:  # a value that cannot be hashed; the checks will name it
            return _bound(id(self), self, text or self.name, **given)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Definition) and self.name == other.name

    def __hash__(self) -> int:
        return hash(self.name)


@dataclass(frozen=True, kw_only=True, eq=False)
class PerRow(Definition):
    """A metric that adds up what each row contributes."""

    compute: Callable[Concatenate[Block, ...], Totals]
    row_terms: RowTerms | None = None
    is_light: bool = False
    """Whether blocks may be large, as it makes no temporary arrays unless a parameter is set."""


@dataclass(frozen=True, kw_only=True, eq=False)
class PerGroup(Definition):
    """A mean over groups."""

    compute: Callable[Concatenate[GroupSums, ...], GroupValues]
    has_interval = True


@dataclass(frozen=True, kw_only=True, eq=False)
class Pooled(Definition):
    """A metric of binary labels that ranks all rows together, one range of scores at a time."""

    compute: Callable[Concatenate[ScoreRange, ...], Totals]
    row_terms: RowTerms | None = None
    """The rows' terms, from a block with placements for scores; see `kernels.placements`."""
    reads_rows: bool = True
    """Whether the metric reads more than a range's weights and its `auc`. False saves a pass."""


@dataclass(frozen=True, kw_only=True, eq=False)
class AllPairs(Definition):
    """A metric of the pairs of all rows, for real labels."""

    compute: Callable[Concatenate[PairCounter, ...], Outcome]


@dataclass(frozen=True, kw_only=True, eq=False)
class Distinct(Definition):
    """A metric of the number of distinct rows of scores, and the number of all rows."""

    compute: Callable[Concatenate[int, int, ...], Outcome]


@dataclass(frozen=True, kw_only=True, eq=False)
class OneVsRest(Definition):
    """The mean of a binary metric over the classes of a score matrix."""

    binary: Definition
    compute: Callable[..., bool]
    """A function of the parameters that says whether each class weighs its rows, rather than 1."""
    has_interval = True


def _bound(_: int, definition: Definition, text: str, /, **given: object) -> "Metric":
    options = {parameter.name: parameter.default for parameter in definition.parameters}
    for name in given:
        if name not in options:
            raise unknown_name(f"{definition.name} parameter", name, options)
    for parameter in definition.parameters:
        if (value := given.get(parameter.name)) is not None or isinstance(parameter, ColumnName):
            options[parameter.name] = parameter.check(value)
    needs = definition.needs if isinstance(definition.needs, Needs) else definition.needs(**options)
    named = [str(options[p.name]) for p in definition.parameters if isinstance(p, ColumnName)]
    needs = replace(
        needs,
        metric=text,
        groups=needs.groups or isinstance(definition, PerGroup),
        group_weights=options.get("weighting") == "custom",
        columns=(*needs.columns, *named),
    )
    if needs.columns and not isinstance(definition, PerRow | PerGroup):
        raise InputError(
            f"No engine gives {text} more columns. Make it a PerRow or PerGroup metric."
        )
    if isinstance(definition, Pooled) and needs.label != "binary":
        raise InputError(f"No engine gives the pooled metric {text} labels other than binary ones.")
    return Metric(definition, options, text, needs)


_bound_cached = lru_cache(maxsize=256, typed=True)(_bound)  # small calls are often repeated


@dataclass(frozen=True)
class Metric:
    """A definition with its parameters set. Two spellings of one metric are equal."""

    definition: Definition
    options: Mapping[str, Any] = field(hash=False)
    text: str = field(compare=False)
    """The name as it was asked for."""
    needs: Needs = field(compare=False)

    @property
    def weighs_pairs(self) -> bool:
        return self.definition.weighs_pairs or self.options.get("weighting") == "pairs"

    def compute(self, *sums: Any) -> Any:
        return self.definition.compute(*sums, **self.options)

    def row_terms(self, totals: Totals, rows: Block) -> Terms:
        assert isinstance(self.definition, PerRow | Pooled)
        assert self.definition.row_terms is not None
        return self.definition.row_terms(rows, totals, **self.options)

    def outcome(self, summary: Summary) -> Outcome:
        outcome, (low, high) = summary.outcome(), self.definition.bounds
        if low - _ROUNDING <= outcome.value <= high + _ROUNDING:
            outcome.value = min(max(outcome.value, low), high)
        return outcome


type Metrics = dict[int, Metric]
"""Some of a call's metrics, by their position among all."""


def depth_of(metrics: Iterable[Metric]) -> int:
    """The largest K among the metrics."""
    return min(max((metric.needs.depth for metric in metrics), default=0), WHOLE_LIST)


def per_group_among(metrics: Iterable[Metric]) -> Metrics:
    return {at: m for at, m in enumerate(metrics) if isinstance(m.definition, PerGroup)}


def reading_rows(metrics: Metrics) -> Metrics:
    """The pooled metrics for which a range's weights and AUC are not enough."""
    return {at: m for at, m in metrics.items() if getattr(m.definition, "reads_rows", True)}
