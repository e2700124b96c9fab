"""Read the formats that Polars scans: Parquet and Arrow files, here or at a URL."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from rankgauge._types import Array
from rankgauge.columns.convert import fits_numpy
from rankgauge.config.settings import TextOptions
from rankgauge.io.file import File
from rankgauge.io.names import exact_column
from rankgauge.runtime.errors import InputError

_LARGE_ROW_GROUP = 1 << 24  # bytes; Polars decodes a dozen ahead
_MOST_BATCH_ROWS = 1 << 16


class Scanned(ABC):
    scanner: Callable[..., pl.LazyFrame]
    rows: int | None

    def __init__(self, file: File, _: TextOptions) -> None:
        self.file, query = file, self.scan([file])
        self.types: dict[str, Any] = dict(query.collect_schema())
        self.names, self.rows = list(self.types), int(query.select(pl.len()).collect().item())

    def scan(self, files: Sequence[File]) -> pl.LazyFrame:
        """One query over files that are like this one."""
        return self.scanner([_url_of(file.location) for file in files], glob=False)

    def frames(self, names: list[str]) -> Iterator[pl.DataFrame]:
        if self.needs_pyarrow(names):
            return map(pl.DataFrame, self._record_batches(names))
        return self.scan([self.file]).select(map(exact_column, names)).collect_batches()

    @abstractmethod
    def _record_batches(self, names: list[str]) -> Iterator[Any]:
        """Yields these columns as PyArrow reads them."""

    def needs_pyarrow(self, names: list[str]) -> bool:
        """Whether Polars might hold too much of these columns at once. PyArrow reads less."""
        return isinstance(self.file.location, Path) and "Int128" not in str(self.types)


class Parquet(Scanned):
    scanner = staticmethod(partial(pl.scan_parquet, hive_partitioning=False))
    listing = staticmethod(
        partial(scanner, hidden_file_prefix=(".", "_"), schema={}, extra_columns="ignore")
    )

    def _open(self) -> Any:
        from pyarrow.parquet import ParquetFile

        return ParquetFile(self.file.location, buffer_size=1 << 20, pre_buffer=False)

    def _row_groups(self, names: list[str]) -> Iterator[tuple[int, int]]:
        """Yields each row group's rows, and its bytes as Polars holds them."""
        with self._open() as opened:
            footer, paths = opened.metadata, opened.reader.column_paths
        leaves = [at for at, path in enumerate(paths) if path[0] in names]
        for group in map(footer.row_group, range(footer.num_row_groups)):
            chunks = map(group.column, leaves)
            size = sum(
                c.total_uncompressed_size + 8 * (c.num_values - group.num_rows) for c in chunks
            )
            yield group.num_rows, size

    def needs_pyarrow(self, names: list[str]) -> bool:
        return super().needs_pyarrow(names) and any(
            size > _LARGE_ROW_GROUP for _, size in self._row_groups(names)
        )

    def _record_batches(self, names: list[str]) -> Iterator[Any]:
        with self._open() as opened:
            for at, (rows, size) in enumerate(self._row_groups(names)):
                most = min(rows * _LARGE_ROW_GROUP // (size + 1) + 1, _MOST_BATCH_ROWS)
                yield from opened.iter_batches(most, [at], names)


class ArrowFile(Scanned):
    scanner = staticmethod(partial(pl.scan_ipc, hive_partitioning=False))

    def _record_batches(self, names: list[str]) -> Iterator[Any]:
        import pyarrow as pa

        options = pa.ipc.IpcReadOptions(included_fields=list(map(self.names.index, names)))
        with pa.OSFile(str(self.file.location)) as stream:
            opened = pa.ipc.open_file(stream, options=options)
            yield from map(opened.get_batch, range(opened.num_record_batches))


def _url_of(location: Path | str) -> str:
    """A file's URL.

    Given a plain path, Polars maps the file into memory, and dies of SIGBUS if it is cut.
    """
    if isinstance(location, str):
        return location
    return (location.resolve() if ".." in location.parts else location).as_uri()


def collect_whole(table: pl.LazyFrame, rows: int) -> dict[str, Array | pl.Series]:
    """A query's columns, with numbers in whole arrays. `collect` would hold them twice."""
    empty = pl.DataFrame(schema=table.collect_schema())
    arrays = {c.name: np.empty(rows, c.to_numpy().dtype) for c in empty if fits_numpy(c.dtype)}
    pieces = {column.name: [column] for column in empty if column.name not in arrays}
    nulls: dict[str, Array] = defaultdict(lambda: np.zeros(rows, bool))
    read = 0
    for batch in table.collect_batches():
        span = slice(read, read + len(batch))
        read = span.stop
        if read > rows:
            break
        for name, column in batch.to_dict().items():
            if name in pieces:
                pieces[name].append(column)
                continue
            if column.null_count():
                nulls[name][span] = column.alias("").is_null().to_numpy()
                column = column.alias("").fill_null(strategy="zero")
            arrays[name][span] = column.to_numpy()
    if read != rows:
        raise InputError("The files changed while they were read. Run again once they are whole.")
    columns: dict[str, Array | pl.Series] = {name: pl.concat(p) for name, p in pieces.items()}
    for name, values in arrays.items():
        columns[name] = np.ma.MaskedArray(values, nulls[name]) if name in nulls else values
    return columns
