import pickle
import re

import numpy as np
import pandas as pd
import pytest
from sklearn.calibration import calibration_curve
from sklearn.metrics import roc_auc_score, roc_curve

import rankgauge as rg
from rankgauge.diagnosis import inspected
from rankgauge.metrics.registry import parse_metric
from tests.metrics.test_laws import NAMES
from tests.stats.test_intervals import suited

pytestmark = pytest.mark.filterwarnings("ignore::rankgauge.UndefinedMetricWarning")


def make_log(sizes=(40,) * 200, base=1.0, new=1.5, seed=0):
    """Both models are calibrated and blind to the user. Their skills may differ by user."""
    random = np.random.default_rng(seed)
    user = random.permutation(np.repeat(np.arange(len(sizes)), sizes))
    log = pd.DataFrame({"user": user, "click": (random.random(len(user)) < 0.5).astype(int)})
    for model, skills in {"base": base, "new": new}.items():
        skill = np.broadcast_to(skills, len(sizes))[user]
        signal = skill * (log["click"] - 0.5) + random.standard_normal(len(user))
        log[model] = 1 / (1 + np.exp(-skill * signal))
    return log


def evaluate(log, **options):
    return rg.evaluate(
        log, **{"label": "click", "score": ["base", "new"], "group": "user"} | options
    )


def findings(log, **options):
    return {f["kind"]: f["text"] for f in evaluate(log, **options).to_dict()["diagnosis"]}


def charts(log, **options):
    return {chart.title: chart for chart in evaluate(log, **options)._diagnosis.charts()}


@pytest.mark.parametrize("seed", range(3))
def test_a_healthy_log_gets_no_diagnosis(seed):
    assert findings(make_log(seed=seed), metrics=["auc", "gauc", "ndcg@5"]) == {}


@pytest.mark.parametrize("weight", [None, "weight"])
@pytest.mark.parametrize("metrics", [["auc", "gauc"], ["auc"]])
def test_auc_that_tells_users_apart(weight, metrics):
    log = pd.DataFrame(rg.simulate(100_000, 2_000).columns).set_axis(
        ["user", "click", "base", "new"], axis=1
    )
    log["weight"] = 1 + 9 * log["click"] * (log["user"] % 3) if weight else 1
    found = findings(log, weight=weight, metrics=metrics)
    sums = log.assign(base=log["base"] * log["weight"]).groupby("user").transform("sum")
    auc = roc_auc_score(log["click"], sums["base"] / sums["weight"], sample_weight=log["weight"])
    assert f"{auc:.3f} of base's" in found["group_means"]
    if len(metrics) > 1:
        assert re.search("auc prefers base by .* gauc prefers new by", found["disagreement"])


def test_a_model_of_users_alone_gets_all_of_its_auc_from_them():
    log = make_log(np.arange(5, 60))
    rate = log.groupby("user")["click"].transform("mean")
    found = findings(log.assign(base=np.where(rate > 0.5, 0.7, 0.1)))
    assert re.search(r"(\d\.\d+) of base's \1", found["group_means"])
    assert "100.0% for base." in found["ties"]


def test_unused_rows():
    log = make_log()
    found = findings(log.assign(click=log["click"] * (log["user"] >= 60)))
    assert "30.0% of the rows, in the 60 groups" in found["unused_rows"]


def test_concentrated_weight():
    found = findings(make_log([3_000, 1_000] + [40] * 150))
    assert "The heaviest 2 of 152 groups hold 40.0%" in found["concentration"]
    assert "concentration" not in findings(make_log([3_000] + [40] * 150), metrics="uauc")


def test_a_winner_that_depends_on_weighting_and_size():
    heavy = np.arange(330) < 30
    log = make_log(np.where(heavy, 400, 20), new=np.where(heavy, 1.8, 0.4))
    found = findings(log)
    assert re.search("pairs prefers new by .* uniform prefers base by", found["weighting"])
    large = evaluate(log[log["user"] < 30]).to_polars()["diff"][-1]
    assert "groups of up to 20 rows prefer base by" in found["group_size"]
    assert f"larger ones prefer new by {large:.5f}" in found["group_size"]


@pytest.mark.parametrize("intervals", [True, False])
def test_noise_between_sizes_is_not_reported(intervals):
    logs = (make_log([20, 60] * 100, new=1.0, seed=seed) for seed in range(12))
    assert not any("group_size" in findings(log, intervals=intervals) for log in logs)


