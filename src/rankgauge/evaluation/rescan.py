"""Read a large log again, for what its report is asked later and has no room to keep."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from rankgauge.diagnosis import ByObjective, When
from rankgauge.evaluation.engine_choice import open_for_engine, opened
from rankgauge.evaluation.group_table import table_of
from rankgauge.evaluation.large_objectives import LargeObjectives
from rankgauge.evaluation.request import Request, Task
from rankgauge.evaluation.scan import Fingerprint, Scanned
from rankgauge.pipeline.batched.log import BatchedLog
from rankgauge.report.groups import no_groups_error
from rankgauge.runtime.errors import InputError


@dataclass
class ReadAgain:
    """Calling it gives the per-group table."""

    source: Any
    request: Request | None
    fingerprints: Mapping[str | None, Fingerprint]
    """Of the objectives that had rows in the report."""

    def __call__(self) -> Any:
        if (request := self.request) is None:
            raise InputError("A pickled report of a large log has no groups. Evaluate it again.")
        tasks = [t for t in request.tasks if any(m.definition.scope == "groups" for m in t.metrics)]
        with self._scans(tasks, "never") as (objectives, scans):
            tables = [table_of(own.rows, task, request.models) for task, own in scans if own.rows]
            if not tables:
                raise no_groups_error()
            return objectives.backend.stacked(tables)

    def evidence(self) -> ByObjective:
        assert self.request is not None
        tasks = [task for task in self.request.tasks if task.stage.label is not None]
        with self._scans(tasks, "when shown") as (objectives, scans):
            return {task.stage.name: objectives.evidence_of(task, own) for task, own in scans}

    @contextmanager
    def _scans(
        self, tasks: list[Task], diagnosis: When
    ) -> Iterator[tuple[LargeObjectives, Iterator[tuple[Task, Scanned]]]]:
        def checked(task: Task) -> tuple[Task, Scanned]:
            scanned = objectives.scan(task)[1]
            if not self.fingerprints[task.stage.name].matches(scanned.fingerprint):
                raise InputError("The log has changed since it was evaluated. Evaluate it again.")
            return task, scanned

        assert self.request is not None
        request = replace(self.request, breakdowns=[])
        with opened(open_for_engine(self.source, request.settings), request, in_parts=True) as log:
            assert isinstance(log, BatchedLog)
            objectives = LargeObjectives(log, request, diagnosis)
            yield objectives, (checked(t) for t in tasks if t.stage.name in self.fingerprints)

    def __reduce__(self) -> tuple[Any, ...]:
        return ReadAgain, (None, None, {})
