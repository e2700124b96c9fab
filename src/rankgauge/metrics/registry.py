"""Every metric by name, and the grammar of names: `name[@K][(parameter=value, ...)]`."""

import re
from collections.abc import Mapping

from rankgauge.metrics import debiased, graded, multiclass, pair, pointwise, thresholds, top_k
from rankgauge.metrics.definition import Definition, Metric
from rankgauge.runtime.errors import InputError, unknown_name

_DEFINITIONS = (
    *(pair.AUC, pair.GAUC, pair.UAUC, debiased.DEBIASED_GAUC),
    *(graded.XAUC, graded.GXAUC, graded.PNR, graded.GPNR),
    *(multiclass.MULTICLASS_AUC, multiclass.MULTICLASS_GAUC),
    *(top_k.RECALL, top_k.PRECISION, top_k.HIT_RATE, top_k.NDCG, top_k.MAP, top_k.MRR),
    *(pointwise.LOG_LOSS, pointwise.NE, pointwise.PCOC, thresholds.ECE, thresholds.PR_AUC),
    *(pointwise.MAE, pointwise.MSE, pointwise.ACCURACY, pointwise.UNIQUE_RATIO),
)
REGISTRY = {definition.name: definition for definition in _DEFINITIONS}

_NAME = re.compile(r"\s*(?P<name>\w+)\s*(?:@\s*(?P<k>\w+)\s*)?(?:\((?P<arguments>[^()]*)\)\s*)?")
_ARGUMENT = re.compile(r"""\s*(?P<name>\w+)\s*=\s*(['"]?)(?P<value>[^'"=\s]+)\2\s*""")


def definition_of(name: str) -> Definition:
    """The definition with this name. The array functions' names work too."""
    known = name.lower().removesuffix("_at_k").replace("normalized_entropy", "ne")
    if known not in REGISTRY:
        raise unknown_name("metric", name, REGISTRY)
    return REGISTRY[known]


def parse_metric(text: str, defaults: Mapping[str, object] | None = None) -> Metric:
    """The metric that `text` names. `defaults` replace those of the parameters that it has."""
    match = _NAME.fullmatch(text) if isinstance(text, str) else None
    if not match:
        raise _malformed(text)
    definition = definition_of(match["name"])
    given: dict[str, object] = {"k": match["k"]} if match["k"] else {}
    for piece in filter(str.strip, (match["arguments"] or "").split(",")):
        argument = _ARGUMENT.fullmatch(piece)
        if not argument:
            raise _malformed(text)
        if argument["name"] in given:
            raise InputError(f"{text!r} sets {argument['name']} twice. Keep one of the values.")
        given[argument["name"]] = argument["value"]
    declared = {
        p.name for p in definition.parameters if getattr(p, "unless", ()) not in [*given.items()]
    }
    inherited = {name: value for name, value in (defaults or {}).items() if name in declared}
    return definition.bind(inherited | given, text)


def _malformed(text: object) -> InputError:
    return InputError(
        f"Cannot read the metric {text!r}. Write one metric at a time, as a name with optional "
        "parameters: 'gauc' or 'gauc(weighting=clicks, min_positives=5)'."
    )