@pytest.mark.usefixtures("ordering")
@pytest.mark.parametrize("group", ["user", None])
def test_ties(group):
    log = make_log([300] * 4)
    log["base"] = log["base"].round(1)
    shares = [
        np.equal.outer(*(rows["base"][rows["click"] == c].to_numpy() for c in (0, 1))).mean()
        for _, rows in log.groupby(group or np.zeros(len(log)))
    ]
    assert f"differ, {np.mean(shares):.1%} for base." in findings(log, group=group)["ties"]


def test_top_k_near_chance():
    found = findings(make_log([11] * 300), metrics=["recall@10", "recall@2"])
    assert found["near_chance"].startswith("recall@10 is near its chance level")
    assert "a constant score gets 0.909" in found["near_chance"]


def test_miscalibration():
    log = make_log()
    logits = np.log(log["new"] / (1 - log["new"]))
    halved = findings(log.assign(new=log["new"] / 2))["calibration"]
    assert f"new predicts {log['new'].sum() / 2 / log['click'].sum():.3g} times" in halved
    assert "base" not in halved
    assert "% for rows of which" in findings(log.assign(new=0.4 + log["new"] / 5))["calibration"]
    assert "calibration" not in findings(log.assign(new=logits + 2))  # nothing says they are logits
    assert "calibration" in findings(log.assign(new=logits + 2), score="new", logits=True)
    assert "calibration" not in findings(log.assign(new=logits), score="new", logits=True)
    oversampled = log.assign(new=1 / (1 + np.exp(-logits) / 10))
    assert "calibration" not in findings(oversampled, score="new", negative_sampling_rate=0.1)


@pytest.mark.parametrize("noise", ["weights", "decay", "users", "clusters"])
def test_noise_is_not_called_miscalibration(noise):
    options = {
        "weights": {"weight": "w", "group": None},
        "decay": {"time": "t", "half_life": "7d"},
        "clusters": {"group": ["user", "query"]},
    }.get(noise, {})
    alarms = 0
    for random in map(np.random.default_rng, range(20)):
        user, chance = np.arange(4_000) % 40, 0.3 * random.random(4_000)
        keenness = random.uniform(0, 2, 40)[user] if noise in ("users", "clusters") else 1
        log = {
            "user": user,
            "query": np.arange(4_000) // 80,
            "click": random.random(4_000) < chance * keenness,
            "new": chance,
            "w": random.lognormal(0, 1.5, 4_000),
            "t": 1.7e9 + 180 * 86_400 * random.random(4_000),
        }
        alarms += "calibration" in findings(log, score="new", **options)
    assert alarms <= 1


def test_group_means_that_tell_nothing_are_not_blamed():
    random, user = np.random.default_rng(0), np.arange(2_000) // 10
    click = np.arange(2_000) % 10 == 0
    base, new = (skill * click + random.normal(size=2_000) for skill in (1, 1.5))
    log = {
        "user": user,
        "click": click,
        "base": base,
        "new": new + 5 * random.normal(size=200)[user],
    }
    assert list(findings(log)) == ["disagreement"]


def test_inverted_scores_are_below_chance():
    found = findings(make_log(), score="-new", metrics="recall@5")
    assert found["near_chance"].startswith("recall@5 is below its chance level")


def test_real_data(kuairand):
    scores = ["click_user_model", "click_video_model"]
    found = findings(kuairand[0], label="is_click", score=scores, group="user_id")
    assert list(found) == ["disagreement", "group_means", "unused_rows"]


@pytest.mark.usefixtures("parts")
@pytest.mark.parametrize("options", [{}, {"group": None}, {"weight": "1 + user % 3"}])
def test_curves_agree_with_scikit_learn(options):
    log = make_log([20] * 100)
    drawn, weights = charts(log, **options), 1 + log["user"] % 3 * ("weight" in options)
    exact = roc_curve(log["click"], log["new"], sample_weight=weights, drop_intermediate=False)
    roc = drawn["ROC curve"].series[1]
    assert set(map(tuple, np.round([roc.x, roc.y], 9).T)) <= set(
        map(tuple, np.round(exact[:2], 9).T)
    )
    assert (roc.x[0], roc.y[0], roc.x[-1], roc.y[-1]) == pytest.approx((0, 0, 1, 1))
    repeated = log.loc[log.index.repeat(weights)]
    seen, predicted = calibration_curve(
        repeated["click"], repeated["new"], n_bins=20, strategy="quantile"
    )
    calibration = drawn["Calibration curve"].series[1]
    np.testing.assert_allclose([calibration.x, calibration.y], [predicted, seen], atol=0.02)


