"""A log with a row for each request, and lists for its items, as one with a row for each item."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np
import polars as pl

from rankgauge.columns.checks import common_length
from rankgauge.columns.convert import Column, is_instance
from rankgauge.io import batches
from rankgauge.io.batches import Loaders
from rankgauge.io.source import Source, as_series
from rankgauge.runtime.errors import InputError

LIST_ROW, LIST_POSITION = "list_row", "list_position"
_PROBED_ROWS = 1_000
_ITEMS_AT_ONCE = 1 << 18
_ITEM = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[^\s,\[\]]+"""
"""One item of a list in brackets, as Python, NumPy or JSON writes it."""
_NULLS = ["null", "NULL", "None", "\\N"]


def unequal_lists(place: str, lengths: dict[str, int]) -> InputError:
    found = " and ".join(f"{length:,} in {name!r}" for name, length in lengths.items())
    return InputError(
        f"The lists differ in length in {place}: there are {found}. Give each item a value in each."
    )


def by_item(requests: Source, labels: Sequence[str]) -> Source:
    """The source with a row for each item. The lists in `labels` set the number of items."""

    def stored(names: list[str]) -> list[str]:
        return list(dict.fromkeys([*labels, *(name for name in names if name in requests.names)]))

    def items_of(columns: dict[str, Any], names: list[str], first_row: int) -> pl.DataFrame:
        _require_equal_rows(columns)
        lists = {
            name: _as_lists(name, column)
            for name, column in columns.items()
            if requests.holds_lists(name) or (name in requests.as_text and _are_lists(column))
        }
        lengths = _common_lengths(lists, first_row)
        rows = np.repeat(np.arange(len(lengths)), lengths)

        def of_items(name: str) -> Any:
            if name in lists:
                return _flat(lists[name], lengths)
            if name in columns:
                return as_series(name, columns[name]).gather(rows)
            if name == LIST_ROW:
                return rows + first_row
            return np.arange(1, len(rows) + 1) - (lengths.cumsum() - lengths)[rows]

        return pl.DataFrame({name: of_items(name) for name in names})

    def frames(names: list[str], most: int = _ITEMS_AT_ONCE) -> Iterator[pl.DataFrame]:
        first_row = 0
        for rows, load in of_requests(stored(names), max(int(most / mean_length()), 1)):
            yield items_of(load(), names, first_row)
            first_row += rows

    def of_requests(names: list[str], most: int) -> Loaders:
        if requests.read_frames:
            return requests.batches(names, most)
        whole = {
            name: _as_lists(name, c) if requests.holds_lists(name) else as_series(name, c)
            for name, c in requests.take(names).items()
        }
        _require_equal_rows(whole)
        return batches.of_frames([pl.DataFrame(whole)], most)

    @cache
    def mean_length() -> float:
        for rows, load in of_requests([labels[0]], _PROBED_ROWS):
            return max(float(_as_lists("", load()[labels[0]]).list.len().sum() / (rows or 1)), 1)
        return 1

    return Source(
        [*requests.names, *(n for n in (LIST_ROW, LIST_POSITION) if n not in requests.names)],
        requests.as_text,
        lambda names: items_of(requests.take(stored(names)), names, 0).to_dict(),
        files=requests.files,
        read_frames=frames,
        read_batches=lambda names, most: batches.of_frames(frames(names, most), most),
        look_further=requests.look_further,
    )


def _require_equal_rows(columns: dict[str, Any]) -> None:
    common_length([Column(f"Column {name!r}", column) for name, column in columns.items()])


def _are_lists(text: Any) -> bool:
    """Whether a text column holds lists. Its first lines may have had only nulls."""
    if not isinstance(text, pl.Series) or text.dtype != pl.String:
        return False
    in_brackets = text.str.starts_with("[") & text.str.ends_with("]")
    return bool(text.str.contains("\x02", literal=True).any() or in_brackets.all())


def _split(name: str, text: pl.Series) -> pl.Series:
    text = text.replace(_NULLS, None)
    if not text.str.starts_with("[").any() or text.str.contains("\x02", literal=True).any():
        return text.str.split("\x02").list.eval(pl.element().replace(["", "\\N"], None))
    if len(cut := text.filter(~text.str.ends_with("]"))):
        raise InputError(f"A list in {name!r} ends in {cut[0][-20:]!r}. It may be cut short.")
    items = pl.element().replace(_NULLS, None).str.replace(r"""(?s)^["'](.*)["']$""", "$1")
    return text.str.extract_all(_ITEM).list.eval(items)


def _as_lists(name: str, column: Any) -> pl.Series:
    if not isinstance(column, pl.Series):
        import pyarrow as pa

        if getattr(column, "ndim", 1) > 1:
            column = as_series(name, column)
        elif is_instance(column, "pyarrow", "Array", "ChunkedArray"):
            column = pl.Series(column)
        else:
            try:
                column = pl.Series(pa.array(column, from_pandas=True))
            except (pa.ArrowException, OverflowError) as error:
                raise InputError(f"Column {name!r} needs lists of one type: {error}.") from None
    lists: pl.Series = column.alias("")
    if lists.dtype == pl.String:
        return _split(name, lists)
    if lists.dtype == pl.Array:
        return lists.arr.to_list()
    return lists.cast(pl.List(getattr(lists.dtype, "inner", pl.Null)))


def _common_lengths(lists: dict[str, pl.Series], first_row: int) -> Any:
    """Each request's number of items. A null in place of a list is a null for each item."""
    own = np.array([c.list.len().cast(pl.Int64).fill_null(-1).to_numpy() for c in lists.values()])
    lengths = own.max(axis=0, initial=0)
    if (unequal := ((own != lengths) & (own >= 0)).any(axis=0)).any():
        row = int(unequal.argmax())
        found = {name: n for name, n in zip(lists, own[:, row].tolist(), strict=True) if n >= 0}
        raise unequal_lists(f"row {first_row + row} (counting from 0)", found)
    return lengths


def _flat(lists: pl.Series, lengths: Any) -> pl.Series:
    values = lists.explode(empty_as_null=False, keep_nulls=False)
    if not lists.null_count():
        return values
    present = pl.Series(np.repeat(lists.is_not_null().to_numpy(), lengths))
    return values.gather(pl.select(pl.when(present).then(present.cum_sum() - 1)).to_series())
