"""Every kernel path against the brute-force pair count."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, roc_auc_score

import rankgauge as rg
from rankgauge.engines.memory import partitions as cutting
from tests.oracles import brute_gauc, close

pytestmark = pytest.mark.filterwarnings("ignore::rankgauge.UndefinedMetricWarning")

ULP = 2.0**-52
SCORES = {
    "float32": st.sampled_from([-math.inf, -1, -0.0, 0.0, 1e-45, 0.5, 3e38, math.inf])
    | st.floats(width=32, allow_nan=False),
    "float64": st.sampled_from([-math.inf, -0.0, 0.0, 5e-324, 1, 1 + ULP, 1 + 2 * ULP, 1e308])
    | st.floats(allow_nan=False),
    "int64": st.sampled_from([-(2**63), -1, 0, 2**53, 2**53 + 1, 2**63 - 2, 2**63 - 1]),
    "uint64": st.sampled_from([0, 1, 2**63, 2**64 - 2, 2**64 - 1]),
}
IDS = [
    [0, 1, 2, 3, 4],
    [2**53, 2**53 + 1, 2**53 + 2, 2**63 - 1, -(2**63)],
    [7 + (high << 40) for high in range(9)],  # the same low bits
]
WEIGHTS = st.sampled_from([0, 1, 2, 0.1, 1e-200, 1e150]) | st.floats(0.001, 1000)


@st.composite
def logs(draw, weighted):
    dtype = draw(st.sampled_from(list(SCORES)))
    ids = st.sampled_from(draw(st.sampled_from(IDS)))
    row = st.tuples(st.booleans(), SCORES[dtype], ids, WEIGHTS)
    rows = draw(st.lists(row, min_size=draw(st.sampled_from([1, 20])), max_size=40))
    order = draw(st.sampled_from(["shuffled", "contiguous", "one comes back"]))
    if order != "shuffled":
        rows.sort(key=lambda row: row[2] % 1009)
    if order == "one comes back":
        rows.append(rows.pop(0))
    labels, scores, groups, weights = zip(*rows, strict=True)
    weights = np.array([1.0, *weights[1:]]) if weighted else None
    return np.array(labels), np.array(scores, dtype), np.array(groups), weights


@pytest.mark.usefixtures("parts", "ordering")
@pytest.mark.parametrize("weighted", [False, True])
@given(data=st.data())
def test_auc_and_gauc_count_the_pairs(weighted, data):
    labels, scores, groups, weights = data.draw(logs(weighted))
    custom = {group: at % 3 for at, group in enumerate(sorted(set(groups.tolist())), 1)}
    weightings = ["impressions", "clicks", "uniform", "pairs", custom]
    options = {
        "sample_weight": weights,
        "weighting": data.draw(st.sampled_from(weightings)),
        "min_positives": data.draw(st.integers(0, 3)),
        "min_rows": data.draw(st.integers(0, 6)),
    }
    expected = brute_gauc(labels, scores, groups, **options)
    assert rg.gauc(labels, scores, groups, **options) == close(expected)
    pooled = brute_gauc(labels, scores, [0] * len(labels), weights)
    assert rg.auc(labels, scores, sample_weight=weights) == close(pooled)


@pytest.mark.parametrize(
    ("users", "labels", "auc"),
    [("aabab", [0, 1, 0, 1, 1], 5 / 6), ("aaabb", [0, 1, 1, 0, 1], 2 / 3)],
)
def test_worked_cases(users, labels, auc):
    scores = [0.1, 0.2, 0.3, 0.4, 0.5]
    assert rg.auc(labels, scores) == close(auc)
    assert rg.gauc(labels, scores, list(users)) == 1


def test_only_unbroken_runs_count_as_contiguous():
    keys = np.repeat(np.array([9, 4, 6], np.uint64), 200_000)
    assert cutting._contiguous_starts(keys).tolist() == [0, 200_000, 400_000, 600_000]
    keys[-1] = 9
    assert cutting._contiguous_starts(keys) is None


def large_scores(kind, labels, random):
    noise = random.normal(size=len(labels)) + labels
    return {
        "float32": noise.astype(np.float32),
        "few values": noise.round().astype(np.float32),
        "constant": np.zeros(len(labels)),
        "equal as float32": 1 + noise * 1e-12,
        "huge integers": 2**62 + (noise * 100).astype(np.int64),
        "rising": np.sort(noise),
    }[kind]


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "kind", ["float32", "few values", "constant", "equal as float32", "huge integers", "rising"]
)
def test_large_groups_match_scikit_learn(kind, weighted):
    random = np.random.default_rng(3)
    groups = random.choice(4, 300_000, p=[0.9, 0.09, 0.009, 0.001])
    labels = random.random(len(groups)) < 0.2
    scores = large_scores(kind, labels, random)
    weights = random.random(len(groups)) if weighted else np.ones(len(groups))
    ranks = np.unique(scores, return_inverse=True)[1]

    def reference(rows):
        return roc_auc_score(labels[rows], ranks[rows], sample_weight=weights[rows])

    given_weights = weights if weighted else None
    expected = np.mean([reference(groups == group) for group in range(4)])
    value = rg.gauc(labels, scores, groups, weighting="uniform", sample_weight=given_weights)
    assert value == pytest.approx(expected, abs=1e-11)
    pooled = rg.auc(labels, scores, sample_weight=given_weights)
    assert pooled == pytest.approx(reference(slice(None)), abs=1e-11)


def test_pair_counts_pass_32_bits():
    labels = np.repeat([0, 1, 0], [300_000, 400_000, 100_000])
    scores = np.arange(len(labels))
    assert rg.gauc(labels, scores, np.zeros(len(labels), int), weighting="pairs") == 0.75
    assert rg.auc(labels, scores) == close(0.75)


def test_rela_impr_matches_the_din_paper():
    assert rg.rela_impr(0.6083, 0.5970) == pytest.approx(0.1165, abs=5e-5)


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("distinct", [1, 7, 10**6])
@pytest.mark.parametrize("weighted", [False, True])
def test_scores_that_come_in_order(step, distinct, weighted):
    random = np.random.default_rng(distinct)
    scores = np.sort(random.integers(distinct, size=200_000))[::step] / distinct
    labels = random.random(len(scores)) < 0.1 + scores / 2
    weights = random.random(len(scores)) if weighted else np.ones(len(scores))
    mixed = random.permutation(len(scores))
    for metric, peer in [
        (rg.auc, roc_auc_score),
        (rg.pr_auc, average_precision_score),
        (rg.ece, rg.ece),
    ]:
        found = metric(labels, scores, sample_weight=weights if weighted else None)
        expected = peer(labels[mixed], scores[mixed], sample_weight=weights[mixed])
        assert found == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("rare_groups", [0, 40, 2_000])
def test_a_few_large_groups_among_rare_ones(rare_groups):
    random, rows = np.random.default_rng(5), 400_000
    users = random.integers(3, size=rows)
    users[1 : 2 * rare_groups + 1] = 3 + np.arange(2 * rare_groups) // 2
    scores, labels = random.random(rows), np.arange(rows) % 2
    weight_of = {user: user + 1.0 for user in range(3 + rare_groups)}
    aucs = [roc_auc_score(labels[users == user], scores[users == user]) for user in range(3)]
    pairs = scores[1 : 2 * rare_groups + 1].reshape(-1, 2)
    expected = np.average([*aucs, *(pairs[:, 0] > pairs[:, 1])], weights=list(weight_of.values()))
    assert rg.gauc(labels, scores, users, weighting=weight_of) == pytest.approx(expected, abs=1e-12)
