"""Release gates on a report's overall figures: `[OBJECTIVE.]METRIC[.FIELD] OP NUMBER`."""

import math
import operator
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal

from rankgauge.columns.needs import PROPENSITY
from rankgauge.config.settings import listed
from rankgauge.evaluation.request import COMBINED, OTHER_DEFAULTS, Request, bind_metrics
from rankgauge.metrics.definition import Metric, PerGroup
from rankgauge.report.records import Contents, GateResult
from rankgauge.runtime.errors import InputError, prefixed, unknown_name

_ROUNDING = 1e-12  # 0.8 - 0.7 is not above 0.1
_OPERATORS = {
    ">=": operator.ge,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
    ">": operator.gt,
    "<": operator.lt,
}
_GATE = re.compile(
    rf"\s*(?P<subject>.+?)\s*(?P<operator>{'|'.join(_OPERATORS)})\s*"
    r"(?P<number>[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d{1,3})?)\s*(?P<percent>%?)\s*"
)
# Each difference, with the one that stands in its place when better and worse are swapped.
_MIRRORED = {
    "diff": "diff",
    "diff_low": "diff_high",
    "diff_high": "diff_low",
    "rela_impr": "rela_impr",
}
_METRIC_AND_FIELD = re.compile(r"(?P<metric>[\w@ ]+(?:\([^()]*\))?)\s*(?:\.\s*(?P<field>\w+))?")
# By field, what a report needs in order to have it.
_FIELDS = {
    field: needs.split()
    for fields, needs in {
        "value rows_used": "",
        "ci_low ci_high std_error units effective_units": "intervals",
        "groups_used": "groups",
        "chance": "top-K catalogue",
        "raw same_position": "debiased",
        "coverage": "funnel",
        "all_rows": "funnel ranks",
        "sampled_pairs": "sample",
        "diff": "models",
        "diff_low diff_high diff_std_error p_value p_adjusted detectable_diff": "models intervals",
        "rela_impr": "models AUC",
        "groups_won groups_tied groups_lost": "models groups",
    }.items()
    for field in fields.split()
}


@dataclass(frozen=True)
class Gate:
    text: str
    objective: str | None
    metric: Metric
    field: str
    operator: str
    limit: float


def parse_gates(request: Request, metrics: Mapping[str | None, Sequence[Metric]]) -> list[Gate]:
    """Parses and checks the gates. `metrics` are those of the report, by objective."""
    gates = []
    for text in listed(request.settings.gate):
        with prefixed(f"Gate {text!r}"):
            gates.append(_parse(text, request, metrics))
    for gate in gates:
        with prefixed(f"Gate {gate.text!r}"):
            _check_direction(gate, gates)
    return gates


def _parse(text: str, request: Request, metrics: Mapping[str | None, Sequence[Metric]]) -> Gate:
    gate = _GATE.fullmatch(text)
    subject = gate["subject"] if gate else ""
    names = [name for name in metrics if name is not None]
    objective = max((n for n in names if subject.startswith(f"{n}.")), key=len, default=None)
    if objective is not None:
        subject = subject[len(objective) + 1 :]
    named = _METRIC_AND_FIELD.fullmatch(subject)
    first, _, rest = subject.partition(".")
    if objective is None and (after := _METRIC_AND_FIELD.fullmatch(rest)):
        asked = {metric.definition.name for of_one in metrics.values() for metric in of_one}
        if re.split(r"\W", after["metric"])[0] in asked:
            raise unknown_name("objective", first, names)
    if not gate or not named:
        raise InputError(
            "Write it as [OBJECTIVE.]METRIC[.FIELD] OP NUMBER, as in 'gauc.diff_low > -0.002'. "
            "In a shell, put it in quotes."
        )
    (metric,) = bind_metrics([named["metric"].strip()], request.settings)
    reported = any(metric in of_one for of_one in metrics.values())
    may_stand_in = any(metric.text in instead.values() for instead in OTHER_DEFAULTS.values())
    if not reported and may_stand_in and any(task.metrics_are_default for task in request.tasks):
        raise InputError(f"{metric.text} is a default only for some logs. Name it in metrics.")
    objective = _objective_with(metric, objective, metrics)
    field = named["field"] or "value"
    _check_field(field, metric, objective, request)
    limit = float(Decimal(gate["number"]) / (100 if gate["percent"] else 1))
    if not math.isfinite(limit):
        raise InputError("Its number is too large.")
    return Gate(text.strip(), objective, metric, field, gate["operator"], limit)


