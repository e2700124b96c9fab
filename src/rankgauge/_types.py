"""Type names shared by every layer."""

from typing import Any, Literal

from numpy.typing import NDArray

type Array = NDArray[Any]
type Missing = Literal["error", "drop", "unranked"]
type Slice = tuple[tuple[str, str | int | float | bool | None], ...]
"""Columns with their values."""
