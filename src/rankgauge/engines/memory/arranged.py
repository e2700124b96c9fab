"""Arrange a partition's columns by group, as the grouped metrics take them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from rankgauge._types import Array
from rankgauge.columns.rows import Rows
from rankgauge.engines.memory import custom_weights
from rankgauge.engines.memory.group_sums import Groups, ModelSums
from rankgauge.engines.memory.partitions import Partition, cut_by_group

CONSTANT_MODEL = -1
_SHARED_COLUMNS = ("labels", "weights", "ages", "group_weights")


@dataclass(slots=True)
class Arranged:
    """One partition, arranged by group. It shares no memory with the caller's log."""

    groups: Groups
    scores: list[Array]
    floors: list[float | None]
    example_rows: Array | None
    clusters: Array | None = None
    """Each group's cluster key, unless the groups themselves are the units."""
    list_ranks: Sequence[Array] = ()
    """A slice's ranks in whole groups: a column for each model, and one for `CONSTANT_MODEL`."""
    _sums: dict[int, ModelSums] = field(default_factory=dict, init=False)

    @property
    def models(self) -> int:
        return len(self.scores)

    @property
    def rows(self) -> Array:
        return self.groups.rows

    @property
    def positive_rows(self) -> Array:
        return self.groups.positive_rows

    def sums_of(self, model: int) -> ModelSums:
        list_ranks = self.list_ranks[model] if self.list_ranks else None
        if model == CONSTANT_MODEL:
            return ModelSums(self.groups, np.zeros_like(self.scores[0]), None, list_ranks)
        if model not in self._sums:
            scores, floor = self.scores[model], self.floors[model]
            self._sums[model] = ModelSums(self.groups, scores, floor, list_ranks)
        return self._sums[model]

    def without_cache(self) -> "Arranged":
        """The same rows for pair metrics, without the cached sums."""
        groups = replace(self.groups, depth=0, extras={}, ideal_ties={})
        return Arranged(groups, self.scores, self.floors, None, self.clusters)


def arrange(
    rows: Rows,
    depth: int = 0,
    weight_of_group: Mapping[Any, float] | None = None,
    clusters: Array | None = None,
    track_rows: bool = False,
) -> list[Callable[[], Arranged]]:
    """A builder for each partition. `depth` is the largest K; `clusters` has each row's key."""
    shared = {name: c for name in _SHARED_COLUMNS if (c := getattr(rows, name)) is not None}
    shared |= rows.extras
    list_ranks = rows.list_ranks if depth else ()
    columns = [*[model.order for model in rows.models], *list_ranks, *shared.values()]
    floors = [model.floor for model in rows.models]
    end = len(floors) + len(list_ranks)
    track_rows |= clusters is not None or weight_of_group is not None or "group_weights" in shared

    def add_shared(groups: Groups, partition: Partition) -> None:
        arranged = dict(zip(shared, partition.columns[end:], strict=True))
        groups.labels, groups.ages = arranged.get("labels"), arranged.get("ages")
        groups.extras = {key: arranged[key] for key in rows.extras}
        if "weights" in arranged:
            groups.weights = arranged["weights"].astype(np.float64, copy=False)
        if weight_of_group is not None:
            groups.custom_weights = custom_weights.from_mapping(rows, partition, weight_of_group)
        elif (column := arranged.get("group_weights")) is not None:
            groups.custom_weights = custom_weights.from_column(rows, partition, column)

    def finish(build: Callable[[], Partition]) -> Arranged:
        partition = build()
        groups = Groups(partition.bounds, depth)
        if shared or weight_of_group is not None:
            add_shared(groups, partition)
        of_groups = None if clusters is None else clusters[partition.example_rows]
        scores, placed = partition.columns[: len(floors)], partition.columns[len(floors) : end]
        return Arranged(groups, scores, floors, partition.example_rows, of_groups, placed)

    return [partial(finish, build) for build in cut_by_group(rows, columns, track_rows)]
