"""Some rows of a log, whose columns are picked out or computed when they are asked for."""

__lazy_modules__ = ["rankgauge.pipeline.sql.evaluate"]

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl

from rankgauge._types import Array
from rankgauge.columns.convert import Column
from rankgauge.columns.matrix import to_column_or_matrix
from rankgauge.columns.numbers import either
from rankgauge.columns.series import column_to_series
from rankgauge.columns.text_ids import empty_ids
from rankgauge.io.text import infer_type, parse_numbers
from rankgauge.pipeline import sql
from rankgauge.pipeline.id_text import IdText, UnsettledIds, respelt
from rankgauge.pipeline.sql.evaluate import evaluate
from rankgauge.runtime.errors import InputError

type Recipe = str | Callable[[Table], pl.Series] | Corrected


@dataclass(frozen=True)
class Corrected:
    """A column whose numbers change before anything else sees them."""

    correct: Callable[[Column], Array]
    recipe: Recipe | None
    """The recipe of the uncorrected column; None if that is stored."""


@dataclass
class Table:
    """A log's columns at some rows. No value depends on which rows were filtered out.

    So types are inferred, and windows computed, on the whole log.
    """

    stored: Mapping[str, Column]
    """The stored columns, with all of the log's rows."""
    as_text: Collection[str]
    """The stored columns that had no type in their file."""
    derived: Mapping[str, Recipe] = field(default_factory=dict)
    """Each derived column's recipe: an expression, or a function of the filtered log."""
    whole: "Table | None" = None
    origin: Array | None = None
    """This table's rows in `whole`. Both are None for the whole log."""
    parent: tuple["Table", Array] | None = None
    """For a subset of the filtered log: that log, and this table's rows in it."""
    types: Mapping[str, Any] = field(default_factory=dict)
    """For a batch: the types that text columns have in the whole log."""
    first_row: int | None = 0
    """The table's first row in its file, for messages; None if that is unknown."""
    id_texts: Mapping[str, IdText] | None = None
    """For a batch: what text columns hold in the whole log, as far as that is settled."""
    # `replace` starts these caches afresh, since they are no arguments.
    _columns: dict[str, Column] = field(default_factory=dict, init=False)
    _ids: dict[str, Column] = field(default_factory=dict, init=False)
    _keys: dict[str, Column] = field(default_factory=dict, init=False)
    _parsed: dict[str, Column] = field(default_factory=dict, init=False)
    _series: dict[str, pl.Series] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return next(iter(self.stored.values())).rows if self.origin is None else len(self.origin)

    def filtered(self, rows: Array) -> "Table":
        origin = rows if self.origin is None else self.origin[rows]
        whole = self if self.whole is None else self.whole
        return replace(self, whole=whole, origin=origin, parent=None)

    def subset(self, rows: Array) -> "Table":
        return replace(self.filtered(rows), parent=(self, rows))

    def column(self, text: str) -> Column:
        """A column or an expression. Text from a file stays exactly as it was written."""
        if text not in self._columns:
            self._columns[text] = self._compute(text)
        return self._columns[text]

    def is_text(self, text: str) -> bool:
        """Whether the column is text that had no type in its file."""
        name = self.resolve_alias(text)
        return name in self.as_text and not isinstance(self.derived.get(name), Corrected)

    def ids(self, text: str) -> Column:
        """The column, in which text that holds only numbers has one spelling for each id."""
        if text not in self._ids:
            self._ids[text] = self._respelt(text) if self.is_text(text) else self.column(text)
        return self._ids[text]

    def _respelt(self, text: str) -> Column:
        if self.whole is not None and self.origin is not None:
            of_all = self.whole.ids(text)
            is_same = of_all is self.whole.column(text)
            return self.column(text) if is_same else of_all.subset(self.origin)
        column, name = self.column(text), self.resolve_alias(text)
        if (ids := respelt(written := column_to_series(column).cast(pl.String))) is None:
            return column
        if self.id_texts is not None and name not in self.id_texts:
            raise UnsettledIds(name)
        whole = IdText.of(written) if self.id_texts is None else self.id_texts[name]
        return self.column_of(column.name, ids) if whole.is_numeric else column

    def keys(self, text: str) -> Column:
        """The ids of groups or units. Empty text counts as null, as it does in a CSV file."""
        if text not in self._keys:
            column = self.ids(text)
            if (empty := empty_ids(column)) is not None:
                name = f"{column.name}, in which empty text counts as null,"
                column = replace(column, name=name, nulls=either(column.nulls, empty))
            self._keys[text] = column
        return self._keys[text]

    def scores(self, text: str) -> Column:
        column = self.column(text)
        if not self.is_text(text):
            return column
        if text not in self._parsed:
            self._parsed[text] = self.column_of(column.name, parse_numbers(column))
        return self._parsed[text]

    def numbers(self, text: str) -> Column:
        column = self.scores(text)
        if column.width:
            raise InputError(f"{column.name} holds lists, but needs one number for each row.")
        return column

    def typed(self, text: str) -> Column:
        """The column, with text in its inferred type, unless distinct values would merge."""
        column = self.column(text)
        if not self.is_text(text):
            return column
        whole = self if self.whole is None else self.whole
        if whole.series(text).n_unique() < column_to_series(whole.ids(text)).n_unique():
            return column
        return self.column_of(column.name, self.series(text))

    def series(self, text: str) -> pl.Series:
        """The column as a Polars series, with text from a file in its inferred type."""
        text = self.resolve_alias(text)
        if text not in self._series:
            if not self.is_text(text):
                self._series[text] = column_to_series(self.column(text))
            elif self.whole is None or self.origin is None:
                self._series[text] = infer_type(self.column(text), self.types.get(text))
            else:
                self._series[text] = self.whole.series(text).gather(self.origin)
        return self._series[text]

    def condition(self, text: str) -> Array:
        """Marks the rows that meet the condition. A null counts as false."""
        result = self.series(text)
        if result.dtype.is_numeric():
            numbers = result.cast(pl.Float64).fill_nan(None)
            if numbers.drop_nulls().is_in([0.0, 1.0]).all():
                result = numbers.cast(pl.Boolean)
        if result.dtype not in (pl.Boolean, pl.Null):
            raise InputError(f"{text!r} is no condition: it must be true or false for each row.")
        return result.cast(pl.Boolean).fill_null(False).to_numpy()

    def column_of(self, title: str, values: Array | pl.Series) -> Column:
        """Makes a column from one value for each of this table's rows."""
        return replace(
            to_column_or_matrix(title, values), origin=self.origin, first_row=self.first_row
        )

    def resolve_alias(self, text: str) -> str:
        recipe = self.derived.get(text)
        return self.resolve_alias(recipe) if isinstance(recipe, str) else text

    def _compute(self, text: str) -> Column:
        recipe = self.derived.get(text)
        title = f"{'Column' if text.isidentifier() else 'Expression'} {text!r}"
        if isinstance(recipe, Corrected):
            derived = {n: r for n, r in {**self.derived, text: recipe.recipe}.items() if r}
            whole = replace(self.whole, derived=derived) if self.whole is not None else None
            raw = replace(self, derived=derived, whole=whole).numbers(text)
            return self.column_of(title, recipe.correct(raw))
        if text in self.stored:
            column = self.stored[text]
            return column if self.origin is None else column.subset(self.origin)
        if isinstance(recipe, str):
            return replace(self.column(recipe), name=title)
        if recipe and self.parent:
            return self.parent[0].column(text).subset(self.parent[1])
        if recipe:
            return self.column_of(title, recipe(self))
        sql.columns_in(text, [*self.stored, *self.derived])
        if self.whole is not None and self.origin is not None and sql.spans_rows(text):
            return self.whole.column(text).subset(self.origin)
        return self.column_of(title, evaluate(text, self._operand))

    def _operand(self, name: str, as_text: bool) -> pl.Series:
        if not as_text:
            return self.series(name)
        series = column_to_series(self.column(name))
        return series.cast(pl.String) if series.dtype.is_integer() else series
