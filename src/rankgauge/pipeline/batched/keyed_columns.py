"""Columns of a large log that depend on all rows with the same key.

A key's rows meet in one partition. Those of a skewed key stay spread out, and get a summary.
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
    """A column of the filtered rows. `keys` says which skewed key each of those rows has."""

    def of_whole_keys(self, pipeline: Pipeline) -> pl.Series: ...

    def summarise(self, pipeline: Pipeline, keys: Array) -> Any: ...

    def of_skewed_keys(self, summary: Any, pipeline: Pipeline, keys: Array) -> pl.Series: ...


@dataclass(frozen=True)
class GroupSizes:
    name: str

    def of_whole_keys(self, pipeline: Pipeline) -> pl.Series:
        return column_to_series(pipeline.loaded.filtered.column(self.name))

    def summarise(self, pipeline: Pipeline, keys: Array) -> dict[int, int]:
        used = pipeline.used_rows(self.name, pipeline.loaded.filtered)
        return dict(enumerate(np.bincount(keys[used], minlength=keys.max() + 1).tolist()))

    def of_skewed_keys(self, summary: dict[int, int], _: Pipeline, keys: Array) -> pl.Series:
        return pl.Series([summary[at] for at in range(len(summary))]).gather(keys)


@dataclass(frozen=True)
class _Stretches:
    """A summary: each skewed key's first and last used time in each stretch of one gap.

    No session starts between the two, so they stand for all of the stretch's rows.
    """

    ends: pl.DataFrame

    @classmethod
    def of(cls, rows: pl.DataFrame) -> "_Stretches":
        return cls(rows.group_by("key", "stretch").agg(pl.min("first"), pl.max("last")))

    def __add__(self, other: "_Stretches") -> "_Stretches":
        return self.of(pl.concat([self.ends, other.ends], how="vertical_relaxed"))


@dataclass(frozen=True)
class Sessions:
    user: str

    def of_whole_keys(self, pipeline: Pipeline) -> pl.Series:
        return pipeline.sessions_of(self.user).cast(pl.Int64)

    def summarise(self, pipeline: Pipeline, keys: Array) -> _Stretches:
        (ticks, gap), table = _ticks_and_gap(pipeline), pipeline.loaded.filtered
        stretches = ticks // (max(int(gap), 1) if ticks.dtype.is_integer() else gap)
        rows = pl.DataFrame({"key": keys, "stretch": stretches, "first": ticks, "last": ticks})
        return _Stretches.of(rows.filter(pipeline.used_rows(SESSION, table)).drop_nulls())

    def of_skewed_keys(self, summary: _Stretches, pipeline: Pipeline, keys: Array) -> pl.Series:
        ticks, gap = _ticks_and_gap(pipeline)
        times, sessions = ticks.fill_null(0).to_numpy(), np.zeros(len(keys), np.int64)
        for (key,), ends in summary.ends.sort("stretch").group_by("key"):
            starts = ends.filter(pl.col("first") - pl.col("last").shift() > gap)["first"]
            own = keys == key
            sessions[own] = starts.to_numpy().searchsorted(times[own], "right")
        return pl.select(pl.when(ticks.is_not_null()).then(pl.Series(sessions))).to_series()


def _ticks_and_gap(pipeline: Pipeline) -> tuple[pl.Series, float]:
    times = times_of(pipeline.loaded.filtered, pipeline.settings)
    return times.ticks, seconds_in("", pipeline.settings.session_gap or "") * times.per_second
