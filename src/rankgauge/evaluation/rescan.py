"""Read a large log again for its per-group table, which its report has no room to keep."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from rankgauge.evaluation.engine_choice import open_for_engine, opened
from rankgauge.evaluation.fingerprint import Fingerprint
from rankgauge.evaluation.group_table import table_of
from rankgauge.evaluation.partitioned import PartitionedScanner, ShuffledRows
from rankgauge.evaluation.request import Request
from rankgauge.pipeline.batched.log import BatchedLog
from rankgauge.report.groups import no_groups_error
from rankgauge.report.propensities import Propensities
from rankgauge.runtime.errors import InputError


@dataclass
class Rescan:
    """A function that re-reads a spilled log, or one on Spark, to build its per-group table."""

    source: Any
    request: Request | None
    fingerprints: Mapping[str | None, Fingerprint]
    """A checksum of each objective's rows, to notice a changed log."""
    propensities: Mapping[str | None, Propensities]

    def __call__(self) -> Any:
        if self.request is None:
            raise InputError("A pickled report of a large log has no groups. Evaluate it again.")
        request, tables = replace(self.request, breakdowns=[]), []
        with opened(
            open_for_engine(self.source, request.settings), request, partitioned=True
        ) as log:
            assert isinstance(log, BatchedLog)
            scanner = PartitionedScanner(log, request)
            for task in request.tasks:
                if task.per_group_metrics and (name := task.stage.name) in self.fingerprints:
                    found = scanner.scan(task, self.propensities.get(name)).rows
                    if not (found and self.fingerprints[name].matches(scanner.fingerprints[name])):
                        raise InputError(
                            "The log has changed since it was evaluated. Evaluate it again."
                        )
                    assert isinstance(found, ShuffledRows)
                    tables.append(table_of(found.rows, task, request.models))
            if not tables:
                raise no_groups_error()
            return log.backend.stacked(tables)

    def __reduce__(self) -> tuple[Any, ...]:
        return Rescan, (None, None, {}, {})
