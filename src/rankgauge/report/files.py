"""Write files, whole or not at all."""

import os
import secrets
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import polars as pl

from rankgauge.runtime.errors import InputError

TABLE_SUFFIXES = (".csv", ".parquet")
PAGE_SUFFIXES = (".html", ".htm")

# A spreadsheet runs a cell that starts like this. An apostrophe is included to keep ids apart,
# and a plain negative number is no formula.
_FORMULA_START = r"^([=+\-@\t\r'])"
_NEGATIVE_NUMBER = r"^-\d+(\.\d+)?$"


def check_destination(path: Path, suffixes: Sequence[str], inputs: Iterable[Path]) -> None:
    """Refuses a path that cannot be written. Call it first, so that no work is wasted."""
    try:
        if path.exists() and any(file.exists() and path.samefile(file) for file in inputs):
            raise InputError(f"{path} is one of the inputs. Choose another name for the output.")
        if path.suffix.lower() not in suffixes:
            raise InputError(f"Cannot write {path}. End its name in {' or '.join(suffixes)}.")
        if not path.parent.is_dir():
            raise InputError(f"Cannot write {path}: there is no folder {path.parent}. Create it.")
        if path.exists() and not path.is_file():
            raise InputError(f"Cannot write {path}: it is a folder or a device. Name a file.")
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None


@contextmanager
def whole_file(path: Path) -> Iterator[BinaryIO]:
    """Opens a file that appears under the path only once it is complete."""
    target = path.resolve()
    unfinished = target.with_name(f".rankgauge-{secrets.token_hex(8)}")
    try:
        try:
            with unfinished.open("xb") as file:
                if target.exists():
                    unfinished.chmod(target.stat().st_mode)  # a private file stays private
                yield file
            os.replace(unfinished, target)
        finally:  # Windows can neither rename nor remove a file that is open
            unfinished.unlink(missing_ok=True)
    except (OSError, pl.exceptions.PolarsError) as error:
        raise InputError(
            f"Cannot write {path}: {getattr(error, 'strerror', None) or error}."
        ) from None


def write_table(table: pl.DataFrame, path: Path) -> None:
    with whole_file(path) as file:
        if path.suffix.lower() == ".csv":
            _for_spreadsheets(table).write_csv(file, include_bom=True)
        else:
            table.write_parquet(file)


def csv_text(table: pl.DataFrame) -> str:
    """The table as CSV. Only non-ASCII text gets Excel's byte order mark, which trips scripts."""
    text = _for_spreadsheets(table).write_csv()
    return text if text.isascii() else f"\N{ZERO WIDTH NO-BREAK SPACE}{text}"


def _for_spreadsheets(table: pl.DataFrame) -> pl.DataFrame:
    names = _escape_formulas(pl.Series(table.columns))
    return pl.DataFrame(
        {name: _as_cells(column.alias("")) for name, column in zip(names, table, strict=True)}
    )


def _as_cells(column: pl.Series) -> pl.Series:
    if column.dtype == pl.Binary:
        return column.bin.encode("hex")
    if column.dtype == pl.Duration:
        return column.dt.to_string("iso")
    is_text = column.dtype in (pl.String, pl.Categorical, pl.Enum)
    return _escape_formulas(column.cast(pl.String)) if is_text else column


def _escape_formulas(text: pl.Series) -> pl.Series:
    harmless = text.str.contains(_NEGATIVE_NUMBER)
    return text.zip_with(harmless, text.str.replace(_FORMULA_START, "'$1"))
