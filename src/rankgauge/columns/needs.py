"""What a metric asks of its input."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True)
class Needs:
    metric: str = ""
    """As messages call it."""
    label: Literal["binary", "gain", "exponent", "number", "class", "none"] = "binary"
    """A gain is >= 0; an exponent is a gain that 2 can be raised to; a class is a column of the
    score matrix, or binary where scores are no matrix."""
    score: Literal["order", "number", "probability", "binned", "logit"] = "order"
    """A binned score is from 0 to 1, also in a matrix."""
    matrix: Literal["never", "always", "either"] = "never"
    groups: bool = False
    weights: bool = True
    """False if row weights other than 0 and 1 have no meaning."""
    propensity: bool = False
    places: bool = False
    """A row's place in its list counts, so leaving one out moves the others up."""

    @property
    def ranks(self) -> bool:
        """Whether the metric judges the scores' order, and not their values."""
        return self.score in ("order", "binned")

    def is_binary(self, score_width: int) -> bool:
        return self.label == "binary" or (self.label == "class" and not score_width)

    def is_share(self, score_width: int) -> bool:
        """Whether scores must be from 0 to 1."""
        return self.score == "binned" or (self.score == "probability" and not score_width)
