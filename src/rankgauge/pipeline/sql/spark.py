"""Share an expression between Spark and the executors' Polars.

Polars computes all that it can, so an expression means the same on every engine. Spark computes
windows, whatever takes arrays, maps or structs, and the functions that only it has.
"""

from collections.abc import Collection, Mapping
from contextlib import suppress

from sqlglot import exp

from rankgauge.io.failures import READ_ERRORS
from rankgauge.io.names import spelling_in
from rankgauge.pipeline.sql import is_only_words
from rankgauge.pipeline.sql.dialects import PolarsSql, SparkSql
from rankgauge.pipeline.sql.evaluate import for_polars
from rankgauge.pipeline.sql.operands import DATE_LITERAL
from rankgauge.pipeline.sql.tree import (
    COMPARISONS,
    Node,
    function_of,
    is_aggregate,
    name_of,
    names_in,
    parse,
    steps_of,
)
from rankgauge.runtime.errors import InputError, unknown_name

_NESTED = ("array", "map", "struct", "vector", "variant")
_MOST_INLINED = 500  # derived columns in one piece; more than that suggests a cycle
_NUMBERS = ("tinyint", "smallint", "int", "bigint", "float", "double")


class SparkExpressions:
    """Rewrites expressions for the executors, and collects the pieces that are left to Spark."""

    def __init__(
        self, kinds: Mapping[str, str], derived: Mapping[str, object], changed: Collection[str]
    ) -> None:
        """`kinds` are the frame's types, and `changed` the columns that the executors correct."""
        self._kinds, self._derived, self._changed = kinds, derived, changed
        self.pieces: dict[str, Node] = {}
        """The subexpressions left to Spark, by the name of the column that each becomes."""

    def rewritten(self, text: str) -> str:
        """The expression in Polars' SQL, with a column in place of each piece."""
        tree = exp.paren(self._resolved(text), copy=False)
        for node in self._for_spark(tree):
            if node.root() is tree and (piece := self._inlined(node)):
                name = f"{node.sql(SparkSql, comments=False)} in Spark"
                self.pieces[name] = piece
                node.replace(exp.column(name))
        with suppress(InputError):  # messages then show it as it was written
            if tree.this == parse(text):
                return text
        return name_of(tree.this) or str(tree.this.sql(PolarsSql, comments=False, identify=True))

    def _resolved(self, text: str) -> Node:
        """The tree, with names as the frame spells them. Other words in double quotes are text."""
        known = [*self._kinds, *self._derived]
        if text in known:
            return exp.column(text)
        try:
            tree = exp.paren(parse(text, SparkSql))
        except InputError:
            if is_only_words(text):
                raise unknown_name("column", text, known) from None
            raise
        for column in list(tree.find_all(exp.Column)):
            first = column.parts[0]
            is_quoted = text[first.meta.get("start", 0)] == '"'
            if first.name in known or not is_quoted:
                first.set("this", spelling_in(first.name, known) or first.name)
            else:
                column.replace(exp.Literal.string(first.name))
        for name in names_in(tree) or [text]:
            if name not in known:
                raise unknown_name("column", name, known)
        if any(function_of(n) == "LOG" and n.expressions[0].is_number for n in tree.walk()):
            raise InputError(
                f"Spark and Polars take the base of LOG in different places. In {text!r}, write "
                "LN(x) / LN(base)."
            )
        return tree.this  # type: ignore[no-any-return]

    def _for_spark(self, tree: Node) -> list[Node]:
        """The nodes that Polars cannot compute, each before those below it."""
        trial = tree.copy()
        originals = dict(zip(map(id, trial.bfs()), tree.bfs(), strict=True))
        found: list[Node] = [column for column in tree.find_all(exp.Column) if column.table]
        for step in steps_of(trial):
            plain = (name_of(c) for c in step.find_all(exp.Column) if not c.table)
            if (
                is_aggregate(step)
                or any(self._kinds.get(name or "", "").startswith(_NESTED) for name in plain)
                or isinstance(step, exp.Bracket | exp.Dot)
                or not _is_known_to_polars(step)
            ):
                found.append(originals[id(step)])
            step.replace(exp.column("\0"))
        return sorted(found, key=lambda node: node.depth)

    def _inlined(self, node: Node) -> Node | None:
        """The node with derived columns inlined; None if it needs one that Spark cannot give."""
        piece = exp.paren(node)
        for _ in range(_MOST_INLINED):
            if not (
                column := next(filter(self._is_made_by_executors, piece.find_all(exp.Column)), None)
            ):
                return piece
            recipe = self._derived.get(name := name_of(column) or "")
            if name in self._changed or not isinstance(recipe, str):
                break
            column.replace(exp.paren(self._resolved(recipe)))
        return None

    def _is_made_by_executors(self, column: Node) -> bool:
        return name_of(column) in self._derived or name_of(column) in self._changed

    def as_filter(self, text: str, kinds: Mapping[str, str]) -> str | None:
        """Spark's SQL for a plain condition; it drops no row that Polars keeps."""
        tree = self._resolved(text)
        if any(map(self._is_made_by_executors, tree.find_all(exp.Column))):
            return None
        joining = (exp.And, exp.Or, exp.Not, exp.Paren)
        tests = [
            n
            for n in tree.walk(prune=lambda n: not isinstance(n, joining))
            if not isinstance(n, joining)
        ]
        if not all(_is_plain(test, kinds) for test in tests):
            return None
        sql = for_spark(tree, kinds)
        if any(DATE_LITERAL.fullmatch(literal.name) for literal in tree.find_all(exp.Literal)):
            for name in (name for name in names_in(tree) if kinds[name] == "string"):
                own = exp.column(name, quoted=True).sql(SparkSql)  # other dates do not sort as text
                sql = f"({sql}) OR {own} NOT RLIKE '^[0-9]{{4}}-[0-9]{{2}}-[0-9]{{2}}$'"
        return sql


