"""The diagnosis in sentences. Each rule gives none unless it applies."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from rankgauge.diagnosis.evidence import Evidence
from rankgauge.diagnosis.scores import Profile
from rankgauge.metrics.graded import XAUC
from rankgauge.metrics.pair import AUC, CHANCE_AUC
from rankgauge.metrics.sums import Outcome
from rankgauge.report.numbers import in_words, number, share
from rankgauge.report.records import Contents, Finding
from rankgauge.runtime.errors import counted
from rankgauge.stats.inference import paired_test

_EQUAL = 1e-12
_FROM_GROUP_MEANS = 0.75  # of an AUC's lead over chance
_NEGLIGIBLE_LEAD = 0.02
_UNUSED_ROWS = 0.1
_HEAVIEST_GROUPS, _THEIR_WEIGHT, _TIMES_THEIR_NUMBER = 0.01, 0.25, 5
_TIED_PAIRS = 0.05
_NEAR_CHANCE = 0.9
_CALIBRATION_BINS, _MISCALIBRATION, _NOISE_IN_STANDARD_ERRORS = 10, 0.1, 3


@dataclass(frozen=True)
class _Case:
    models: list[str]
    outcomes: dict[str, list[Outcome]]
    """The overall outcomes, by the metric's text and then by model."""
    evidence: Evidence
    confidence: float | None

    @property
    def lead(self) -> list[Outcome]:
        """Each model's outcome on the lead metric; empty unless it is asked for and defined."""
        asked = self.evidence.lead in self.evidence.metrics
        outcomes = self.outcomes[self.evidence.lead.text] if asked else []
        return [] if any(outcome.note for outcome in outcomes) else outcomes

    @property
    def pooled(self) -> tuple[str, list[Outcome]]:
        """The name and outcomes of the AUC over all rows, if it was asked for."""
        found = (m.text for m in self.evidence.metrics if m.definition in (AUC, XAUC))
        text = next(found, "")
        return text, self.outcomes.get(text, [])

    def preferred(self, diff: float, model: int) -> str:
        return f"{self.models[model if diff > 0 else 0]} by {number(abs(diff))}"


def find(contents: Contents, objective: str | None, evidence: Evidence) -> list[Finding]:
    outcomes: dict[str, list[Outcome]] = {}
    for result in contents.overall:
        if result.objective == objective:
            outcomes.setdefault(result.metric.text, []).append(result.outcome)
    case = _Case(contents.models, outcomes, evidence, contents.confidence)
    return [Finding(kind, objective, text) for kind, rule in _RULES.items() for text in rule(case)]


def _diff(outcomes: list[Outcome], model: int) -> float:
    return outcomes[model].value - outcomes[0].value


def _opposed(first: float, second: float) -> bool:
    return min(first, second) < -_EQUAL and max(first, second) > _EQUAL


def _disagreeing(case: _Case) -> list[int]:
    _, pooled = case.pooled
    models = range(1, len(case.models)) if pooled and case.lead else ()
    return [m for m in models if _opposed(_diff(pooled, m), _diff(case.lead, m))]


def _disagreement(case: _Case) -> Iterator[str]:
    (name, pooled), lead = case.pooled, case.evidence.lead.text
    for model in _disagreeing(case):
        yield (
            f"{name} and {lead} disagree: {name} prefers "
            f"{case.preferred(_diff(pooled, model), model)}, and {lead} prefers "
            f"{case.preferred(_diff(case.lead, model), model)}. Only {lead} compares rows of the "
            "same group."
        )


def _group_means(case: _Case) -> Iterator[str]:
    name, pooled = case.pooled
    disagreeing = _disagreeing(case)
    figures, notable = [], False
    for model, outcome in enumerate(pooled):
        lead = outcome.value - CHANCE_AUC
        explains = bool(disagreeing) and model in (0, *disagreeing)
        if not (explains or lead > _NEGLIGIBLE_LEAD):
            continue
        of_means = case.evidence.auc_of_group_means(model)
        if of_means - CHANCE_AUC >= (-math.inf if explains else _FROM_GROUP_MEANS * lead):
            figures.append(f"{of_means:.3f} of {case.models[model]}'s {outcome.value:.3f}")
            notable |= of_means - CHANCE_AUC > _NEGLIGIBLE_LEAD
    if notable:
        yield (
            f"Part of {name} comes from telling groups apart: each group's mean score alone "
            f"reaches {in_words(figures)}."
        )


def _unused_rows(case: _Case) -> Iterator[str]:
    if (
        case.lead
        and (unused := 1 - case.lead[0].rows_used / case.evidence.row_count) >= _UNUSED_ROWS
    ):
        left_out = sum((case.lead[0].groups_left_out or {}).values())
        yield (
            f"{case.evidence.lead.text} says nothing about {share(unused)} of the rows, in the "
            f"{counted(left_out, 'group')} that it could not use."
        )


def _concentration(case: _Case) -> Iterator[str]:
    if not case.lead or (groups := case.evidence.group_counts) is None:
        return
    count = int(groups.counts.sum())
    few = math.ceil(_HEAVIEST_GROUPS * count)
    held = groups.share_of_heaviest(few)
    if held >= max(_THEIR_WEIGHT, _TIMES_THEIR_NUMBER * few / count):
        yield (
            f"The heaviest {few:,} of {count:,} groups {'holds' if few == 1 else 'hold'} "
            f"{share(held)} of the weight in {case.evidence.lead.text}. Compare weighting=uniform."
        )


