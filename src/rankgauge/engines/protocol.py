"""What every engine supplies. An engine decides where rows are, and knows no metric."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from rankgauge.metrics.definition import Metrics
from rankgauge.metrics.sums import Block, Outcome, PairCounter, Terms, Totals

type BySubject[Value] = dict[tuple[int, int], Value]
"""Values by the positions of their metric and their model."""
type Outcomes = dict[int, BySubject[Outcome]]
"""Outcomes by slice. Slice 0 is all rows, and a slice without rows is absent."""


@dataclass(frozen=True, slots=True)
class Query:
    """What an engine is asked for besides the values."""

    chance_levels: bool = False
    intervals: bool = False
    influences: bool = False
    """Whether each unit's influence is kept under its key, to be combined with others."""
    groups: bool = False
    """Whether each group's values are kept."""
    arranged: bool = False
    """Whether the rows are kept as they were arranged for the per-group metrics."""


ONLY_VALUES = Query()


@dataclass(frozen=True, slots=True)
class RowInfluences:
    """A request for the influences of one metric in one slice, from the terms of its rows."""

    slice: int
    outcomes: Sequence[Outcome]
    terms: Sequence[Callable[[Block], Terms]]
    """For each model, a function from rows to terms. It is not called for an undefined outcome."""
    keep: bool = False
    """Whether the influences are kept, whatever the query says."""


class Engine(Protocol):
    @property
    def models(self) -> int: ...

    @property
    def classes(self) -> int:
        """The width of the score matrices."""

    @property
    def query(self) -> Query: ...

    def per_group(self, metrics: Metrics) -> Outcomes: ...

    def pooled(self, metrics: Metrics, bins: int | None) -> Outcomes:
        """The outcomes of pooled metrics. With `bins`, scores are first rounded down to those."""

    def row_totals(self, metrics: Metrics) -> dict[int, BySubject[Totals]]:
        """The sums of per-row metrics, by slice."""

    def add_influences(self, requests: Sequence[RowInfluences]) -> None: ...

    def pair_counters(self, model: int) -> dict[int, PairCounter]: ...

    def distinct_rows(self, model: int) -> dict[int, tuple[int, int]]:
        """The number of distinct rows of scores and the number of all rows, by slice."""

    def against_rest(self, class_: int) -> "Engine":
        """The same rows, with one class's scores and with that class as the positive one."""
