"""Columns that the settings define: strata, periods and group sizes."""

import re
from collections.abc import Callable
from itertools import pairwise

import numpy as np
import polars as pl

from rankgauge._types import Array
from rankgauge.columns.distinct import MOST_SLICES, number_rows
from rankgauge.columns.numbers import to_numbers
from rankgauge.config.settings import Derived, Settings, listed
from rankgauge.pipeline.table import Table
from rankgauge.pipeline.times import Times, read_times
from rankgauge.runtime.errors import InputError
from rankgauge.runtime.threads import over_blocks

_PERIOD = re.compile(r"[1-9]\d*(s|m|h|d|w|mo|q|y)")


def check_derived(name: str, derived: Derived, settings: Settings) -> None:
    def refuse(rule: str) -> InputError:
        return InputError(f"Cannot derive the column {name!r}: {rule}.")

    if sum(map(bool, (derived.cut, derived.period, derived.group_size))) != 1:
        raise refuse("set exactly one of cut, period and group_size")
    if (derived.quantiles is not None) + (derived.edges is not None) != bool(derived.cut):
        raise refuse("cut goes with either quantiles or edges")
    if derived.quantiles is not None and not 2 <= derived.quantiles <= MOST_SLICES:
        raise refuse(f"quantiles must be from 2 to {MOST_SLICES:,}")
    if derived.edges is not None and not (
        derived.edges and all(a < b for a, b in pairwise([-np.inf, *derived.edges, np.inf]))
    ):
        raise refuse("edges must be finite and rising")
    if derived.period:
        if not _PERIOD.fullmatch(derived.period):
            raise refuse(f"period must be like '1h', '1d', '1w' or '1mo', not {derived.period!r}")
        if settings.time is None:
            raise refuse("period needs each row's time, so set time to a column")
    if derived.group_size is True and not settings.group:
        raise refuse("set group, or give group_size the columns to count by")


def sources_of(derived: str | Derived, settings: Settings) -> list[str]:
    if isinstance(derived, str):
        return [derived]
    if derived.group_size:
        return listed(settings.group if derived.group_size is True else derived.group_size)
    return listed(derived.cut or settings.time)


def times_of(table: Table, settings: Settings) -> Times:
    assert settings.time is not None
    return read_times(table.column(settings.time), table.series(settings.time), settings.time_unit)


def derive(
    derived: Derived,
    settings: Settings,
    used_rows: Callable[[Table], Array],
    quantiles: Array | None,
    table: Table,
) -> pl.Series:
    """Computes a derived column. A batch is given the `quantiles` of the whole log."""
    sources = sources_of(derived, settings)
    if derived.period:
        return times_of(table, settings).periods(derived.period, settings.timezone)
    if derived.group_size:
        used = used_rows(table)
        codes = number_rows([table.ids(source) for source in sources])[0]
        return pl.Series(np.bincount(codes[used], minlength=int(codes.max()) + 1)[codes])
    numbers = to_numbers(table.numbers(sources[0]))
    present = numbers.unless_missing(np.ones(len(table), bool))
    values = numbers.values.astype(np.float64)
    if derived.edges:
        # In the column's own precision, a float32 0.1 is not above the edge 0.1.
        precision = numbers.values.dtype if numbers.values.dtype.kind == "f" else np.float64
        edges = np.array([-np.inf, *derived.edges, np.inf])
        inner = edges[1:-1].astype(precision).astype(np.float64)
    else:
        if quantiles is None:
            used, shares = values_to_cut(table, derived, used_rows(table)), quantile_shares(derived)
            quantiles = np.quantile(used, shares, overwrite_input=True) if len(used) else used
        edges = np.unique(quantiles) if len(quantiles) else np.array([-np.inf, np.inf])
        edges = edges.repeat(2) if len(edges) == 1 else edges
        inner = edges[1:-1]
    codes = np.empty(len(values), np.uint32)
    over_blocks(
        lambda rows: np.copyto(codes[rows], inner.searchsorted(values[rows]), "unsafe"), len(codes)
    )
    labels = _interval_names(edges)
    strata = pl.Series(labels, dtype=pl.Enum(labels)).gather(codes)
    return pl.select(pl.when(pl.Series(present)).then(strata)).to_series()


def quantile_shares(derived: Derived) -> Array:
    return np.linspace(0, 1, (derived.quantiles or 0) + 1)


def values_to_cut(table: Table, derived: Derived, used: Array) -> Array:
    numbers = to_numbers(table.numbers(derived.cut or ""))
    values: Array = numbers.values[numbers.unless_missing(used)].astype(np.float64, copy=False)
    if not np.isfinite(values).all():
        raise InputError(
            f"{numbers.source.name} needs finite numbers to be cut at quantiles. Cut it at edges."
        )
    return values


def _interval_names(edges: Array) -> list[str]:
    digits = next(d for d in range(6, 18) if len({f"{e:.{d}g}" for e in edges}) == len(set(edges)))
    written = [
        f"{e:.0f}" if 1e5 <= abs(e) < 1e16 and e % 1 == 0 else f"{e:.{digits}g}" for e in edges
    ]
    names = [f"({low}, {high}{')' if high == 'inf' else ']'}" for low, high in pairwise(written)]
    return names if edges[0] == -np.inf else [f"[{names[0][1:]}", *names[1:]]
