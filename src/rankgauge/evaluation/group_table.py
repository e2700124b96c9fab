"""The per-group table of a large log."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from rankgauge.dataflow.chunks import Chunk, take
from rankgauge.engines.memory.grouped import summarise
from rankgauge.engines.partitioned.layout import Layout
from rankgauge.engines.partitioned.rows import PartitionedRows, arranged_groups
from rankgauge.engines.protocol import ONLY_VALUES, Query
from rankgauge.evaluation.request import Task
from rankgauge.metrics.definition import depth_of
from rankgauge.metrics.means import GroupMean
from rankgauge.pipeline.pipeline import SESSION
from rankgauge.report.groups import KeptGroups


@dataclass(frozen=True)
class _Tables:
    layout: Layout
    task: Task
    models: Sequence[str]
    means: Mapping[int, GroupMean] | None = None

    def means_of(self, _: int, part: Any, __: Chunk) -> tuple[dict[int, Chunk], Any]:
        metrics = self.task.per_group_metrics
        means = summarise(part, metrics, ONLY_VALUES).means
        return {}, {at: means[at, 0] for at in metrics}

    def of_parts(self, parts: Sequence[Any], rows: Chunk) -> pl.DataFrame:
        metrics = self.task.per_group_metrics
        kept = [summarise(part, metrics, Query(groups=True)).kept for part in parts]
        names = [*self.task.stage.group, SESSION][: len(self.layout.ids)]
        groups = KeptGroups.of(
            [part for part in kept if part],
            self.task.metrics,
            names,
            lambda at: [rows[name][at] for name in self.layout.ids],
        )
        return groups.table(self.models, self.task.stage.name, self.means)

    def of_chunk(self, chunk: Chunk) -> pl.DataFrame:
        depth = depth_of(self.task.per_group_metrics.values())
        return self.of_parts(list(arranged_groups(self.layout, depth, chunk)), chunk)


def table_of(rows: PartitionedRows, task: Task, models: Sequence[str]) -> Any:
    """Builds an objective's per-group table, as the backend's own kind of data frame."""
    tables = _Tables(rows.layout, task, models)
    depth, backend = depth_of(task.per_group_metrics.values()), rows.pieces.backend
    tables = replace(
        tables, means=rows.over_groups(tables.means_of, depth, keeps=False, slices=False)[1]
    )
    like = tables.of_chunk(take(rows.sample, slice(1)))
    frames = [backend.frame(s.source, tables.of_chunk, like) for s in rows.whole_groups.streams]
    for _, skewed, examples in rows.skewed_groups(depth):
        source = backend.source_of(tables.of_parts([skewed], examples).to_dict())
        frames.append(backend.frame(source, pl.DataFrame, like))
    return backend.stacked(frames, sorted_by=like.columns[: like.columns.index("rows")])
