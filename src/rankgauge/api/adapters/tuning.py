"""Which metrics can steer training and tuning."""

from rankgauge.metrics.definition import Metric
from rankgauge.metrics.registry import parse_metric
from rankgauge.runtime.errors import InputError


def for_tuning(name: str) -> Metric:
    metric = parse_metric(name)
    if metric.definition.better == "nearer to 1":
        raise InputError(f"{name} is best at 1, but tuning needs a metric to raise or to lower.")
    needs = metric.needs
    if needs.columns or needs.label == "none" or needs.group_weights:
        raise InputError(f"{name} needs other columns than labels, scores, weights and groups.")
    return metric
