"""The two ways to write a quote inside a quoted field: `""` as in RFC 4180, and Spark's `\\"`."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Literal

import numpy as np

from rankgauge.io.files.streams import LONGEST_LINE
from rankgauge.runtime.errors import InputError, counted

type Escape = Literal['"', "\\"]

_INSIDE_QUOTES = {'"': rb'[^"]*+(?:""[^"]*+)*+', "\\": rb'[^"\\]*+(?:\\.[^"\\]*+)*+'}
_ESCAPED_QUOTE = re.compile(rb'\\(?<!\\\\)(?:\\\\)*+"')
_QUOTE_ADVICE = (
    "Put double quotes around a field that holds a separator, and write all quotes inside such "
    'fields as "" or all as \\".'
)


class BadRowError(Exception):
    def __init__(self, text: bytes, problem: str) -> None:
        """Takes text that starts with the row, and the end of a sentence about its problem."""
        self.text, self.problem = text, problem


@dataclass(frozen=True)
class Syntax:
    """The grammar of a row. All text that it is given ends with a line's end."""

    separator: bytes
    width: int
    escape: Escape | None
    """The escape for quotes, or None if quotes are ordinary characters."""

    def _compile(self, template: bytes) -> re.Pattern[bytes]:
        separator = re.escape(self.separator)
        field = rb"[^%b\n]*+" % separator
        inside = _INSIDE_QUOTES[self.escape or '"']
        if self.escape == '"':  # a quote that starts no field is an ordinary one, as in 5" disk
            field = rb'(?>"%b"|(?!")%b)' % (inside, field)
        elif self.escape:
            field = rb'(?>"%b"|[^"%b\n]*+)' % (inside, separator)
        parts = {b"sep": separator, b"field": field, b"inside": inside, b"more": self.width - 1}
        return re.compile(template % parts, re.DOTALL)

    @cached_property
    def _rows(self) -> re.Pattern[bytes]:
        return self._compile(
            rb'(?:%(field)b(?:%(sep)b%(field)b){%(more)d}\r?\n|(?:[ \t\r%(sep)b]|""(?!"))*+\n)*+'
        )

    def cut(self, text: bytes) -> tuple[bytes, bytes]:
        """The valid rows at the start of the text, and the rest."""
        match = self._rows.match(text)
        end = match.end() if match else 0
        return text[:end], text[end:]

    def quick_cut(self, text: bytes) -> tuple[bytes, bytes] | None:
        """`cut` without counting fields, for text that any CSV parser reads as this syntax does."""
        if self.escape is None or b'"' not in text:
            return text, b""
        if b"\\" in text and (b'\\"' in text or (self.escape == "\\" and b"\\\\" in text)):
            return None
        data = np.frombuffer(text, np.uint8)
        quotes = np.flatnonzero(data == ord('"'))
        is_edge = np.zeros(256, bool)
        is_edge[list(self.separator + b"\n" + b'"' * (self.escape == '"'))] = True
        behind = quotes[1::2] + 1
        if b"\r" in text:
            behind += data[behind] == ord("\r")
        # Before the first byte comes, by wrapping around, the last line's end.
        if not (is_edge[data[quotes[::2] - 1]].all() and is_edge[data[behind]].all()):
            return None
        end = len(text)
        while (before := quotes.searchsorted(end)) % 2:
            end = text.rfind(b"\n", 0, quotes[before - 1]) + 1
        return text[:end], text[end:]

    def goes_on(self, rest: bytes) -> bool:
        """Whether later lines may complete this row."""
        is_open = self._compile(rb'(?:%(field)b%(sep)b)*+"%(inside)b').fullmatch(rest)
        return bool(is_open) and len(rest) < LONGEST_LINE  # or else the quote was left open

    def standard(self, rows: bytes) -> bytes:
        """The same rows in RFC 4180, on the same lines."""
        if self.escape == "\\":  # only fields with a backslash need a change
            before = rb'((?:[^"]++|"[^"\\]*+")*+)(?:"(%(inside)b)"|(.*))'
            return self._compile(before).sub(_with_doubled_quotes, rows)
        before = rb'((?:(?:"%(inside)b"\r?|[^"%(sep)b\n]*+)[%(sep)b\n])*+)([^%(sep)b\r\n]*+)'
        return self._compile(before).sub(_within_quotes, rows)

    def fault(self, text: bytes) -> BadRowError:
        """The error for the text's first row, which is not valid."""
        if not (row := self._compile(rb"%(field)b(?:%(sep)b%(field)b)*+\r?\n").match(text)):
            return BadRowError(text, f"has a stray quote, or is cut short. {_QUOTE_ADVICE}")
        count = len(self._compile(rb"%(field)b(?:%(sep)b|\r?\n)").findall(row[0]))
        cut_short = "The file may be cut short, or end in a note. Export it again."
        advice = cut_short if count < self.width else _QUOTE_ADVICE
        return BadRowError(text, f"has {counted(count, 'field')}, not {self.width}. {advice}")


