"""Intervals and paired tests against their definitions, and against known truth."""

import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import rankgauge as rg
from benchmarks import coverage
from rankgauge.columns.needs import PROPENSITY
from rankgauge.metrics.registry import REGISTRY, parse_metric
from rankgauge.stats.inference import holm
from tests.metrics.test_laws import METRICS

pytestmark = pytest.mark.filterwarnings("ignore:.*RelaImpr")
FIGURES = ["ci_low", "ci_high", "diff_low", "diff_high", "p_value"]


@pytest.fixture
def frame():
    random, rows = np.random.default_rng(3), 900
    user = (40 * random.random(rows) ** 1.5).astype(int)
    click = (random.random(rows) < 0.25 + user % 2 / 4).astype(int)
    return pd.DataFrame(
        {
            "user": user,
            "query": random.integers(2, size=rows),
            "team": user // 2,
            "click": click,
            "buy": click * (random.random(rows) < 0.5) * (user % 7 > 0),
            "base": ((random.random(rows) + 0.3 * click) / 1.4 + 0.05).round(1).clip(0.1, 0.9),
            "new": (random.random(rows) + 0.4 * click) / 1.5 + 0.01,
            "weight": random.integers(1, 4, size=rows),
        }
    )


def last(source, **options):
    """The last overall result, with its comparison."""
    options = {"label": "click", "score": ["base", "new"], "group": "user"} | options
    report = rg.evaluate(source, **options).to_dict()
    result, comparison = (
        [record for record in report[key] if record["slice"] is None][-1]
        for key in ("results", "comparisons")
    )
    return result | comparison | {"result_note": result["note"]}


def wins(rows, model):
    """A matrix of the positives by the negatives."""
    scores, positive = rows[model].to_numpy(), rows["click"].to_numpy() == 1
    return (np.sign(scores[positive, None] - scores[~positive]) + 1) / 2


def of_ratio(terms):
    """From a and b by unit: the value, u by unit, and the degrees of freedom."""
    a, b = terms["a"], terms["b"]
    value, h = a.sum() / b.sum(), b.abs() / b.abs().sum()
    return value, (a - value * b) / b.sum() / np.sqrt(1 - h), 1 / (h**2).sum() - 1


def of_gauc(frame, model, group, cluster):
    terms = [
        {"unit": rows[cluster].iloc[0], "a": len(rows) * wins(rows, model).mean(), "b": len(rows)}
        for _, rows in frame.groupby(group)
        if rows["click"].nunique() == 2
    ]
    return of_ratio(pd.DataFrame(terms).groupby("unit").sum())


def of_auc(frame, model, units, weights):
    positive, won = frame["click"].to_numpy() == 1, wins(frame, model)
    shares = weights / np.where(positive, weights[positive].sum(), weights[~positive].sum())
    placements = np.empty(len(frame))
    placements[positive], placements[~positive] = won @ shares[~positive], shares[positive] @ won
    value = shares[positive] @ placements[positive]
    by_unit = (
        pd.DataFrame({"e": shares * (placements - value), "h": shares / 2}).groupby(units).sum()
    )
    return value, by_unit["e"] / np.sqrt(1 - by_unit["h"]), 1 / (by_unit["h"] ** 2).sum() - 1


def expected(base, new, confidence=0.95):
    error, diff = np.sqrt((new[1] ** 2).sum()), new[0] - base[0]
    diff_error, freedom = np.sqrt(((new[1] - base[1]) ** 2).sum()), min(base[2], new[2])
    figures = [
        *stats.t.interval(confidence, new[2], new[0], error),
        *stats.t.interval(confidence, freedom, diff, diff_error),
        2 * stats.t.sf(abs(diff) / diff_error, freedom),
    ]
    return pytest.approx(figures, abs=1e-12)


def figures(record):
    return [record[name] for name in FIGURES]


