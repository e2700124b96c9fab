"""What stands out in the data, in sentences and charts."""

import weakref
from collections.abc import Callable, Mapping
from typing import Any, Literal

from rankgauge.diagnosis.evidence import Evidence
from rankgauge.diagnosis.findings import find
from rankgauge.diagnosis.plots import plot
from rankgauge.report.charts import Chart
from rankgauge.report.records import Contents, Finding
from rankgauge.runtime.errors import InputError

type When = Literal["never", "when shown", "now", "now, with charts"]
type ByObjective = Mapping[str | None, Evidence]

_holding_large_logs: "weakref.WeakSet[Diagnosis]" = weakref.WeakSet()


def release_large_logs() -> None:
    """So that many kept reports do not fill the disk. If shown, they read their logs again."""
    for diagnosis in list(_holding_large_logs):
        diagnosis._evidence = None
        _holding_large_logs.discard(diagnosis)


class Diagnosis:
    """Computes nothing until it is asked. It lets go of the rows once it has both answers."""

    def __init__(
        self,
        contents: Contents,
        evidence: ByObjective,
        read_again: Callable[[], ByObjective] | None = None,
    ) -> None:
        """`read_again` is for a large log."""
        self._contents, self._read_again = contents, read_again
        self._evidence: ByObjective | None = evidence
        self._findings: list[Finding] | None = None
        self._charts: list[Chart] | None = None
        self._failure: list[Finding] = []
        if read_again and evidence:
            _holding_large_logs.add(self)

    def settle(self, when: When) -> None:
        """Unlike a later failure, one here is an error."""
        if when != "when shown":
            self._findings = self._ask(find)
            self._finish(self._ask(plot) if when == "now, with charts" else [])

    def findings(self) -> list[Finding]:
        """The last one says if the log was out of reach, for these or for the charts."""
        if self._findings is None:
            self._findings = self._try(find, "diagnosis")
        return [*(self._findings or ()), *self._failure]

    def charts(self) -> list[Chart]:
        self.findings()
        if self._findings is not None and self._charts is None:
            self._finish(self._try(plot, "charts"))
        return self._charts or []

    def _finish(self, charts: list[Chart] | None) -> None:
        if charts is not None:
            _holding_large_logs.discard(self)
            self._charts, self._evidence, self._read_again = charts, {}, None

    def _try[Answer](
        self, question: Callable[..., list[Answer]], subject: str
    ) -> list[Answer] | None:
        """The report's values must still be shown when its log is gone."""
        try:
            answers, self._failure = self._ask(question), []
        except InputError as error:
            text = f"The {subject} could not be computed. {error}"
            answers, self._failure = None, [Finding("unavailable", None, text)]
        return answers

    def _ask[Answer](self, question: Callable[..., list[Answer]]) -> list[Answer]:
        if (evidence := self._evidence) is None:
            assert self._read_again is not None
            evidence = self._evidence = self._read_again()
            _holding_large_logs.add(self)
        return [answer for pair in evidence.items() for answer in question(self._contents, *pair)]

    def __getstate__(self) -> dict[str, Any]:
        """Without rows, or a way to them."""
        charts = self.charts()
        answers = {"_findings": self._findings or [], "_charts": charts}
        return vars(self) | answers | {"_evidence": {}, "_read_again": None}