def _is_known_to_polars(step: Node) -> bool:
    try:
        for_polars(step)
    except READ_ERRORS:
        return False
    return True


def _is_plain(test: Node, kinds: Mapping[str, str]) -> bool:
    """Whether the test sets a column against literals of its own type, where the engines agree."""
    if not isinstance(test, (*COMPARISONS, exp.Between, exp.In)):
        return kinds.get(name_of(test) or "") == "boolean"
    column, *values = list[Node](test.iter_expressions())
    kind = kinds.get(name_of(column) or "")
    if kind in _NUMBERS:
        return all(value.is_number for value in values)
    values = [v.this if isinstance(v, exp.Cast) and v.to.is_type("date") else v for v in values]
    if kind not in ("string", "date") or not all(value.is_string for value in values):
        return False
    if all(len(value.name) == 10 and DATE_LITERAL.fullmatch(value.name) for value in values):
        return kind == "date" or not test.find(exp.Cast)
    is_equality = isinstance(test, exp.EQ | exp.NEQ | exp.In)
    return kind == "string" and is_equality and not any(v.name[:1].isdigit() for v in values)


def for_spark(piece: Node, kinds: Mapping[str, str]) -> str:
    """Spark's SQL, with Polars' meaning of a division by zero and of a float32's literals."""
    tree = exp.paren(piece)
    for step in steps_of(tree):
        sides = list(step.iter_expressions())
        if isinstance(step, exp.Div | exp.Mod | exp.IntDiv):
            sides[1].replace(exp.Nullif(this=sides[1].copy(), expression=exp.convert(0)))
        elif isinstance(step, exp.Predicate) and "float" in (
            kinds.get(name_of(s) or "") for s in sides
        ):
            for literal in (side for side in sides if side.is_number):
                literal.replace(exp.cast(literal, "FLOAT"))
        elif is_aggregate(step) and not isinstance(step, exp.Window):
            step.replace(exp.Window(this=step.copy(), over="OVER"))
    return str(tree.sql(SparkSql, comments=False, identify=True))
