"""Figures that must not mislead: slices of lists, weights, few positives, gates and advice."""

import math

import numpy as np
import polars as pl
import pytest
from scipy import stats

import rankgauge as rg
from benchmarks import coverage
from rankgauge.evaluation import engine_choice
from tests.oracles import close, over_all_orders

pytestmark = pytest.mark.filterwarnings("ignore::rankgauge.UndefinedMetricWarning")
COLUMNS = {"label": "y", "score": "s", "group": "u"}
TOP_K = ["recall", "precision", "hit_rate", "ndcg", "map", "mrr"]


@pytest.fixture(params=["in memory", "spilled", "skewed"])
def evaluate(request, monkeypatch):
    """In the last, every group of more than a few rows is too large for a part."""
    monkeypatch.setattr(
        engine_choice, "FEWEST_PARTITION_ROWS", 5 if request.param == "skewed" else 60
    )
    limit = None if request.param == "in memory" else 1
    return lambda log, **settings: rg.evaluate(log, memory_limit=limit, **COLUMNS | settings)


def results(report, **subject):
    return [r for r in report.to_dict()["results"] if r | subject == r]


def test_a_slice_of_items_is_not_ranked_on_its_own(evaluate):
    log = {
        "u": np.arange(20).repeat(4),
        "y": [1, 0, 0, 0] * 20,
        "s": [0, 3, 2, 1] * 20,
        "age": ["new", "old", "old", "old"] * 20,
    }
    report = evaluate(log, metrics=["recall@1", "mrr"], by="age", diagnosis=False)
    assert report.value("recall@1") == report.value("recall@1", slice={"age": "new"}) == 0
    assert report.value("mrr", slice={"age": "new"}) == 0.25
    assert results(report, metric="recall@1", slice={"age": "new"})[0]["chance"] == close(0.25)


@pytest.mark.parametrize(("names", "grades"), [(TOP_K, 2), (["ndcg"], 4)])
@pytest.mark.parametrize("missing", ["error", "unranked"])
def test_top_k_in_slices_against_all_orders(names, grades, missing, evaluate):
    random, rows = np.random.default_rng(grades), 72
    scores = random.integers(4, size=rows).astype(float)
    if missing == "unranked":
        scores[scores == 0] = np.nan
    columns = {"u": np.arange(rows) % 12, "y": random.integers(grades, size=rows), "s": scores}
    log = pl.DataFrame(columns | {"kind": random.integers(3, size=rows)})
    metrics = [f"{name}@3(empty_groups={rule})" for name in names for rule in ("skip", "zero")]
    report = evaluate(log, metrics=metrics, by="kind", missing=missing, diagnosis=False)
    for kind in range(3):
        masked = log.with_columns(y=pl.col("y") * (pl.col("kind") == kind))
        lists = [
            of.select("y", "s").rows() for of in masked.partition_by("u") if kind in of["kind"]
        ]
        for name in names:
            values = [over_all_orders(name, own, 3) for own in lists if any(y for y, _ in own)]
            for rule, count in {"skip": len(values), "zero": len(lists)}.items():
                found = report.value(f"{name}@3(empty_groups={rule})", slice={"kind": kind})
                assert found == close(sum(values) / count)


FREQUENT_AND_RARE = {
    "u": ["head", "head", "a", "a", "b", "b"],
    "y": [1, 0] * 3,
    "s": [1, 0, 0, 1, 0, 1],
    "new": [0, 1, 1, 0, 1, 0],
    "frequency": [8, 8, 1, 1, 1, 1],
}


@pytest.mark.parametrize("name", TOP_K)
def test_the_group_weight_reaches_top_k(name, evaluate):
    metrics = [f"{name}@1", f"{name}@1(weighting=uniform)", "recall@1(average=micro)", "uauc"]
    report = evaluate(
        FREQUENT_AND_RARE, score=["s", "new"], metrics=metrics, group_weight="frequency"
    )
    assert [report.value(metrics[0], model) for model in ("s", "new")] == close([0.8, 0.2])
    assert [report.value(metric, "s") for metric in metrics[1:]] == close([1 / 3] * 3)


