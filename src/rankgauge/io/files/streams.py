"""Read a local text file, compressed or not, in blocks of whole lines."""

import codecs
import io
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from typing import IO, Any

from rankgauge.io.file import File
from rankgauge.runtime.errors import InputError

BLOCK_BYTES = 1 << 22  # parsed, a block of empty fields takes 16 times as much
SAMPLE_BYTES = 1 << 16
LONGEST_LINE = 1 << 24
PARSED_AT_ONCE = 2  # so that Polars has work while the next block is read
_CODECS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd"}
_CODECS |= {b"BZh%d1AY" % level: "bz2" for level in range(1, 10)}


def start_of(file: File) -> bytes:
    with open(file.location, "rb") as stream:
        return stream.read(16)


@contextmanager
def decompressed(file: File) -> Iterator[IO[Any]]:
    start = start_of(file)
    codec = next((codec for magic, codec in _CODECS.items() if start.startswith(magic)), None)
    with open(file.location, "rb") as stream:
        if codec is None:
            yield stream
            return
        import pyarrow as pa

        with io.BufferedReader(pa.CompressedInputStream(stream, codec)) as plain:
            yield plain


def sample_of(file: File, encoding: str | None) -> bytes:
    with closing(blocks_of(file, encoding, SAMPLE_BYTES)) as blocks:
        return next(blocks, b"")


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
    """Yields blocks of whole lines, in UTF-8."""
    with decompressed(file) as stream:
        start = stream.peek(SAMPLE_BYTES)  # type: ignore[attr-defined]
        if encoding or (b"\r" in start[:-1] and b"\n" not in start):
            stream = io.TextIOWrapper(stream, encoding or "utf-8")
        with stream:
            try:
                while text := stream.read(size or BLOCK_BYTES):
                    text += (rest := stream.readline(LONGEST_LINE + 1))
                    if len(rest) > LONGEST_LINE:
                        raise InputError(
                            "It has a line of more than 16 MiB. Write each row on a line of its "
                            "own, or save the log as Parquet."
                        )
                    block = text.encode() if isinstance(text, str) else text
                    yield block.removeprefix(codecs.BOM_UTF8)
            except UnicodeError:
                raise not_decodable(encoding) from None
