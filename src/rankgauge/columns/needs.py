"""What a metric asks of its input."""

from dataclasses import dataclass
from typing import Literal

PROPENSITY = "propensities"
"""The key of the extra column that the setting `propensity` gives."""
NAMED_COLUMN = "column "
"""The start of the key of an extra column that a metric's parameter names."""


@dataclass(frozen=True, slots=True)
class Needs:
    metric: str = ""
    """The metric's name, as messages spell it."""
    label: Literal["binary", "gain", "exponent", "number", "class", "none"] = "binary"
    """The kind of label. A gain is >= 0; an exponent is a gain that 2 can be raised to; a class
    is a column of the score matrix, or binary where scores are no matrix."""
    score: Literal["order", "number", "probability", "logit"] = "order"
    matrix: Literal["never", "always", "either"] = "never"
    groups: bool = False
    weights: bool = True
    """Whether row weights other than 0 and 1 have a meaning."""
    group_weights: bool = False
    columns: tuple[str, ...] = ()
    """The keys of the extra columns, each with a number for each row."""
    depth: int = 0
    """How many of each list's top ranks the metric reads, besides its first positive."""
    bins: int | None = None
    """The number of even steps from 0 to 1 that scores are rounded down to, also in a matrix."""

    @property
    def ranks(self) -> bool:
        """Whether the metric judges the scores' order, and not their values."""
        return self.score == "order"

    @property
    def reads_values(self) -> bool:
        return not self.ranks or bool(self.bins)

    def is_binary(self, score_width: int) -> bool:
        return self.label == "binary" or (self.label == "class" and not score_width)

    def is_share(self, score_width: int) -> bool:
        """Whether scores must be from 0 to 1."""
        return bool(self.bins) or (self.score == "probability" and not score_width)