def test_group_weights_of_array_functions():
    columns = [FREQUENT_AND_RARE[name] for name in "ysu"]
    weights = {"head": 8, "a": 1, "b": 1}
    assert rg.ndcg_at_k(*columns, k=1, weighting=weights) == close(0.8)
    with pytest.raises(rg.InputError, match="a group weighs its positives"):
        rg.recall_at_k(*columns, k=1, weighting=weights, average="micro")
    with pytest.raises(rg.InputError, match="needs group ids"):
        rg.mrr([[0, 1]], [[1, 2]], weighting={0: 1})


def test_pcoc_of_few_positives_has_the_exact_interval(evaluate):
    log = {"y": [1] * 6 + [0] * 994, "s": [0.03] * 1000, "new": [0.02] * 1000}
    found = evaluate(log, score=["s", "new"], group=None, metrics="pcoc", diagnosis=False).to_dict()
    rates = stats.binomtest(6, 1000).proportion_ci()
    base, change = found["results"][0], found["comparisons"][0]
    exact = np.array([1 / rates.high, 1 / rates.low])
    assert [base["ci_low"], base["ci_high"]] == pytest.approx(0.03 * exact, rel=0.015)
    assert [change["diff_high"], change["diff_low"]] == pytest.approx(-0.01 * exact, rel=0.015)


def test_with_few_positives_the_test_agrees_with_the_interval():
    log = coverage.rare_population(0.006, 2_000).draw(200, np.random.default_rng(1))
    options = {"label": "click", "score": ["a", "b"], "metrics": "ne", "diagnosis": False}
    p = rg.evaluate(log, **options).to_dict()["comparisons"][0]["p_value"]
    found = rg.evaluate(log, **options, confidence=1 - p).to_dict()["comparisons"][0]
    assert min(abs(found["diff_low"]), abs(found["diff_high"])) < 1e-9 < abs(found["diff"])


@pytest.mark.slow
def test_coverage_with_few_positives():
    objectives = {"click": {"label": "click", "metrics": ["pcoc", "ne"]}}
    people = coverage.rare_population(0.004, 50_000)
    for given, covered, significant in coverage.rates(people, 200, 500, objectives).values():
        assert given > 0.8
        assert covered > 0.93
        assert significant < 0.08


@pytest.mark.parametrize(
    ("wrong", "right"),
    [
        ("log_loss.diff_low > -0.002", "log_loss.diff_high < 0.002"),
        ("ne.diff >= 0", "ne.diff <= 0"),
        ("mse.diff_high > 0", "mse.diff_low < 0"),
        ("gauc.diff_high < 0.002", "gauc.diff_low > -0.002"),
        ("gauc.rela_impr <= 1%", "gauc.rela_impr >= -0.01"),
    ],
)
def test_a_gate_that_points_the_wrong_way(wrong, right):
    options = COLUMNS | {"score": ["s", "new"], "metrics": wrong.partition(".")[0]}
    with pytest.raises(rg.InputError, match=f"gets worse.*Write '{right}'"):
        rg.evaluate("never read.csv", **options, gate=wrong)
    assert rg.evaluate(FREQUENT_AND_RARE, **options, gate=right).gates


def test_a_difference_in_pcoc_needs_both_bounds():
    options = COLUMNS | {"score": ["s", "new"], "metrics": "pcoc"}
    with pytest.raises(rg.InputError, match=r"other side too, as in 'pcoc.diff < 0.1'"):
        rg.evaluate(FREQUENT_AND_RARE, **options, gate="pcoc.diff > -0.1")
    both = ["pcoc.diff > -0.1", "pcoc.diff < 0.1"]
    assert rg.evaluate(FREQUENT_AND_RARE, **options, gate=both).passed


def test_a_weighted_constant_baseline_has_no_rela_impr(evaluate):
    log = {"u": [0, 0, 1, 1, 2], "y": [0, 1, 0, 1, 0], "s": [1] * 5, "new": [0, 1, 0, 1, 0]}
    random = np.random.default_rng(0)
    for weights in ([0.7, 0.1, 0.4, 0.5, 0.8], *random.random((4, 5))):
        options = {
            "score": ["s", "new"],
            "weight": "w",
            "metrics": ["auc", "gauc", "xauc", "gxauc"],
        }
        found = evaluate(log | {"w": weights}, **options, diagnosis=False).to_dict()["comparisons"]
        assert [comparison["rela_impr"] for comparison in found] == [None] * 4
    assert math.isnan(rg.rela_impr(0.7, 0.5 + 1e-16))


