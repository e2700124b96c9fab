"""One-vs-rest AUC of a score matrix."""

import math
from dataclasses import replace
from functools import partial
from typing import Any, Protocol

import numpy as np

from rankgauge._types import Array
from rankgauge.columns.needs import Needs
from rankgauge.metrics.definition import Definition, Metric
from rankgauge.metrics.pair import AUC, GAUC, auc_needs
from rankgauge.metrics.parameters import Choice
from rankgauge.metrics.sums import Influence, Outcome, Pending, Terms
from rankgauge.stats.uncertainty import combination


class OneVsRest(Protocol):
    weights: list[float]
    """Each class's total."""

    def outcomes(self, metric: Metric, model: int) -> list[Outcome]:
        """A binary metric's, for each class against the rest."""

    def influence_of_mix(self, by_class: Array, mean: float) -> Influence | Pending | None:
        """Of the mean, over the rows, of a number that depends only on a row's class."""


def terms_of_mix(by_class: Array, labels: Array, weights: Array | None) -> Terms:
    weights = np.ones(len(labels)) if weights is None else weights
    return Terms(by_class[labels] * weights, weights)


def _average(
    binary: Definition, classes: OneVsRest, model: int, average: str, **options: Any
) -> Outcome:
    outcomes = classes.outcomes(binary.bind(options), model)
    weights = classes.weights if average == "weighted" else [1.0] * len(outcomes)
    parts = [(weight, outcome) for weight, outcome in zip(weights, outcomes, strict=True) if weight]
    for class_, outcome in enumerate(outcomes):
        if outcome.note and weights[class_]:
            return Outcome(math.nan, 0, f"for class {class_} against the rest, {outcome.note}")
    total = sum(weights)
    value = sum(weight * outcome.value for weight, outcome in parts) / total
    influences = [(weight / total, outcome.influence) for weight, outcome in parts]
    if average == "weighted":  # the classes' shares are estimates too
        by_class = np.array([outcome.value for outcome in outcomes])
        influences.append((1.0, classes.influence_of_mix(by_class, value)))
    rows_used = max(outcome.rows_used for _, outcome in parts)
    return Outcome(value, rows_used, influence=combination(influences))


def _auc_needs(average: str, thresholds: int | None) -> Needs:
    return replace(auc_needs(thresholds), label="class", matrix="always")


_AVERAGE = Choice(
    "average",
    "macro",
    "Each class weighs 1 (macro) or its rows (weighted).",
    ("macro", "weighted"),
)

MULTICLASS_AUC = Definition(
    name="multiclass_auc",
    explanation="The mean of each class's AUC against the rest. Each row has a score for each "
    "class, and its label is the class's position among them.",
    parameters=(_AVERAGE, *AUC.parameters),
    has_rela_impr=True,
    needs=_auc_needs,
    scope="classes",
    compute=partial(_average, AUC),
)
MULTICLASS_GAUC = Definition(
    name="multiclass_gauc",
    explanation="The mean of each class's GAUC against the rest.",
    parameters=(_AVERAGE, *GAUC.parameters),
    has_rela_impr=True,
    needs=Needs(label="class", matrix="always", groups=True),
    scope="classes",
    compute=partial(_average, GAUC),
)
