"""Give the two sides of a comparison one meaning, where a column or a literal is only text.

Polars would compare dates as text, and a number with a date's count of days.
"""

import re
from collections.abc import Iterator, Mapping

import polars as pl

from rankgauge.columns.convert import Column
from rankgauge.errors import InputError
from rankgauge.logs.sql_text import QUOTED
from rankgauge.logs.times import looks_like_dates, parse_times, times_in_text

_OPERAND = rf"(?:(?:DATE|TIMESTAMP)\s*)?(?:{QUOTED})|-?[\w.]+"
_COMPARISON = re.compile(
    rf"({_OPERAND})\s*(?:([<>]=?|=|<>|!=)\s*((?:{_OPERAND})(?![\w.]|\s*[(:]))"
    rf"|(?:NOT\s+)?(?:(BETWEEN)\s+((?:{_OPERAND})\s+AND\s+(?:{_OPERAND}))|IN\s*\(([^()]*)\)))|{QUOTED}",
    re.IGNORECASE,
)
_NUMBER = r"-?\d+\.?\d*"
_MAKES_DATES = re.compile(r"\b(DATE|TIMESTAMP)\s*'|\bAS\s+(DATE|TIMESTAMP)\b|\bEXTRACT\b", re.I)
_DATE_LITERAL = re.compile(r"(?:\b(?:DATE|TIMESTAMP)\s*)?('\d{4}-\d\d-\d\d([ T][\d:.]+)?')", re.I)
_TEXT_FUNCTIONS = (
    "STRPTIME|SUBSTR\\w*|LEFT|RIGHT|CONCAT\\w*|REPLACE|\\w*LENGTH|\\w+_WITH|SPLIT_PART"
)


def is_used_as_text(name: str, text: str) -> bool:
    own = rf"""(?<![\w'])["`]?{re.escape(name)}["`]?(?![\w'])"""
    uses = rf"\b({_TEXT_FUNCTIONS})\s*\([^()]*{own}|{own}\s*(\|\||(NOT\s+)?I?LIKE\b)|\|\|\s*{own}"
    return bool(re.search(uses, text, re.IGNORECASE))


def _comparisons(text: str) -> Iterator[tuple[str, str, bool]]:
    """Two plain operands, each way round, and whether their order matters."""
    for found in _COMPARISON.finditer(text):
        left, sign, right, between, ends, listed = found.groups("")
        if text[: found.start()].rstrip().endswith(tuple("+-*/%")):  # only a part of its side
            continue
        ordered = bool(between) or sign in ("<", "<=", ">", ">=")
        for other in re.findall(_OPERAND, right or ends or listed, re.IGNORECASE):
            yield left.strip('"`'), other, ordered
            yield other.strip('"`'), left, ordered


def aligned(text: str, columns: Mapping[str, pl.Series]) -> tuple[str, dict[str, pl.Series]]:
    """The expression, and its columns in the types in which they are compared."""
    table, pairs = dict(columns), [pair for pair in _comparisons(text) if pair[0] in columns]
    ordered = {name for name, _, by_order in pairs if by_order}
    has_dates = _MAKES_DATES.search(text) or any(c.dtype.is_temporal() for c in table.values())
    for name, series in columns.items():
        if series.dtype != pl.String or is_used_as_text(name, text):
            continue
        if any(own == name and re.fullmatch(_NUMBER, other) for own, other, _ in pairs):
            numbers = series.cast(pl.Float64, strict=False)  # such as the hours 08 and 09
            if numbers.null_count() == series.null_count() and (
                name in ordered or not series.count()
            ):
                table[name] = numbers
        elif looks_like_dates(series):
            if name in ordered and (has_dates or _DATE_LITERAL.search(text)):
                table[name] = times_in_text(
                    Column(f"Column {name!r}", series, first_row=None), series
                )
            elif has_dates or name in ordered or _DATE_LITERAL.search(text):
                times, unread = parse_times(series)
                table[name] = series if unread.any() else times
    if (
        has_dates
        or "STRPTIME" in text.upper()
        or any(c.dtype.is_temporal() for c in table.values())
    ):
        text = _DATE_LITERAL.sub(lambda m: f"{'TIMESTAMP' if m[2] else 'DATE'} {m[1]}", text)
    for name, other, _ in _comparisons(text):
        if name in table:
            _refuse_dates_against_numbers(name, other, table)
    return _COMPARISON.sub(lambda found: _unquoted(found, table), text), table


def _refuse_dates_against_numbers(name: str, other: str, table: Mapping[str, pl.Series]) -> None:
    kind, column = table[name].dtype, table.get(other.strip('"`'))
    is_date = _DATE_LITERAL.fullmatch(other) or (column is not None and column.dtype.is_temporal())
    if (kind.is_numeric() and is_date) or (kind.is_temporal() and re.fullmatch(_NUMBER, other)):
        raise InputError(
            f"Cannot compare {name!r}, which is {kind}, with {other}: only one of them is a date. "
            "Write both as numbers or both as dates. A derived period gives a Unix time's date."
        )


def _unquoted(comparison: re.Match[str], table: Mapping[str, pl.Series]) -> str:
    """As in dt = '20260131', where the column's text has become numbers."""
    column = table.get((comparison[1] or "").strip('"`'))
    if column is None or not column.dtype.is_numeric():
        return comparison[0]
    return re.sub(f"'({_NUMBER})'", r"\1", comparison[0])
