"""Turn ids of any type into unsigned integer keys, which are equal only for equal ids."""

from __future__ import annotations

__lazy_modules__ = ["polars"]

from collections.abc import Callable, Sequence
from itertools import count
from typing import Any

import numpy as np
import polars as pl

from rankgauge._types import Array
from rankgauge.columns.convert import LARGEST_EXACT_FLOAT, Column, fits_numpy, is_instance
from rankgauge.columns.numbers import bad_values, either, find_nans, is_null
from rankgauge.columns.text_ids import plain_integers, refuse_rounded
from rankgauge.kernels.distinct import factorize, factorize_by_blocks, hash_rows
from rankgauge.kernels.jit import as_words, read_only
from rankgauge.kernels.strings import SharedHash, number_strings
from rankgauge.runtime.errors import InputError
from rankgauge.runtime.threads import BLOCK_ROWS, blocks, in_threads, over_blocks, thread_count

# From this many objects on, Polars tells strings apart faster than a dict does.
MANY_OBJECTS = 20_000
_PROBED_OBJECTS = 1 << 16
_FEWEST_ROWS_PER_OBJECT = 8
_MOST_STRING_TABLES = 4  # each thread's may hold all ids, and one thread merges them
_ROUNDED = (
    "Floats this large have lost digits, so ids may have merged, and no cast brings them back. "
    "Read them as integers or strings from the start."
)


def group_keys(
    columns: Sequence[Column], known: dict[int, tuple[Array, Array | None]] | None = None
) -> tuple[Array, list[tuple[Column, Array]]]:
    """One key for each row, and the columns that lack ids, with a mask of those rows.

    Calls that pass the same `known` convert each column once.
    """
    keys, gaps, known = None, [], {} if known is None else known
    for column in columns:
        if id(column) not in known:
            known[id(column)] = _integers(column)
        integers, missing = known[id(column)]
        keys = integers if keys is None else _combine(keys, integers)
        if missing is not None:
            gaps.append((column, missing))
    assert keys is not None
    return as_words(keys), gaps


def row_codes(matrix: Array) -> Array:
    """Dense codes, equal for equal rows of a numeric matrix."""
    words = read_only(as_words(matrix + 0).reshape(len(matrix), -1))  # -0.0 + 0 is 0.0
    return _from_words(words)


def count_distinct_rows(matrix: Array) -> int:
    return int(row_codes(matrix).max()) + 1


def _integers(column: Column) -> tuple[Array, Array | None]:
    values, nulls = column.values, column.nulls
    if column.width:
        raise InputError(f"{column.name} holds lists, but needs one plain id for each row.")
    if not isinstance(values, np.ndarray):
        return _from_polars(column.name, values), nulls
    kind = values.dtype.kind
    if kind in "iu":
        return values, nulls
    if kind == "b":
        return values.astype(np.uint8), nulls
    if kind in "mM":
        missing = np.isnat(values)
        return values.view(np.int64), either(nulls, missing if missing.any() else None)
    if kind == "f" and values.itemsize <= 8:
        too_large = np.abs(values) >= 2 ** (np.finfo(values.dtype).nmant + 1)
        if too_large.any():
            raise bad_values(column, "exact", values, too_large, _ROUNDED)
        return as_words(values + 0), either(nulls, find_nans(values)[0])  # -0.0 + 0 is 0.0
    if kind in "US":
        width = next(size for size in (8, 4, 1) if values.itemsize % size == 0)
        return _from_words(read_only(values.view(f"u{width}").reshape(len(values), -1))), nulls
    if kind in "OT":
        codes, null_objects = _from_objects(column.name, values.astype(object, copy=False))
        return codes, either(nulls, null_objects)
    raise InputError(
        f"{column.name} has type {values.dtype}, but ids must be integers, strings, dates or "
        "categoricals. For a composite key, pass a tuple of columns."
    )


def _from_polars(name: str, series: pl.Series) -> Array:
    physical = series.to_physical()
    if physical.dtype.is_integer() and fits_numpy(physical.dtype):
        return physical.fill_null(0).to_numpy()
    is_text = str(physical.dtype) == "String"
    if is_text and len(physical) >= MANY_OBJECTS:
        if (integers := plain_integers(name, physical)) is not None:
            return integers
        found = _from_many_strings(physical.fill_null("") if physical.has_nulls() else physical)
    else:
        found = _by_checked_hash(
            len(physical),
            lambda rows, out: np.copyto(out, physical[rows].hash().to_numpy()),
            physical.gather,
            lambda rows, examples, codes: physical[rows].equals(examples[codes]),
        )
    if is_text:
        refuse_rounded(name, physical if found is None else physical.gather(found[1]))
    return physical.rank("dense").fill_null(0).to_numpy() if found is None else found[0]