def _with_doubled_quotes(match: re.Match[bytes]) -> bytes:
    if match[2] is None:
        return match[0]
    pieces = (piece.replace(b'\\"', b'""') for piece in match[2].split(b"\\\\"))
    return b'%b"%b"' % (match[1], b"\\".join(pieces))


def _within_quotes(match: re.Match[bytes]) -> bytes:
    return b'%b"%b"' % (match[1], match[2].replace(b'"', b'""')) if match[2] else match[0]


def standard_blocks(
    blocks: Iterable[bytes], syntax: Syntax, find_escape: Callable[[], Escape]
) -> Iterator[bytes]:
    """Yields whole rows in RFC 4180. It asks for the text's escape only once that matters."""
    rest = b""
    for block in blocks:
        text = rest + block
        if syntax.escape and b"\\" in text and b'"' in text and re.search(rb'\\["\\]', text):
            syntax = Syntax(syntax.separator, syntax.width, find_escape())
        rows, rest = (quick := syntax.quick_cut(text)) or syntax.cut(text)
        if rows:
            yield rows if quick else syntax.standard(rows)
        if rest and not syntax.goes_on(rest):
            break
    if rest:
        raise syntax.fault(rest)


class _Trial:
    """Follows text in one syntax for as long as it is valid."""

    def __init__(self, syntax: Syntax) -> None:
        self.syntax, self.valid_bytes, self.rest, self.has_failed = syntax, 0, b"", False

    def read(self, block: bytes) -> None:
        """Takes the next block. An empty one is the end."""
        if block:
            text = self.rest + block
            rows, self.rest = self.syntax.quick_cut(text) or self.syntax.cut(text)
            self.valid_bytes += len(rows)
        self.has_failed = bool(self.rest) and not (block and self.syntax.goes_on(self.rest))


def escape_in(
    blocks: Iterable[bytes], separator: bytes, width: int, to_the_end: bool = False
) -> Escape | None:
    """The escape with which the text stays valid for longer, or None if both give the same fields.

    It stops reading once it knows, unless it is to raise any fault up `to_the_end`.
    """
    trials = [_Trial(Syntax(separator, width, escape)) for escape in ('"', "\\")]
    escaped = b""
    for block in chain(filter(None, blocks), [b""]):
        for trial in trials:
            trial.read(block)
        if not escaped and (found := _ESCAPED_QUOTE.search(block)):
            escaped = block[block.rfind(b"\n", 0, found.start()) + 1 :]
        furthest = max(trials, key=lambda trial: trial.valid_bytes)
        trials = [trial for trial in trials if not trial.has_failed]
        if to_the_end and not trials:
            raise furthest.syntax.fault(furthest.rest)
        if len(trials) < 2 and not (to_the_end and block):
            return (trials or [furthest])[0].syntax.escape
    if escaped:
        raise InputError(
            f'In {start_of(escaped)}, \\" may be a quote, as Spark writes it, or a backslash at a '
            "field's end, and the rows differ. Save the log as Parquet, or pass a data frame."
        )
    return None


def usual_escape(others: Collection[Escape | None]) -> Escape:
    """The escape for a file that shows none: that of its neighbours, so that their ids agree."""
    return "\\" if "\\" in others and '"' not in others else '"'


def start_of(text: bytes) -> str:
    return "'" + text.partition(b"\n")[0][:60].decode(errors="replace").rstrip() + "'"
