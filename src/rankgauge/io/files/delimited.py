"""Read CSV and its relatives. Every field is read as text, so that ids stay as written."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property
from itertools import islice
from typing import Any

import numpy as np
import polars as pl

from rankgauge.config.settings import TextOptions, listed
from rankgauge.io.failures import first_line
from rankgauge.io.file import File
from rankgauge.io.files import quoting, streams
from rankgauge.io.files.dialect import DECIMAL_COMMA, QUOTED, dialect_of
from rankgauge.runtime.errors import InputError, prefixed
from rankgauge.runtime.threads import streamed

_END = b"\x03"
_MARKS = (b" ", b"\t", b'"', b"\\")


class Delimited:
    rows: int | None = None

    def __init__(self, file: File, options: TextOptions) -> None:
        self.file, self._encoding = file, options.encoding
        sample = streams.sample_of(file, options.encoding)
        self.dialect = dialect_of(
            streams.decoded(sample), options.separator, listed(options.header)
        )
        self.names = self.dialect.names
        self.types: dict[str, Any] = dict.fromkeys(self.names, pl.String())
        self._separator = self.dialect.separator.encode()
        self._syntax = quoting.Syntax(
            self._separator, len(self.names), '"' if self.dialect.quotes else None
        )
        self.usual_escape: Callable[[], quoting.Escape] = lambda: '"'

    @cached_property
    def escape(self) -> quoting.Escape | None:
        """The escape for quotes that the file's own text shows. Finding it may take a pass."""
        if not self.dialect.quotes:
            return None
        return quoting.escape_in(self._lines(), self._separator, len(self.names))

    def _lines(self) -> Iterator[bytes]:
        """Yields blocks of the lines below the header."""
        skipped = self.dialect.lines_before_rows
        for block in streams.blocks_of(self.file, self._encoding):
            *above, block = block.split(b"\n", skipped)
            if not (skipped := skipped - len(above)) and block:
                yield block if block.endswith(b"\n") else block + b"\n"

    def _blocks(self) -> Iterator[bytes]:
        """Yields blocks of valid rows. Polars would merge the rows between two stray quotes."""
        done = 0
        try:
            for block in quoting.standard_blocks(
                self._lines(), self._syntax, lambda: self.escape or self.usual_escape()
            ):
                yield block
                done += 1
        except quoting.BadRowError as error:
            raise self._located(error, done) from None

    def frames(self, names: list[str]) -> Iterator[pl.DataFrame]:
        def frame(numbered: tuple[int, bytes]) -> pl.DataFrame:
            at, block = numbered
            # Most blocks hold none of these, and need no tidying.
            marks = {mark for mark in _MARKS if mark != self._separator and mark in block}
            try:
                table = self._rows_of(block, marks)
            except pl.exceptions.PolarsError as error:
                raise self._fault(at, block, first_line(error)) from None
            return pl.DataFrame({name: self._values(table, name, marks) for name in names})

        return streamed(frame, enumerate(self._blocks()), streams.PARSED_AT_ONCE)

    def _parse(self, block: bytes, width: int) -> pl.DataFrame:
        """All of a block's columns. If only some are parsed, Polars accepts too many fields."""
        header = self._separator.join(b"%d" % at for at in range(width))
        return pl.read_csv(
            b"\n".join([header, block]),
            separator=self.dialect.separator,
            quote_char='"' if self.dialect.quotes and b'"' in block else None,
            infer_schema=False,
        )

    def _rows_of(self, block: bytes, marks: set[bytes]) -> pl.DataFrame:
        width = len(self.names)
        lines = np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n"))
        if lines * width > len(block):  # Polars would fill each line up to the width
            block = self._without_blank_lines(block)
        table = self._parse(block, width)
        last = table.to_series(width - 1)
        if not last.null_count() and not (marks and last.str.strip_chars().eq("").any()):
            return table
        # Polars fills up short lines in silence. A mark at each end shows which those are.
        marked = block.replace(b"\r\n", b"\n")
        ends = self._parse(marked.replace(b"\n", self._separator + _END + b"\n"), width + 1)
        filled = pl.any_horizontal(pl.all().str.strip_chars().is_in(["", _END.decode()]).not_())
        if ends.select((filled & pl.nth(width).is_null()).any()).item():
            raise pl.exceptions.ComputeError("a line has too few fields")
        return table.filter(filled)

    def _without_blank_lines(self, block: bytes) -> bytes:
        """The block without blank lines. Raises if a row is short, before Polars fills it up."""
        quoted = rb'"[^"]*+"' if self.dialect.quotes else rb"(?!)"
        blank = rb"(%b)|\n[ \t\r\n%b]*(?=\n)" % (quoted, re.escape(self._separator))
        block = re.sub(blank, rb"\1", b"\n" + block)[1:]
        if self._syntax.cut(block)[1]:
            raise pl.exceptions.ComputeError("a line has too few fields")
        return block

    def _values(self, table: pl.DataFrame, name: str, marks: set[bytes]) -> pl.Series:
        values = table.to_series(self.names.index(name))
        if marks & {b" ", b"\t"}:
            values = values.str.strip_chars(" \t")
        if self.dialect.has_spaces_before_quotes:
            values = values.str.replace(QUOTED, "$1")
        if self.dialect.has_decimal_commas(name):
            values = values.str.replace(DECIMAL_COMMA, "$1.$2")
        return values.replace(["", "\\N"], None) if marks else values

    def _fault(self, at: int, block: bytes, cause: str) -> InputError:
        """The error for a bad block, with the line number that Polars does not give."""
        streams.decoded(block)
        valid, rest = self._syntax.cut(block)
        if not rest:
            return InputError(f"It is not valid CSV: {cause}. Export it again.")
        return self._located(self._syntax.fault(rest), at, valid)

    def _located(self, error: quoting.BadRowError, blocks: int, valid: bytes = b"") -> InputError:
        """The error with the number of its line, which follows `blocks` and then `valid`."""
        lines = sum(earlier.count(b"\n") for earlier in islice(self._blocks(), blocks))
        line = self.dialect.lines_before_rows + lines + valid.count(b"\n") + 1
        return InputError(f"Line {line:,} {error.problem}")


def share_escape(files: Sequence[Delimited]) -> None:
    """Lets a file that is valid in both dialects take its escape from the files beside it."""

    @cache
    def usual() -> quoting.Escape:
        found = set()
        for own in files:
            with prefixed(own.file):
                found.add(own.escape)
        return quoting.usual_escape(found)

    for own in files:
        own.usual_escape = usual
