"""Results as tables and a few sentences, for a terminal."""

import io
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from rich import box
from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, Group, RenderableType
from rich.table import Table
from rich.text import Text

from rankgauge.report import tables
from rankgauge.report.notes import notes
from rankgauge.report.records import Contents, Finding
from rankgauge.report.verdict import describe_gate, verdicts
from rankgauge.runtime.errors import printable

_COLOURS = {"better": "green", "worse": "red"}
_DISPENSABLE = ("baseline", "groups")


def as_text(renderable: Any) -> str:
    text = io.StringIO()
    Console(file=text, width=80, color_system=None, force_jupyter=False).print(renderable)
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())


def render(contents: Contents, findings: Sequence[Finding]) -> Group:
    """Lays the report out with the verdict and gates last, next to the prompt."""
    shown = [*tables.overall_tables(contents, False), *tables.slice_tables(contents, False)]
    blocks: list[Sequence[RenderableType]] = [
        *([_Fitted(table)] for table in shown),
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


@dataclass(frozen=True)
class _Fitted:
    """A table that fits the terminal by dropping side columns, then wrapping at parameters."""

    table: tables.Table

    def __rich_console__(self, _: Console, options: ConsoleOptions) -> Iterator[RenderableType]:
        table = self.table
        for title in _DISPENSABLE:
            if _width(table) > options.max_width:
                table = replace(table, figure_titles=[t for t in table.figure_titles if t != title])
        bracket = " (" if _width(table) > options.max_width else "("
        drawn = _table(table.name_titles, table.figure_titles)
        for line in table.lines:
            names = (
                name.replace("(", bracket) if name == line.result.title else name
                for name in line.names
            )
            figures = (Text(figure, _COLOURS.get(figure, "")) for figure in table.figures(line))
            drawn.add_row(*map(_plain, names), *figures)
        if table.caption:
            yield _plain(table.caption)
        yield drawn


def _width(table: tables.Table) -> int:
    rows = [table.name_titles + table.figure_titles]
    rows += [line.names + table.figures(line) for line in table.lines]
    columns = (map(printable, column) for column in zip(*rows, strict=True))
    return sum(max(map(cell_len, column)) + 2 for column in columns) - 2


def _bulleted(findings: Sequence[Finding]) -> Table:
    grid = Table.grid(padding=(0, 1))
    grid.add_column()
    grid.add_column(overflow="fold")
    for finding in findings:
        grid.add_row("-", _plain(finding.sentence))
    return grid


def _plain(text: str, style: str = "") -> Text:
    """Wraps text so that Rich reads no markup in it."""
    return Text(printable(text), style)