@pytest.mark.usefixtures("parts", "ordering")
@pytest.mark.parametrize(
    ("group", "cluster", "unit"),
    [(["user"], None, "user"), (["user", "query"], None, "user"), (["user"], "team", "team")],
)
@pytest.mark.parametrize("contiguous", [False, True])
def test_gauc_follows_the_definition(frame, group, cluster, unit, contiguous):
    frame = frame.sort_values(group) if contiguous else frame
    found = last(frame, group=group, cluster=cluster, confidence=0.9)
    base, new = (of_gauc(frame, model, group, unit) for model in ("base", "new"))
    assert figures(found) == expected(base, new, 0.9)
    assert (found["unit"], found["units"]) == (unit, len(new[1]))
    assert found["effective_units"] == pytest.approx(new[2] + 1)


@pytest.mark.usefixtures("parts")
@pytest.mark.parametrize("group", ["user", None])
@pytest.mark.parametrize("weight", ["weight", None])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_auc_follows_the_definition(frame, group, weight, dtype):
    frame = frame.astype({"base": dtype, "new": dtype})
    units = frame[group].to_numpy() if group else np.arange(len(frame))
    weights = frame[weight].to_numpy() if weight else np.ones(len(frame))
    found = last(frame, metrics="auc", group=group, weight=weight)
    assert figures(found) == expected(*(of_auc(frame, m, units, weights) for m in ("base", "new")))
    assert found["unit"] == (group or "row")


def test_auc_of_independent_rows_has_delongs_variance(frame):
    def variance(won):
        return won.mean(1).var(ddof=1) / len(won) + won.mean(0).var(ddof=1) / len(won.T)

    found = last(frame, metrics="auc", group=None)
    base, new = wins(frame, "base"), wins(frame, "new")
    # DeLong's factor P / (P - 1) is ours squared, so the two differ by about 1 / (2 P).
    assert found["std_error"] ** 2 == pytest.approx(variance(new), rel=2e-3)
    assert found["diff_std_error"] ** 2 == pytest.approx(variance(new - base), rel=2e-3)


def _log_loss(y, p):
    return -np.log(np.where(y, p, 1 - p))


ROW_TERMS = {
    "log_loss": lambda y, s, w: (_log_loss(y, s), 1),
    "ne": lambda y, s, w: (_log_loss(y, s), _log_loss(y, np.average(y, weights=w))),
    "pcoc": lambda y, s, w: (s, y),
    "mae": lambda y, s, w: (abs(s - y), 1),
    "mse": lambda y, s, w: ((s - y) ** 2, 1),
    "accuracy": lambda y, s, w: ((s > 0.5) == y, 1),
}


@pytest.mark.parametrize("metric", ROW_TERMS)
@pytest.mark.parametrize("cluster", ["user", None])
@pytest.mark.parametrize("weight", ["weight", None])
def test_pointwise_metrics_follow_the_definition(frame, metric, cluster, weight):
    def of(model):
        w = frame[weight] if weight else 1 + 0 * frame["click"]
        a, b = ROW_TERMS[metric](frame["click"], frame[model], w)
        units = frame[cluster] if cluster else frame.index
        return of_ratio(pd.DataFrame({"a": w * a, "b": w * b}).groupby(units).sum())

    found = last(frame, metrics=metric, group=None, cluster=cluster, weight=weight)
    assert figures(found) == expected(of("base"), of("new"))


def test_equal_units_give_the_paired_t_test(frame):
    report = rg.evaluate(frame, label="click", score=["base", "new"], group="user", metrics="uauc")
    groups, found = report.per_group().drop_nulls("uauc[new]"), report.to_dict()["comparisons"][0]
    test = stats.ttest_rel(groups["uauc[new]"], groups["uauc[base]"])
    assert found["p_value"] == pytest.approx(test.pvalue)
    assert (found["diff_low"], found["diff_high"]) == pytest.approx(test.confidence_interval())
    lead = (groups["uauc[new]"] - groups["uauc[base]"]).to_numpy()
    counts = [found[f"groups_{how}"] for how in ("won", "tied", "lost")]
    assert counts == [(lead > 0).sum(), (lead == 0).sum(), (lead < 0).sum()]
    shift = found["detectable_diff"] / found["diff_std_error"]
    power = stats.nct.sf(stats.t.ppf(0.975, test.df), test.df, shift)
    assert power == pytest.approx(0.8, abs=0.005)


