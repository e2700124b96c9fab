"""Read CSV and TSV files. Every field is read as text, so that ids stay exactly as written."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from rankgauge.columns.convert import LARGEST_EXACT_FLOAT, Column
from rankgauge.columns.numbers import located
from rankgauge.columns.series import column_to_series
from rankgauge.errors import InputError
from rankgauge.logs.failures import blaming
from rankgauge.logs.names import require

_ADVICE = (
    "Save it as UTF-8, with a header line, as many fields on each line as in the header, and "
    "double quotes around fields that hold a separator or a quote."
)
_TEXT_FILE = re.compile(r"\.(csv|tsv)(\.gz|\.zst)?$", re.IGNORECASE)
_RENAMED_DUPLICATE = re.compile(r"_duplicated_\d+$")
_LEADING_ZERO = r"^[+-]?0\d"  # such as in "007", which is an id and not the number 7
_PROBED_ROWS = 1_000
_FIELD_BYTES, _COMPRESSION = 6, 4
_BOOLEANS = {"true": 1.0, "false": 0.0}
_NULL_NUMBERS = ["", "na", "n/a", "#n/a", "<na>", "null", "none", "\\n"]


def is_text(file: Path) -> bool:
    return bool(_TEXT_FILE.search(file.name))


def column_names(file: Path) -> list[str]:
    with blaming(file, _ADVICE):
        return _scan(file)[1]


def read(file: Path, names: list[str]) -> pl.DataFrame:
    with blaming(file, _ADVICE):
        return _query(file, names).collect(engine="streaming")


def read_batches(file: Path, names: list[str], rows: int) -> Iterator[pl.DataFrame]:
    with blaming(file, _ADVICE):
        yield from _query(file, names).collect_batches(chunk_size=rows)


def rough_rows(file: Path, columns: int) -> int:
    packed = file.suffix.lower() in (".gz", ".zst")
    with blaming(file, _ADVICE):
        return file.stat().st_size * (_COMPRESSION if packed else 1) // (_FIELD_BYTES * columns)


def separator_of(name: str) -> str | None:
    """None unless it is a text file."""
    found = _TEXT_FILE.search(name)
    return found and ("\t" if found[1].lower() == "tsv" else ",")


def _query(file: Path, names: list[str]) -> pl.LazyFrame:
    table, header = _scan(file)
    require(names, header)
    # Besides dropping blank lines, this parses every column. If only some are parsed, Polars
    # accepts lines with too many fields, and takes the wrong ones.
    others = pl.nth(range(1, len(header))) != ""
    table = table.filter(pl.any_horizontal(pl.nth(0).str.strip_chars() != "", others))
    columns = {name: pl.nth(header.index(name)) for name in names}
    return table.select(pl.when(c != "").then(c).alias(name) for name, c in columns.items())


def _scan(file: Path) -> tuple[pl.LazyFrame, list[str]]:
    separator = separator_of(file.name) or ","
    table = pl.scan_csv(file, separator=separator, infer_schema=False, glob=False)
    header = table.collect_schema().names()
    if any("\0" in name for name in header):
        raise InputError("It is not UTF-8 text; it may be UTF-16. Save it as CSV in UTF-8.")
    if any("\r" in name for name in header):
        raise InputError("Its lines end in a bare carriage return. Save it with LF or CRLF.")
    if len(header) == 1:
        raise InputError(
            f"Its first line is one column, {header[0][:60]!r}. It must name the columns, with "
            "commas between them (in a .tsv file, tabs)."
        )
    return table, [_RENAMED_DUPLICATE.sub("", name).strip() for name in header]


def parse_numbers(column: Column) -> pl.Series:
    written = column_to_series(column).cast(pl.String)
    numbers, unread = _to_numbers(written)
    if unread.any():
        raise InputError(
            f"{column.name} must hold numbers, but holds text such as "
            f"{written.filter(unread)[0][:40]!r} {located(unread.to_numpy(), column)}. Write "
            "numbers with a decimal point and without units or thousands separators."
        )
    return numbers


@dataclass(frozen=True)
class Types:
    """A summary: those that the batches of a text column have."""

    found: frozenset[Any]

    @classmethod
    def of(cls, written: pl.Series) -> "Types":
        numbers, unread = _to_numbers(written.head(_PROBED_ROWS))
        if numbers.null_count() == len(numbers) and not unread.any():
            numbers, unread = _to_numbers(written)
            if numbers.null_count() == len(numbers) and not unread.any():
                return cls(frozenset())
        return cls(frozenset([infer_type(Column("", written)).dtype]))

    def __add__(self, other: "Types") -> "Types":
        return Types(self.found | other.found)

    @property
    def common(self) -> Any:
        if not self.found or pl.String in self.found:
            return pl.String
        if len(self.found) == 1:
            return next(iter(self.found))
        return pl.Int128 if self.found == {pl.Int64, pl.Int128} else pl.Float64


def infer_type(column: Column, known: Any = None) -> pl.Series:
    """Booleans or numbers if every value is one, judged on the whole column; or else text."""
    text = column_to_series(column).cast(pl.String).str.strip_chars()
    if known is not None:
        if known == pl.String:
            return text
        return (
            text.cast(known, strict=False)
            if known.is_integer()
            else _to_numbers(text)[0].cast(known)
        )
    if _to_numbers(text.head(_PROBED_ROWS))[1].any() or text.str.contains(_LEADING_ZERO).any():
        return text
    numbers, unread = _to_numbers(text)
    if unread.any() or numbers.null_count() == len(numbers):
        return text
    if text.filter(numbers.is_not_null()).head(_PROBED_ROWS).str.contains("(?i)^[tf]").all():
        return numbers.cast(pl.Boolean) if numbers.drop_nulls().is_in([0.0, 1.0]).all() else numbers
    integers = text.cast(pl.Int64, strict=False)
    return integers if integers.null_count() == numbers.null_count() else numbers


def _to_numbers(text: pl.Series) -> tuple[pl.Series, pl.Series]:
    """The numbers, and which values are none."""
    numbers = text.cast(pl.Float64, strict=False)
    if numbers.null_count() > text.null_count():
        text = text.str.strip_chars().str.to_lowercase().replace(_NULL_NUMBERS, None)
        numbers = text.cast(pl.Float64, strict=False)
        numbers = numbers.fill_null(text.replace_strict(_BOOLEANS, default=None))
    unread = numbers.is_null() & text.is_not_null()
    if (numbers.abs() >= LARGEST_EXACT_FLOAT).any():
        integers = text.cast(pl.Int128, strict=False)
        if integers.null_count() == numbers.fill_nan(None).null_count():
            return integers, unread
    return numbers, unread
