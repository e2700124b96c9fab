"""Give the two sides of a comparison one meaning, where a column or a literal is only text.

Polars would compare dates as text, and a number with a date's count of days.
"""

import re
from collections.abc import Iterator, Mapping

import polars as pl
from sqlglot import exp

from rankgauge.columns.convert import Column
from rankgauge.pipeline.sql.tree import COMPARISONS, Node, function_of, name_of
from rankgauge.pipeline.times import looks_like_dates, parse_times, times_in_text
from rankgauge.runtime.errors import InputError

DATE_LITERAL = re.compile(r"\d{4}-\d\d-\d\d([ T][\d:.]+)?")
_TEXT_FUNCTION = re.compile(
    r"STRPTIME|SUBSTR|LEFT|RIGHT|CONCAT\w*|REPLACE|\w*LENGTH|\w+_WITH|SPLIT_PART"
)


def used_as_text(tree: Node) -> set[str | None]:
    """The columns that a function or an operator of text takes."""
    takers = (exp.DPipe, exp.Like, exp.ILike, exp.Substring, exp.RegexpLike)
    return {
        name_of(column)
        for column in tree.find_all(exp.Column)
        if isinstance(column.parent, takers)
        or (
            (column.index == 0 or function_of(column.parent).startswith("CONCAT"))
            and _TEXT_FUNCTION.fullmatch(function_of(column.parent))
        )
    }


def _comparisons(tree: Node) -> Iterator[tuple[str, Node, bool]]:
    """Each compared column, what it is compared with, and whether their order matters."""
    for node in tree.find_all(*COMPARISONS, exp.Between, exp.In):
        first, *others = (side.unnest() for side in node.iter_expressions())
        for pair in ((first, other) for other in others):
            for one, other in (pair, pair[::-1]):
                if name := name_of(one):
                    yield name, other, not isinstance(node, exp.EQ | exp.NEQ | exp.In)


def _is_time(node: Node | None) -> bool:
    return isinstance(node, exp.Cast) and node.to.is_type(*exp.DataType.TEMPORAL_TYPES)


def aligned(tree: Node, columns: Mapping[str, pl.Series]) -> dict[str, pl.Series]:
    """The columns, in the types in which they are compared. The tree's literals change to match."""
    table, pairs, as_text = dict(columns), list(_comparisons(tree)), used_as_text(tree)
    ordered = {name for name, _, by_order in pairs if by_order}
    dates = [
        n for n in tree.find_all(exp.Literal) if n.is_string and DATE_LITERAL.fullmatch(n.name)
    ]
    has_dates = any(_is_time(node) or isinstance(node, exp.Extract) for node in tree.walk())
    has_dates |= any(series.dtype.is_temporal() for series in columns.values())
    for name, series in columns.items():
        if series.dtype != pl.String or name in as_text:
            continue
        if any(own == name and other.is_number for own, other, _ in pairs):
            numbers = series.cast(pl.Float64, strict=False)  # such as the hours 08 and 09
            if numbers.null_count() == series.null_count() and (
                name in ordered or not series.count()
            ):
                table[name] = numbers
        elif (has_dates or dates or name in ordered) and looks_like_dates(series):
            if name in ordered and (has_dates or dates):
                column = Column(f"Column {name!r}", series, first_row=None)
                table[name] = times_in_text(column, series)
            else:
                times, unread = parse_times(series)
                table[name] = series if unread.any() else times
    has_dates |= any(series.dtype.is_temporal() for series in table.values())
    if has_dates or any(function_of(node) == "STRPTIME" for node in tree.walk()):
        for literal in dates:
            typed = exp.cast(literal, "DATE" if len(literal.name) == 10 else "TIMESTAMP")
            (literal.parent if literal.parent and _is_time(literal.parent) else literal).replace(
                typed
            )
    for name, other, _ in list(_comparisons(tree)):
        _align_literal(name, other, table)
    return table


def _align_literal(name: str, other: Node, table: Mapping[str, pl.Series]) -> None:
    kind, column = table[name].dtype, table.get(name_of(other) or "")
    is_date = _is_time(other) or (other.is_string and DATE_LITERAL.fullmatch(other.name))
    is_date = is_date or (column is not None and column.dtype.is_temporal())
    if (kind.is_numeric() and is_date) or (kind.is_temporal() and other.is_number):
        raise InputError(
            f"Cannot compare {name!r}, which is {kind}, with {other.sql()}: only one of them is a "
            "date. Write both as numbers or both as dates. A derived period gives a Unix time's "
            "date."
        )
    if kind.is_numeric() and other.is_string and re.fullmatch(r"-?\d+\.?\d*", other.name):
        other.set("is_string", False)  # as in dt = '20260131', where the text has become numbers
