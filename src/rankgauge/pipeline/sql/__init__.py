"""Settings that name a column, or else are a SQL expression of columns.

sqlglot takes a tenth of a second to import, so plain names never reach it.
"""

__lazy_modules__ = ["rankgauge.pipeline.sql.tree"]

import re
from collections.abc import Collection

from rankgauge.pipeline.sql.tree import is_aggregate, names_in, parse, words_in
from rankgauge.runtime.errors import InputError, unknown_name


def possible_names(text: str) -> list[str]:
    """Everything in the text that may be a column's name, before the columns are known."""
    return [text] if text.isidentifier() else [text, *words_in(text)]


def is_only_words(text: str) -> bool:
    """Whether the text is more likely a misspelt name than an expression."""
    return bool(re.fullmatch(r"[\w\s.-]*", text))


def columns_in(text: str, known: Collection[str]) -> list[str]:
    if text in known:
        return [text]
    try:
        names = names_in(parse(text))
    except InputError:
        if not is_only_words(text):
            raise
        names = []
    for name in names or [text]:
        if name not in known:
            raise unknown_name("column", name, known)
    return names


def spans_rows(text: str) -> bool:
    """Whether a row's value of the expression may depend on other rows."""
    return any(map(is_aggregate, parse(text).walk()))
