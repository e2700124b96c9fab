"""The answer in words: which model is better, and whether the gates hold."""

import math
from collections.abc import Iterator, Sequence

from rankgauge.report import numbers
from rankgauge.report.records import Comparison, Contents, GateResult, Verdict
from rankgauge.report.tables import grouped

# As the first claim of a sentence, and as a later one.
_CLAIMS: dict[Verdict, tuple[str, str]] = {
    "better": ("better than {}", "better"),
    "worse": ("worse than {}", "worse"),
    "different": ("different from {}, but no clear gain or loss,", "only different"),
    "same": ("the same as {}", "the same"),
}


def verdicts(contents: Contents) -> list[str]:
    """A short paragraph for each model but the baseline."""
    if contents.confidence is None:
        return ["Intervals are off, so any difference may be noise."] * bool(contents.comparisons)
    by_model = grouped(contents.overall_comparisons, lambda item: item.result.model)
    return [" ".join(_about(model, contents.models[0], items)) for model, items in by_model.items()]


def _about(model: str, baseline: str, comparisons: Sequence[Comparison]) -> Iterator[str]:
    by_verdict = grouped(comparisons, lambda item: item.verdict)

    def titles(items: Sequence[Comparison]) -> str:
        return numbers.in_words(item.result.title for item in items)

    found = [verdict for verdict in _CLAIMS if verdict in by_verdict]
    claims = [
        f"{_CLAIMS[verdict][at > 0].format(baseline)} on {titles(by_verdict[verdict])}"
        for at, verdict in enumerate(found)
    ]
    if claims:
        yield f"{model} is {', and '.join(claims)}."
    if unclear := by_verdict.get("unclear"):
        limits = numbers.in_words(
            numbers.number(item.test.detectable) + f" in {item.result.title}" * (len(unclear) > 1)
            for item in unclear
        )
        yield (
            f"{'It' if claims else model} shows no clear difference from {baseline} on "
            f"{titles(unclear)}, where this log can detect {limits}."
        )
    if untested := by_verdict.get(None):
        subject = "It" if claims or unclear else model
        yield f"{subject} could not be tested on {titles(untested)}."


def describe_gate(gate: GateResult) -> str:
    start = f"Gate {'passed' if gate.passed else 'failed'}: {gate.gate}."
    if gate.value is None:
        return f"{start} For {gate.model} it is undefined: {gate.note}."
    miss = abs(gate.value - gate.limit)
    if gate.passed:
        ending = ""
    else:
        ending = f", which misses by {miss:.4g}" if miss else ", which is exactly the limit"
    digits = 6 if gate.passed or not miss else max(6, 2 + _digits_apart(gate.value, miss))
    return f"{start} {gate.model} has {gate.value:.{digits}g}{ending}."


def _digits_apart(value: float, miss: float) -> int:
    """The significant digits that keep a failing value from being rounded to the limit."""
    return math.ceil(math.log10(abs(value) / miss)) if abs(value) > miss else 0
