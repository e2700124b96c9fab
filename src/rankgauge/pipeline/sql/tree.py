"""Parse an expression once, within its limits, and answer questions about its tree."""

import re
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from itertools import accumulate

from sqlglot import Dialect, exp
from sqlglot.errors import ParseError, SqlglotError
from sqlglot.tokenizer_core import TokenType

from rankgauge.pipeline.sql.dialects import PolarsSql
from rankgauge.runtime.errors import InputError

type Node = exp.Expr

COMPARISONS = (exp.EQ, exp.NEQ, exp.GT, exp.GTE, exp.LT, exp.LTE)
_DEEPEST_NESTING, _MOST_OPERATORS = 50, 500
_STACK_FRAMES, _STACK_LOCK = 3_000, threading.Lock()  # extra frames, for the deepest nesting
_DEPTH = {TokenType.L_PAREN: 1, TokenType.CASE: 1, TokenType.R_PAREN: -1, TokenType.END: -1}
_AGGREGATE = re.compile(
    r"AVG|SUM|TOTAL|MEDIAN|LAST|CORR|EVERY|(ARG_)?(MIN|MAX)|(MIN|MAX)_BY|COUNT(_?IF)?|BOOL_(AND|OR)"
    r"|FIRST(_VALUE)?|ANY_VALUE|APPROX_(COUNT_DISTINCT|QUANTILE)|(ARRAY_|STRING_|LIST)AGG"
    r"|GROUP_CONCAT|VARIANCE|VAR(_\w+)?|(STD|COVAR|QUANTILE)\w*"
)


def _too_large(text: str, problem: str) -> InputError:
    return InputError(
        f"The expression {text[:40]!r}... {problem}, the limit. Name its parts as derived columns, "
        "or use IN."
    )


def _unreadable(text: str, cause: str) -> InputError:
    return InputError(f"{text!r} is neither a column nor a SQL expression: {cause}.")


@contextmanager
def _deeper_stack() -> Iterator[None]:
    with _STACK_LOCK:
        sys.setrecursionlimit((limit := sys.getrecursionlimit()) + _STACK_FRAMES)
        try:
            yield
        finally:
            sys.setrecursionlimit(limit)


@lru_cache(maxsize=1024)
def parse(text: str, dialect: type[Dialect] = PolarsSql) -> Node:
    """The expression's tree, which is shared: copy it before you change it."""
    try:
        tokens = dialect().tokenize(text)
        depths = accumulate(_DEPTH.get(token.token_type, 0) for token in tokens)
        if max(depths, default=0) > _DEEPEST_NESTING:
            raise RecursionError
        with _deeper_stack():
            tree, *others = dialect().parser().parse_into(exp.Condition, tokens, text)
    except RecursionError:
        raise _too_large(text, f"is nested more than {_DEEPEST_NESTING} deep") from None
    except ParseError as error:
        raise _unreadable(text, f"it breaks off at {error.errors[0]['highlight']!r}") from None
    except SqlglotError:
        raise _unreadable(text, "a quote or a comment is not closed") from None
    if tree is None or any(others) or tree.find(exp.Query):
        raise _unreadable(text, "it must be one value, and no statement")
    operators = tree.find_all(exp.Binary, exp.Not, exp.If)
    if sum(not isinstance(node, exp.Predicate) for node in operators) > _MOST_OPERATORS:
        raise _too_large(text, f"has more than {_MOST_OPERATORS} operators")
    for node in tree.find_all(*COMPARISONS):
        # `2 < x < 5` and `x > 4 & y == 1` are valid SQL, but do not mean what they do in pandas.
        if any(isinstance(side, COMPARISONS) for side in node.iter_expressions()):
            raise InputError(
                f"{text!r} has two comparisons in a row. In SQL, join them with AND or OR."
            )
    return tree


def words_in(text: str) -> list[str]:
    """The names and keywords of a text, even if only Spark can read it."""
    with suppress(SqlglotError):
        tokens = PolarsSql().tokenize(text.replace("\\'", ""))
        return [t.text for t in tokens if t.token_type not in (TokenType.STRING, TokenType.NUMBER)]
    return []


def name_of(node: Node | None) -> str | None:
    """The column that the node is, or is a field of."""
    return node.parts[0].name if isinstance(node, exp.Column) else None


def names_in(tree: Node) -> list[str]:
    return list(dict.fromkeys(filter(None, map(name_of, tree.dfs()))))


def function_of(node: Node | None) -> str:
    return node.name.upper() if isinstance(node, exp.Anonymous) else ""


def is_aggregate(node: Node) -> bool:
    """Whether the node is a window, or an aggregate without one."""
    if isinstance(node, exp.Window):
        return True
    own = node.this if isinstance(node, exp.Filter) else node
    return bool(_AGGREGATE.fullmatch(function_of(own))) and not _is_fragment(node)


def _is_fragment(node: Node) -> bool:
    """Whether the node has no value without its parent, as a window's function has none."""
    wrappers = (exp.Window, exp.Filter, exp.IgnoreNulls, exp.RespectNulls, exp.Escape)
    is_wrapped = isinstance(node.parent, wrappers) and node.arg_key == "this"
    return is_wrapped or node.arg_key == "ifs" or isinstance(node, exp.Any | exp.All)


def steps_of(tree: Node) -> Iterator[Node]:
    """The nodes that compute a value, each after those below it. The caller may replace them."""
    kinds = (exp.Binary, exp.Unary, exp.Func, exp.Predicate, exp.Window, exp.Filter, exp.Bracket)
    for node in reversed(list(tree.bfs())):
        if isinstance(node, kinds) and not _is_fragment(node):
            yield node


def partitioned_by(text: str) -> list[str]:
    """A PARTITION BY column that all windows of the expression share, to shuffle the log by."""
    keys = [
        {name_of(key) for key in node.args.get("partition_by") or ()}
        for node in filter(is_aggregate, parse(text).walk())
    ]
    if not (shared := sorted(filter(None, set.intersection(*keys)))):
        raise InputError(
            f"{text!r} needs the whole log at once, which does not fit in memory. Give all of its "
            "aggregates a window with one PARTITION BY column, store it in the log, or use Spark."
        )
    return shared[:1]
