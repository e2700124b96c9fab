"""The rules that hold for every metric, run over the registry."""

import math

import numpy as np
import pytest

import rankgauge as rg
from rankgauge.columns.needs import PROPENSITY
from rankgauge.metrics.parameters import Choice
from rankgauge.metrics.registry import REGISTRY, parse_metric
from tests.oracles import close

NAMES = {
    name: name + "@3" * any(p.name == "k" for p in entry.parameters)
    for name, entry in REGISTRY.items()
}
METRICS = [*NAMES.values()] + [
    f"{NAMES[name]}({parameter.name}={choice})"
    for name, definition in REGISTRY.items()
    for parameter in definition.parameters
    if isinstance(parameter, Choice)
    for choice in parameter.choices
    if choice != parameter.default
]
pytestmark = pytest.mark.usefixtures("parts")


def for_metrics(condition=lambda needs: True):
    return pytest.mark.parametrize(
        "metric", [m for m in METRICS if condition(parse_metric(m).needs)]
    )


@pytest.fixture
def log(log, metric):
    """With the labels and scores that the metric is meant for."""
    needs = parse_metric(metric).needs
    log = log | {"base": (log["base"] / 1.2).round(2), "seen": 0.7 + log["weight"] / 10}
    if needs.label in ("gain", "exponent", "number"):
        log["click"] = log["click"] * (1 + log["user"] * log["weight"] % 4)
    if needs.matrix == "always":
        log["click"] = log["click"] * (1 + log["weight"] % 2)
        log["base"] = np.stack([1 - log["base"], log["base"], log["new"]], axis=1)
    return log


def value(metric, log, **options):
    if "custom" in metric:
        options["group_weight"] = "value"
    if PROPENSITY in parse_metric(metric).needs.columns:
        options["propensity"] = "seen"
    report = rg.evaluate(log, label="click", score="base", group="user", metrics=metric, **options)
    return report.value(metric)


def rows(log, chosen):
    return {name: column[chosen] for name, column in log.items()}


@for_metrics()
def test_value_is_within_the_declared_range(metric, log):
    low, high = parse_metric(metric).definition.bounds
    assert low <= value(metric, log) <= high


@for_metrics(lambda needs: needs.label != "none" and needs.matrix != "always")
def test_a_model_that_nearly_knows_the_labels_is_better(metric, log):
    informed = log | {"base": np.where(np.arange(300) % 2, log["click"], log["base"])}
    badness = {"higher": lambda x: -x, "lower": lambda x: x, "nearer to 1": lambda x: abs(x - 1)}
    of = badness[parse_metric(metric).definition.better]
    assert of(value(metric, informed)) < of(value(metric, log))


@for_metrics()
def test_row_order_does_not_matter(metric, log):
    shuffled = np.random.default_rng(0).permutation(len(log["user"]))
    for order in (shuffled, np.argsort(log["user"]), np.argsort(log["new"])):
        assert value(metric, rows(log, order)) == close(value(metric, log))


@for_metrics(lambda needs: needs.groups)
def test_id_values_do_not_matter(metric, log):
    for ids in (2**62 - log["user"] * 2**33, [f"user {id_}" for id_ in log["user"]]):
        assert value(metric, log | {"user": ids}) == close(value(metric, log))


@for_metrics()
def test_thread_count_and_repetition_keep_every_bit(metric, log, monkeypatch):
    options = {"weight": "new"} if parse_metric(metric).needs.weights else {}
    first = value(metric, log, **options)
    assert value(metric, log, **options) == first
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert value(metric, log, **options) == first


@for_metrics(lambda needs: needs.score == "order")
def test_only_the_order_of_scores_matters(metric, log):
    ranks = 2**60 + np.unique(log["base"], return_inverse=True)[1]
    assert value(metric, log | {"base": ranks}) == close(value(metric, log))


@for_metrics()
def test_weight_zero_removes_a_row(metric, log):
    kept = log["weight"] > 0
    assert value(metric, log, weight="weight > 0") == close(value(metric, rows(log, kept)))


@for_metrics(lambda needs: needs.weights)
def test_integer_weights_repeat_rows(metric, log):
    repeated = rows(log, np.repeat(np.arange(len(log["weight"])), log["weight"]))
    assert value(metric, log, weight="weight") == close(value(metric, repeated))


