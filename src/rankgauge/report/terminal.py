"""Results as tables and a few sentences, for a terminal."""

import io
from collections import Counter
from collections.abc import Sequence
from typing import Any

from rich import box
from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text

from rankgauge.errors import printable
from rankgauge.report import tables
from rankgauge.report.notes import notes
from rankgauge.report.records import Contents, Finding
from rankgauge.report.verdict import describe_gate, verdicts

_COLOURS = {"better": "green", "worse": "red"}


def as_text(renderable: Any) -> str:
    text = io.StringIO()
    Console(file=text, width=80, color_system=None, force_jupyter=False).print(renderable)
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())


def render(contents: Contents, findings: Sequence[Finding]) -> Group:
    """The answer comes last, next to the prompt."""
    shown = [*tables.overall_tables(contents, False), *tables.slice_tables(contents, False)]
    blocks: list[Sequence[RenderableType]] = [
        *map(_captioned, shown),
        [_plain(note, "dim") for note in notes(contents, wide=False)],
        [_bulleted(findings)] * bool(findings),
        [_plain(verdict, "bold") for verdict in verdicts(contents)],
        [_plain(describe_gate(g), "green" if g.passed else "bold red") for g in contents.gates],
    ]
    return Group(*[part for block in blocks if block for part in (Text(), *block)][1:])


def render_propensities(records: Sequence[dict[str, Any]]) -> Table:
    table = _table([], ["position", "propensity", "rows", "clicks", ""])
    pool_sizes = Counter(record["pool"] for record in records)
    for record in records:
        counts = (f"{record[name]:,}" for name in ("rows", "clicks"))
        pooled = "pooled" if pool_sizes[record["pool"]] > 1 else ""
        table.add_row(str(record["position"]), f"{record['propensity']:.4f}", *counts, pooled)
    return table


def _table(text_titles: Sequence[str], number_titles: Sequence[str]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for title in text_titles:
        table.add_column(_plain(title), overflow="fold")
    for title in number_titles:
        table.add_column(title, justify="right", no_wrap=True)
    return table


def _captioned(table: tables.Table) -> list[RenderableType]:
    drawn = _table(table.name_titles, table.figure_titles)
    for line in table.lines:
        figures = (Text(figure, _COLOURS.get(figure, "")) for figure in table.figures(line))
        drawn.add_row(*map(_plain, line.names), *figures)
    return [_plain(table.caption), drawn] if table.caption else [drawn]


def _bulleted(findings: Sequence[Finding]) -> Table:
    grid = Table.grid(padding=(0, 1))
    grid.add_column()
    grid.add_column(overflow="fold")
    for finding in findings:
        grid.add_row("-", _plain(finding.sentence))
    return grid


def _plain(text: str, style: str = "") -> Text:
    """Rich would read markup in a string."""
    return Text(printable(text), style)
