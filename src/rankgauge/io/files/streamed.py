"""Read the formats with types that come as a stream: JSON Lines, ORC and Arrow's."""

import io
import json
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
import polars as pl

from rankgauge.config.settings import TextOptions
from rankgauge.io.failures import first_line
from rankgauge.io.file import File
from rankgauge.io.files import streams
from rankgauge.io.names import spelling_in
from rankgauge.runtime.errors import InputError
from rankgauge.runtime.threads import streamed

_DEEPEST = 64  # Polars takes time and memory that grow with the square of the depth or faster
_NO_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}\n'))


class JsonLines:
    """A file whose keys and types are those of its first lines, until `look_further` reads all."""

    rows: int | None = None

    def __init__(self, file: File, options: TextOptions) -> None:
        self.file, self._encoding = file, options.encoding
        self.types = dict(self._parse(None, 0, streams.sample_of(file, self._encoding)).schema)
        self.names = list(self.types)

    def look_further(self) -> None:
        self.types = dict(pl.concat(self._parsed(None), how="diagonal_relaxed").schema)
        self.names = list(self.types)

    def frames(self, names: list[str]) -> Iterator[pl.DataFrame]:
        frames = self._parsed({name: self.types[name] for name in names})
        return (frame.with_columns(pl.col(pl.String).str.strip_chars(" \t")) for frame in frames)

    def _parsed(self, types: dict[str, Any] | None) -> Iterator[pl.DataFrame]:
        numbered = enumerate(streams.blocks_of(self.file, self._encoding))
        blocks = ((at, block) for at, block in numbered if not block.isspace())
        return streamed(lambda pair: self._parse(types, *pair), blocks, streams.PARSED_AT_ONCE)

    def _parse(self, types: dict[str, Any] | None, at: int, block: bytes) -> pl.DataFrame:
        """The columns with these types; without types, the block's schema as an empty frame."""
        try:
            if types is not None:
                return pl.read_ndjson(block, schema=types)
            _require_shallow(block)
            schema = pl.scan_ndjson(block, infer_schema_length=None).collect_schema()
            return pl.DataFrame(schema=schema)
        except pl.exceptions.PolarsError as error:
            raise self._fault(at, block, first_line(error)) from None

    def _fault(self, at: int, block: bytes, cause: str) -> InputError:
        _require_shallow(block)
        earlier = islice(streams.blocks_of(self.file, self._encoding), at)
        first = 1 + sum(own.count(b"\n") for own in earlier)
        for number, line in enumerate(io.StringIO(streams.decoded(block)), first):
            try:
                if line.strip() and not isinstance(
                    json.loads(line, parse_constant=_refuse_constant), dict
                ):
                    raise ValueError("it is no object")
            except ValueError as error:
                return InputError(
                    f"Line {number:,} is no whole JSON object: {getattr(error, 'msg', error)}. "
                    "The file must have one on each line, and may be cut short."
                )
        return InputError(f"It is not a table: {cause}. Give each key's values one type.")


def _require_shallow(block: bytes) -> None:
    plain = block.replace(b"\\\\", b"").replace(b'\\"', b"") if b"\\" in block else block
    for line in set(plain.translate(None, _NO_STRUCTURE).split(b"\n")):  # most are alike
        if len(line) > _DEEPEST:
            brackets = np.frombuffer(b"".join(line.split(b'"')[::2]), np.uint8)
            steps = np.isin(brackets, list(b"[{")) * np.int8(2) - np.int8(1)
            if steps.cumsum(dtype=np.int32).max(initial=0) > _DEEPEST:
                raise InputError(
                    f"It has lists or objects nested more than {_DEEPEST} deep. Flatten them, or "
                    "export only the keys in use."
                )


def share_keys(files: Sequence[JsonLines]) -> None:
    """Gives all files the same keys. Writers leave out a key that is null."""
    names = list(dict.fromkeys(name for file in files for name in file.names))
    for file in files:
        file.types |= {name: pl.Null() for name in names if not spelling_in(name, list(file.types))}
        file.names = list(file.types)


def _refuse_constant(constant: str) -> float:
    raise ValueError(f"JSON has null in place of {constant}")


class Orc:
    def __init__(self, file: File, _: TextOptions) -> None:
        self.file = file
        opened = self._open()
        self.types = dict(pl.DataFrame(opened.schema.empty_table()).schema)
        self.names, self.rows = list(self.types), opened.nrows

    def _open(self) -> Any:
        from pyarrow import orc

        return orc.ORCFile(str(self.file.location))

    def frames(self, names: list[str]) -> Iterator[pl.DataFrame]:
        opened = self._open()
        return (pl.DataFrame(opened.read_stripe(at, names)) for at in range(opened.nstripes))


class ArrowStream:
    rows: int | None

    def __init__(self, file: File, _: TextOptions) -> None:
        import pyarrow as pa

        self.file = file
        with pa.OSFile(str(file.location)) as stream, pa.ipc.open_stream(stream) as batches:
            self.types = dict(pl.DataFrame(batches.schema.empty_table()).schema)
            self.names, self.rows = list(self.types), sum(map(len, batches))
            # Cut between two batches, it would pass for a shorter one.
            if stream.read_at(8, stream.size() - 8) != b"\xff" * 4 + bytes(4):
                raise InputError("The stream has no end mark. It may be cut short.")

    def frames(self, names: list[str]) -> Iterator[pl.DataFrame]:
        import pyarrow as pa

        with pa.OSFile(str(self.file.location)) as stream:
            yield from (pl.DataFrame(batch.select(names)) for batch in pa.ipc.open_stream(stream))
