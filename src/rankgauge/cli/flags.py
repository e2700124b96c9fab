"""Kinds of flag, and their values as keywords. Nested settings are written as in the TOML file."""

__lazy_modules__ = ["rankgauge.config.settings"]

from contextlib import suppress
from enum import StrEnum
from typing import Any

from typer import Option

from rankgauge.config.settings import parse_toml
from rankgauge.runtime.errors import InputError

Texts = list[str] | None  # Typer does not see through a `type` statement

_ADVICE = " Write it as in a config file, with text and odd names in double quotes; see --help."


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"


class ReportFormat(StrEnum):
    TABLE = "table"
    JSON = "json"
    CSV = "csv"
    MARKDOWN = "markdown"


SOURCES = (
    "Parquet, CSV, TSV, JSON Lines, Arrow or ORC: files, folders, globs, URLs, or - for a pipe."
)
HEADER = Option("--columns", "--header", metavar="A,B,...", help="For text without a header line.")
SEPARATOR = Option(metavar="CHARACTER", help="Between fields. Usually it is found.")
ENCODING = Option(metavar="NAME", help="Of text, as gbk. By default UTF-8.")
FORMAT = Option("--format", help="What to print.")
HTML = Option(metavar="FILE", help="Write the report as one page that works offline.")
MISSING = Option(
    metavar="error|drop|unranked",
    help="On NaN or null: stop (the default), drop the row, or rank a row without a score last.",
)


def column(meaning: str) -> Any:
    return Option(metavar="COLUMN", help=meaning)


def condition(meaning: str) -> Any:
    return Option(metavar="SQL", help=meaning)


def entry(flag: str, example: str) -> Any:
    return Option(flag, metavar="TOML", help=f"{example} Repeat it.")


def only[Value](flag: str, values: list[Value] | None) -> Value | None:
    """A flag's one value. Beside flags that repeat, silently keeping the last would mislead."""
    if values and len(values) > 1:
        raise InputError(f"{flag} is given {len(values)} times, but takes one value.")
    return values[0] if values else None


def keyword(name: str, given: Any) -> Any:
    """A setting's value, from what its flag was given. Flags that are not named here take one."""
    flag = "--" + name.replace("_", "-")
    repeats = name in ("score", "group", "metrics", "where", "cluster", "gate", "header")
    if repeats or not isinstance(given, list):
        return given
    if name in ("columns", "objectives", "models"):
        return toml_table(flag.removesuffix("s"), given)
    if name in ("by", "join"):
        return [text_or_toml(flag, entry, "[" if name == "by" else "") for entry in given]
    if name == "negative_sampling_rate":
        return number_or_table(flag, given)
    value = only(flag, given)
    return text_or_toml(flag, value, "{") if name == "propensity" else value


def label(columns: Texts, positive: Texts, negative: Texts) -> str | dict[str, Any] | None:
    if not (positive or negative):
        return only("--label", columns)
    if columns or not positive:
        raise InputError("Give either --label, or --positive with or without --negative.")
    return {"positive": only("--positive", positive), "negative": only("--negative", negative)}


def text_or_toml(flag: str, text: str | None, toml_starts_with: str) -> Any:
    if text is None or not text.lstrip().startswith(toml_starts_with):
        return text
    return parse_toml(f"value = {text}", f"{flag} {text!r}", _ADVICE)["value"]


def number_or_table(flag: str, entries: list[str]) -> Any:
    """One number, a TOML table, or the entries of one."""
    if all("=" in entry and "{" not in entry for entry in entries):
        return toml_table(flag, entries)
    text = only(flag, entries) or ""
    with suppress(ValueError):
        return float(text)
    return text_or_toml(flag, text, "{")


def toml_table(flag: str, entries: Texts) -> dict[str, Any] | None:
    return parse_toml("\n".join(entries), flag, _ADVICE) if entries else None
