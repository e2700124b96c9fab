"""Position-debiased GAUC against its definition, and against a simulation with known truth."""

import json
import math

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rankgauge as rg
from tests.oracles import brute_debiased, close, rows_by_group

TRUE_PROPENSITIES = {position: 1 / position for position in range(1, 11)}
PAIR = {"label": "click", "position": "position", "query": "query", "item": "item"}


def simulate(lists, queries, jitter=0.5):
    """Each query has ten items, ranked by a noisy model. Every tenth list is in random order."""
    random = np.random.default_rng(11)
    quality = random.normal(size=(queries, 10))
    belief = quality + random.normal(size=quality.shape)
    query = random.integers(queries, size=lists)
    scores = belief[query] + jitter * random.normal(size=(lists, 10))
    is_random = np.arange(lists) % 10 == 0
    items = np.argsort(-np.where(is_random[:, None], random.random((lists, 10)), scores), axis=1)
    relevant = random.random((lists, 10)) < 1 / (1 + np.exp(1 - quality[query[:, None], items]))
    examined = random.random((lists, 10)) < 1 / np.arange(1, 11)
    columns = {
        "request": np.arange(lists)[:, None],
        "query": query[:, None],
        "is_random": is_random[:, None],
        "position": np.arange(1, 11),
        "item": items,
        "score": np.take_along_axis(scores, items, axis=1),
        "relevant": relevant,
        "click": relevant & examined,
    }
    return pl.DataFrame(
        {name: np.broadcast_to(c, (lists, 10)).ravel() for name, c in columns.items()}
    )


@pytest.fixture(scope="module")
def clicks():
    return simulate(300_000, 30_000)


@pytest.fixture(scope="module")
def truth(clicks):
    ranked = clicks.filter(~pl.col("is_random"))
    return rg.gauc(ranked["relevant"], ranked["score"], ranked["request"], weighting="pairs")


def debiased(log, propensity, **options):
    columns = {"label": "click", "score": "score", "group": "request", "position": "position"}
    options = {"where": "NOT is_random", "metrics": "debiased_gauc"} | options
    return rg.evaluate(log, propensity=propensity, **columns | options)


@pytest.mark.filterwarnings("ignore::rankgauge.UndefinedMetricWarning")
@pytest.mark.usefixtures("parts", "ordering")
@given(
    st.lists(
        st.tuples(
            st.sampled_from([0, 0, 0, 1]),
            st.integers(0, 5),
            st.integers(0, 2),
            st.sampled_from([1.0, 1.0, 0.5, 0.25]),
        ),
        min_size=15,
        max_size=40,
    )
)
def test_against_the_definition(rows):
    labels, scores, ids, chances = zip(*rows, strict=True)
    for clip in (None, 0.5):
        clipped = np.maximum(chances, clip or 0)
        expected = brute_debiased(rows_by_group(labels, scores, ids, clipped).values())
        assert rg.debiased_gauc(labels, scores, ids, propensity=chances, clip=clip) == close(
            expected
        )


def test_known_propensities_recover_the_truth(clicks, truth):
    (result,) = debiased(clicks, TRUE_PROPENSITIES).to_dict()["results"]
    assert result["value"] == pytest.approx(truth, abs=0.005)
    assert result["raw"] > truth + 0.1
    assert debiased(clicks, "1 / position").value("debiased_gauc") == close(result["value"])
    ranked = clicks.filter(~pl.col("is_random"))
    by_position = rg.gauc(ranked["click"], ranked["score"], ranked["position"], weighting="pairs")
    assert result["same_position"] == close(by_position)


@pytest.mark.parametrize(("queries", "jitter"), [(300, 0.5), (30_000, 0.2), (150_000, 0.5)])
def test_em_recovers_it_from_ranked_traffic(queries, jitter):
    log = simulate(300_000, queries, jitter).filter(~pl.col("is_random"))
    truth = rg.gauc(log["relevant"], log["score"], log["request"], weighting="pairs")
    estimate = rg.position_propensity(log, **PAIR)
    assert dict(estimate) == pytest.approx(TRUE_PROPENSITIES, rel=0.15)
    assert debiased(log, estimate).value("debiased_gauc") == pytest.approx(truth, abs=0.02)


