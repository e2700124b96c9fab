"""XAUC and PNR against the brute-force pair count and SciPy."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import kendalltau

import rankgauge as rg
from tests.metrics.test_pair_properties import logs
from tests.oracles import brute_pairs, brute_xauc, close, rows_by_group

pytestmark = pytest.mark.filterwarnings("ignore::rankgauge.UndefinedMetricWarning")

LABELS = [[0, 1], [-2.5, 0.0, -0.0, 1.0, 1 + 2**-52, 1e300], [2**60 + step for step in range(30)]]


def ratio(concordant, discordant, _):
    return float(concordant / discordant) if discordant else math.nan


@pytest.mark.usefixtures("parts", "ordering")
@pytest.mark.parametrize("weighted", [False, True])
@given(data=st.data())
def test_every_path_counts_the_pairs(weighted, data):
    _, scores, ids, _ = data.draw(logs(False))

    def column(values):
        drawn = st.lists(st.sampled_from(values), min_size=len(ids), max_size=len(ids))
        return np.array(data.draw(drawn))

    labels = column(data.draw(st.sampled_from(LABELS)))
    weights = column([0.5, 1.0, 2.0, 7.0]) if weighted else None
    ties = "half" if weighted else data.draw(st.sampled_from(["half", "strict"]))
    (rows,) = rows_by_group(labels, scores, [0] * len(ids), weights).values()
    assert rg.xauc(labels, scores, ties=ties, sample_weight=weights) == close(
        brute_xauc(rows, ties)
    )
    assert rg.pnr(labels, scores, sample_weight=weights) == close(ratio(*brute_pairs(rows)))

    groups = rows_by_group(labels, scores, ids, weights).values()
    weighting = data.draw(st.sampled_from(["impressions", "uniform", "pairs"]))
    weigh = {
        "impressions": lambda rows: sum(row[2] for row in rows),
        "uniform": lambda rows: 1,
        "pairs": lambda rows: float(sum(brute_pairs(rows))),
    }[weighting]
    terms = [(brute_xauc(rows, ties), weigh(rows)) for rows in groups if len(rows) >= 3]
    terms = [(value, weight) for value, weight in terms if weight and not math.isnan(value)]
    expected = (
        np.average(*np.transpose(terms)[:1], weights=np.transpose(terms)[1]) if terms else math.nan
    )
    options = {"ties": ties, "weighting": weighting, "min_rows": 3, "sample_weight": weights}
    assert rg.gxauc(labels, scores, ids, **options) == close(expected)
    summed = map(sum, zip(*map(brute_pairs, groups), strict=True))
    assert rg.gpnr(labels, scores, ids, sample_weight=weights) == close(ratio(*summed))


def test_worked_case():
    labels, scores = [0, 0, 0, 1, 2, 3], [0.1, 0.1, 0.2, 0.2, 0.5, 0.4]
    assert rg.xauc(labels, scores) == close(7 / 8)
    assert rg.xauc(labels, scores, ties="strict") == close(2 / 3)


@pytest.mark.parametrize(("label_digits", "score_digits"), [(9, 9), (0, 9), (9, 1), (0, 0)])
def test_large_input_matches_kendalls_tau(label_digits, score_digits):
    random = np.random.default_rng(5)
    labels = random.normal(size=400_000)
    scores = (labels + random.normal(size=len(labels))).round(score_digits).astype(np.float32)
    labels = labels.round(label_digits)

    def untied_pairs(values):
        counts = np.unique(values, return_counts=True)[1]
        return math.comb(len(values), 2) - int((counts * (counts - 1) // 2).sum())

    lead = kendalltau(labels, scores).statistic * math.sqrt(
        untied_pairs(scores) / untied_pairs(labels)
    )
    assert rg.xauc(labels, scores) == close((1 + lead) / 2)
    assert rg.gxauc(labels, scores, np.zeros(len(labels), int)) == close((1 + lead) / 2)


def test_weights_do_not_drift_or_cancel_under_heavy_ties():
    random = np.random.default_rng(0)
    labels, weights = random.integers(2, size=10**6), np.full(10**6, 0.1)
    scores = (random.random(10**6) < 2e-4) * random.normal(size=10**6)
    assert rg.pnr(labels, scores, sample_weight=weights) == close(rg.pnr(labels, scores))
    assert rg.xauc(labels, scores, sample_weight=weights) == close(rg.auc(labels, scores))
    assert rg.pnr([0, 1, 1, 0, 1], [0, 0, 1, 0, -1], sample_weight=[1, 1e8, 0.1, 1, 0.1]) == 1


def test_labels_are_never_narrowed():
    assert rg.xauc([2**60, 2**60 + 1, None], [1, 2, 3], missing="drop") == 1


def test_on_binary_labels_it_is_auc(log):
    arguments = (log["click"], log["base"], log["user"])
    assert rg.xauc(*arguments[:2]) == close(rg.auc(*arguments[:2]))
    for weighting in ("clicks", dict(zip(log["user"], log["value"], strict=True))):
        options = {"weighting": weighting, "sample_weight": log["new"]}
        assert rg.gxauc(*arguments, **options) == close(rg.gauc(*arguments, **options))


@pytest.mark.parametrize(
    "options", [{}, {"ties": "strict"}, {"sample_weight": np.arange(50_000) ** 2}]
)
def test_a_sample_is_seeded_and_close(options):
    random = np.random.default_rng(1)
    labels = random.integers(4, size=50_000)
    scores = (labels + random.normal(size=50_000) * np.linspace(0.1, 3, 50_000)).round(1)
    exact = rg.xauc(labels, scores, **options)
    first, again, other = (
        rg.xauc(labels, scores, max_pairs=40_000, seed=s, **options) for s in (1, 1, 2)
    )
    assert first == again != other
    assert [first, other] == pytest.approx([exact, exact], abs=0.012)
    assert rg.xauc(labels, scores, max_pairs=50_000, **options) == exact
    assert rg.xauc(labels, scores, sample_ratio=1e-3, **options) == exact


def test_the_smaller_sample_is_taken_and_reported(log):
    metrics = ["xauc(sample_ratio=0.002, max_pairs=200)", "xauc(sample_ratio=0.002, max_pairs=50)"]
    report = rg.evaluate(log, label="weight", score="new", metrics=metrics)
    assert [result["sampled_pairs"] for result in report.to_dict()["results"]] == [89, 50]
    assert "89 sampled pairs" in str(report)
