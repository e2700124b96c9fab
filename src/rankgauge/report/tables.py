"""A report's tables as text cells, for the terminal, Markdown and HTML alike."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from rankgauge.report import numbers
from rankgauge.report.records import Comparison, Contents, Result, describe_value

Cells = dict[str, str]
"""A line's cells, by the column's title."""

_P = "p (Holm)"
_ONLY_WIDE = ("detectable", "won", "tied", "lost")


@dataclass(frozen=True)
class Line:
    names: list[str]
    cells: Cells
    result: Result
    comparison: Comparison | None


@dataclass(frozen=True)
class Table:
    caption: str
    name_titles: list[str]
    figure_titles: list[str]
    lines: list[Line]

    def figures(self, line: Line) -> list[str]:
        return [line.cells.get(title, "") for title in self.figure_titles]


def overall_tables(contents: Contents, wide: bool) -> list[Table]:
    """A table of the values, and then one for each model against the baseline."""
    title = _interval_title(contents)
    lines = []
    for result in contents.overall:
        cells, is_first = _values(result, title), result.model == contents.models[0]
        cells |= _context(result) if is_first else {}
        lines.append(Line([result.title * is_first, result.model], cells, result, None))
    tables = [_table("", ["metric", "model"], ["value", title, "chance"], lines)]
    order = ["diff", title, "verdict", _P, "RelaImpr", *(_ONLY_WIDE if wide else ())]
    for model, items in grouped(contents.overall_comparisons, lambda c: c.result.model).items():
        compared = [Line([c.result.title], _differences(c, title), c.result, c) for c in items]
        tables.append(_table(f"{model} against {contents.models[0]}", ["metric"], order, compared))
    return tables


def slice_tables(contents: Contents, wide: bool) -> list[Table]:
    """A table for each breakdown, metric and compared model, with a line for each slice."""
    title = _interval_title(contents)
    if contents.comparisons:
        order = ["diff", title, "verdict", "baseline", "value", *[_P, "RelaImpr", "chance"] * wide]
    else:
        order = ["value", title, "chance"]
    sliced = [pair for pair in contents.judged if pair[0].slice]
    tables = []
    for columns, of_breakdown in grouped(sliced, lambda p: tuple(dict(p[0].slice or ()))).items():
        by = ", ".join(columns)
        for (metric, model), items in grouped(
            of_breakdown, lambda p: (p[0].title, p[0].model)
        ).items():
            lines = []
            for result, item in items:
                cells = _values(result, title) | _context(result)
                cells |= _differences(item, title) if item else {}
                values = (describe_value(value) for _, value in result.slice or ())
                lines.append(Line([", ".join(values)], cells, result, item))
            against = f": {model} against {contents.models[0]}" * bool(contents.comparisons)
            tables.append(_table(f"{metric} by {by}{against}", [by], [*order, "groups"], lines))
    return tables


def grouped[Item, Key](items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups: dict[Key, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def _interval_title(contents: Contents) -> str:
    """The interval column's title; empty if there are no intervals, which hides the column."""
    return "" if contents.confidence is None else f"{numbers.level(contents.confidence)} interval"


def _table(caption: str, name_titles: list[str], order: Sequence[str], lines: list[Line]) -> Table:
    titles = [title for title in order if title and any(line.cells.get(title) for line in lines)]
    return Table(caption, name_titles, titles, lines)


def _values(result: Result, title: str) -> Cells:
    return {"value": numbers.number(result.outcome.value), title: numbers.interval(result.interval)}


def _context(result: Result) -> Cells:
    outcome, cells = result.outcome, {}
    if outcome.beside and "chance" in outcome.beside:
        cells["chance"] = numbers.number(outcome.beside["chance"])
    if outcome.groups_used is not None:
        cells["groups"] = f"{outcome.groups_used:,}"
    return cells


def _differences(item: Comparison, title: str) -> Cells:
    cells = {
        "baseline": numbers.number(item.baseline.outcome.value),
        "diff": numbers.number(item.diff, "+"),
        title: numbers.interval(item.test.interval, "+"),
        "verdict": item.verdict or "",
        _P: numbers.p_value(item.p_adjusted),
    }
    if item.result.metric.definition.has_rela_impr:
        cells["RelaImpr"] = "undefined" if math.isnan(item.rela_impr) else f"{item.rela_impr:+.2%}"
    if not math.isnan(item.test.detectable):
        cells["detectable"] = numbers.number(item.test.detectable)
    if counts := item.groups_won_tied_lost:
        cells |= dict(zip(("won", "tied", "lost"), map("{:,}".format, counts), strict=True))
    return cells
