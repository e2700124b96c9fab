"""What is done to an expression's text before Polars parses it."""

import re
from itertools import accumulate

from rankgauge.errors import InputError

QUOTED = r"""'[^']*'|"[^"]*"|`[^`]*`"""

_TOKEN = re.compile(rf"{QUOTED}|[\d.]+[eE][+-]?\d+|[\w.]+|\S")
_DEPTH = {"(": 1, "CASE": 1, ")": -1, "END": -1}
_OPERATORS = {*"+-*/%&|", "AND", "OR", "NOT", "WHEN"}
_MAKES_NAN = re.compile(r"LN|LOG\w*|SQRT|POW(ER)?|ASIND?|ACOSD?|MOD")
# Polars takes minutes for far larger ones. Each guard against NaN doubles what it holds.
_DEEPEST_NESTING, _MOST_OPERATORS, _DEEPEST_GUARDS = 50, 500, 10


def _too_large(text: str, problem: str) -> InputError:
    return InputError(
        f"The expression {text[:40]!r}... {problem}, the limit. Name its parts as derived columns, "
        "or use IN."
    )


def require_modest_size(text: str) -> None:
    words = [word.upper() for word in _TOKEN.findall(text)]
    if max(accumulate(_DEPTH.get(word, 0) for word in words), default=0) > _DEEPEST_NESTING:
        raise _too_large(text, f"is nested more than {_DEEPEST_NESTING} deep")
    pairs = zip(["(", *words], words, strict=False)
    if sum(word in _OPERATORS and last not in "(," for last, word in pairs) > _MOST_OPERATORS:
        raise _too_large(text, f"has more than {_MOST_OPERATORS} operators")


def without_nans(text: str) -> str:
    """Makes x / 0 and the likes of LN(-1) null. To Polars, NaN is above every number."""
    tokens = list(_TOKEN.finditer(text))
    words, guards = [*(token[0].upper() for token in tokens), "", ""], []
    for at, word in enumerate(words[:-2]):
        if word in "/%" and not re.match(r"[0.]*[1-9]", words[at + 1]):
            guards.append((at + 1, _end_of_operand(words, at + 1), "0"))
        elif words[at + 1] == "(" and _MAKES_NAN.fullmatch(word):
            guards.append((at, _end_of_brackets(words, at + 1), "CAST('NaN' AS DOUBLE)"))
    if any(sum(a <= at <= b for a, b, _ in guards) > _DEEPEST_GUARDS for at, _, _ in guards):
        raise _too_large(text, f"nests divisors and logarithms more than {_DEEPEST_GUARDS} deep")
    pieces = [*text, ""]
    for first, last, value in reversed(guards):
        pieces[tokens[first].start()] = " NULLIF(" + pieces[tokens[first].start()]
        pieces[tokens[last].end() - 1] += f", {value})"
    return "".join(pieces)


def _end_of_brackets(words: list[str], first: int) -> int:
    depths = accumulate(_DEPTH.get(word, 0) for word in words[first:])
    return next((at for at, depth in enumerate(depths, first) if not depth), first)


def _end_of_operand(words: list[str], at: int) -> int:
    while words[at] in ("+", "-"):
        at += 1
    at = _end_of_brackets(words, at)
    while words[at + 1] in ("(", "OVER", "FILTER", ":") or words[at] == ":":  # as in x::DOUBLE
        at = _end_of_brackets(words, at + 1)
    return at
