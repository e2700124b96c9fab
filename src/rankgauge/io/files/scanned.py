"""Read the formats that Polars scans: Parquet and Arrow files, here or at a URL."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from rankgauge._types import Array
from rankgauge.columns.convert import fits_numpy
from rankgauge.io.files.paths import File
from rankgauge.runtime.errors import InputError


class Scanned:
    rows_are_exact = True

    def __init__(self, file: File, is_parquet: bool) -> None:
        self.file, self._is_parquet = file, is_parquet
        query = self.scan([file])
        self.types = dict(query.collect_schema())
        self.names, self.rows = list(self.types), int(query.select(pl.len()).collect().item())

    def scan(self, files: Sequence[File]) -> pl.LazyFrame:
        """Of files like this one."""
        locations = [_url_of(file.location) for file in files]
        scan = pl.scan_parquet if self._is_parquet else pl.scan_ipc
        return scan(locations, glob=False, hive_partitioning=False)


def _url_of(location: Path | str) -> str:
    """Given a plain path, Polars maps the file into memory, and dies of SIGBUS if it is cut."""
    if isinstance(location, str):
        return location
    return (location.resolve() if ".." in location.parts else location).as_uri()


def collect_whole(table: pl.LazyFrame, rows: int) -> dict[str, Array | pl.Series]:
    """Numbers go straight into whole arrays. `collect` would hold them twice, in pieces too."""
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
