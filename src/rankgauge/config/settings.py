"""The one description of an evaluation. Keywords, flags and TOML keys all spell these names."""

import math
import os
import re
import tomllib
from collections.abc import Mapping
from datetime import timedelta
from pathlib import Path
from typing import Any, Literal

import msgspec

from rankgauge._types import Missing
from rankgauge.config.torcheasyrec import as_settings, is_pipeline_config, read_towers
from rankgauge.runtime.errors import InputError, nested_too_deeply, prefixed, unknown_name

type Names = str | list[str]

# The separators by the spellings that are typed in a shell.
_SEPARATORS = {"\\t": "\t", "tab": "\t"} | dict.fromkeys(
    ["\\x01", "\\001", "\\u0001", "^a"], "\x01"
)


class _Section(msgspec.Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    pass


class LabelRule(_Section):
    positive: str
    negative: str | None = None
    """The condition for negative rows. Without it, every row that is not positive is negative."""


class Derived(_Section):
    cut: str | None = None
    quantiles: int | None = None
    edges: list[float] | None = None
    period: str | None = None
    group_size: bool | Names = False


class Objective(_Section):
    label: str | LabelRule
    where: Names = []
    share: float | None = None
    after: str | None = None
    metrics: Names | None = None
    group: Names | None = None


class TextOptions(_Section, kw_only=True):
    header: Names = []
    """The names of the columns, for files without a header line."""
    separator: str | None = None
    encoding: str | None = None


class Join(TextOptions, kw_only=True):
    source: Any
    on: Names
    how: Literal["left", "full"] = "left"
    unmatched: Literal["error", "keep"] = "error"
    fill: dict[str, bool | int | float | str] = {}
    prefix: str = ""


class Estimate(_Section):
    method: Literal["em", "ctr"] = "em"
    query: Names = []
    item: Names = []
    where: Names = []
    top_examination: float = 1.0
    min_clicks: int = 50


class Settings(TextOptions, kw_only=True):
    label: str | LabelRule | None = None
    score: Names | None = None
    group: Names = []
    metrics: Names | None = None
    where: Names = []
    by: str | list[Names] = []
    weight: str | None = None
    group_weight: str | None = None
    missing: Missing = "error"
    logits: bool = False
    negative_sampling_rate: float | dict[str, float] | None = None
    time: str | None = None
    time_unit: Literal["s", "ms", "us", "ns"] | None = None
    timezone: str = "UTC"
    half_life: str | None = None
    session_gap: str | None = None
    position: str | None = None
    propensity: Any = None
    """A column, a dict from position to propensity, or an `Estimate`."""
    columns: dict[str, str | Derived] = {}
    objectives: dict[str, Objective] = {}
    models: dict[str, str | dict[str, str]] = {}
    join: list[Join] = []
    intervals: bool = True
    confidence: float = 0.95
    cluster: Names = []
    gate: Names = []
    engine: Literal["local", "spark"] = "local"
    memory_limit: str | int | None = None
    temp_dir: str | None = None

    def breakdowns(self) -> list[list[str]]:
        return [listed(entry) for entry in ([self.by] if isinstance(self.by, str) else self.by)]


def listed(names: Names | None) -> list[str]:
    return [names] if isinstance(names, str) else list(names or [])


def load_settings(config: str | os.PathLike[str] | None, keywords: Mapping[str, Any]) -> Settings:
    """Merges and checks a file's keys and the keywords. Those that are not None win."""
    given = {key: _plain(key, value) for key, value in keywords.items() if value is not None}
    given = _with_header(given)
    stored = {} if config is None else _read(Path(config), given)
    for one, other in [("score", "models"), ("models", "score")]:
        if one in given:
            stored.pop(other, None)
    settings = _check(stored | given)
    for options in (settings, *settings.join):
        _check_text_options(options)
    return settings


def _with_header(data: dict[str, Any]) -> dict[str, Any]:
    """Renames `columns` to `header` where it holds only names, as for --columns."""
    if isinstance(data.get("columns"), str | list) and "header" not in data:
        return {"header" if key == "columns" else key: value for key, value in data.items()}
    return data


def _check_text_options(options: TextOptions) -> None:
    options.header = [name.strip() for text in listed(options.header) for name in text.split(",")]
    if (separator := options.separator) is not None:
        options.separator = separator = _SEPARATORS.get(separator.lower(), separator)
        if len(separator.encode()) != 1 or separator in '"\r\n':
            raise InputError(
                f"separator must be one ASCII character, '\\t' or '\\x01', not {separator!r}."
            )
    try:
        "".encode(options.encoding or "utf-8")
    except LookupError:
        raise InputError(
            f"Unknown encoding {options.encoding!r}. Give one such as 'gbk' or 'utf-16'."
        ) from None


def without_tables(settings: Settings) -> Settings:
    """The settings without the joins' sources, which cannot be sent to an executor."""
    joins = [msgspec.structs.replace(join, source=None) for join in settings.join]
    return msgspec.structs.replace(settings, join=joins)


def paths_of(join: Join) -> list[str]:
    """The paths of a join from a file or a flag, whose source can be nothing else."""
    return convert(
        [join.source] if isinstance(join.source, str) else join.source, list[str], "join.source"
    )


def parse_toml(text: str, origin: str, advice: str = "") -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{origin} is not valid TOML: {error}.{advice}") from None
    except RecursionError:
        raise nested_too_deeply(origin) from None


def _read(path: Path, given: dict[str, Any]) -> dict[str, Any]:
    """Reads a config file. A label that goes into a pipeline's objectives leaves `given`."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    if path.suffix.lower() == ".toml" or not is_pipeline_config(text):
        return _from_toml(text, path)
    with prefixed(path):
        stored = as_settings(read_towers(text), given)
    if "objectives" in stored:
        given.pop("label", None)
    return stored


def is_url(path: str | os.PathLike[str]) -> bool:
    return bool(re.match(r"[a-z][a-z0-9+]+://", os.fspath(path), re.IGNORECASE))


def _from_toml(text: str, path: Path) -> dict[str, Any]:
    stored = _with_header(parse_toml(text, str(path)))
    with prefixed(path):
        joins = _check(stored).join
    for join in joins:  # a file's paths start from its own folder
        join.source = [
            source if is_url(source) else str(path.parent / Path(source).expanduser())
            for source in paths_of(join)
        ]
    return stored | {"join": joins}


def _check(data: dict[str, Any]) -> Settings:
    """Converts to `Settings` by section, since msgspec's errors leave out a table's keys."""
    data = dict(data)
    if isinstance(data.get("label"), dict):
        data["label"] = convert(data["label"], LabelRule, "label")
    if isinstance(data.get("join"), dict):
        data["join"] = [data["join"]]
    if isinstance(data.get("join"), list):
        data["join"] = [convert(item, Join, f"join[{at}]") for at, item in enumerate(data["join"])]
    sections = {"columns": Derived, "objectives": Objective, "models": dict[str, str]}
    for section, kind in sections.items():
        if isinstance(data.get(section), dict):
            data[section] = {
                name: entry
                if isinstance(entry, str) and kind is not Objective
                else convert(entry, kind, f"{section}.{name}")
                for name, entry in data[section].items()
            }
    if data.get("propensity") is not None:
        data["propensity"] = _propensity(data["propensity"])
    return convert(data, Settings, "")


def _propensity(given: Any) -> str | dict[float, float] | Estimate:
    if isinstance(given, str):
        return given
    if isinstance(given, dict) and not any(str(key)[:1].isalpha() for key in given):
        table = {str(position): chance for position, chance in given.items()}
        return convert(table, dict[float, float], "propensity")
    return convert(given, Estimate, "propensity")


def convert[Kind](data: Any, kind: type[Kind], path: str) -> Kind:
    fields = getattr(kind, "__struct_fields__", ())
    for key in data if fields and isinstance(data, dict) else ():
        if key not in fields:
            raise unknown_name(f"{path} key".lstrip(), key, fields)
    try:
        return msgspec.convert(data, kind, str_keys=True)
    except msgspec.ValidationError as error:
        problem, _, at = str(error).partition(" - at `$")
        place = (path + at.rstrip("`")).lstrip(".")
        if choice := re.fullmatch(r"Invalid enum value '(.*)'", problem):
            hint = kind.__annotations__[place.rpartition(".")[2]]
            choices = re.findall(r"'(\w+)'", str(getattr(hint, "__value__", hint)))
            raise unknown_name(f"value for {place}:", choice[1], choices) from None
        raise InputError(f"Wrong value for {place}: {problem}.") from None


def _plain(key: str, value: Any) -> Any:
    """Converts paths, spans, tuples and arrays to the plain values that TOML has."""
    if key == "source":
        return value
    if isinstance(value, set | frozenset):
        raise InputError(f"{key} takes a name or a list of them, not a set, which has no order.")
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, timedelta):
        return f"{value.total_seconds()}s"
    if isinstance(value, Mapping):
        return {name: _plain(name, item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(key, item) for item in value]
    return value.tolist() if hasattr(value, "tolist") else value


def as_keywords(settings: Settings) -> dict[str, Any]:
    """The settings for a report: a data frame only by its type, and without where they ran."""

    def describe(source: Any) -> Any:
        if isinstance(source, list | tuple):
            return list(map(describe, source))
        is_path = isinstance(source, str | os.PathLike)
        return os.fspath(source) if is_path else f"<{type(source).__name__}>"

    def for_json(join: Join) -> Join:
        fill = {
            k: str(v) if isinstance(v, float) and not math.isfinite(v) else v
            for k, v in join.fill.items()
        }
        return msgspec.structs.replace(join, source=describe(join.source), fill=fill)

    joins = list(map(for_json, settings.join))
    anywhere = {"engine": "local", "memory_limit": None, "temp_dir": None}
    plain = msgspec.to_builtins(
        msgspec.structs.replace(settings, join=joins, **anywhere), str_keys=True
    )
    return dict(plain)