@pytest.mark.usefixtures("parts")
@pytest.mark.parametrize("as_ids", [lambda ids: ids, lambda ids: "u" + ids.astype(str)])
def test_objectives_combine_unit_by_unit(frame, as_ids):
    frame["user"] = as_ids(frame["user"])
    objectives = {
        "click": {"label": "click", "share": 3},
        "buy": {"label": "buy", "after": "click", "share": 1, "group": ["user", "query"]},
    }
    found = last(frame, label=None, objectives=objectives, metrics="gauc", by="query")

    def combined(model):
        clicks = frame[frame["click"] == 1]
        first = of_gauc(frame, model, "user", "user")
        second = of_gauc(clicks.assign(click=clicks["buy"]), model, ["user", "query"], "user")
        assert len(second[1]) < len(first[1])
        u = (0.75 * first[1]).add(0.25 * second[1], fill_value=0)
        return 0.75 * first[0] + 0.25 * second[0], u, min(first[2], second[2])

    assert found["objective"] == "combined"
    assert figures(found) == expected(combined("base"), combined("new"))


def test_objectives_without_groups_combine_row_by_row(frame):
    objectives = {name: {"label": "click", "share": 1} for name in "ab"}
    options = {"metrics": "auc", "group": None}
    twice = last(frame, label=None, objectives=objectives, **options)
    assert figures(twice) == pytest.approx(figures(last(frame, **options)))


def test_objectives_with_different_units_need_a_cluster(frame):
    objectives = {
        "a": {"label": "click", "share": 1},
        "b": {"label": "buy", "share": 1, "group": "team"},
    }
    found = last(frame, label=None, objectives=objectives)
    assert (found["ci_low"], found["p_value"]) == (None, None)
    assert "set cluster" in found["note"]
    assert last(frame, label=None, objectives=objectives, cluster="team")["p_value"] > 0


def suited(frame, metric):
    log, needs = {name: frame[name].to_numpy() for name in frame}, parse_metric(metric).needs
    if needs.matrix == "always":
        log["click"] = log["click"] + log["buy"]
        for model in ("base", "new"):
            log[model] = np.stack([1 - log[model], log[model] % 0.3, log[model]], axis=1)
    options = {"metrics": metric, "group": ["user", "query"]}
    options |= {"propensity": "0.7 + weight / 10"} if PROPENSITY in needs.columns else {}
    return log, options | ({"group_weight": "team + 1"} if "custom" in metric else {})


WITH_INTERVAL = [m for m in METRICS if parse_metric(m).definition.has_interval]


@pytest.mark.usefixtures("parts")
@pytest.mark.parametrize("metric", WITH_INTERVAL)
def test_the_standard_error_is_near_the_jackknifes(frame, metric, request):
    log, options = suited(frame, metric)
    found = last(log, **options)
    shuffled = np.random.default_rng(0).permutation(len(frame))
    other = {name: column[shuffled] for name, column in log.items()}
    other["user"] = 2**62 - other["user"] * 2**33
    assert figures(last(other, **options)) == pytest.approx(figures(found), abs=1e-12)
    assert last(log, intervals=False, **options)["value"] == found["value"]
    if "many parts" in request.node.name:
        return
    # Each slice is the log without one user.
    users = np.unique(log["user"])
    left_out, rows = np.nonzero(users[:, None] != log["user"])
    stacked = {name: column[rows] for name, column in log.items()} | {"without": left_out}
    options["group"] = ["user", "query", "without"]
    report = rg.evaluate(stacked, label="click", score="new", by="without", **options)
    error = math.sqrt((len(users) - 1) * report.to_polars()["value"][1:].var(ddof=0))
    assert found["std_error"] == pytest.approx(error, rel=0.1)