@pytest.mark.usefixtures("parts")
def test_charts_of_groups_and_positions():
    log = make_log([4] * 60 + [30] * 20)
    log["position"] = log.groupby("user").cumcount() % 12
    drawn = charts(log.astype({"position": str}), position="position", metrics="ndcg@3")
    aucs = evaluate(log).per_group()["gauc[new]"].drop_nulls()
    distribution = drawn["Distribution of per-group AUC"].series[1]
    assert (sum(distribution.y), distribution.y[0]) == pytest.approx((1, (aucs < 0.025).mean()))
    by_size, large = drawn["GAUC by group size"].series[1], evaluate(log[log["user"] >= 60])
    assert by_size.x == ["4", "30"]
    expected = large.to_polars().select("value", "ci_low", "ci_high").row(-1)
    assert (by_size.y[1], by_size.low[1], by_size.high[1]) == pytest.approx(expected)
    rates = log.groupby("position")["click"].mean()
    by_position = drawn["Click rate by position"].series[0]
    assert (by_position.x, by_position.y) == (list(rates.index), pytest.approx(list(rates)))


def test_nothing_is_diagnosed_until_it_is_shown(monkeypatch):
    def refuse(*_):
        raise AssertionError("computed")

    monkeypatch.setattr(inspected.InMemory, "_parts", property(refuse))
    report = evaluate(make_log(), gate="gauc > 0")
    assert report.value("gauc", "new") > 0.5
    assert (report.passed, report.to_csv().count("\n"), len(report.per_group())) == (True, 5, 200)
    assert findings(make_log(), diagnosis=False) == {}
    with pytest.raises(AssertionError, match="computed"):
        str(report)


@pytest.mark.parametrize("options", [{}, {"metrics": "auc"}, {"group": None}, {"weight": "w"}])
def test_later_changes_to_the_log_do_not_reach_the_diagnosis(options):
    frame = make_log().assign(w=1.5, at=3).round(1)
    log = {name: frame[name].to_numpy().copy() for name in frame}
    expected, report = (evaluate(log, position="at", **options) for _ in range(2))
    expected = expected._diagnosis.findings(), expected._diagnosis.charts()
    for column in log.values():
        column[:] = 0
    assert repr((report._diagnosis.findings(), report._diagnosis.charts())) == repr(expected)


def test_a_pickled_report_holds_no_rows():
    sizes = [len(pickle.dumps(evaluate(make_log([rows] * 50)))) for rows in (400, 4_000)]
    assert sizes[1] < 1.2 * sizes[0]


ODD_LOGS = {
    "plain": {},
    "one class": {"label": "0 * click"},
    "one row": {"where": "row = 0"},
    "one group": {"where": "user = 0"},
    "infinite": {"score": ["base", "(new - 0.55) * 1e308 * 1e308"]},
    "equal": {"score": ["0 * base", "0 * new"]},
    "unranked": {"score": ["base", "NULLIF(base, 0.5)"], "missing": "unranked"},
    "decayed": {"time": "1700000000 + row * 86400", "half_life": "1h"},
}


@pytest.mark.parametrize("metric", NAMES.values())
@pytest.mark.parametrize("odd", ODD_LOGS)
def test_every_rendering_survives_odd_logs(metric, odd):
    frame = make_log([12] * 10).round(1).assign(query=0, buy=0, weight=1, row=np.arange(120))
    log, options = suited(frame.assign(buy=frame["click"] * (frame["row"] % 2)), metric)
    try:
        report = evaluate(log, by="row % 2", position="row % 3", **options | ODD_LOGS[odd])
    except rg.InputError:
        needs = parse_metric(metric).needs
        assert needs.score != "order" or needs.matrix != "never" or not needs.weights
        return
    assert metric in report._repr_html_()
    assert not re.search(r"\b(nan|inf)\b", f"{report} {report.to_markdown()}")
    assert all(chart.series for chart in report._diagnosis.charts())
