"""Join other tables to the log, never changing its number of rows in silence."""

from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import polars as pl

from rankgauge._types import Array
from rankgauge.columns.matrix import to_column_or_matrix
from rankgauge.columns.series import column_to_series
from rankgauge.columns.text_ids import refuse_rounded
from rankgauge.config.settings import Join, listed
from rankgauge.io.failures import READ_ERRORS, first_line
from rankgauge.pipeline.table import Table
from rankgauge.runtime.errors import InputError, counted, prefixed, unknown_name

_PROBED_KEYS = 100_000


@dataclass(frozen=True)
class Joined:
    table: Table
    join: Join
    title: str
    unmatched: Array
    """Marks the rows that came from the log and have no match."""
    unfilled: set[str]
    """The columns that a full join left null in some rows."""
    has_matches: bool = True


def keys_of(join: Join) -> list[str]:
    keys = listed(join.on)
    if not keys or len(set(keys)) < len(keys):
        raise InputError(f"A join needs key columns, each named once, not {keys}.")
    return keys


def check_fill(join: Join, of_table: Collection[str], of_log: Collection[str]) -> None:
    """Refuses a fill for a column without gaps. Only a full join leaves any in the log's own."""
    fillable = [*of_table, *(of_log if join.how == "full" else ())]
    for name in join.fill:
        if name not in fillable:
            raise unknown_name(f"column for a {join.how} join to fill:", name, fillable)


def blaming(title: str) -> AbstractContextManager[None]:
    return prefixed(f"In {title}")


def without_any_match(title: str, keys: list[str], *first_keys: Any) -> InputError:
    of_log, of_table = first_keys
    return InputError(
        f"No row of the log has a match in {title}. Its first key is {of_log}, and that table's "
        f"is {of_table or 'absent'}. Check {', '.join(keys)}."
    )


def unlike_keys(key: str, title: str, in_log: object, in_table: object) -> InputError:
    return InputError(
        f"The key {key!r} is {in_log} in the log but {in_table} in {title}. "
        "Save both with one type."
    )


def repeated_keys(
    title: str, keys: list[str], first: Sequence[Any], rows: int, distinct: int
) -> InputError:
    shown = ", ".join(f"{key} = {value!r}" for key, value in zip(keys, first, strict=True))
    return InputError(
        f"In {title}, {rows:,} rows share {counted(distinct, 'key')}, first {shown}. Joining would "
        "repeat rows of the log. Keep one row for each key, or join on more columns."
    )


def unmatched_rows(log: Table, other: Table, keys: list[str], title: str) -> Array:
    """The rows of `other` without a match."""
    left, right = _key_frames(log, other, keys, title)
    lacking = right.with_row_index().join(left, left.columns, "anti", maintain_order="left")
    return lacking["index"].to_numpy()


def join_table(
    log: Table, other: Table, join: Join, title: str, how: Literal["left", "full"]
) -> Joined:
    """Joins a table to the log. A large log's full join is left joins, then a full one."""
    keys = listed(join.on)
    left, right = _key_frames(log, other, keys, title)
    _refuse_repeats(right, keys, title)
    pairs = left.with_row_index("left").join(
        right.with_row_index("right"),
        on=left.columns,
        how=how,
        coalesce=True,
        maintain_order="left_right",
    )
    stored, as_text = dict(log.stored), set(log.as_text)
    unfilled = set()

    def put(name: str, source: Table, column: str, rows: pl.Series) -> None:
        values = column_to_series(source.stored[column]).gather(rows)
        if name in join.fill:
            values = _filled(
                name, values, rows.is_null(), join.fill[name], column in source.as_text
            )
        elif join.how == "full" and rows.null_count():
            unfilled.add(name)
        stored[name] = to_column_or_matrix(f"Column {name!r}", values)

    if join.how == "full":
        for name in log.stored.keys() - keys:
            put(name, log, name, pairs["left"])
        for name, values in zip(keys, pairs.select(left.columns), strict=True):
            stored[name] = to_column_or_matrix(f"Column {name!r}", values)
            if name in other.as_text and values.dtype != column_to_series(log.stored[name]).dtype:
                as_text.add(name)
    for column in other.stored.keys() - keys:
        put(join.prefix + column, other, column, pairs["right"])
        if column in other.as_text:
            as_text.add(join.prefix + column)
    matched = (pairs["left"].is_not_null() & pairs["right"].is_not_null()).any()
    table = Table(stored, as_text, log.derived)
    return Joined(table, join, title, pairs["right"].is_null().to_numpy(), unfilled, matched)


