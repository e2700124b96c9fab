"""What stands out in the data, in sentences and charts."""

import weakref
from typing import Any, Literal, TypeAlias

from rankgauge.diagnosis.evidence import Evidence
from rankgauge.diagnosis.findings import find
from rankgauge.diagnosis.plots import plot
from rankgauge.report.charts import Chart
from rankgauge.report.records import Contents, Finding

When: TypeAlias = Literal["never", "when shown", "now", "now, with charts"]

_holding_spill_files: "weakref.WeakSet[Diagnosis]" = weakref.WeakSet()


def free_spill_files() -> None:
    """Finish the diagnoses that still wait, so that many kept reports do not fill the disk."""
    for diagnosis in list(_holding_spill_files):
        diagnosis.charts()
        _holding_spill_files.discard(diagnosis)


class Diagnosis:
    """Computes nothing until it is asked. It lets go of the rows once it has both answers."""

    def __init__(self, contents: Contents, evidence: dict[str | None, Evidence]) -> None:
        self._contents, self._evidence = contents, evidence
        self._findings: list[Finding] | None = None
        self._charts: list[Chart] | None = None

    def settle(self, when: When, is_large: bool) -> None:
        if when == "when shown":
            if is_large:
                _holding_spill_files.add(self)
            return
        self.findings()
        if when == "now":
            self._evidence = {}
        self.charts()

    def findings(self) -> list[Finding]:
        evidence = self._evidence
        if self._findings is None:
            self._findings = [f for pair in evidence.items() for f in find(self._contents, *pair)]
        return self._findings

    def charts(self) -> list[Chart]:
        evidence = self._evidence
        if self._charts is None:
            self.findings()
            self._charts = [c for pair in evidence.items() for c in plot(self._contents, *pair)]
            self._evidence = {}
        return self._charts

    def __getstate__(self) -> dict[str, Any]:
        self.charts()  # so that no rows are stored
        return vars(self)
