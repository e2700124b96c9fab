"""Metrics as scikit-learn scorers."""

from typing import Any

import numpy as np

from rankgauge._types import Array
from rankgauge.api.adapters.tuning import for_tuning
from rankgauge.api.arrays.call import value_of
from rankgauge.metrics.definition import Metric
from rankgauge.metrics.pointwise import ACCURACY
from rankgauge.runtime.errors import InputError

_PLAIN_ACCURACY = ACCURACY.bind({})


class _ScoreFunction:
    def __init__(self, metric: Metric) -> None:
        self._metric, self.__name__ = metric, metric.text

    def __call__(
        self,
        y_true: Any,
        y_score: Any,
        groups: Any = None,
        sample_weight: Any = None,
        *,
        weighted: bool = True,
        classes: Any = None,
    ) -> float:
        metric = self._metric
        if metric.needs.groups and groups is None:
            raise InputError(
                f"{metric.text} got no groups. Call sklearn.set_config(enable_metadata_routing="
                "True), and pass groups to fit, or in the params of cross_validate."
            )
        if classes is not None:
            y_true, y_score = _by_class(metric, y_true, y_score, classes)
        weights = sample_weight if weighted else None
        return value_of(
            metric.definition, y_true, y_score, weights, "error", groups, **metric.options
        )


def _by_class(metric: Metric, y_true: Any, y_score: Any, classes: Any) -> tuple[Any, Any]:
    """A classifier's labels and output, as the metric takes them."""
    labels = np.asarray(y_true)
    if labels.shape[1:] not in ((), (1,)):
        raise InputError(
            f"y has shape {labels.shape}, but the scorer takes one label for each row."
        )
    labels, classes = labels.ravel(), np.asarray(classes).tolist()
    if metric == _PLAIN_ACCURACY:  # a row is right if the predicted class is its label
        return np.ones(len(labels), bool), (labels == np.ravel(y_score)).astype(float)
    if classes == [0, 1]:  # such a model may also be judged against grades or watch times
        return y_true, y_score
    return _positions(labels, classes), y_score


def _positions(labels: Array, classes: list[Any]) -> Array:
    """Each label's place among the classes, so that the second of two is the positive one."""
    positions = np.full(len(labels), -1)
    for position, class_ in enumerate(classes):
        positions[labels == class_] = position
    if unseen := labels[positions < 0][:1].tolist():
        raise InputError(
            f"y holds {unseen[0]!r}, but the classifier has scores only for {classes}. Fit it on "
            "rows of every class, for example with stratified folds."
        )
    return positions


def scorer(metric: str, *, weighted: bool = True) -> Any:
    """A scikit-learn scorer that asks for `groups` as metadata, if the metric has groups.

    A `sample_weight` counts too, unless `weighted` is false. Labels are read by the classifier's
    `classes_`. Metrics for which lower is better are negated, as scikit-learn expects.
    """
    from sklearn import config_context

    from rankgauge.api.adapters.class_scorer import ClassScorer

    bound = for_tuning(metric)
    needs = bound.needs
    methods = ["predict_proba", "decision_function", "predict"]
    if bound == _PLAIN_ACCURACY:
        methods = ["predict"]
    elif needs.score == "order" and needs.matrix == "never":  # probabilities round to ties near 1
        methods = ["decision_function", "predict_proba", "predict"]
    elif bound.options.get("logits"):
        methods = ["decision_function"]
    sign = 1 if bound.definition.better == "higher" else -1
    made = ClassScorer(_ScoreFunction(bound), sign, {"weighted": weighted}, methods)
    with config_context(enable_metadata_routing=True):
        return made.set_score_request(groups=needs.groups, sample_weight=weighted)
