"""A setting names a column, or else is a SQL expression of columns."""

import re
from collections.abc import Collection, Mapping

import polars as pl

from rankgauge.errors import InputError, unknown_name
from rankgauge.logs.failures import READ_ERRORS, first_line
from rankgauge.logs.operands import aligned
from rankgauge.logs.sql_text import QUOTED, require_modest_size, without_nans

_DECIMAL = re.compile(rf"{QUOTED}|(?<![\w.])(\d+\.\d*|\.\d+)(?![\w.])")
_BARE_NAME = re.compile(rf"{QUOTED}|\b([^\W\d]\w*)\b(?!\s*[('])")
_ONLY_WORDS = re.compile(r"[\w\s.-]*")
_SPANS_ROWS = re.compile(
    r"\bOVER\b|\b(AVG|SUM|MIN|MAX|COUNT|MEDIAN|FIRST|LAST|CORR|(STD|VAR|COVAR|QUANTILE)\w*)\s*\(",
    re.IGNORECASE,
)
_WINDOW_KEYS = re.compile(
    r"\bOVER\s*\(\s*(?:PARTITION\s+BY\s([\w\s,]*?)(?:\bORDER\b|\bROWS\b|\)))?", re.I
)
_INNERMOST = re.compile(r"\(([^()]*)\)")
_CLAUSE_END = re.compile(r",|\b(?:AND|OR|XOR|CASE|WHEN|THEN|ELSE|END)\b", re.IGNORECASE)


def _parse(text: str, known: Collection[str]) -> pl.Expr:
    # Polars reads 1.0 as a decimal, and would round the quotient of `a * 1.0 / b`.
    text = _DECIMAL.sub(lambda found: found[0] + "e0" * bool(found[1]), text)
    try:
        return pl.sql_expr(text)
    except READ_ERRORS:  # a column may be called like a keyword, as `user` is
        return pl.sql_expr(_BARE_NAME.sub(lambda m: f'"{m[1]}"' if m[1] in known else m[0], text))


def possible_names(text: str) -> list[str]:
    """Without knowing the columns, and in either dialect."""
    found = (m[1] or m[0][1:-1] for m in _BARE_NAME.finditer(text) if not m[0].startswith("'"))
    return [text, *found]


def columns_in(text: str, known: Collection[str]) -> list[str]:
    if text in known:
        return [text]
    require_modest_size(text)
    try:
        expression = _parse(text, known)
    except READ_ERRORS as error:
        if is_only_words(text):
            raise unknown_name("column", text, known) from None
        raise InputError(
            f"{text!r} is neither a column nor a SQL expression: {first_line(error)}."
        ) from None
    roots = list(dict.fromkeys(expression.meta.root_names()))
    # SQL would read the two words of "base new" as a column and its alias.
    if not roots or not expression.meta.undo_aliases().meta.eq(expression):
        raise unknown_name("column", text, known)
    for root in roots:
        if root not in known:
            raise unknown_name("column", root, known)
    _refuse_chained_comparisons(text)
    return roots


def _refuse_chained_comparisons(text: str) -> None:
    """`2 < x < 5` and `x > 4 & y == 1` are valid SQL, but do not mean what they do in pandas."""
    rest = f"({re.sub(QUOTED, 'x', text)})"
    while inner := _INNERMOST.findall(rest):
        if any(len(re.findall("[<>=!]+", c)) > 1 for c in _CLAUSE_END.split(",".join(inner))):
            raise InputError(
                f"{text!r} has two comparisons in a row. In SQL, join them with AND or OR."
            )
        rest = _INNERMOST.sub(" x ", rest)


def is_only_words(text: str) -> bool:
    return bool(_ONLY_WORDS.fullmatch(text))


def partitioned_by(text: str) -> list[str]:
    """A key such that the windows of the expression see only rows with one value of it."""
    quoted = re.findall(QUOTED, text)
    numbers = iter(range(len(quoted)))
    bare = re.sub(QUOTED, lambda _: f"_quoted_{next(numbers)}", text)
    windows = [{key.strip() for key in keys.split(",")} for keys in _WINDOW_KEYS.findall(bare)]
    shared = set.intersection(*windows) - {""} if windows else set()
    if not shared or not all(
        map(_has_window, (bare[m.end() :] for m in _SPANS_ROWS.finditer(bare) if m[1]))
    ):
        raise InputError(
            f"{text!r} needs the whole log at once, which does not fit in memory. Give all of its "
            "aggregates a window with one PARTITION BY column, store it in the log, or use Spark."
        )
    key = min(shared)
    return [quoted[int(key[8:])][1:-1] if key.startswith("_quoted_") else key]


def _has_window(after_bracket: str) -> bool:
    depth = 1
    for at, character in enumerate(after_bracket):
        depth += (character == "(") - (character == ")")
        if not depth:
            return bool(re.match(r"\s*OVER\b", after_bracket[at + 1 :], re.IGNORECASE))
    return False


def spans_rows(text: str) -> bool:
    """Whether a row's value may depend on other rows."""
    return bool(_SPANS_ROWS.search(re.sub(QUOTED, "x", text)))


def run(text: str, columns: Mapping[str, pl.Series]) -> pl.Series:
    sql, table = aligned(text, {name: _for_sql(c.alias("")) for name, c in columns.items()})
    rows = len(next(iter(table.values())))
    try:
        expression = _parse(without_nans(sql), columns)
        result = pl.DataFrame({n: _on_its_clock(s) for n, s in table.items()}).select(expression)
        if result.dtypes[0] == pl.Datetime:  # a time must keep its zone
            result = pl.DataFrame(table).select(expression)
    except READ_ERRORS as error:
        types = ", ".join(f"{name} is {series.dtype}" for name, series in table.items())
        raise InputError(f"Cannot compute {text!r}: {first_line(error)}. Here {types}.") from None
    if len(result) != rows:
        raise InputError(f"{text!r} does not give one value for each row. Use a window, with OVER.")
    return result.to_series().alias("")


def _for_sql(series: pl.Series) -> pl.Series:
    if series.dtype.is_float():
        return series.fill_nan(None)  # to Polars, NaN is above every number
    if series.dtype.is_integer() and series.dtype not in (pl.UInt64, pl.Int128, pl.UInt128):
        return series.cast(pl.Int64)  # narrow integers would wrap around
    return series.cast(pl.String) if series.dtype in (pl.Categorical, pl.Enum) else series


def _on_its_clock(series: pl.Series) -> pl.Series:
    return series.dt.replace_time_zone(None) if series.dtype == pl.Datetime else series
