"""Columns of a large log that depend on all rows with the same key.

A key's rows meet in one part. Those of a giant key stay in pieces, which are told a summary.
"""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import polars as pl

from rankgauge._types import Array
from rankgauge.columns.series import column_to_series
from rankgauge.pipeline.derived import times_of
from rankgauge.pipeline.pipeline import SESSION, Pipeline
from rankgauge.pipeline.times import seconds_in


class KeyedColumn(Protocol):
    """It has a value for each filtered row. `giants` says which giant each of those is of."""

    def of_whole_keys(self, pipeline: Pipeline) -> pl.Series: ...

    def summarise(self, pipeline: Pipeline, giants: Array) -> Any: ...

    def of_giants(self, summary: Any, pipeline: Pipeline, giants: Array) -> pl.Series: ...


@dataclass(frozen=True)
class GroupSizes:
    name: str

    def of_whole_keys(self, pipeline: Pipeline) -> pl.Series:
        return column_to_series(pipeline.loaded.filtered.column(self.name))

    def summarise(self, pipeline: Pipeline, giants: Array) -> dict[int, int]:
        used = pipeline.used_rows(self.name, pipeline.loaded.filtered)
        return dict(enumerate(np.bincount(giants[used], minlength=giants.max() + 1).tolist()))

    def of_giants(self, summary: dict[int, int], _: Pipeline, giants: Array) -> pl.Series:
        return pl.Series([summary[at] for at in range(len(summary))]).gather(giants)


@dataclass(frozen=True)
class _Stretches:
    """A summary: each giant's first and last used time in each stretch of one gap's length.

    No session starts between the two, so they stand for all of the stretch's rows.
    """

    ends: pl.DataFrame

    @classmethod
    def of(cls, rows: pl.DataFrame) -> "_Stretches":
        return cls(rows.group_by("giant", "stretch").agg(pl.min("first"), pl.max("last")))

    def __add__(self, other: "_Stretches") -> "_Stretches":
        return self.of(pl.concat([self.ends, other.ends], how="vertical_relaxed"))


@dataclass(frozen=True)
class Sessions:
    user: str

    def of_whole_keys(self, pipeline: Pipeline) -> pl.Series:
        return pipeline.sessions_of(self.user).cast(pl.Int64)

    def summarise(self, pipeline: Pipeline, giants: Array) -> _Stretches:
        (ticks, gap), table = _ticks_and_gap(pipeline), pipeline.loaded.filtered
        stretches = ticks // (max(int(gap), 1) if ticks.dtype.is_integer() else gap)
        rows = pl.DataFrame({"giant": giants, "stretch": stretches, "first": ticks, "last": ticks})
        return _Stretches.of(rows.filter(pipeline.used_rows(SESSION, table)).drop_nulls())

    def of_giants(self, summary: _Stretches, pipeline: Pipeline, giants: Array) -> pl.Series:
        ticks, gap = _ticks_and_gap(pipeline)
        times, sessions = ticks.fill_null(0).to_numpy(), np.zeros(len(giants), np.int64)
        for (giant,), ends in summary.ends.sort("stretch").group_by("giant"):
            starts = ends.filter(pl.col("first") - pl.col("last").shift() > gap)["first"]
            own = giants == giant
            sessions[own] = starts.to_numpy().searchsorted(times[own], "right")
        return pl.select(pl.when(ticks.is_not_null()).then(pl.Series(sessions))).to_series()


def _ticks_and_gap(pipeline: Pipeline) -> tuple[pl.Series, float]:
    times = times_of(pipeline.loaded.filtered, pipeline.settings)
    return times.ticks, seconds_in("", pipeline.settings.session_gap or "") * times.per_second
