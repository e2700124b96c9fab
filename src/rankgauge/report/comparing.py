"""Put results in relation: objectives with each other, and models with the baseline."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from rankgauge._types import Slice
from rankgauge.metrics.definition import Metric
from rankgauge.metrics.pair import relative_improvement
from rankgauge.metrics.sums import Outcome
from rankgauge.report.records import Comparison, Result, Verdict
from rankgauge.report.tables import grouped
from rankgauge.stats.inference import Interval, PairedTest, holm, interval_of, paired_test
from rankgauge.stats.uncertainty import combination, settle


def combine(
    results: Sequence[Result],
    shares: Mapping[str | None, float],
    metrics: Sequence[Metric],
    slices: Sequence[Slice | None],
    name: str,
) -> list[Result]:
    """The objectives' mean by share, for metrics that all of those with a share have."""
    parts = {(r.objective, r.slice, r.metric, r.model): r for r in results if r.objective in shares}
    models = list(dict.fromkeys(result.model for result in results))
    units = {part.unit for part in parts.values()}
    unit = units.pop() if len(units) == 1 else None
    combined = []
    for slice_, metric in ((slice_, metric) for slice_ in slices for metric in metrics):
        found = [{o: parts.get((o, slice_, metric, model)) for o in shares} for model in models]
        if any(found[0].values()):
            outcomes = [_mean(of_model, shares, unit is not None) for of_model in found]
            settle(outcomes)
            combined += [
                Result(metric, model, name, slice_, outcome, unit)
                for model, outcome in zip(models, outcomes, strict=True)
            ]
    return combined


def _mean(
    parts: Mapping[str | None, Result | None], shares: Mapping[str | None, float], aligned: bool
) -> Outcome:
    total, terms = sum(shares.values()), []
    for objective, part in parts.items():
        if part is None or part.outcome.note:
            return Outcome(math.nan, 0, f"its part {objective} is undefined")
        terms.append((shares[objective] / total, part.outcome))
    return Outcome(
        sum(share * outcome.value for share, outcome in terms),
        max(outcome.rows_used for _, outcome in terms),
        influence=combination([(s, o.influence) for s, o in terms]) if aligned else None,
    )


def with_interval(result: Result, confidence: float) -> Result:
    outcome, definition = result.outcome, result.metric.definition
    if outcome.note:
        return result
    if outcome.spread:
        interval = interval_of(outcome.value, outcome.spread, confidence, result.metric)
    elif definition.has_interval:
        interval = Interval(note="no interval: the objectives' units differ; set cluster")
    else:
        interval = Interval(note="no interval: this metric has none")
    return replace(result, interval=interval)


def compare_models(results: Sequence[Result], confidence: float) -> list[Comparison]:
    """Tests models against the baseline. Slices are their own Holm family, to sway no verdict."""
    by_subject = grouped(results, lambda r: (r.objective, r.slice, r.metric.text))
    comparisons = [
        _compare(result, baseline, confidence)
        for baseline, *others in by_subject.values()
        for result in others
    ]
    for overall in (True, False):
        family = [item for item in comparisons if (item.result.slice is None) == overall]
        for item, p in zip(family, holm([item.test.p_value for item in family]), strict=True):
            item.p_adjusted, item.verdict = p, _verdict(item, p, confidence)
    return comparisons


def _compare(result: Result, baseline: Result, confidence: float) -> Comparison:
    value, base = result.outcome.value, baseline.outcome.value
    definition = result.metric.definition
    if result.outcome.paired:
        test = paired_test(value, base, result.outcome.paired, confidence, result.metric)
    else:
        test = PairedTest(Interval(note=result.interval.note))
    if test.identical:  # among units that are too few or all alike, that is no proof
        value = base
        test = replace(test, interval=result.interval) if result.interval.note else test
    gain, note = relative_improvement(value, base) if definition.has_rela_impr else (math.nan, None)
    return Comparison(result, baseline, value - base, gain, note, test)


def _verdict(item: Comparison, p_adjusted: float, confidence: float) -> Verdict | None:
    if math.isnan(p_adjusted):
        return None
    if item.test.identical:
        return "same"
    if p_adjusted > 1 - confidence:
        return "unclear"
    better = item.result.metric.definition.better
    higher_is_better = better == "higher"
    if better == "nearer to 1":  # which of the two is nearer turns on their midpoint
        own, base = item.result.interval, item.baseline.interval
        higher_is_better = own.high + base.high < 2
        if not (higher_is_better or own.low + base.low > 2):
            return "different"
    return "better" if (item.diff > 0) == higher_is_better else "worse"
