"""Read CSV and its relatives. Every field is read as text, so that ids stay as written."""

import csv
import io
from collections.abc import Iterator
from itertools import islice

import polars as pl

from rankgauge.errors import InputError, counted
from rankgauge.logs.failures import first_line
from rankgauge.logs.files import streams
from rankgauge.logs.files.dialect import DECIMAL_COMMA, dialect_of
from rankgauge.logs.files.paths import File
from rankgauge.settings import TextOptions, listed
from rankgauge.threads import streamed

_END = b"\x03"


class Delimited:
    rows_are_exact = False

    def __init__(self, file: File, options: TextOptions) -> None:
        self.file, self._encoding = file, options.encoding
        sample = streams.sample_of(file, options.encoding)
        self.dialect = dialect_of(
            streams.decoded(sample), options.separator, listed(options.header)
        )
        self.names = self.dialect.names
        self.types = dict.fromkeys(self.names, pl.String())
        self.rows = streams.rough_rows(file, sample)
        self._separator = self.dialect.separator.encode()

    def _has_quotes(self, block: bytes) -> bool:
        """Where no field starts with one, they are ordinary characters, as in 5" disk."""
        if not self.dialect.quotes or b'"' not in block:
            return False
        return self._separator + b'"' in block or b'\n"' in block or b'"' in block[:4]

    def _blocks(self) -> Iterator[bytes]:
        def leaves_quote_open(block: bytes) -> bool:
            return self._has_quotes(block) and block.count(b'"') % 2 == 1

        skipped = self.dialect.lines_before_rows
        for block in streams.blocks_of(self.file, self._encoding, 0, leaves_quote_open):
            *above, block = block.split(b"\n", skipped)
            if not (skipped := skipped - len(above)):
                yield block

    def frames(self, names: list[str]) -> Iterator[pl.DataFrame]:
        def frame(numbered: tuple[int, bytes]) -> pl.DataFrame:
            at, block = numbered
            # Most blocks hold none of these, and need no tidying.
            marks = {mark for mark in (b" ", b"\t", b'"', b"\\") if mark in block} - {
                self._separator
            }
            try:
                table = self._rows_of(block, marks)
            except pl.exceptions.PolarsError as error:
                raise self._fault(at, block, first_line(error)) from None
            return pl.DataFrame({name: self._values(table, name, marks) for name in names})

        return streamed(frame, enumerate(self._blocks()), streams.PARSED_AT_ONCE)

    def _parse(self, block: bytes, width: int) -> pl.DataFrame:
        """All columns: if only some are parsed, Polars accepts lines with too many fields."""
        header = self._separator.join(b"%d" % at for at in range(width))
        return pl.read_csv(
            b"\n".join([header, block]),
            separator=self.dialect.separator,
            quote_char='"' if self._has_quotes(block) else None,
            infer_schema=False,
        )

    def _rows_of(self, block: bytes, marks: set[bytes]) -> pl.DataFrame:
        width = len(self.names)
        table = self._parse(block, width)
        last = table.to_series(width - 1)
        if not last.null_count() and not (marks and last.str.strip_chars().eq("").any()):
            return table
        # Polars fills up short lines in silence. A mark at each end shows which those are.
        marked = block.replace(b"\r\n", b"\n").removesuffix(b"\n") + b"\n"
        ends = self._parse(marked.replace(b"\n", self._separator + _END + b"\n"), width + 1)
        filled = pl.any_horizontal(pl.all().str.strip_chars().is_in(["", _END.decode()]).not_())
        if ends.select((filled & pl.nth(width).is_null()).any()).item():
            raise pl.exceptions.ComputeError("a line has too few fields")
        return table.filter(filled)

    def _values(self, table: pl.DataFrame, name: str, marks: set[bytes]) -> pl.Series:
        values = table.to_series(self.names.index(name))
        if marks & {b" ", b"\t"}:
            values = values.str.strip_chars(" \t")
        if self.dialect.has_spaces_before_quotes:
            values = values.str.replace(r'^"(.*)"$', "$1")
        if self.dialect.has_decimal_commas(name):
            values = values.str.replace(DECIMAL_COMMA, "$1.$2")
        return values.replace(["", "\\N"], None) if marks else values

    def _fault(self, at: int, block: bytes, cause: str) -> InputError:
        """Polars does not say on which line it is."""
        before = self.dialect.lines_before_rows + 1
        before += sum(earlier.count(b"\n") for earlier in islice(self._blocks(), at))
        quoting = csv.QUOTE_MINIMAL if self._has_quotes(block) else csv.QUOTE_NONE
        text, line = io.StringIO(streams.decoded(block)), before
        reader = csv.reader(text, delimiter=self.dialect.separator, quoting=quoting, strict=True)  # type: ignore[arg-type]
        advice = "Put double quotes around a field that holds a separator, and double its own."
        try:
            for row in reader:
                if len(row) != len(self.names) and any(map(str.strip, row)):
                    if len(row) < len(self.names):
                        advice = "The file may be cut short, or end in a note. Export it again."
                    found = f"{counted(len(row), 'field')}, not {len(self.names)}"
                    return InputError(f"Line {line:,} has {found}. {advice}")
                line = before + reader.line_num
        except csv.Error:
            return InputError(f"Line {line:,} has a stray quote, or is cut short. {advice}")
        return InputError(f"It is not valid CSV: {cause}. {advice}")
