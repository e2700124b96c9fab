"""The table of file formats. A new format is a reader and an entry in `FORMATS`."""

import codecs
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any, Protocol

import polars as pl

from rankgauge.config.settings import TextOptions
from rankgauge.io.file import File
from rankgauge.io.files import streams
from rankgauge.io.files.delimited import Delimited
from rankgauge.io.files.scanned import ArrowFile, Parquet
from rankgauge.io.files.streamed import ArrowStream, JsonLines, Orc
from rankgauge.runtime.errors import InputError

_WORKBOOKS_AND_ARCHIVES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\xfd7zXZ")


class Reader(Protocol):
    """One open file."""

    file: File
    names: list[str]
    types: dict[str, Any]
    rows: int | None
    """The number of rows, or None if only reading the file tells it."""

    def frames(self, names: list[str]) -> Iterator[pl.DataFrame]:
        """Yields these columns in frames of bounded size."""


@dataclass(frozen=True)
class Format:
    name: str
    magic: bytes | None
    """The first bytes of a binary format's files; None for a text format."""
    suffixes: tuple[str, ...]
    reader: Callable[[File, TextOptions], Reader]
    spark: str | None = None
    """The name of Spark's data source, if it has one."""
    listing: Callable[..., pl.LazyFrame] | None = None
    """The Polars scan that lists the format's files at a URL, if there is one."""


FORMATS = (
    PARQUET := Format("Parquet", b"PAR1", (".parquet",), Parquet, "parquet", Parquet.listing),
    Format("Arrow", b"ARROW1", (".arrow", ".feather", ".ipc"), ArrowFile, None, ArrowFile.scanner),
    Format("an Arrow stream", b"\xff\xff\xff\xff", (), ArrowStream),
    Format("ORC", b"ORC", (".orc",), Orc, "orc"),
    JSON := Format("JSON Lines", None, (".json", ".jsonl", ".ndjson"), JsonLines, "json"),
    TEXT := Format("text", None, (".csv", ".tsv", ".txt"), Delimited, "csv"),
)
_BY_SUFFIX = {suffix: format_ for format_ in FORMATS for suffix in format_.suffixes}


def format_by_suffix(path: str) -> Format | None:
    """The format that a name's last known suffix shows. Compressed files are text by default."""
    suffixes = PurePath(path.lower()).suffixes
    known = [_BY_SUFFIX[suffix] for suffix in suffixes if suffix in _BY_SUFFIX]
    return known[-1] if known else TEXT if path.lower().endswith((".gz", ".zst")) else None


def format_of(file: File) -> Format | None:
    """The format that a local file's first bytes show, or None if the file is empty."""
    start, named = streams.start_of(file), format_by_suffix(file.title)
    if start.startswith(_WORKBOOKS_AND_ARCHIVES):
        raise InputError("It is a workbook or an archive. Save it as CSV, or unpack it.")
    for found in FORMATS:
        if found.magic and start.startswith(found.magic) and not re.fullmatch(rb"[ -~\s]*", start):
            return found
    with streams.decompressed(file) as stream:
        text = stream.read(streams.SAMPLE_BYTES)
    if named and named.magic and file.title.lower().endswith(named.suffixes):
        return named  # its reader will say what is wrong with it
    if not (filled := text.removeprefix(codecs.BOM_UTF8).lstrip()):
        if len(text) < streams.SAMPLE_BYTES:
            return None
        raise InputError("Its first 64 KiB are blank. Remove the blank lines.")
    return JSON if named is JSON or filled.startswith(b'{"') else TEXT