def count_unmatched(table: Table, joined: Joined) -> int:
    """Counts the rows of the filtered `table` without a match. Raises unless they may stay."""
    join, title, lacking = joined.join, joined.title, joined.unmatched
    if table.origin is not None:
        lacking = lacking[table.origin[table.origin < len(lacking)]]
    if lacking.any() and not (join.how == "full" or join.unmatched == "keep" or join.fill):
        row = int(lacking.argmax())
        key = ", ".join(f"{name} = {table.series(name)[row]!r}" for name in listed(join.on))
        raise InputError(
            f"{np.count_nonzero(lacking):,} of the log's {counted(len(table), 'row')} have no "
            f"match in {title}, first {key}. Give the join a fill value, or set its unmatched to "
            "'keep' to leave nulls."
        )
    return int(np.count_nonzero(lacking))


def _key_frames(
    log: Table, other: Table, keys: list[str], title: str
) -> tuple[pl.DataFrame, pl.DataFrame]:
    frames: tuple[dict[str, pl.Series], dict[str, pl.Series]] = ({}, {})
    for at, key in enumerate(keys):
        sides = [column_to_series(table.ids(key)) for table in (log, other)]
        types = [side.dtype for side in sides]
        for side in (side for side in sides if side.dtype == pl.String):
            refuse_rounded(
                f"The key {key!r} of the join with {title}", side.head(_PROBED_KEYS).unique()
            )
        if types[0] != types[1] or types[0] in (pl.Categorical, pl.Enum):
            if all(dtype.is_integer() for dtype in types):
                common: type[pl.DataType] = pl.Int128 if pl.UInt64 in types else pl.Int64
            elif all(
                t.is_integer() or t in (pl.String, pl.Categorical, pl.Enum, pl.Date) for t in types
            ):
                common = pl.String  # never the other way, which would match "007" with 7
            else:
                raise unlike_keys(key, title, *types)
            sides = [side.cast(common) for side in sides]
        for frame, side in zip(frames, sides, strict=True):
            frame[f"key {at}"] = side
    return pl.DataFrame(frames[0]), pl.DataFrame(frames[1])


def _refuse_repeats(right: pl.DataFrame, keys: list[str], title: str) -> None:
    complete = right.drop_nulls()
    if complete.n_unique() < len(complete):
        repeated = complete.filter(complete.is_duplicated())
        raise repeated_keys(title, keys, repeated.row(0), len(repeated), repeated.n_unique())


def _filled(
    name: str, values: pl.Series, unmatched: pl.Series, fill: object, is_text: bool
) -> pl.Series:
    if fill in ("inf", "-inf") and values.dtype.is_numeric():  # as a JSON report writes it
        fill = float(str(fill))
    if is_text:
        fill = str(fill)
    elif isinstance(fill, str) != (values.dtype in (pl.String, pl.Categorical, pl.Enum)):
        raise InputError(
            f"The fill value {fill!r} does not suit {name!r}, which is {values.dtype}."
        )
    elif isinstance(fill, str):
        values = values.cast(pl.String)
    try:
        return pl.select(pl.when(unmatched).then(pl.lit(fill)).otherwise(values)).to_series()
    except READ_ERRORS as error:
        raise InputError(f"Cannot fill {name!r} with {fill!r}: {first_line(error)}.") from None
