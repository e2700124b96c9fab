"""Compute an expression with Polars, one node of its tree at a time.

Each step sees only finished columns. So none is computed twice, as Polars would for the operands
of NULLIF or CASE, and each result can be kept from wrapping around or from being NaN.
"""

from collections.abc import Callable, Mapping
from itertools import count

import polars as pl
from sqlglot import exp

from rankgauge.io.failures import READ_ERRORS, first_line
from rankgauge.pipeline.sql.dialects import PolarsSql
from rankgauge.pipeline.sql.operands import aligned, used_as_text
from rankgauge.pipeline.sql.tree import (
    Node,
    function_of,
    is_aggregate,
    name_of,
    names_in,
    parse,
    steps_of,
)
from rankgauge.runtime.errors import InputError

_ARITHMETIC = (exp.Add, exp.Sub, exp.Mul, exp.Neg, exp.Mod, exp.IntDiv)
_MAY_WRAP = ("ABS", "POW", "POWER", "SUM")
_WIDE = (pl.Int128, pl.UInt128)


def evaluate(text: str, column_of: Callable[[str, bool], pl.Series]) -> pl.Series:
    """The expression's values. `column_of` takes a name, and whether it is used as text."""
    tree = exp.paren(parse(text))
    if not any(
        name_of(node) or isinstance(node, exp.Window) for node in tree.walk(prune=is_aggregate)
    ):
        raise InputError(f"{text!r} does not give one value for each row. Use a window, with OVER.")
    as_text = used_as_text(tree)
    given = {name: column_of(name, name in as_text).alias("") for name in names_in(tree)}
    table = aligned(tree, {name: _normalised(series) for name, series in given.items()})
    try:
        result = _computed(tree, {name: _as_local_time(series) for name, series in table.items()})
        if result.dtype == pl.Datetime:  # a time must keep its zone
            result = _computed(tree, table)
        if result.dtype == pl.Int128 and not any(c.dtype in _WIDE for c in table.values()):
            result = _narrowed(result)
    except OverflowError:
        raise InputError(
            f"{text!r} gives integers that are too large for 64 bits. Make it a float, as "
            f"CAST({next(iter(table))} AS DOUBLE) does."
        ) from None
    except READ_ERRORS as error:
        types = ", ".join(f"{name} is {series.dtype}" for name, series in table.items())
        raise InputError(f"Cannot compute {text!r}: {first_line(error)}. Here {types}.") from None
    return result.alias("")


def for_polars(step: Node) -> pl.Expr:
    return pl.sql_expr(step.sql(PolarsSql, comments=False, identify=True))


def _computed(tree: Node, table: Mapping[str, pl.Series]) -> pl.Series:
    # Polars takes some names for patterns, so the columns are numbered.
    tree, numbers = tree.copy(), map(str, count())
    stored = dict(zip(table, numbers, strict=False))
    frame = pl.DataFrame({stored[name]: series for name, series in table.items()})
    for column in list(tree.find_all(exp.Column)):
        column.parts[0].set("this", stored[name_of(column) or ""])
    for step in steps_of(tree):
        if step is not tree and _is_literal(step):
            continue
        result = _normalised(_compute_step(step, frame))
        if step is not tree:
            done = [name for name in names_in(step) if name not in stored.values()]
            frame = frame.drop(done).with_columns(result.alias(name := next(numbers)))
            step.replace(exp.column(name))
    return result


def _is_literal(step: Node) -> bool:
    """Whether to leave the step to its parent, so that 0.1 beside a float32 is a float32."""
    if step.find(exp.Column, exp.Anonymous, exp.Case, exp.If, exp.Window):
        return False
    is_product = isinstance(step, exp.Binary) and isinstance(step, _ARITHMETIC)
    return not (is_product and all(literal.is_int for literal in step.find_all(exp.Literal)))


def _compute_step(step: Node, frame: pl.DataFrame) -> pl.Series:
    *_, last = step, *step.iter_expressions()
    if isinstance(step, exp.Div | exp.Mod | exp.IntDiv) or function_of(step) in ("MOD", "DIV"):
        if not (last.is_number and last.to_py()):
            last.replace(exp.Anonymous(this="NULLIF", expressions=[last.copy(), exp.convert(0)]))
    elif function_of(step) == "DATE" and frame.schema.get(name_of(last) or "") == pl.Datetime:
        step = exp.cast(last, "DATE")
    if isinstance(step, _ARITHMETIC) or function_of(step.find(exp.Anonymous)) in _MAY_WRAP:
        return _without_wrapping(step, frame)
    return frame.with_columns(result=for_polars(step))["result"]


def _without_wrapping(step: Node, frame: pl.DataFrame) -> pl.Series:
    """Computes the step, in 128 bits if 64 overflow. A second run in floats detects that."""
    if not step.find(exp.Column):  # Polars would give these 32 bits
        for literal in [own for own in step.find_all(exp.Literal) if own.is_int]:
            literal.replace(exp.cast(literal, "BIGINT"))
    query, keys = for_polars(step), step.args.get("partition_by") or ()
    kinds = {n: frame.schema[n] for n in set(names_in(step)) - set(map(name_of, keys))}
    if isinstance(step, _ARITHMETIC):
        signed = {pl.Boolean(): pl.Int64(), pl.UInt64(): pl.Int128()}
        kinds = {name: signed.get(kind, kind) for name, kind in kinds.items()}

    def run(integers: pl.DataType | None = None) -> pl.Series:
        cast = {name: (kind.is_integer() and integers) or kind for name, kind in kinds.items()}
        return frame.cast(cast).with_columns(result=query)["result"]  # type: ignore[arg-type]

    def wraps(exact: pl.Series) -> bool:
        return bool(((rough - exact).abs() > 2.0 ** (126 if exact.dtype in _WIDE else 62)).any())

    if not (result := run()).dtype.is_integer() or isinstance(step, exp.Mod | exp.IntDiv):
        return result
    rough = run(pl.Float64())
    if wraps(result) and wraps(result := run(pl.Int128())):
        raise OverflowError
    return result


def _narrowed(result: pl.Series) -> pl.Series:
    """The result as Int64, so that all batches give one type, even if some needed 128 bits."""
    narrow = result.cast(pl.Int64, strict=False)
    if narrow.null_count() > result.null_count():
        raise OverflowError
    return narrow


def _normalised(series: pl.Series) -> pl.Series:
    if series.dtype.is_float():
        return series.fill_nan(None)  # to Polars, NaN is above every number
    if series.dtype.is_integer() and series.dtype not in (pl.UInt64, *_WIDE):
        return series.cast(pl.Int64)
    return series.cast(pl.String) if series.dtype in (pl.Categorical, pl.Enum) else series


def _as_local_time(series: pl.Series) -> pl.Series:
    return series.dt.replace_time_zone(None) if series.dtype == pl.Datetime else series
