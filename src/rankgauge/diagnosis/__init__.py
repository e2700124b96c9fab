"""What stands out in the data, in sentences and charts."""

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


class Diagnosis:
    """The findings and charts of one report, each computed when it is first asked for.

    It holds the rows, or their spill files, until it has both answers.
    """

    def __init__(self, contents: Contents, evidence: ByObjective) -> None:
        self._contents, self._evidence = contents, evidence
        self._findings: list[Finding] | None = None
        self._charts: list[Chart] | None = None
        self._failure: list[Finding] = []

    def settle(self, when: When) -> None:
        """Computes what `when` asks for now. A failure raises here, unlike a deferred one."""
        if when != "when shown":
            self._findings = self._ask(find)
            self._finish(self._ask(plot) if when == "now, with charts" else [])

    def findings(self) -> list[Finding]:
        """The findings. The last says so if the log was out of reach, for them or the charts."""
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
            self._charts, self._evidence = charts, {}

    def _try[Answer](
        self, question: Callable[..., list[Answer]], subject: str
    ) -> list[Answer] | None:
        """Turns a failure into a finding, so that the values still show once Spark stops."""
        try:
            answers, self._failure = self._ask(question), []
        except InputError as error:
            text = f"The {subject} could not be computed. {error}"
            answers, self._failure = None, [Finding("unavailable", None, text)]
        return answers

    def _ask[Answer](self, question: Callable[..., list[Answer]]) -> list[Answer]:
        return [a for pair in self._evidence.items() for a in question(self._contents, *pair)]

    def __getstate__(self) -> dict[str, Any]:
        """Computes the findings and charts, and pickles them without the rows."""
        charts = self.charts()
        answers = {"_findings": self._findings or [], "_charts": charts}
        return vars(self) | answers | {"_evidence": {}}
