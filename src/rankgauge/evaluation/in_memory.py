"""Bring the objectives of a log in memory to the memory engine."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import count

from rankgauge._types import Array
from rankgauge.columns.rows import Rows
from rankgauge.diagnosis import When
from rankgauge.diagnosis.evidence import Evidence
from rankgauge.diagnosis.inspected import InMemory
from rankgauge.engines.memory.engine import MemoryEngine
from rankgauge.engines.memory.list_ranks import list_ranks_of
from rankgauge.engines.memory.slices import cuts_groups, over_slices
from rankgauge.engines.protocol import ONLY_VALUES, BySubject, Outcomes, Query
from rankgauge.engines.scopes import outcomes_on
from rankgauge.evaluation.request import Request, Task
from rankgauge.evaluation.scan import (
    POSITION,
    Checked,
    Computed,
    Scanned,
    check,
    check_groups_lie_in_clusters,
    checks_units,
)
from rankgauge.kernels.jit import read_only
from rankgauge.metrics.definition import Metric, depth_of
from rankgauge.metrics.sums import Outcome
from rankgauge.pipeline.breakdowns import break_down
from rankgauge.pipeline.log import WholeLog
from rankgauge.pipeline.pipeline import SESSION, Pipeline
from rankgauge.report.groups import KeptGroups
from rankgauge.report.propensities import Propensities
from rankgauge.report.records import RowCounts


class MemoryScanner:
    """A `Scanner` of a log that fits in memory."""

    def __init__(self, log: WholeLog, request: Request) -> None:
        self.log, self._request, numbers = log, request, count(1)
        breakdowns = [break_down(log.pipeline.loaded.filtered, by) for by in request.breakdowns]
        self._breakdowns = [
            (b.codes, dict(zip(b.slices, numbers, strict=False))) for b in breakdowns
        ]
        self.slices = dict(enumerate((s for b in breakdowns for s in b.slices.values()), 1))

    def scan(
        self,
        task: Task,
        estimated: Propensities | None,
        diagnosis: When = "never",
        only_values: bool = False,
    ) -> Scanned:
        pipeline = self.log.pipeline
        checked = check(pipeline, task, estimated)
        counts = RowCounts(
            len(pipeline.loaded.filtered), checked.selection.dropped | checked.dropped
        )
        if (rows := checked.rows) is None:
            return Scanned(counts, emptied=checked.emptied)
        by_model = zip(self._request.models, rows.models, strict=True)
        counts.scored_shares = {name: scores.scored_share for name, scores in by_model}
        if not only_values and checks_units(task, pipeline.settings):
            check_groups_lie_in_clusters(rows, task.stage)
        breakdowns = [] if only_values else self._breakdowns
        narrowed = [(checked.narrowed(codes), numbers) for codes, numbers in breakdowns]
        return Scanned(counts, _MemoryRows(pipeline, checked, rows, narrowed))

    def settle(self) -> None:
        """Does nothing, since the memory engine computes spreads as it goes."""


@dataclass
class _MemoryRows:
    pipeline: Pipeline
    checked: Checked
    rows: Rows
    breakdowns: Sequence[tuple[Array, Mapping[int, int]]]
    """For each breakdown: the rows' codes, and each code's slice."""

    def compute(self, task: Task, query: Query, diagnosis: When) -> Computed:
        rows, position = self.rows, self.pipeline.settings.position
        if query.influences:
            shared = self.pipeline.shared_clusters(task.stage)
            rows.clusters = read_only(self.checked.narrowed(shared))
        engine = MemoryEngine(rows, replace(query, arranged=diagnosis != "never"))
        computed, kept = Computed(outcomes_on(engine, task.metrics)), engine.grouped
        if kept and kept.parts:
            names = [*task.stage.group, SESSION][: len(rows.id_columns)]
            computed.groups = KeptGroups.of(kept.parts, task.metrics, names, rows.ids_at)
        if diagnosis != "never":
            shown_at = self.checked.selection.table.column(position) if position else None
            inspected = InMemory(rows, kept.arranged if kept else (), query.intervals, shown_at)
            computed.evidence = Evidence(inspected, task.metrics, query.intervals)
        computed.outcomes |= self._in_slices(task.metrics, replace(query, groups=False))
        return computed

    def values(self, metrics: Sequence[Metric]) -> Outcomes:
        return outcomes_on(MemoryEngine(self.rows), metrics) | self._in_slices(metrics, ONLY_VALUES)

    def by_position(self) -> "_MemoryRows":
        return replace(
            self, rows=replace(self.rows, keys=self.rows.extras[POSITION], group_weights=None)
        )

    def _in_slices(self, metrics: Sequence[Metric], query: Query) -> Outcomes:
        def work(rows: Rows) -> BySubject[Outcome]:
            return outcomes_on(MemoryEngine(rows, query), metrics)[0]

        placed = cache(lambda: replace(self.rows, list_ranks=list_ranks_of(self.rows)))
        found: Outcomes = {}
        for codes, numbers in self.breakdowns:
            rows = placed() if depth_of(metrics) and cuts_groups(self.rows, codes) else self.rows
            by_code = enumerate(over_slices(rows, codes, len(numbers), work))
            found |= {numbers[code]: outcomes for code, outcomes in by_code if outcomes}
        return found
