"""Evaluate one set of rows again and again with new scores, grouping it only once."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from rankgauge._types import Array
from rankgauge.columns.rows import Rows, Scores
from rankgauge.engines.memory.arranged import Arranged, arrange
from rankgauge.engines.memory.engine import compute
from rankgauge.engines.memory.grouped import over_groups
from rankgauge.engines.protocol import ONLY_VALUES
from rankgauge.kernels.jit import read_only
from rankgauge.metrics.definition import Metric, depth_of, per_group_among
from rankgauge.metrics.sums import Outcome
from rankgauge.runtime.threads import in_threads, over_blocks


class FixedRows:
    def __init__(self, rows: Rows, metrics: Sequence[Metric]) -> None:
        self.rows, self._metrics = rows, metrics
        self._grouped = per_group_among(metrics)
        self._partitions: list[Arranged] = []
        if self._grouped:  # row numbers in place of scores tell where each score must go
            numbers = Scores(read_only(np.arange(len(rows), dtype=np.uint32)))
            builders = arrange(replace(rows, models=[numbers]), depth_of(self._grouped.values()))
            self._partitions = in_threads(lambda build: build(), builders)
            self._stage_by_partition()

    def _stage_by_partition(self) -> None:
        """Prepare to scatter new scores, in row order, into a segment for each partition.

        Fetching a partition's scores from all over the input would miss the cache for each row.
        """
        slots, start = np.empty(len(self.rows), np.intp), 0
        for partition in self._partitions:
            numbers = partition.scores[0]
            slots[np.sort(numbers)] = np.arange(start, start + len(numbers))
            partition.scores, start = [slots[numbers]], start + len(numbers)
        self._slots = slots if (slots[1:] < slots[:-1]).any() else None

    def _staged(self, scores: Array) -> Array:
        if (slots := self._slots) is None:
            return scores
        staged = np.empty_like(scores)
        over_blocks(lambda block: staged.__setitem__(slots[block], scores[block]), len(slots))
        return staged

    def outcomes(self, scores: Scores) -> list[Outcome]:
        def scored(partition: Arranged) -> Arranged:
            return replace(partition, scores=[staged.take(partition.scores[0], mode="clip")])

        found = {}
        if self._grouped:
            staged = self._staged(scores.order)
            partitions = [partial(scored, partition) for partition in self._partitions]
            found = over_groups(partitions, self._grouped, ONLY_VALUES).outcomes
        if others := [at for at in range(len(self._metrics)) if at not in self._grouped]:
            rows = replace(self.rows, models=[scores])
            pooled = compute(rows, [self._metrics[at] for at in others])
            found |= {(at, 0): outcome for at, outcome in zip(others, pooled, strict=True)}
        return [found[at, 0] for at in range(len(self._metrics))]