def _weighting(case: _Case) -> Iterator[str]:
    for model in range(1, len(case.models)) if case.lead else ():
        diffs = {name: v[model] - v[0] for name, v in case.evidence.by_weighting.items()}
        if case.evidence.lead.needs.group_weights:
            diffs["custom"] = _diff(case.lead, model)
        if not diffs:
            return
        (worst, low), *_, (best, high) = sorted(diffs.items(), key=lambda pair: pair[1])
        if _opposed(low, high):
            yield (
                f"The winner on {case.evidence.lead.text} changes with the weighting: {best} "
                f"prefers {case.preferred(high, model)}, and {worst} prefers "
                f"{case.preferred(low, model)}."
            )


def _group_size(case: _Case) -> Iterator[str]:
    """Reports small and large groups that prefer different models, each beyond noise."""
    testable = case.lead and len(case.models) > 1 and case.confidence is not None
    groups = case.evidence.group_counts if testable else None
    if groups is None or len(groups.sizes) == 1:
        return
    # The cut that leaves each side as near to half of the used rows as it can.
    rows = np.cumsum(groups.sizes * groups.counts)
    cut = int(groups.sizes[np.abs(rows[:-1] / rows[-1] - 0.5).argmin()])
    light, heavy = case.evidence.by_size([cut, int(groups.sizes[-1])])
    for model in range(1, len(case.models)):
        diffs = _diff(light, model), _diff(heavy, model)
        if _opposed(*diffs) and all(_is_clear(side, model, case) for side in (light, heavy)):
            yield (
                f"The winner on {case.evidence.lead.text} changes with group size: groups of up "
                f"to {cut:,} rows prefer {case.preferred(diffs[0], model)}, and larger ones "
                f"prefer {case.preferred(diffs[1], model)}."
            )


def _is_clear(outcomes: list[Outcome], model: int, case: _Case) -> bool:
    """Whether the model's difference is significant. Without a possible test, it counts as so."""
    own, spread = outcomes[model], outcomes[model].paired
    if spread is None or case.confidence is None:
        return True
    test = paired_test(own.value, outcomes[0].value, spread, case.confidence, case.evidence.lead)
    return not test.p_value > 1 - case.confidence


def _ties(case: _Case) -> Iterator[str]:
    if not any(not metric.needs.reads_values for metric in case.evidence.metrics):
        return
    tied = zip(case.models, case.evidence.tied_shares, strict=False)
    if figures := [f"{share(part)} for {model}" for model, part in tied if part >= _TIED_PAIRS]:
        within = " within a group" if case.evidence.grouped else ""
        yield (
            f"Many scores tie: of the pairs{within} whose labels differ, {in_words(figures)}. "
            "The scores may be rounded, or blind to the item."
        )


def _near_chance(case: _Case) -> Iterator[str]:
    for text, outcomes in case.outcomes.items():
        chance = (outcomes[0].beside or {}).get("chance", math.nan)
        best = max(outcome.value for outcome in outcomes)
        if chance >= _NEAR_CHANCE * best:
            place, advice = "near", "If lists are short, try a smaller K."
            if best < _NEAR_CHANCE * chance:
                place, advice = "below", "Check that higher scores mean better items."
            yield (
                f"{text} is {place} its chance level: a constant score gets {chance:.3f}, against "
                f"{'at best ' * (len(outcomes) > 1)}{best:.3f} here. {advice}"
            )


def _calibration(case: _Case) -> Iterator[str]:
    faults = [
        f"{case.models[model]} {fault}"
        for model, profile in enumerate(case.evidence.profiles)
        if _miscalibration(profile, 0)  # the noise takes another pass, so only where it matters
        and (fault := _miscalibration(profile, case.evidence.dispersion(model)))
    ]
    if faults:
        yield f"Read as probabilities, scores are miscalibrated: {'; '.join(faults)}."


def _miscalibration(profile: Profile, dispersion: float) -> str | None:
    if profile.predicted is None or not profile.positives.any():
        return None
    weights, positives, predicted = profile.in_bins(_CALIBRATION_BINS)
    noise = np.sqrt(dispersion * np.maximum(positives, predicted))
    gaps = np.abs(predicted - positives)
    beyond_noise = gaps.sum() - _NOISE_IN_STANDARD_ERRORS * noise.sum()
    total_gap = abs(predicted.sum() - positives.sum())
    total_noise = _NOISE_IN_STANDARD_ERRORS * math.hypot(*noise)
    if total_gap > max(_MISCALIBRATION * positives.sum(), total_noise):
        return f"predicts {predicted.sum() / positives.sum():.3g} times the positives seen"
    if beyond_noise < _MISCALIBRATION * positives.sum():
        return None
    worst = gaps.argmax()
    expected, seen = (100 * total[worst] / weights[worst] for total in (predicted, positives))
    return f"predicts {expected:.3g}% for rows of which {seen:.3g}% are positive"


_RULES = {
    "disagreement": _disagreement,
    "group_means": _group_means,
    "unused_rows": _unused_rows,
    "concentration": _concentration,
    "weighting": _weighting,
    "group_size": _group_size,
    "ties": _ties,
    "near_chance": _near_chance,
    "calibration": _calibration,
}
