"""What an engine is asked for besides the values, and what it gives."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from rankgauge.engines.memory.arranged import Arranged
from rankgauge.metrics.means import GroupMean, KeptPart
from rankgauge.metrics.sums import Outcome


@dataclass(frozen=True, slots=True)
class Query:
    chance_levels: bool = False
    intervals: bool = False
    influences: bool = False
    """With intervals: keep each unit's, under its cluster key, to be combined with others."""
    groups: bool = False
    """Each group's values."""
    arranged: bool = False
    """The rows as they were arranged for the grouped metrics."""


ONLY_VALUES = Query()


@dataclass(slots=True)
class Computed:
    outcomes: dict[tuple[int, int], Outcome]
    """By the positions of the metric and of the model."""
    means: Mapping[tuple[int, int], GroupMean] = field(default_factory=dict)
    """The grouped metrics' summaries, for rows that are only a part of the log."""
    parts: Sequence[KeptPart] = ()
    arranged: Sequence[Arranged] = ()
