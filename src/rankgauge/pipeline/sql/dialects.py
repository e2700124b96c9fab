"""The SQL that rankgauge reads, and the SQL that it writes for Polars and for Spark.

Functions keep the names and arguments that they were given, so each engine sees its own.
"""

# ruff: noqa: RUF012  (sqlglot is configured by class attributes)

from typing import Any

from sqlglot import exp
from sqlglot.dialects.dialect import Dialect
from sqlglot.dialects.spark import Spark
from sqlglot.generator import Generator
from sqlglot.parser import IsPredicatePrecedence, Parser
from sqlglot.tokenizer_core import TokenType
from sqlglot.tokens import Tokenizer

_OWN_SYNTAX = ("CAST", "TRY_CAST", "EXTRACT", "POSITION", "SUBSTRING", "TRIM", "CEIL", "FLOOR")
_RESERVED = {"NOT", "CASE", "WHEN", "THEN", "ELSE", "AND", "OR", "NULL", "TRUE", "FALSE", "FROM"}
_KEYWORDS = {
    "//": TokenType.DIV,
    "<=>": TokenType.NULLSAFE_EQ,
    "^@": TokenType.CARET_AT,
    "~": TokenType.RLIKE,
    "INT8": TokenType.BIGINT,
    "FLOAT": TokenType.DOUBLE,
}


class _Parser(Parser):
    FUNCTIONS = {}
    FUNCTION_PARSERS = {name: Parser.FUNCTION_PARSERS[name] for name in _OWN_SYNTAX}
    FUNC_TOKENS = Parser.FUNC_TOKENS | {TokenType.DIV}
    DISJUNCTION = Parser.DISJUNCTION | {TokenType.XOR: exp.Xor}
    IS_PREDICATE_PRECEDENCE = IsPredicatePrecedence.LOW
    # Where an operand is due, a keyword is a column, as `like` often is.
    ID_VAR_TOKENS = Parser.ID_VAR_TOKENS | {
        kind
        for word, kind in Tokenizer.KEYWORDS.items()
        if word.isalpha() and word not in _RESERVED
    } - {TokenType.SELECT, TokenType.DISTINCT, TokenType.ALIAS}

    def _parse_types(self, check_func: bool = False, *given: Any, **options: Any) -> Any:
        """Trying DATE(...) as a type, and again as a function, would double with each nesting."""
        if check_func and self._next and self._next.token_type == TokenType.L_PAREN:
            return None
        return super()._parse_types(check_func, *given, **options)

    def _parse_interval(self, *given: Any, **options: Any) -> Any:
        if self._next and self._next.token_type not in (TokenType.STRING, TokenType.NUMBER):
            return None
        return super()._parse_interval(*given, **options)


class _Tokenizer(Tokenizer):
    IDENTIFIERS = ['"', "`"]
    KEYWORDS = Tokenizer.KEYWORDS | _KEYWORDS
    COMMANDS = set[TokenType]()


class _SparkTokenizer(Spark.Tokenizer):
    QUOTES = ["'"]
    IDENTIFIERS = ["`", '"']
    KEYWORDS = Spark.Tokenizer.KEYWORDS | _KEYWORDS
    COMMANDS = set[TokenType]()


class _PolarsGenerator(Generator):
    SINGLE_STRING_INTERVAL = True
    TYPE_MAPPING = Generator.TYPE_MAPPING | {exp.DataType.Type.FLOAT: "REAL"}
    TRANSFORMS = Generator.TRANSFORMS | {
        exp.IntDiv: lambda self, node: self.binary(node, "//"),
        exp.Xor: lambda self, node: self.binary(node, "XOR"),
        exp.RegexpILike: lambda self, node: self.binary(node, "~*"),
        exp.StrPosition: lambda self, node: self.func("STRPOS", node.this, node.args["substr"]),
    }

    def literal_sql(self, node: exp.Literal) -> str:
        """Writes 1.0 as a float. Polars would read a decimal, and round `a * 1.0 / b`."""
        is_decimal = node.is_number and "." in node.name and "e" not in node.name.lower()
        return super().literal_sql(node) + "e0" * is_decimal

    def cast_sql(self, node: exp.Cast, safe_prefix: str | None = None) -> str:
        if node.this.is_string and node.to.is_type("date", "timestamp"):
            return f"{self.sql(node.to)} {self.sql(node.this)}"
        return super().cast_sql(node, safe_prefix)

    def trim_sql(self, node: exp.Trim) -> str:
        side, characters = self.sql(node, "position"), self.sql(node, "expression")
        removed = f"{side or 'BOTH'} {characters} FROM " if side or characters else ""
        return f"TRIM({removed}{self.sql(node.this)})"


class PolarsSql(Dialect):
    NULL_ORDERING = "nulls_are_large"
    Tokenizer, Parser, Generator = _Tokenizer, _Parser, _PolarsGenerator


class SparkSql(Spark):
    """rankgauge's grammar, read with Spark's escapes in text and written in Spark's spelling."""

    Tokenizer, Parser = _SparkTokenizer, _Parser  # type: ignore[assignment]
