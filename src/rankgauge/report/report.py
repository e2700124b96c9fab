"""What `evaluate` returns."""

import copy
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, Protocol

import polars as pl
from rich.console import RenderableType

from rankgauge._version import __version__
from rankgauge.columns.distinct import slice_value
from rankgauge.metrics.registry import parse_metric
from rankgauge.report import files, markdown, terminal
from rankgauge.report.charts import Chart
from rankgauge.report.propensities import Propensities
from rankgauge.report.records import Contents, Finding, GateResult, describe_slice
from rankgauge.runtime.errors import InputError, unknown_name

SCHEMA = 1
_TABLE_COLUMNS = {
    name: dtype
    for names, dtype in [
        ("metric model objective slice", pl.String),
        ("value ci_low ci_high", pl.Float64),
        ("baseline", pl.String),
        ("diff diff_low diff_high p_value p_adjusted", pl.Float64),
        ("verdict", pl.String),
        ("detectable_diff rela_impr chance", pl.Float64),
        ("groups_won groups_tied groups_lost rows_used groups_used groups_left_out", pl.Int64),
        ("units", pl.Int64),
        ("unit note", pl.String),
    ]
    for name in names.split()
}


class Diagnosed(Protocol):
    """A report's findings and charts, each computed when it is first asked for."""

    def findings(self) -> list[Finding]: ...

    def charts(self) -> list[Chart]: ...


class Report:
    """Every metric of every model, and how they compare. It prints as tables and a verdict."""

    def __init__(
        self,
        contents: Contents,
        groups: Callable[[], Any] | None,
        propensities: dict[str | None, Propensities],
        diagnosis: Diagnosed,
        inputs: Sequence[Path],
    ) -> None:
        self._contents = contents
        self._results = contents.results
        self._groups = groups
        self._propensities = propensities
        self._diagnosis = diagnosis
        self._inputs = inputs

    @property
    def passed(self) -> bool:
        """Whether every gate holds."""
        return all(gate.passed for gate in self._contents.gates)

    @property
    def gates(self) -> list[GateResult]:
        """For each gate and model: `gate`, `model`, `value`, `limit`, `passed` and `note`."""
        return list(self._contents.gates)

    def value(
        self,
        metric: str,
        model: str | None = None,
        *,
        objective: str | None = None,
        slice: Mapping[str, Any] | None = None,
    ) -> float:
        """One value; NaN if it is undefined.

        `model` may be left out if there is only one, and `objective` if only one has the metric.
        `slice` maps the columns of a breakdown to values.
        """
        found = [result for result in self._results if result.metric.text == metric]
        if not found:
            query = parse_metric(metric)
            found = [result for result in self._results if result.metric == query]
        if not found:
            computed = ", ".join(dict.fromkeys(repr(r.metric.text) for r in self._results))
            raise InputError(f"This report has only {computed}. Evaluate again with {metric!r}.")
        for kind, given in (("model", model), ("objective", objective)):
            names = list(dict.fromkeys(getattr(result, kind) for result in found))
            if given is None and len(names) > 1:
                raise InputError(f"There are several {kind}s with {metric}. Name one of {names}.")
            if given is not None and given not in names:
                raise unknown_name(f"{kind} with {metric}:", given, list(filter(None, names)))
            found = [result for result in found if given in (None, getattr(result, kind))]
        if not isinstance(slice, Mapping | None):
            raise InputError(
                f"slice maps columns to values, as in {{'country': 'SG'}}, not {slice!r}."
            )
        values = {name: slice_value(value) for name, value in (slice or {}).items()}
        for result in found:
            if dict(result.slice or ()) == values:
                return result.outcome.value
        slices = [describe_slice(result.slice) for result in found if result.slice]
        raise unknown_name("slice", describe_slice(tuple(values.items())), slices)

    def to_dict(self) -> dict[str, Any]:
        """What `rankgauge eval --format json` prints."""
        estimated = [
            {"objective": objective, **record}
            for objective, propensities in self._propensities.items()
            for record in propensities.to_dicts()
        ]
        contents = self._contents
        return {
            "schema": SCHEMA,
            "version": __version__,
            "settings": copy.deepcopy(contents.settings),
            "confidence": contents.confidence,
            "rows": contents.rows.to_dict(),
            "results": [result.to_dict() for result in self._results],
            "comparisons": [comparison.to_dict() for comparison in contents.comparisons],
            "gates": list(map(asdict, contents.gates)),
            "diagnosis": list(map(asdict, self._diagnosis.findings())),
            **({"propensities": estimated} if estimated else {}),
        }

    def to_polars(self) -> pl.DataFrame:
        """One row for each result, with its comparison to the baseline."""
        compared = {id(item.result): item.to_dict() for item in self._contents.comparisons}
        records = []
        for result in self._results:
            comparison = compared.get(id(result), {})
            record = comparison | result.to_dict()
            record["note"] = comparison.get("note") or record["note"]
            record["slice"] = result.slice and describe_slice(result.slice)
            if record["groups_left_out"] is not None:
                record["groups_left_out"] = sum(record["groups_left_out"].values())
            records.append([record.get(name) for name in _TABLE_COLUMNS])
        return pl.DataFrame(records, schema=_TABLE_COLUMNS, orient="row")

    def to_csv(self) -> str:
        """The table of `to_polars`, in which a spreadsheet will find no formula."""
        return files.csv_text(self.to_polars())

    def to_markdown(self) -> str:
        """The verdict, tables and diagnosis, as for a pull request."""
        return markdown.render(self._contents, self._diagnosis.findings())

    def to_html(self, path: str | os.PathLike[str]) -> None:
        """Write one page that needs no network."""
        from rankgauge.report.page import render_page

        path = Path(path).expanduser()
        files.check_destination(path, files.PAGE_SUFFIXES, self._inputs)
        charts = self._diagnosis.charts()  # first, since the findings say if they failed
        page = render_page(self._contents, self._diagnosis.findings(), charts)
        with files.whole_file(path) as file:
            file.write(page.encode(errors="backslashreplace"))

    def per_group(self) -> Any:
        """One row for each group of each objective, also for groups left out.

        It is a Polars frame sorted by id, or on Spark a Spark frame. A large log is read again.
        """
        if self._groups is None:
            raise InputError("This report kept no groups. Evaluate again with per_group=True.")
        return self._groups()

    def _repr_html_(self) -> str:
        from rankgauge.report.page import render_cell

        return render_cell(self._contents, self._diagnosis.findings())

    def __rich__(self) -> RenderableType:
        return terminal.render(self._contents, self._diagnosis.findings())

    def __repr__(self) -> str:
        return terminal.as_text(self)
