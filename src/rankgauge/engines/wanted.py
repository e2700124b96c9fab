"""What an engine is asked for besides the values, and what it gives."""

from collections.abc import Sequence
from dataclasses import dataclass

from rankgauge.engines.arranged import Arranged
from rankgauge.metrics.means import KeptPart
from rankgauge.metrics.sums import Outcome


@dataclass(frozen=True, slots=True)
class Wanted:
    chance_levels: bool = False
    intervals: bool = False
    influences: bool = False
    """With intervals: keep each unit's, under its cluster key, to be combined with others."""
    groups: bool = False
    """Each group's values."""
    arranged: bool = False
    """The rows as they were arranged for the grouped metrics."""


ONLY_VALUES = Wanted()


@dataclass(slots=True)
class Computed:
    outcomes: dict[tuple[int, int], Outcome]
    """By the positions of the metric and of the model."""
    parts: Sequence[KeptPart] = ()
    arranged: Sequence[Arranged] = ()
