"""The kinds of parameter. Each takes a value from Python or as text from a metric's name."""

import math
from contextlib import suppress
from dataclasses import dataclass
from numbers import Integral, Real

import numpy as np

from rankgauge.columns.needs import NAMED_COLUMN
from rankgauge.runtime.errors import InputError, unknown_name


@dataclass(frozen=True)
class Choice:
    name: str
    default: str
    explanation: str
    choices: tuple[str, ...]
    unless: tuple[str, str] | None = None
    """Another parameter and its value, under which a setting's default does not reach this one."""

    def check(self, value: object) -> str:
        if not isinstance(value, str) or value not in self.choices:
            raise unknown_name(self.name, value, self.choices)
        return value


@dataclass(frozen=True)
class Count:
    name: str
    default: int | None
    explanation: str
    least: int = 0

    def check(self, value: object) -> int:
        if isinstance(value, str) and value.isdecimal():
            value = int(value)
        if isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= self.least:
            return int(value)
        raise InputError(f"{self.name} must be a whole number >= {self.least}, not {value!r}.")


@dataclass(frozen=True)
class Number:
    name: str
    default: float | None
    explanation: str
    is_share: bool = True
    """Whether the number must be above 0 and at most 1."""

    def check(self, value: object) -> float:
        number = math.nan
        if isinstance(value, str | Real) and not isinstance(value, bool):
            with suppress(ValueError):
                number = float(value)
        if not (0 < number <= 1 if self.is_share else math.isfinite(number)):
            rule = "a number above 0 and at most 1" if self.is_share else "a finite number"
            raise InputError(f"{self.name} must be {rule}, not {value!r}.")
        return number


@dataclass(frozen=True)
class Flag:
    name: str
    default: bool
    explanation: str

    def check(self, value: object) -> bool:
        if isinstance(value, str):
            value = {"true": True, "false": False}.get(value.lower(), value)
        if not isinstance(value, bool | np.bool):
            raise InputError(f"{self.name} must be true or false, not {value!r}.")
        return bool(value)


@dataclass(frozen=True)
class ColumnName:
    """A parameter that names an extra column. The metric gets that column's key in `extras`."""

    name: str
    explanation: str
    default = None

    def check(self, value: object) -> str:
        if not isinstance(value, str):
            raise InputError(f"{self.name} must name a column, as in {self.name}=price.")
        return NAMED_COLUMN + value.removeprefix(NAMED_COLUMN)


type Parameter = Choice | Count | Number | Flag | ColumnName