def _objective_with(
    metric: Metric, given: str | None, metrics: Mapping[str | None, Sequence[Metric]]
) -> str | None:
    candidates = list(metrics) if given is None else [given]
    having = [name for name in candidates if metric in metrics[name]]
    if not having:
        texts = dict.fromkeys(other.text for name in candidates for other in metrics[name])
        raise InputError(
            f"{'The report' if given is None else given} has only {', '.join(texts)}. Add "
            f"{metric.text} to the metrics, or name one of those."
        )
    if len(having) > 1:
        raise InputError(
            f"{metric.text} is reported for {', '.join(map(str, having))}. Put one of them in "
            f"front, as in '{having[-1]}.{metric.text}'."
        )
    return having[0]


def _check_field(field: str, metric: Metric, objective: str | None, request: Request) -> None:
    definition, is_own = metric.definition, objective != COMBINED
    after = any(t.stage.name == objective and t.stage.after is not None for t in request.tasks)
    sampled = any(metric.options.get(name) for name in ("sample_ratio", "max_pairs"))
    conditions = {
        "models": (len(request.models) > 1, "a second model to compare"),
        "intervals": (
            request.settings.intervals and definition.has_interval,
            "intervals to be on" if definition.has_interval else "a metric that has an interval",
        ),
        "AUC": (definition.has_rela_impr, "a metric of the AUC family"),
        "groups": (is_own and isinstance(definition, PerGroup), "one objective's grouped metric"),
        "top-K": (is_own and metric.needs.depth > 0, "one objective's top-K metric"),
        "catalogue": (request.has_chance_levels, "a score in every row, and not 'unranked'"),
        "ranks": (metric.needs.ranks, "a metric that judges the order of the scores"),
        "debiased": (
            is_own and PROPENSITY in metric.needs.columns,
            "one objective's debiased_gauc",
        ),
        "funnel": (after, "an objective that comes after another"),
        "sample": (is_own and sampled, "one objective's sampled xauc"),
    }
    if field not in _FIELDS:
        known = [name for name, needs in _FIELDS.items() if all(conditions[n][0] for n in needs)]
        raise unknown_name("field", field, known)
    for is_met, what in (conditions[need] for need in _FIELDS[field]):
        if not is_met:
            raise InputError(f"{metric.text} will have no {field} here. That needs {what}.")


def _check_direction(gate: Gate, gates: Sequence[Gate]) -> None:
    """Refuses a gate on a difference that gets easier to pass as the model gets worse."""
    if gate.field not in _MIRRORED or gate.operator[0] not in "<>":
        return
    better, name = gate.metric.definition.better, gate.metric.text
    if better == {">": "higher", "<": "lower"}[gate.operator[0]]:
        return
    flipped = gate.operator.translate(str.maketrans("<>", "><"))
    subject = name if gate.objective is None else f"{gate.objective}.{name}"
    mirrored = f"{subject}.{_MIRRORED[gate.field]} {flipped} {0 - gate.limit:.15g}"
    if better != "nearer to 1":
        raise InputError(
            f"It gets easier to pass as the model gets worse, since {better} is better for {name}. "
            f"Write '{mirrored}'."
        )
    alike = (g for g in gates if (g.objective, g.metric) == (gate.objective, gate.metric))
    if not any(
        g.field in (*_MIRRORED, "value", "ci_low", "ci_high") and g.operator[0] == flipped[0]
        for g in alike
    ):
        raise InputError(
            f"{name} is best at 1, so a far worse model passes a bound on one side of its "
            f"difference. Bound the other side too, as in '{mirrored}', or gate the value, as in "
            f"'{subject}.ci_low > 0.9' with '{subject}.ci_high < 1.1'."
        )


def check_gates(gates: Sequence[Gate], contents: Contents) -> list[GateResult]:
    checked = []
    for gate in gates:
        by_model = {
            result.model: comparison if comparison and "models" in _FIELDS[gate.field] else result
            for result, comparison in contents.judged
            if (result.objective, result.slice, result.metric)
            == (gate.objective, None, gate.metric)
        }
        for model, item in by_model.items():
            record = item.to_dict()
            value = record.get(gate.field)
            if value is not None and math.isclose(value, gate.limit, rel_tol=_ROUNDING):
                value = gate.limit
            passed = value is not None and _OPERATORS[gate.operator](value, gate.limit)
            note = (record["note"] or "the data do not define it") if value is None else None
            checked.append(GateResult(gate.text, model, value, gate.limit, passed, note))
    return checked
