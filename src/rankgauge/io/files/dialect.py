"""How a text file is laid out, as its first lines show."""

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from rankgauge.io.files.quoting import Syntax
from rankgauge.runtime.errors import InputError

HIVE = "\x01"
_SEPARATORS = (HIVE, "\t", ",", ";", "|")
_SAMPLED_ROWS = 200
_MOST_COLUMNS = 100_000
_NUMBER = re.compile(r"[+-]?[\d.,]*\d([eE][+-]?\d+)?|\\N")
DECIMAL_COMMA = r"^([+-]?\d+),(\d+([eE][+-]?\d+)?)$"
_LIST_OF_NUMBERS = re.compile(r"\[\s*([-\d.]|true|false)[\w\s,.+-]*\]|.*\x02.*", re.I)
QUOTED = r'^"(.*)"$'
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


@dataclass(frozen=True)
class Dialect:
    separator: str
    quotes: bool
    names: list[str]
    lines_before_rows: int
    sample: list[list[str]]
    """The first rows below the header."""
    has_spaces_before_quotes: bool

    def _values(self, name: str) -> list[str]:
        at = self.names.index(name)
        return [row[at] for row in self.sample if len(row) == len(self.names)]

    def has_decimal_commas(self, name: str) -> bool:
        """Whether a column between semicolons has a comma that cannot mark thousands."""
        values = self._values(name) if self.separator == ";" else []
        return any(re.match(DECIMAL_COMMA, v) and not _THOUSANDS.fullmatch(v) for v in values)

    def holds_lists(self, name: str) -> bool:
        return any(map(_LIST_OF_NUMBERS.fullmatch, self._values(name)))


def dialect_of(text: str, separator: str | None, names: Sequence[str]) -> Dialect:
    """The dialect that fits the first lines best. `names` stand in for a header."""
    candidates = [separator] if separator else [s for s in _SEPARATORS if s in text]
    tried = [_with_separator(text, candidate, names) for candidate in candidates]
    if '\\"' in text:  # if these are Spark's quotes, the fields are others
        unescaped = Syntax(b",", 1, "\\").standard(text.encode()).decode()
        tried += [_with_separator(unescaped, candidate, names) for candidate in candidates]
    if not (found := [pair for pair in tried if pair]):
        first = text.strip().partition("\n")[0].strip()[:60]
        if names:
            raise InputError(
                f"{len(names)} columns are named, but its first line, {first!r}, does not have "
                "that many fields. Name each one, and check the separator."
            )
        raise InputError(
            f"Its first line is one column, {first!r}. It must name the columns, with commas, "
            "tabs, semicolons or bars between them, or the separator that --separator gives."
        )
    dialect = max(found, key=lambda pair: pair[0])[1]
    if len(dialect.names) > _MOST_COLUMNS:
        raise InputError(f"It has more than {_MOST_COLUMNS:,} columns. Export only those in use.")
    if not names and _are_values(dialect.names):
        raise InputError(
            f"Its first line, {dialect.separator.join(dialect.names)[:60]!r}, holds values and no "
            "header. Name the columns, as in --columns user_id,is_click,score (in Python or for a "
            "join, the key header)."
        )
    return dialect


def _are_values(fields: list[str]) -> bool:
    numbers = [field for field in fields if _NUMBER.fullmatch(field)]
    is_count = numbers == list(map(str, range(len(numbers))))  # as pandas names columns
    return 2 * len(numbers) >= len(fields) and not is_count


def _rows(text: str, separator: str, quotes: bool) -> list[tuple[int, list[str]]]:
    """The first rows that are not blank, each with the line on which it ends."""
    quoting = csv.QUOTE_MINIMAL if quotes else csv.QUOTE_NONE
    reader, rows = csv.reader(io.StringIO(text), delimiter=separator, quoting=quoting), []  # type: ignore[arg-type]
    with suppress(csv.Error):  # the parser will name the fault
        for row in reader:
            if any(fields := [field.strip().strip('"' * quotes) for field in row]):
                rows.append((reader.line_num, fields))
            if len(rows) == _SAMPLED_ROWS:
                break
    return rows


def _with_separator(
    text: str, separator: str, names: Sequence[str]
) -> tuple[tuple[bool, int, int], Dialect] | None:
    """How well a separator fits, and the dialect that it gives; None if it does not fit."""
    quotes, rows = separator != HIVE, _rows(text, separator, separator != HIVE)
    if separator == "\t" and not text.startswith('"'):
        plain = _rows(text, separator, False)  # databases leave quotes in tabbed text as they are
        needs_none = [len(row) for _, row in plain] == [len(row) for _, row in rows]
        if (needs_none and '\n"' not in text) or len({len(row) for _, row in plain}) == 1:
            quotes, rows = False, plain
    if not (wide := [(line, row) for line, row in rows if len(row) > 1]):
        return None
    width, count = Counter(len(row) for _, row in reversed(wide)).most_common(1)[0]
    if names:
        line, header = rows[0]
        if len(header) != len(names):
            return None
        is_header = [name.casefold() for name in names] == [field.casefold() for field in header]
        line, header = line * is_header, list(names)
    else:
        line, header = _header(wide, width)
    sample = [row for at, row in rows if at > line]
    fits = len(header) == width and 2 * count > len(sample)
    unquoted = re.sub(rf'(?<![^\n{re.escape(separator)}])("[^"]*")+', "", text)
    is_spaced = quotes and f'{separator} "' in unquoted
    return (fits, -line, width), Dialect(separator, quotes, header, line, sample, is_spaced)


def _header(rows: list[tuple[int, list[str]]], width: int) -> tuple[int, list[str]]:
    """The first row that is about as full as any. Those above it are a title."""
    filled = [sum(map(bool, row)) * (len(row) == width) for _, row in rows]
    least = max(max(filled) - 1, min(max(filled), 2))
    line, header = next(row for row, count in zip(rows, filled, strict=True) if count >= least)
    if any(map(_NUMBER.fullmatch, header)):  # then the header is the line that does not fit
        return rows[0]
    return line, header
