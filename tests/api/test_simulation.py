import numpy as np
import pytest

import rankgauge as rg


@pytest.mark.parametrize("sizes", ["even", "zipf", "dominant"])
def test_values_approach_the_known_truth(sizes):
    log = rg.simulate(1_000_000, 5_000, sizes=sizes)
    report = rg.evaluate(log.columns, label="is_click", score=list(log.truth), group="user_id")
    for model, truths in log.truth.items():
        for metric, truth in truths.items():
            assert report.value(metric, model) == pytest.approx(truth, abs=0.005)


def test_the_seed_fixes_the_log():
    first, again, other = (rg.simulate(500, 10, seed=seed).columns for seed in (1, 1, 2))
    np.testing.assert_equal(first, again)
    assert (first["new"] != other["new"]).all()


@pytest.mark.parametrize(("sizes", "largest"), [("even", 100), ("zipf", 1909), ("dominant", 4951)])
def test_group_sizes(sizes, largest):
    ids = rg.simulate(10_000, 100, sizes=sizes, contiguous=True).columns["user_id"]
    counts = np.unique(ids, return_counts=True)[1]
    assert (len(ids), len(counts), counts.max()) == (10_000, 100, largest)
    assert np.count_nonzero(np.diff(ids)) == 99


@pytest.mark.parametrize("options", [{"users": 0}, {"click_rate": 0.9}, {"sizes": "zipff"}])
def test_bad_options(options):
    with pytest.raises(rg.InputError, match=next(iter(options))):
        rg.simulate(**options)