def _from_many_strings(text: pl.Series) -> tuple[Array, Array] | None:
    """Each string's code and each code's first row, or None if two strings share a hash."""
    views, buffers, _owner = _views_of(text)
    block_rows = max(-(-len(text) // min(thread_count(), _MOST_STRING_TABLES)), BLOCK_ROWS // 4)
    try:
        return factorize_by_blocks(
            views, lambda some, out: number_strings(some, buffers, out), block_rows
        )
    except SharedHash:
        return None


def _views_of(text: pl.Series) -> tuple[Array, Array, Any]:
    """The views and buffer addresses for `kernels.strings`, and the object that owns them."""
    array = text.rechunk().to_arrow(compat_level=pl.CompatLevel.newest())
    assert str(array.type) == "string_view"
    _, views, *buffers = array.buffers()
    words = np.frombuffer(views, np.uint64).reshape(-1, 2)[array.offset :][: len(array)]
    addresses = np.array([buffer.address if buffer else 0 for buffer in buffers], np.uint64)
    return read_only(words), addresses, array


def _from_words(words: Array) -> Array:
    found = _by_checked_hash(
        len(words),
        lambda rows, out: hash_rows(words[rows], out),
        lambda firsts: words.take(firsts, axis=0),
        lambda rows, examples, codes: np.array_equal(words[rows], examples.take(codes, axis=0)),
    )
    return np.unique(words, axis=0, return_inverse=True)[1].ravel() if found is None else found[0]


def _by_checked_hash(
    length: int,
    write_hashes: Callable[[slice, Array], None],
    examples_at: Callable[[Array], Any],
    equal: Callable[[slice, Any, Array], bool],
) -> tuple[Array, Array] | None:
    """Factorize by hash and compare each row with its code's first. Returns None on a collision."""
    row_blocks, hashes = blocks(length, BLOCK_ROWS // 4), np.empty(length, np.uint64)
    in_threads(lambda rows: write_hashes(rows, hashes[rows]), row_blocks)
    codes, first_rows = factorize(hashes)
    examples = examples_at(first_rows)
    checks = in_threads(lambda rows: equal(rows, examples, codes[rows]), row_blocks)
    return (codes, first_rows) if all(checks) else None


def _from_objects(name: str, items: Array) -> tuple[Array, Array | None]:
    if len(items) < MANY_OBJECTS:
        return _by_dict(name, items)
    # Readers often make one object for each distinct id, which then needs to be read only once.
    addresses = np.frombuffer(items, np.uintp)
    probe = addresses[:_PROBED_OBJECTS]
    if len(factorize(probe)[1]) < 0.99 * len(probe):
        object_of_row, first_rows = factorize(addresses)
        if len(first_rows) * _FEWEST_ROWS_PER_OBJECT <= len(items):
            codes, missing = _by_value(name, items[first_rows])
            return codes[object_of_row], None if missing is None else missing[object_of_row]
    return _by_value(name, items)


def _by_value(name: str, items: Array) -> tuple[Array, Array | None]:
    if len(items) >= MANY_OBJECTS and isinstance(items[0], str):
        try:
            text = pl.Series(items, dtype=pl.String)
        except (TypeError, UnicodeError):  # not all of them are plain strings
            return _by_dict(name, items)
        return _from_polars(name, text), text.is_null().to_numpy() if text.null_count() else None
    return _by_dict(name, items)


def _by_dict(name: str, items: Array) -> tuple[Array, Array | None]:
    first_row_of: dict[Any, int] = {}
    try:
        codes = np.fromiter(map(first_row_of.setdefault, items, count()), np.uint32, len(items))
    except TypeError as error:
        raise InputError(f"{name} needs one plain id for each row: {error}.") from None
    not_plain = [item for item in first_row_of if type(item) not in (str, int)]
    if any(is_instance(item, "torch", "Tensor") for item in not_plain):  # each equals only itself
        raise InputError(f"{name} holds a tensor in each row. Pass one tensor, or their .item().")
    for item in not_plain:
        if isinstance(item, float) and abs(item) >= LARGEST_EXACT_FLOAT:
            raise InputError(f"{name} must be exact, but holds {item}. {_ROUNDED}")
    null_codes = [first_row_of[item] for item in not_plain if is_null(item)]
    return codes, np.isin(codes, null_codes) if null_codes else None


def _combine(first: Array, second: Array) -> Array:
    """Pack two key columns into one, renumbering them if they would not fit 64 bits."""
    columns = [first, second]
    extents = [_extent(column) for column in columns]
    while extents[0][1] * extents[1][1] >= 2**64:
        wider = int(extents[1][1] > extents[0][1])
        columns[wider], first_rows = factorize(as_words(columns[wider]))
        extents[wider] = (0, len(first_rows))
    (low_first, _), (low_second, base) = extents
    shift = np.uint64((low_first * base + low_second) % 2**64)
    combined = np.empty(len(first), np.uint64)

    def pack(block: slice) -> None:
        # Arithmetic wraps at 2^64, which leaves the result right for negative ids too.
        out = combined[block]
        np.multiply(columns[0][block], np.uint64(base), out, dtype=np.uint64, casting="unsafe")
        np.add(out, columns[1][block], out, dtype=np.uint64, casting="unsafe")
        out -= shift

    over_blocks(pack, len(combined))
    return combined


def _extent(integers: Array) -> tuple[int, int]:
    """The lowest value, and how many values fit from there to the highest."""
    ends = over_blocks(lambda block: (integers[block].min(), integers[block].max()), len(integers))
    low = int(min(low for low, _ in ends))
    return low, int(max(high for _, high in ends)) - low + 1
