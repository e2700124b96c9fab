"""The flat records that every output format is made from."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from rankgauge._types import Slice
from rankgauge.metrics.definition import Metric
from rankgauge.metrics.sums import Outcome
from rankgauge.runtime.errors import counted
from rankgauge.stats.inference import Interval, PairedTest

type Verdict = Literal["better", "worse", "different", "same", "unclear"]


@dataclass
class RowCounts:
    read: int
    dropped: dict[str, int]
    scored_shares: dict[str, float] = field(default_factory=dict)
    added_by_joins: int = 0
    """The rows that full joins added. They count among those read."""
    unmatched: dict[str, int] = field(default_factory=dict)
    """By joined table, the rows that were kept without a match."""
    objectives: dict[str, "RowCounts"] = field(default_factory=dict)
    """Each named objective's counts, which start from the rows used here."""

    @property
    def used(self) -> int:
        return self.read - sum(self.dropped.values())

    def include(self, objective: str | None, counts: "RowCounts") -> None:
        if objective is None:
            self.dropped = self.dropped | counts.dropped
            self.scored_shares = counts.scored_shares
        else:
            self.objectives[objective] = counts

    def to_dict(self) -> dict[str, Any]:
        optional = {
            "scored_share": dict(self.scored_shares),
            "added_by_joins": self.added_by_joins,
            "unmatched": dict(self.unmatched),
            "objectives": {name: counts.to_dict() for name, counts in self.objectives.items()},
        }
        counts = {"read": self.read, "used": self.used, "dropped": dict(self.dropped)}
        return counts | {key: value for key, value in optional.items() if value}


@dataclass(frozen=True)
class Result:
    metric: Metric
    model: str
    objective: str | None
    slice: Slice | None
    outcome: Outcome
    unit: str | None = None
    """The interval's independent unit: the cluster's columns, or "row"."""
    interval: Interval = field(default_factory=Interval)

    @property
    def title(self) -> str:
        return (
            self.metric.text if self.objective is None else f"{self.objective}.{self.metric.text}"
        )

    def subject(self) -> dict[str, Any]:
        return {
            "metric": self.metric.text,
            "model": self.model,
            "objective": self.objective,
            "slice": None if self.slice is None else dict(self.slice),
        }

    def to_dict(self) -> dict[str, Any]:
        outcome, left_out, spread = self.outcome, self.outcome.groups_left_out, self.outcome.spread
        return {
            **self.subject(),
            "value": _null_if_nan(outcome.value),
            "ci_low": _null_if_nan(self.interval.low),
            "ci_high": _null_if_nan(self.interval.high),
            "std_error": _null_if_nan(self.interval.std_error),
            "unit": spread and self.unit,
            "units": spread and spread.units,
            "effective_units": spread and _null_if_nan(spread.effective_units),
            "rows_used": outcome.rows_used,
            "groups_used": outcome.groups_used,
            "groups_left_out": None if left_out is None else dict(left_out),
            "note": outcome.note or self.interval.note,
            **{name: _null_if_nan(figure) for name, figure in (outcome.beside or {}).items()},
        }


@dataclass
class Comparison:
    result: Result
    baseline: Result
    diff: float
    rela_impr: float
    note: str | None
    """Why there is no RelaImpr."""
    test: PairedTest
    p_adjusted: float = math.nan
    verdict: Verdict | None = None

    @property
    def groups_won_tied_lost(self) -> tuple[int, int, int] | None:
        outcome = self.result.outcome
        if outcome.wins is None or not outcome.groups_used:
            return None
        won, lost = outcome.wins
        return won, outcome.groups_used - won - lost, lost

    def to_dict(self) -> dict[str, Any]:
        interval = self.test.interval
        figures = {
            "diff": self.diff,
            "diff_low": interval.low,
            "diff_high": interval.high,
            "diff_std_error": interval.std_error,
            "p_value": self.test.p_value,
            "p_adjusted": self.p_adjusted,
            "detectable_diff": self.test.detectable,
            "rela_impr": self.rela_impr,
        }
        won, tied, lost = self.groups_won_tied_lost or (None, None, None)
        undefined = self.result.outcome.note or self.baseline.outcome.note
        return {
            **self.result.subject(),
            "baseline": self.baseline.model,
            **{name: _null_if_nan(figure) for name, figure in figures.items()},
            "significant": self.verdict and self.verdict not in ("unclear", "same"),
            "verdict": self.verdict,
            "groups_won": won,
            "groups_tied": tied,
            "groups_lost": lost,
            "note": undefined or "; ".join(filter(None, [interval.note, self.note])) or None,
        }


@dataclass(frozen=True)
class GateResult:
    gate: str
    model: str
    value: float | None
    limit: float
    passed: bool
    note: str | None
    """Why the value is undefined."""


@dataclass(frozen=True)
class Finding:
    kind: str
    objective: str | None
    text: str

    @property
    def sentence(self) -> str:
        return self.text if self.objective is None else f"{self.objective}: {self.text}"


@dataclass(frozen=True)
class Contents:
    """The data of a report, from which every output format is made."""

    settings: dict[str, Any]
    rows: RowCounts
    models: list[str]
    results: list[Result]
    comparisons: list[Comparison]
    confidence: float | None
    """The confidence level; None if intervals are off."""
    gates: list[GateResult] = field(default_factory=list)

    @property
    def judged(self) -> Sequence[tuple[Result, Comparison | None]]:
        """The results of every model but the baseline, or of the only one."""
        if self.comparisons:
            return [(item.result, item) for item in self.comparisons]
        return [(result, None) for result in self.results]

    @property
    def overall(self) -> list[Result]:
        return [result for result in self.results if result.slice is None]

    @property
    def overall_comparisons(self) -> list[Comparison]:
        return [item for item in self.comparisons if item.result.slice is None]


def _null_if_nan(number: float) -> float | None:
    return None if math.isnan(number) else number


def describe_value(value: object) -> str:
    """Writes a slice's value. Text that reads like a null is quoted."""
    return "null" if value is None else repr(value) if value == "null" else str(value)


def describe_slice(slice_: Slice) -> str:
    return ", ".join(f"{name} = {describe_value(value)}" for name, value in slice_)


def undefined_values(
    results: Sequence[Result], comparisons: Sequence[Comparison]
) -> list[tuple[str, str]]:
    """What is undefined and why: once for all models, and once for all of a metric's slices."""
    found = [(r.title, r.slice, r.outcome.note) for r in results if r.outcome.note]
    found += [
        (f"RelaImpr of {c.result.title}", c.result.slice, c.note)
        for c in comparisons
        if c.note and not math.isnan(c.diff)
    ]
    messages = [(title, note) for title, slice_, note in found if slice_ is None]
    in_slices = {(title, slice_): note for title, slice_, note in found if slice_ is not None}
    counts = Counter(title for title, _ in in_slices)
    for (title, slice_), note in in_slices.items():
        if count := counts.pop(title, 0):
            subject = f"In {counted(count, 'slice')}, {title}"
            messages.append((subject, f"where {describe_slice(slice_)}, {note}"))
    return list(dict.fromkeys(messages))
