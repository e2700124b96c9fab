"""Undo the downsampling of negatives in training, column by column."""

import math
from collections.abc import Sequence

import numpy as np

from rankgauge._types import Array
from rankgauge.columns.convert import Column
from rankgauge.columns.needs import Needs
from rankgauge.columns.numbers import to_numbers
from rankgauge.columns.roles import check_score_values
from rankgauge.config.settings import Settings
from rankgauge.io.names import spelling_in
from rankgauge.metrics.pointwise import probabilities
from rankgauge.pipeline.lineage import Lineage
from rankgauge.pipeline.plan import Stage, words_in
from rankgauge.pipeline.sql import is_only_words
from rankgauge.runtime.errors import InputError, unknown_name


def rates_of(settings: Settings) -> dict[str, float]:
    rates = settings.negative_sampling_rate
    return rates if isinstance(rates, dict) else {}


def corrected(rate: float, logits: bool, column: Column) -> Array:
    """The scores that a model trained on all negatives would give; NaN where there is none."""
    numbers = to_numbers(column)
    if logits:
        scores = numbers.values.astype(np.float64) + math.log(rate)
    else:
        check_score_values(numbers, [Needs("negative_sampling_rate", score="probability")])
        scores = probabilities(numbers.values, False, rate)
    return scores if numbers.missing is None else np.where(numbers.missing, np.nan, scores)


def check_rated_columns(settings: Settings, stages: Sequence[Stage], lineage: Lineage) -> None:
    """Refuses a rate that would correct no score, or correct one twice."""
    if (rates := settings.negative_sampling_rate) is None:
        return
    scores = [score for stage in stages for score in stage.scores]
    computed = lineage.expressions_in(scores)
    if isinstance(rates, float):
        if computed:  # which `settled_rate` took for a joined table's column
            raise _ambiguous(rates, lineage.stored_in(computed))
        return
    used = [step for step in lineage.steps(scores) if step not in computed]
    for name in rates:
        if name not in used:
            raise unknown_name("column of the scores in negative_sampling_rate:", name, used)
        for source in rates.keys() & set(lineage.steps([name])[:-1]):
            raise InputError(
                f"negative_sampling_rate has {name!r}, which is made of {source!r}, and that too. "
                "Keep only the column that the model wrote."
            )


def _ambiguous(rate: float, names: list[str]) -> InputError:
    return InputError(
        f"One negative_sampling_rate could mean any of {', '.join(names)}. Give it by column, for "
        f"those that were trained on sampled negatives, as in {{{names[0]} = {rate}}}."
    )


def settled_rate(
    settings: Settings, stages: Sequence[Stage], present: Sequence[str]
) -> float | dict[str, float] | None:
    """The rate setting, with a single number assigned to columns if a score is an expression."""
    rate = settings.negative_sampling_rate
    if not isinstance(rate, float):
        return rate

    scores = [score for stage in stages for score in stage.scores]
    words = set(words_in(scores, settings)) - settings.columns.keys()
    names = [word for word in words if word.isidentifier() or spelling_in(word, present)]
    names += [word for word in words if settings.join and is_only_words(word)]  # such as new.p
    lineage = Lineage([names], settings)
    by_model = [lineage.stored_in(own) for own in zip(*(s.scores for s in stages), strict=True)]
    for names in (names for names in by_model if len(names) > 1):
        raise _ambiguous(rate, names)
    return {names[0]: rate for names in by_model} if lineage.expressions_in(scores) else rate