def test_click_rates_of_random_traffic_serve_the_ranked_traffic(clicks, truth):
    report = debiased(clicks, {"method": "ctr", "where": "is_random"})
    assert report.value("debiased_gauc") == pytest.approx(truth, abs=0.02)
    assert [record["rows"] for record in report.to_dict()["propensities"]] == [30_000] * 10


def test_propensities_are_estimated_from_the_rows_that_are_evaluated():
    log = simulate(20_000, 50).with_columns(
        click=pl.when("is_random").then("relevant").otherwise("click")
    )
    estimate = {"query": "query", "item": "item"}
    expected = close(debiased(log, estimate).value("debiased_gauc"))
    assert (
        debiased(log, estimate, where=[], weight="NOT is_random").value("debiased_gauc") == expected
    )
    objectives = {"ranked": {"label": "click", "where": "NOT is_random"}}
    report = debiased(log, estimate, where=[], label=None, objectives=objectives)
    assert report.value("debiased_gauc") == expected


def test_sparse_positions_are_pooled_and_stay_between_0_and_1():
    counts = {1: 60, 2: 90, 3: 30, 4: 30, 5: 0}
    log = {
        "position": np.repeat(list(counts), 100),
        "click": np.concatenate([np.arange(100) < count for count in counts.values()]),
    }
    options = {"method": "ctr", "where": "position > 0", "top_examination": 0.9}
    estimate = rg.position_propensity(log, label="click", position="position", **options)
    assert list(estimate.values()) == close([0.9, 1, 0.3, 0.3, 0.3])
    assert estimate.to_polars()["clicks"].to_list() == list(counts.values())
    assert str(estimate).count("pooled") == 3


def test_em_refuses_what_the_log_cannot_identify():
    never_moved = simulate(5_000, 50, jitter=0).filter(~pl.col("is_random"))
    with pytest.raises(rg.InputError, match="cannot identify"):
        rg.position_propensity(never_moved, **PAIR)
    two_islands = simulate(20_000, 50).with_columns(
        item=pl.col("item") * 2 + (pl.col("position") > 5)
    )
    with pytest.raises(rg.InputError, match="share no clicked"):
        rg.position_propensity(two_islands, **PAIR)


def test_propensities_that_do_not_fit_give_no_value():
    with pytest.warns(rg.UndefinedMetricWarning, match="do not fit"):
        assert math.isnan(rg.debiased_gauc([1, 1, 0], [3, 2, 1], [0] * 3, propensity=[0.1] * 3))


@pytest.mark.parametrize(
    ("propensity", "options", "message"),
    [
        ("position", {}, "above 0 and at most 1, but holds 2"),
        ({1: 1.0, 2: 0.5}, {}, "a position with a propensity, but holds 3"),
        ({1: 1.5}, {}, "position 1 must be above 0"),
        ({"method": "ctr"}, {}, "randomly ordered traffic"),
        ({"method": "em"}, {}, "needs query and item"),
        ({"metod": "em"}, {}, "Did you mean 'method'"),
        (None, {}, "Set propensity"),
        ("1 / position", {"metrics": "gauc"}, "None of the metrics uses propensity"),
    ],
)
def test_bad_propensities(propensity, options, message):
    with pytest.raises(rg.InputError, match=message):
        debiased(simulate(20, 5), propensity, **options)


def test_commands(command, tmp_path):
    log = simulate(20_000, 50)
    log.write_parquet(tmp_path / "log.parquet")
    flags = [f"--{name}={column}" for name, column in PAIR.items()]
    printed = json.loads(command("propensity", tmp_path, *flags, "--format=json")[1])
    estimate = rg.position_propensity(log, **PAIR)
    assert printed == estimate.to_dicts()
    flags = [*flags[:2], "--score=score", "--group=request", "--format=json", "--propensity"]
    report = json.loads(command("eval", tmp_path, *flags, '{query = "query", item = "item"}')[1])
    expected = debiased(log, estimate, where=[]).value("debiased_gauc")
    assert report["results"][-1]["value"] == close(expected)