@pytest.mark.parametrize("p", np.arange(1, 20) / 20)
def test_pair_weights_that_cancel_define_no_debiased_gauc(p):
    """Two clicks and a skip weigh 2 (p + q - 1) / -pq."""
    with pytest.warns(rg.UndefinedMetricWarning, match="total weight is not above 0"):
        rg.debiased_gauc([1, 1, 0], [1, 1, 1], [0, 0, 0], propensity=[p, 1 - p, 1])


def test_unranked_rows_have_no_chance_level_and_do_not_tie(evaluate):
    log = {"u": [0] * 6, "y": [1, 0, 1] * 2, "s": [0.9, None, None, 0.8, None, None]}
    options = {"missing": "unranked", "metrics": ["recall@50", "gauc"]}
    found = evaluate(log, **options).to_dict()
    assert "chance" not in found["results"][0]
    assert not {"ties", "near_chance"} & {finding["kind"] for finding in found["diagnosis"]}
    tied = evaluate(log | {"s": [0.9, 0.9, None, 0.8, None, None]}, **options).to_dict()
    assert [f for f in tied["diagnosis"] if f["kind"] == "ties" and "50.0% for s" in f["text"]]
    with pytest.raises(rg.InputError, match="will have no chance"):
        evaluate(log, **options, gate="recall@50.chance < 0.5")


def test_the_advice_for_negative_relevance_keeps_the_row():
    log, advice = {"u": [0] * 3, "label": [-1, 1, 0], "s": [0.9, 0.5, 0.1]}, "CASE WHEN .* END"
    with pytest.raises(rg.InputError, match=advice) as raised:
        rg.evaluate(log, **COLUMNS | {"label": "label"}, metrics="ndcg@3")
    message = str(raised.value)
    label = message[message.index("CASE") : message.index("END") + 3]
    report = rg.evaluate(log, **COLUMNS | {"label": label}, metrics="ndcg@3")
    assert report.value("ndcg@3") == close(1 / math.log2(3))


def test_a_funnel_gives_only_rank_metrics_over_all_rows(evaluate):
    log = {"click": [1, 1, 0, 0], "conv": [1, 0, 0, 0], "s": [0.6, 0.4, 0.7, 7]}
    objectives = {
        "click": {"label": "click", "metrics": "auc"},
        "conv": {"label": "conv", "after": "click", "metrics": ["pcoc", "auc"]},
    }
    options = {"label": None, "group": None, "objectives": objectives}
    pcoc, auc = results(evaluate(log, **options), objective="conv")
    assert (pcoc["coverage"], "all_rows" in pcoc, auc["all_rows"]) == (0.5, False, close(1 / 3))
    with pytest.raises(rg.InputError, match="will have no all_rows"):
        evaluate(log, **options, gate="conv.pcoc.all_rows > 0")


@pytest.mark.parametrize(
    ("change", "advice", "followed", "mrr"),
    [
        ({"label": [None, 1, 0]}, r"COALESCE\(label, 0\)", {"label": "COALESCE(label, 0)"}, 0.5),
        ({"label": [-1, 1, 0]}, "label > 0, which keeps", {"label": "label > 0"}, 0.5),
        ({"s": [0.9, None, 0.1]}, "over, set missing to 'unranked'", {"missing": "unranked"}, 0),
        (
            {"u": [None, 0, 0]},
            r"\). Correct them, or set missing to 'drop'",
            {"missing": "drop"},
            1,
        ),
    ],
)
def test_following_advice_gives_the_right_value(change, advice, followed, mrr):
    log = {"u": [0] * 3, "label": [0, 1, 0], "s": [0.9, 0.5, 0.1]} | change
    options = COLUMNS | {"label": "label", "metrics": "mrr"}
    with pytest.raises(rg.InputError, match=advice):
        rg.evaluate(log, **options)
    assert rg.evaluate(log, **options | followed).value("mrr") == mrr


def test_the_advice_for_long_ids_keeps_null_ids_null(tmp_path):
    path = tmp_path / "log.csv"
    path.write_text("user_id,y,s\n1.2E+18,0,1\n1.2E+18,1,2\n,1,0\n,0,1\n")
    with pytest.raises(rg.InputError, match=r"'u' \|\| user_id"):
        rg.evaluate(path, **COLUMNS | {"group": "user_id"}, missing="drop")
    report = rg.evaluate(path, **COLUMNS | {"group": "'u' || user_id"}, missing="drop")
    assert report.value("gauc") == 1
