"""A local file's format, and its text in blocks of whole lines."""

import codecs
import io
import re
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import IO, Any, Literal

from rankgauge.io.files.paths import File
from rankgauge.runtime.errors import InputError

type Format = Literal["Parquet", "Arrow", "an Arrow stream", "ORC", "JSON Lines", "text"]

BLOCK_BYTES = 1 << 23
SAMPLE_BYTES = 1 << 16
PARSED_AT_ONCE = 2  # so that Polars has work while the next block is read
_COMPRESSION = 4  # of a typical log
_CODECS = {
    b"\x1f\x8b": "gzip",
    b"\x28\xb5\x2f\xfd": "zstd",
}
_CODECS |= {b"BZh%d1AY" % level: "bz2" for level in range(1, 10)}
_BY_SUFFIX: dict[str, Format] = {".parquet": "Parquet", ".orc": "ORC"}
_BY_START: dict[bytes, Format] = {
    b"PAR1": "Parquet",
    b"ARROW1": "Arrow",
    b"\xff\xff\xff\xff": "an Arrow stream",
    b"ORC": "ORC",
}
_WORKBOOKS_AND_ARCHIVES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\xfd7zXZ")


def _start_of(file: File) -> bytes:
    with open(file.location, "rb") as stream:
        return stream.read(16)


def format_of(file: File) -> Format | None:
    """By its first bytes, since Hive's files and pipes have no suffix. None if it is empty."""
    start, suffixes = _start_of(file), Path(file.title.lower()).suffixes
    if start.startswith(_WORKBOOKS_AND_ARCHIVES):
        raise InputError("It is a workbook or an archive. Save it as CSV, or unpack it.")
    for mark, found in _BY_START.items():
        if start.startswith(mark) and not re.fullmatch(rb"[ -~\s]*", start):
            return found
    if suffixes and suffixes[-1] in _BY_SUFFIX:  # its reader will say what is wrong with it
        return _BY_SUFFIX[suffixes[-1]]
    with _opened(file) as stream:
        if not (text := stream.read(SAMPLE_BYTES).removeprefix(codecs.BOM_UTF8).lstrip()):
            return None
    is_json = text.startswith(b'{"')
    return "JSON Lines" if is_json or {".json", ".jsonl", ".ndjson"} & set(suffixes) else "text"


def _codec_of(file: File) -> str | None:
    start = _start_of(file)
    return next((codec for mark, codec in _CODECS.items() if start.startswith(mark)), None)


@contextmanager
def _opened(file: File) -> Iterator[IO[Any]]:
    with open(file.location, "rb") as stream:
        if (codec := _codec_of(file)) is None:
            yield stream
            return
        import pyarrow as pa

        with io.BufferedReader(pa.CompressedInputStream(stream, codec)) as unpacked:
            yield unpacked


def sample_of(file: File, encoding: str | None) -> bytes:
    with closing(blocks_of(file, encoding, SAMPLE_BYTES)) as blocks:
        return next(blocks, b"")


def rough_rows(file: File, sample: bytes) -> int:
    size = Path(file.location).stat().st_size * (_COMPRESSION if _codec_of(file) else 1)
    return size * (sample.count(b"\n") + 1) // (len(sample) + 1) + 1


def not_decodable(encoding: str | None) -> InputError:
    return InputError(
        f"It is not {encoding or 'UTF-8'} text. Give its encoding, as in --encoding gbk, cp1252 or "
        "utf-16 (in Python or for a join, the key encoding)."
    )


def decoded(block: bytes) -> str:
    try:
        text = block.decode()
    except UnicodeError:
        raise not_decodable(None) from None
    if 4 * text.count("\0", 0, 100) > len(text[:100]):  # as in UTF-16 without its mark
        raise not_decodable(None)
    return text


def blocks_of(file: File, encoding: str | None, size: int = 0) -> Generator[bytes, None, None]:
    """In UTF-8."""
    with _opened(file) as stream:
        start = stream.peek(SAMPLE_BYTES)  # type: ignore[attr-defined]
        if encoding or (b"\r" in start[:-1] and b"\n" not in start):
            stream = io.TextIOWrapper(stream, encoding or "utf-8")
        with stream:
            try:
                while text := stream.read(size or BLOCK_BYTES) + stream.readline():
                    block = text.encode() if isinstance(text, str) else text
                    yield block.removeprefix(codecs.BOM_UTF8)
            except UnicodeError:
                raise not_decodable(encoding) from None
