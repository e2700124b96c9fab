"""Sizes at which kernels change their way: a vector's lanes, a table's room, a probe's reach."""

import numpy as np
import polars as pl
import pytest
from scipy.stats import rankdata
from sklearn.metrics import ndcg_score

import rankgauge as rg
from rankgauge.columns.numbers import ends_of
from rankgauge.kernels import buckets, pairs
from tests.oracles import close

MANY = 300_000


@pytest.mark.parametrize("dtype", ["f4", "f8", "i4", "i8", "u4", "u8"])
def test_groups_of_every_size_around_the_lanes(dtype):
    """Each ends its array. Unsigned scores reach the top bit, and the others are negative too."""
    random = np.random.default_rng(3)
    values = np.array([-3, -1, 0, 1, 2]).astype(dtype)
    for negatives in range(1, 100):
        for positives in (1, 31, 32, 33, 70):
            scores = random.choice(values, negatives + positives)
            bounds = np.array([0, negatives, len(scores)], np.uint32)
            low, high = scores[:negatives], scores[negatives:, None]
            (auc,), _, (tied,) = pairs.group_aucs(scores, bounds)
            assert (auc, tied) == (
                close(np.mean((high > low) + (high == low) / 2)),
                np.sum(high == low),
            )


@pytest.mark.parametrize("rows", [33, 65, 97, 200, 700])
@pytest.mark.parametrize("k", [5, 48, 49, 300])
def test_top_k_with_few_and_many_tied_positives(rows, k):
    random = np.random.default_rng(rows)
    gains, scores = random.integers(-2, 4, (4, rows)).clip(0), random.integers(rows, size=(4, rows))
    assert rg.ndcg_at_k(gains, scores, k=k) == close(ndcg_score(gains, scores, k=k))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "values",
    [
        [1, 2],
        [-2, -1],
        [-1, 3],
        [-0.0, 0.0],
        [-np.inf, np.inf],
        [1, np.nan],
        [-1, -np.nan],
        [1, -np.nan],
    ],
)
def test_the_ends_of_many_floats(values, dtype):
    for common, rare in (values, values[::-1]):
        column = np.full(MANY, common, dtype)
        column[-2] = rare
        np.testing.assert_array_equal(ends_of(column), [column.min(), column.max()])


@pytest.mark.parametrize("distinct", [7, 40_000, MANY // 2])
def test_strings_outgrow_their_tables(distinct):
    random = np.random.default_rng(distinct)
    users, labels, scores = (random.integers(n, size=MANY) for n in (distinct, 2, 50))
    text = pl.select(pl.format("u{}", pl.Series(users)).str.pad_end(pl.Series(users % 45), "é"))
    assert rg.gauc(labels, scores, text.to_series()) == close(rg.gauc(labels, scores, users))


@pytest.mark.parametrize("rare_rows", [0, 2])
def test_a_few_large_groups_and_one_that_the_probe_misses(rare_rows):
    random = np.random.default_rng(4)
    keys = random.integers(2**63, size=2_000)
    hashes = [buckets._short_hash(np.uint64(key)) for key in keys]
    first = next(at for at, own in enumerate(hashes) if hashes.count(own) > 1)
    ids = keys[[first, hashes.index(hashes[first], first + 1), -1, -2]]  # two share a hash
    users, labels, scores = (
        random.choice(ids, MANY),
        random.integers(2, size=MANY),
        random.random(MANY),
    )
    users[1 : 1 + rare_rows], labels[1:3] = -5, [0, 1]
    by_user = {u: rg.auc(labels[users == u], scores[users == u]) for u in np.unique(users)}
    log = {"u": users, "y": labels, "s": scores}
    table = rg.evaluate(log, label="y", score="s", group="u", metrics="gauc").per_group()
    assert dict(table["u", "gauc[s]"].rows()) == pytest.approx(by_user, abs=1e-12)


@pytest.mark.parametrize("order", ["shuffled", "rising", "falling"])
@pytest.mark.parametrize("levels", [1, 7, 1_000, 10**9])
@pytest.mark.parametrize("weighted", [False, True])
def test_ece_over_several_ranges(order, levels, weighted):
    random = np.random.default_rng(levels)
    scores = (random.integers(levels, size=MANY) + 0.3) / levels
    scores = scores if order == "shuffled" else np.sort(scores)[:: 1 if order == "rising" else -1]
    labels, counts = random.random(MANY) < 0.5, random.integers(1, 2 + 2 * weighted, MANY)
    every = scores.repeat(counts)
    bins = ((2 * rankdata(every) - 1) * 5 // len(every)).astype(int)
    expected = np.abs(np.bincount(bins, labels.repeat(counts) - every)).sum() / len(every)
    found = rg.ece(labels, scores, sample_weight=counts if weighted else None)
    assert found == close(expected, 1e-11)
