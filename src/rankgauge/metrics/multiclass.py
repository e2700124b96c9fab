"""One-vs-rest AUC of a score matrix."""

from dataclasses import replace
from typing import Any

from rankgauge.columns.needs import Needs
from rankgauge.metrics.definition import OneVsRest
from rankgauge.metrics.pair import AUC, GAUC, auc_needs
from rankgauge.metrics.parameters import Choice


def _weighs_rows(average: str, **_: Any) -> bool:
    return average == "weighted"


def _auc_needs(average: str, thresholds: int | None) -> Needs:
    return replace(auc_needs(thresholds), label="class", matrix="always")


_AVERAGE = Choice(
    "average",
    "macro",
    "Each class weighs 1 (macro) or its rows (weighted).",
    ("macro", "weighted"),
)

MULTICLASS_AUC = OneVsRest(
    name="multiclass_auc",
    explanation="The mean of each class's AUC against the rest. Each row has a score for each "
    "class, and its label is the class's position among them.",
    parameters=(_AVERAGE, *AUC.parameters),
    has_rela_impr=True,
    needs=_auc_needs,
    binary=AUC,
    compute=_weighs_rows,
)
MULTICLASS_GAUC = OneVsRest(
    name="multiclass_gauc",
    explanation="The mean of each class's GAUC against the rest.",
    parameters=(_AVERAGE, *GAUC.parameters),
    has_rela_impr=True,
    needs=Needs(label="class", matrix="always", groups=True),
    binary=GAUC,
    compute=_weighs_rows,
)