def test_which_metrics_have_no_interval(frame):
    without = {name for name, definition in REGISTRY.items() if not definition.has_interval}
    assert without == {"xauc", "pnr", "ece", "pr_auc", "unique_ratio"}
    found = last(frame, metrics="pr_auc")
    assert figures(found) == [None] * 5
    assert found["note"] == found["result_note"] == "no interval: this metric has none"


@pytest.mark.parametrize("metric", ["gauc", "auc", "mse"])
def test_a_slice_has_the_interval_of_its_rows_alone(frame, metric):
    options = {"label": "click", "score": ["base", "new"], "group": "user", "metrics": metric}
    sliced = rg.evaluate(frame, by="query", **options).to_polars().row(-1, named=True)
    alone = last(frame[frame["query"] == 1], **options)
    assert figures(sliced) == pytest.approx(figures(alone), abs=1e-12)


@pytest.mark.usefixtures("parts")
@pytest.mark.parametrize("metric", ["gauc", "gauc(weighting=pairs)", "gpnr", "auc", "ne"])
def test_weights_of_any_scale_equal_repeated_rows(frame, metric):
    repeated = figures(last(frame.loc[frame.index.repeat(frame["weight"])], metrics=metric))
    for scale in (1, 1e-300, 1e200):
        found = last(frame.assign(weight=frame["weight"] * scale), metrics=metric, weight="weight")
        assert figures(found) == pytest.approx(repeated, abs=1e-12)


def pairs_log(base, new, sizes=None):
    """Each user's AUC is 1 or 0, as given."""
    sizes = np.array(sizes or [1] * len(base))
    log = {"user": np.arange(len(base)), "base": np.array(base), "new": np.array(new)}
    log = {name: column.repeat(2 * sizes) for name, column in log.items()}
    click = np.arange(2 * sizes.sum()) % 2
    return log | {"click": click} | {m: (click == log[m]).astype(float) for m in ("base", "new")}


def test_too_few_units_give_a_note():
    five = last(pairs_log([1, 1, 1, 0, 0], [1, 1, 1, 1, 0]), metrics="gauc")
    assert (five["ci_high"], five["result_note"]) == (1, None)  # clipped to the range
    four = last(pairs_log([1, 1, 1, 0], [1, 0, 1, 0]), metrics="gauc")
    assert (figures(four), four["verdict"]) == ([None] * 5, None)
    assert "rests on 4 units" in four["note"]
    uneven = last(pairs_log([1, 0] * 5, [1, 1, 0, 0, 1] * 2, [90] + [1] * 9), metrics="gauc")
    assert "10 units, as uneven as 1.2 equal ones" in uneven["note"]
    for metric in ("gauc", "auc", "mae"):
        assert "rests on 1 unit" in last(pairs_log([1], [0]), metrics=metric)["note"]


def test_a_rate_near_its_bound_gets_wilsons_interval():
    hits = [1] * 96 + [0] * 4
    found = last(pairs_log(hits[::-1], hits), metrics="hit_rate@1")
    # The standard error is that of 99 trials, and the quantile is Student's.
    quantile = stats.t.ppf(0.975, 99)
    for end in (found["ci_low"], found["ci_high"]):
        assert abs(0.96 - end) / math.sqrt(end * (1 - end) / 99) == pytest.approx(quantile)
    assert found["ci_low"] < 0.96 < found["ci_high"] < 1


def test_uneven_pair_weights_leave_fewer_degrees_of_freedom():
    sizes = np.array([5] + [2] * 4 + [1] * 60)
    log = pairs_log([0, 1] * 32 + [0], [1, 0] * 32 + [1], sizes.tolist())
    found, h = last(log, metrics="gauc(weighting=pairs)"), sizes**2 / (sizes**2).sum()
    freedom = (h**1.5).sum() ** 2 / (h**3).sum()
    assert freedom < found["effective_units"] / 2
    margin = stats.t.ppf(0.975, freedom) * found["std_error"]
    assert found["ci_low"] == pytest.approx(found["value"] - margin)


