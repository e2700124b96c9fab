"""Pick columns by name."""

from collections.abc import Iterable, Sequence

import polars as pl

from rankgauge.runtime.errors import InputError, unknown_name


def exact_column(name: str) -> pl.Expr:
    """`pl.col`, which would take the names `*` and `^...$` for patterns."""
    return pl.col(f"^{pl.escape_regex(name)}$")


def spelling_in(name: str, present: Sequence[str]) -> str | None:
    """The name, or else the only one that differs from it in letter case alone."""
    if name in present:
        return name
    alike = {other for other in present if other.casefold() == name.casefold()}
    return alike.pop() if len(alike) == 1 else None


def require(names: Iterable[str], present: Sequence[str]) -> None:
    for name in names:
        if name not in present:
            raise unknown_name("column", name, present)
        if present.count(name) > 1:
            raise InputError(f"Several columns are called {name!r}. Rename all but one.")
