"""What a metric declares, and a metric with its parameters set."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from typing import Any, Literal

from rankgauge.columns.needs import Needs
from rankgauge.metrics.parameters import Parameter
from rankgauge.metrics.sums import Terms
from rankgauge.runtime.errors import unknown_name

type Scope = Literal[
    "groups",  # GroupSums -> GroupValues
    "range pairs",  # PairSums of one range of scores, and the range's place -> Summary
    "score ranges",  # ScoreRange -> Summary
    "blocks",  # Block -> Summary
    "all pairs",  # a function from the size and seed of a sample to PooledPairs -> Outcome
    "classes",  # OneVsRest, and the model's position -> Outcome
    "codes",  # the numbers of distinct rows and of rows -> Outcome
]


@dataclass(frozen=True, kw_only=True, eq=False)
class Definition:
    """One entry of the registry."""

    name: str
    explanation: str
    parameters: tuple[Parameter, ...] = ()
    bounds: tuple[float, float] = (0.0, 1.0)
    better: Literal["higher", "lower", "nearer to 1"] = "higher"
    has_rela_impr: bool = False
    has_chance_level: bool = False
    weighs_pairs: bool = False
    """Whatever its parameters, a group weighs its pairs."""
    is_ratio: bool = False
    """It divides by a sum that may rest on a few events, such as the positives."""
    weighs_classes_alike: bool = False
    """Positives and negatives each hold half of the weight, however rare one of them is."""
    is_light: bool = False
    """Unless a parameter is set, it makes no temporary arrays, so its blocks may be large."""
    needs: Needs | Callable[..., Needs] = field(default_factory=Needs)
    """A function takes the parameters, and refuses those that have no meaning together."""
    scope: Scope
    compute: Callable[..., Any]
    """Takes what the scope says, and the parameters."""
    row_terms: Callable[..., Terms] | None = None
    """For the interval of a pooled metric. Takes a Block, the whole log's Summary and the
    parameters. For "range pairs", the block's scores are the rows' placements."""

    @property
    def has_interval(self) -> bool:
        return self.scope in ("groups", "classes") or self.row_terms is not None

    def bind(self, given: Mapping[str, object], text: str | None = None) -> "Metric":
        """None stands for a parameter's default."""
        try:
            return _remembered(self, text or self.name, **given)
        except TypeError:  # a value that cannot be hashed; the checks will name it
            return _bound(self, text or self.name, **given)

    def __reduce__(self) -> tuple[Any, ...]:
        from rankgauge.metrics.registry import REGISTRY, definition_of

        if REGISTRY[self.name] is not self:  # a variation
            return partial(Definition, **vars(self)), ()
        return definition_of, (self.name,)


def _bound(definition: Definition, text: str, /, **given: object) -> "Metric":
    options = {parameter.name: parameter.default for parameter in definition.parameters}
    for name in given:
        if name not in options:
            raise unknown_name(f"{definition.name} parameter", name, options)
    for parameter in definition.parameters:
        if (value := given.get(parameter.name)) is not None:
            options[parameter.name] = parameter.check(value)
    needs = definition.needs if isinstance(definition.needs, Needs) else definition.needs(**options)
    needs = replace(needs, metric=text, groups=needs.groups or definition.scope == "groups")
    return Metric(definition, options, text, needs)


_remembered = lru_cache(maxsize=256, typed=True)(_bound)  # small calls are often repeated


@dataclass(frozen=True)
class Metric:
    """Two spellings of one metric are equal."""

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