def test_no_variance_gives_a_note():
    found = last(pairs_log([0] * 9, [1] * 9, [1, 2, 3] * 3), metrics="gauc", weight="user / 7 + 3")
    assert (found["diff"], figures(found)) == (1, [None] * 5)
    assert "do not vary" in found["note"]


@pytest.mark.parametrize("metric", ["gauc", "auc", "ndcg@3"])
def test_models_that_rank_alike_are_the_same(frame, metric):
    weight = None if "@" in metric else "new"
    found = last(frame, score=["base", "base * 3 + 1"], metrics=metric, weight=weight)
    assert [found[key] for key in ("diff", "diff_low", "diff_high", "p_value")] == [0, 0, 0, 1]
    assert (found["verdict"], found["significant"]) == ("same", False)


def test_a_metric_at_its_ceiling_does_not_prove_models_the_same(frame):
    found = last(frame, metrics="recall@900")
    assert (found["diff"], found["p_value"], found["diff_low"]) == (0, 1, None)


def test_holm_matches_a_worked_example():
    adjusted = holm([0.04, math.nan, 0.01, 0.03, 0.005, 0.9])
    assert adjusted == pytest.approx([0.09, math.nan, 0.04, 0.09, 0.025, 0.9], nan_ok=True)


def test_slices_are_a_family_of_their_own(frame):
    options = {"label": "click", "score": ["base", "new"], "group": "user"}
    plain = rg.evaluate(frame, **options).to_dict()["comparisons"]
    sliced = rg.evaluate(frame, by=["query", "user % 3"], **options).to_dict()["comparisons"]
    assert sliced[:2] == plain
    for family in (plain, sliced[2:]):
        least = min(family, key=lambda record: record["p_value"])
        assert least["p_adjusted"] == pytest.approx(len(family) * least["p_value"])
        assert all(r["significant"] == (r["p_adjusted"] <= 0.05) for r in family)
    assert any(r["p_value"] < 0.05 < r["p_adjusted"] for r in sliced)


@pytest.mark.parametrize(
    ("metric", "base", "new", "verdict"),
    [
        ("mse", "base", "(base + click) / 2", "better"),
        ("mse", "(base + click) / 2", "base", "worse"),
        ("pcoc", "0.8", "0.6", "better"),
        ("pcoc", "0.2", "0.1", "worse"),
        ("pcoc", "0.1", "0.4", "better"),
        ("pcoc", "0.28", "0.48", "different"),
    ],
)
def test_the_verdict_knows_what_is_better(frame, metric, base, new, verdict):
    scores = [f"0 * base + {text}" for text in (base, new)]
    assert last(frame, metrics=metric, score=scores)["verdict"] == verdict


def test_intervals_can_be_turned_off(frame):
    found = last(frame, intervals=False)
    assert [*figures(found), found["note"], found["units"]] == [None] * 7
    assert found["groups_won"] == last(frame)["groups_won"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"confidence": 95}, "confidence must be at least 0.5 and below 1"),
        ({"cluster": "query"}, r"must hold whole groups, but the group \d+ has rows"),
        ({"cluster": "taem"}, "Did you mean 'team'"),
        ({"cluster": "NULLIF(team, 3)"}, "NULLIF.* is NaN or null"),
    ],
)
def test_bad_options_are_refused(frame, options, message):
    with pytest.raises(rg.InputError, match=message):
        last(frame, **options)


def test_rows_without_a_cluster_can_be_dropped(frame):
    found = last(frame, cluster="NULLIF(team, 3)", missing="drop")
    assert figures(found) == figures(last(frame[frame["team"] != 3], cluster="team"))


@pytest.mark.parametrize("design", coverage.DESIGNS)
@pytest.mark.slow
def test_coverage_and_false_positives(design):
    """With 600 logs, the limits are over three standard errors from 95% and 5%."""
    objectives = {"click": {"label": "click", "metrics": ["gauc", "auc", "ndcg@5"]}}
    people = coverage.population(design, 20_000)
    for given, covered, significant in coverage.rates(people, 150, 600, objectives).values():
        assert given > 0.95
        assert 0.92 < covered < 0.98
        assert 0.02 < significant < 0.08