@for_metrics(lambda needs: needs.weights)
def test_the_scale_of_weights_does_not_matter(metric, log):
    for scale in (1e-300, 1e200):
        scaled = log | {"weight": log["weight"] * scale}
        assert value(metric, scaled, weight="weight") == close(value(metric, log, weight="weight"))


@for_metrics(lambda needs: needs.weights)
def test_time_decay_multiplies_the_row_weights(metric, log):
    log = log | {"time": 1_700_000_000 + np.arange(300) * 3_600}
    decayed = log | {"weight": log["weight"] * 2 ** ((np.arange(300) - 299) / 48)}
    expected = close(value(metric, decayed, weight="weight"))
    assert value(metric, log, weight="weight", time="time", half_life="2d") == expected


@for_metrics(lambda needs: not needs.weights)
def test_weights_without_a_meaning_are_refused(metric, log):
    with pytest.raises(rg.InputError, match="must be 0 or 1 for"):
        value(metric, log, weight="weight")
    with pytest.raises(rg.InputError, match="time decay"):
        value(metric, log, time="user", half_life="1d")


@for_metrics()
def test_a_slice_or_a_filter_equals_its_rows_alone(metric, log):
    log = log | {"half": np.arange(300) % 2}
    expected = close(value(metric, rows(log, log["half"] == 1)))
    assert value(metric, log, where="half = 1") == expected
    options = {"propensity": "seen"} if "debiased" in metric else {}
    options |= {"group_weight": "value"} if "custom" in metric else {}
    columns = {"label": "click", "score": "base", "group": "user"}
    if parse_metric(metric).needs.depth:  # otherwise the other half keeps its places in the list
        columns["group"] = ["user", "half"]
    report = rg.evaluate(log, metrics=metric, by="half", **columns, **options)
    assert report.value(metric, slice={"half": 1}) == expected


@for_metrics()
def test_missing_values_are_refused_or_dropped(metric, log):
    gaps = np.arange(300) % 7 == 3
    for column in ("click", "base", "user"):
        holed = log | {column: np.where(gaps, np.nan, log[column].T).T}
        with pytest.raises(rg.InputError, match=f"'{column}' is NaN .* 43 rows, first at row 3"):
            value(metric, holed)
        assert value(metric, holed, missing="drop") == close(value(metric, rows(log, ~gaps)))


@for_metrics(lambda needs: needs.score == "order" and needs.weights and needs.matrix == "never")
def test_unranked_rows_tie_below_every_score(metric, log):
    gaps = log["weight"] == 0
    scores = np.where(log["weight"] == 1, -np.inf, log["base"])
    holed = log | {"base": np.where(gaps, np.nan, scores)}
    filled = log | {"base": np.where(gaps, -2, np.maximum(scores, -1))}
    assert value(metric, holed, missing="unranked") == close(value(metric, filled))


@for_metrics(lambda needs: needs.score != "order")
def test_arithmetic_on_scores_refuses_unranked_rows(metric, log):
    holed = log | {"base": np.where(log["weight"], log["base"], np.nan)}
    with pytest.raises(rg.InputError, match="needs a score in every row"):
        value(metric, holed, missing="unranked")


@for_metrics(lambda needs: needs.score == "order" and needs.label != "none")
def test_no_positives_is_nan_with_a_warning(metric, log):
    log = log | {"click": log["click"] * 0}
    if "=zero" in metric or "=strict" in metric:  # these define it as 0
        assert value(metric, log) == 0
    else:
        with pytest.warns(rg.UndefinedMetricWarning):
            assert math.isnan(value(metric, log))


@for_metrics()
@pytest.mark.usefixtures("ordering")
def test_input_is_left_unchanged(metric, log):
    log = rows(log, np.argsort(log["user"]))
    before = {name: column.copy() for name, column in log.items()}
    value(metric, log, weight="new" if parse_metric(metric).needs.weights else None)
    np.testing.assert_equal(log, before)


@pytest.mark.parametrize("metric", ["gauc"])
@pytest.mark.usefixtures("ordering")
def test_metrics_in_one_call_do_not_disturb_each_other(metric, log):
    names = [m for m in METRICS if "multiclass" not in m and "custom" not in m] + ["map@9"]
    columns = {"label": "click", "group": "user", "propensity": "seen"}
    report = rg.evaluate(log, score="base", metrics=names, **columns)
    assert [report.value(name) for name in names] == close([value(name, log) for name in names])
