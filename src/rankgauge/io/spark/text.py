"""Have Spark parse delimited text by the rules of `files.delimited`."""

import codecs
from collections.abc import Iterator, Sequence
from functools import partial, reduce
from itertools import groupby
from operator import itemgetter, or_
from typing import Any
from urllib.parse import unquote

import polars as pl
import pyarrow as pa
from pyspark.sql import functions as sql

from rankgauge.config.settings import TextOptions, listed
from rankgauge.dataflow.spark import column
from rankgauge.io.files import quoting
from rankgauge.io.files.dialect import QUOTED, dialect_of
from rankgauge.io.files.streams import not_decodable
from rankgauge.runtime.errors import InputError

_SAMPLED_LINES = 200
_NO_SEPARATOR = "\x1c\x1d\x1e\x1f"
_FINDINGS = ("file", "escape", "fault", "spaced")


class SparkText:
    def __init__(self, session: Any, paths: Sequence[str], options: TextOptions) -> None:
        self._options, self._is_one_file = options, len(paths) == 1
        sample = [row[0] for row in self._lines(session, paths[:1]).head(_SAMPLED_LINES)]
        if not options.encoding and any("\ufffd" in line for line in sample):
            raise not_decodable(None)
        dialect = dialect_of("\n".join(sample), options.separator, listed(options.header))
        self._dialect, self.names = dialect, dialect.names
        if dialect.lines_before_rows > 1:
            raise InputError("Spark needs the header on the first line. Remove what is above it.")
        self._spaced = set[str]()
        self._escapes = self._find_escapes(session, paths) if dialect.quotes else {}
        self._usual = quoting.usual_escape(set(self._escapes.values()))

    def _lines(self, session: Any, paths: Sequence[str]) -> Any:
        """A frame of the files' lines.

        With `multiLine`, one task gets all lines of a file, in their order.
        """
        reader = session.read.options(recursiveFileLookup=True, multiLine=True, quote="\0")
        lines = reader.csv(paths, "line string", _NO_SEPARATOR, self._options.encoding)
        return lines.select("line", "_metadata.file_path").dropna()

    def _find_escapes(self, session: Any, paths: Sequence[str]) -> dict[str, Any]:
        """Each file's escape for quotes.

        Spark's parser would merge the rows between stray quotes, or those of the other kind.
        """
        dialect = self._dialect
        check = partial(_check_quotes, dialect.separator.encode(), len(dialect.names))
        quoted = self._lines(session, paths).where(sql.col("line").contains('"'))
        schema = ", ".join(f"{name} string" for name in _FINDINGS)
        found = sorted(quoted.mapInArrow(check, schema).collect())
        self._spaced = {unquote(row.file) for row in found if row.spaced}
        for fault in (f"{unquote(row.file)}: {row.fault}" for row in found if row.fault):
            raise InputError(fault)
        return {unquote(row.file): row.escape for row in found}

    def options_for(self, url: str) -> dict[str, Any]:
        quotes = self._dialect.quotes
        return {
            "sep": self._dialect.separator,
            "header": bool(self._dialect.lines_before_rows),
            "quote": '"' if quotes else "\0",
            "escape": self._escapes.get(url) or self._usual if quotes else "\0",
            "multiLine": quotes,
            "encoding": self._options.encoding or "UTF-8",
            "enforceSchema": self._is_one_file,  # comparing headers fails on an empty name
            # This skips lines of spaces, but would let a quote after a space open a field.
            "ignoreLeadingWhiteSpace": url not in self._spaced,
            "ignoreTrailingWhiteSpace": True,
        }

    def tidied(self, frame: Any, stored: Sequence[str]) -> Any:
        """The frame without blank rows and spaces around values, and with the dialect's names."""
        values = {name: self._value_of(name) for name in stored}
        frame = frame.where(reduce(or_, (own.isNotNull() for own in values.values())))
        frame = frame.withColumns({n: sql.nullif(own, sql.lit("\\N")) for n, own in values.items()})
        return frame.toDF(*self.names, *frame.columns[len(stored) :])

    def _value_of(self, name: str) -> Any:
        value = sql.btrim(column(name), sql.lit(" \t"))
        if self._dialect.has_spaces_before_quotes:
            value = sql.regexp_replace(value, QUOTED, "$1")
        return sql.nullif(value, sql.lit(""))


def _check_quotes(separator: bytes, width: int, batches: Iterator[Any]) -> Iterator[Any]:
    """A row of findings for each file. Lines without a quote change none, and are left out."""
    blocks = (
        (file, lines["line"].str.join("\n").item().encode().removeprefix(codecs.BOM_UTF8) + b"\n")
        for batch in batches
        for (file,), lines in pl.DataFrame(batch).group_by("file_path", maintain_order=True)
    )
    for file, own in groupby(blocks, itemgetter(0)):
        found: dict[str, str | None] = {"file": file}
        found |= _findings((_noting_spaces(block, found) for _, block in own), separator, width)
        yield pa.RecordBatch.from_pylist([found], pa.schema(dict.fromkeys(_FINDINGS, pa.string())))


def _noting_spaces(block: bytes, found: dict[str, str | None]) -> bytes:
    if b' "' in block or b'\t"' in block:
        found["spaced"] = "yes"
    return block


def _findings(blocks: Iterator[bytes], separator: bytes, width: int) -> dict[str, str | None]:
    try:
        return {"escape": quoting.escape_in(blocks, separator, width, to_the_end=True)}
    except quoting.BadRowError as error:
        return {"fault": f"The row {quoting.start_of(error.text)} {error.problem}"}
    except InputError as error:
        return {"fault": str(error)}
