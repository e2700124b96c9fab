"""A report as a self-contained page, or as a notebook's cell."""

import heapq
import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import jinja2
from markupsafe import Markup

from rankgauge._version import __version__
from rankgauge.report import numbers
from rankgauge.report.charts import Chart, figure
from rankgauge.report.notes import notes
from rankgauge.report.records import Contents, Finding
from rankgauge.report.tables import Line, Table, overall_tables, slice_tables
from rankgauge.report.verdict import describe_gate, verdicts
from rankgauge.runtime.errors import printable

MOST_SLICES_SHOWN = 40


@dataclass(frozen=True)
class _Bar:
    """An interval drawn in a table's cell. Positions are percentages of its width."""

    low: float
    value: float
    high: float
    zero: float | None


def render_page(contents: Contents, findings: Sequence[Finding], charts: Sequence[Chart]) -> str:
    from plotly.offline import get_plotlyjs

    settings = {
        name: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        for name, value in contents.settings.items()
    }
    return _TEMPLATES.get_template("page.html").render(
        _shared(contents, findings),
        charts=charts,
        figures=list(map(figure, charts)),
        plotly=Markup(get_plotlyjs()) if charts else None,
        settings=settings,
        version=__version__,
    )


def render_cell(contents: Contents, findings: Sequence[Finding]) -> str:
    return _TEMPLATES.get_template("cell.html").render(_shared(contents, findings))


def _as_shown(value: object) -> object:
    """Makes text printable, since all but our `Markup`, NumPy's too, may come from the log."""
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("rankgauge.report"),
    autoescape=True,
    finalize=_as_shown,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def _shared(contents: Contents, findings: Sequence[Finding]) -> dict[str, Any]:
    sliced = map(_largest, slice_tables(contents, wide=True))
    return {
        "models": contents.models,
        "level": contents.confidence and numbers.level(contents.confidence),
        "verdicts": verdicts(contents),
        "gates": [(gate.passed, describe_gate(gate)) for gate in contents.gates],
        "tables": overall_tables(contents, wide=True),
        "findings": findings,
        "slices": [(table, _bars(table.lines)) for table in sliced],
        "notes": notes(contents, wide=True),
    }


def _largest(table: Table) -> Table:
    lines = table.lines
    if len(lines) <= MOST_SLICES_SHOWN:
        return table
    chosen = heapq.nlargest(
        MOST_SLICES_SHOWN, range(len(lines)), key=lambda at: lines[at].result.outcome.rows_used
    )
    caption = f"{table.caption} (the {MOST_SLICES_SHOWN} largest of {len(lines):,} slices)"
    return replace(table, caption=caption, lines=[lines[at] for at in sorted(chosen)])


def _bars(lines: Sequence[Line]) -> list[_Bar | None]:
    """Each line's bar, on one scale. Points without an interval are noise, and do not widen it."""
    points = list(map(_point, lines))
    ends = [end for low, _, high in points for end in (low, high) if not math.isnan(end)]
    ends = ends or [value for _, value, _ in points if not math.isnan(value)]
    has_zero = lines[0].comparison is not None
    left, right = (extreme(ends + [0.0] * has_zero, default=0) for extreme in (min, max))

    def place(value: float) -> float:
        return round(5 + 90 * (value - left) / (right - left), 1) if left < right else 50

    def bar(low: float, value: float, high: float) -> _Bar | None:
        if not left <= value <= right:
            return None
        low, high = (value, value) if math.isnan(low) else (low, high)
        return _Bar(place(low), place(value), place(high), place(0) if has_zero else None)

    return [bar(*point) for point in points]


def _point(line: Line) -> tuple[float, float, float]:
    if line.comparison:
        value, ends = line.comparison.diff, line.comparison.test.interval
    else:
        value, ends = line.result.outcome.value, line.result.interval
    return ends.low, value, ends.high
