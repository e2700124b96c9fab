"""Read the formats with types that come as a stream: JSON Lines, ORC and Arrow's."""

import io
import json
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import polars as pl

from rankgauge.io.failures import first_line
from rankgauge.io.files import streams
from rankgauge.io.files.paths import File
from rankgauge.io.names import spelling_in
from rankgauge.runtime.errors import InputError
from rankgauge.runtime.threads import streamed


class JsonLines:
    """Its keys and types are those of its first lines, until `look_further` has read it all."""

    rows_are_exact = False

    def __init__(self, file: File, encoding: str | None) -> None:
        self.file, self._encoding = file, encoding
        sample = streams.sample_of(file, encoding)
        self.rows = streams.rough_rows(file, sample)
        self.types = dict(self._parse(None, 0, sample).schema)
        self.names = list(self.types)

    def look_further(self) -> None:
        empty = [frame.clear() for frame in self._parsed(None)]
        self.types = dict(pl.concat(empty, how="diagonal_relaxed").schema)
        self.names = list(self.types)

    def frames(self, names: list[str]) -> Iterator[pl.DataFrame]:
        frames = self._parsed({name: self.types[name] for name in names})
        return (frame.with_columns(pl.col(pl.String).str.strip_chars(" \t")) for frame in frames)

    def _parsed(self, types: dict[str, Any] | None) -> Iterator[pl.DataFrame]:
        numbered = enumerate(streams.blocks_of(self.file, self._encoding))
        blocks = ((at, block) for at, block in numbered if not block.isspace())
        return streamed(lambda pair: self._parse(types, *pair), blocks, streams.PARSED_AT_ONCE)

    def _parse(self, types: dict[str, Any] | None, at: int, block: bytes) -> pl.DataFrame:
        try:
            return pl.read_ndjson(block, schema=types, infer_schema_length=None)
        except pl.exceptions.PolarsError as error:
            raise self._fault(at, block, first_line(error)) from None

    def _fault(self, at: int, block: bytes, cause: str) -> InputError:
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


def share_keys(files: Sequence[JsonLines]) -> None:
    """Writers leave out a key that is null, perhaps in all lines of a file."""
    names = list(dict.fromkeys(name for file in files for name in file.names))
    for file in files:
        file.types |= {name: pl.Null() for name in names if not spelling_in(name, list(file.types))}
        file.names = list(file.types)


def _refuse_constant(constant: str) -> float:
    raise ValueError(f"JSON has null in place of {constant}")


class Orc:
    rows_are_exact = True

    def __init__(self, file: File) -> None:
        self.file, opened = file, self._open(file)
        self.types = dict(pl.DataFrame(opened.schema.empty_table()).schema)
        self.names, self.rows = list(self.types), opened.nrows

    @staticmethod
    def _open(file: File) -> Any:
        from pyarrow import orc

        return orc.ORCFile(str(file.location))

    def frames(self, names: list[str]) -> Iterator[pl.DataFrame]:
        opened = self._open(self.file)
        return (pl.DataFrame(opened.read_stripe(at, names)) for at in range(opened.nstripes))


class ArrowStream:
    rows_are_exact = True

    def __init__(self, file: File) -> None:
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
