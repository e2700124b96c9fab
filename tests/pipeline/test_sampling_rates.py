"""A negative sampling rate corrects the column that it is given for, and no other."""

import json

import numpy as np
import polars as pl
import pytest
from scipy.special import logit

import rankgauge as rg
from tests.oracles import close

pytestmark = pytest.mark.filterwarnings("ignore::rankgauge.UndefinedMetricWarning")
# Trained on a tenth of the negatives, a true chance of 1/2 comes out as 10/11.
LOG = pl.DataFrame({"click": [1, 1, 0, 0], "conv": [1, 0, 0, 0], "ctr": 10 / 11, "cvr": 0.5})
FUNNEL = {
    "objectives": {
        "click": {"label": "click"},
        "conv": {"label": "conv", "after": "click"},
        "both": {"label": "conv"},
    },
    "models": {"m": {"click": "ctr", "conv": "cvr", "both": "ctr * cvr"}},
    "metrics": "pcoc",
}


@pytest.mark.parametrize("engine", ["in memory", "spilled", "spark"])
def test_a_funnel_and_a_product(engine, request, tmp_path):
    LOG.write_csv(path := tmp_path / "log.csv")
    options = {"spilled": {"memory_limit": 1}, "spark": {"engine": "spark"}}.get(engine, {})
    if engine == "spark":
        request.getfixturevalue("spark")
    options |= {"intervals": False, "diagnosis": False}
    report = rg.evaluate(path, **FUNNEL, negative_sampling_rate={"ctr": 0.1}, **options)
    assert report.to_polars()["value"].to_list() == close([1, 1, 1])


def test_flags_and_toml(command, tmp_path):
    LOG.write_parquet(path := tmp_path / "log.parquet")
    (config := tmp_path / "a.toml").write_text("negative_sampling_rate = {ctr = 0.1}")
    flags = ["eval", path, "--label=conv", "--score=ctr * cvr", "-m", "pcoc", "--format=json"]
    rate = "--negative-sampling-rate"
    for given in ([rate, "{ctr = 0.1}"], [rate, "ctr=0.1", rate, "cvr=1"], ["--config", config]):
        assert json.loads(command(*flags, *given)[1])["results"][0]["value"] == close(1)


@pytest.mark.parametrize(
    "settings",
    [
        {"score": ["ctr", "again"]},
        {"score": "LEAST(ctr, 0.5)"},
        {"score": "capped", "columns": {"capped": "LEAST(ctr, 0.5)"}},
        {"score": "z", "logits": True},
        {"score": "z", "logits": True, "negative_sampling_rate": {"z": 0.1}},
        {"score": "p", "columns": {"p": "1 / (1 + EXP(-z))"}, "negative_sampling_rate": {"p": 0.1}},
    ],
)
def test_one_column_for_each_model(settings):
    log = LOG.with_columns(again="ctr", z=logit(10 / 11))
    options = {"label": "click", "metrics": "pcoc", "negative_sampling_rate": 0.1} | settings
    assert np.allclose(rg.evaluate(log, **options).to_polars()["value"], 1)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (FUNNEL | {"label": None, "score": None}, r"any of ctr, cvr.*\{ctr = 0.1\}"),
        ({}, "could mean any of ctr, cvr"),
        ({"negative_sampling_rate": {"cr": 0.1}}, "Unknown column of the scores.*Did you mean"),
        ({"negative_sampling_rate": {"ctr": 0}}, "above 0 and at most 1"),
        ({"negative_sampling_rate": {"p": 0.1}, "score": "p / 9"}, "'p' must be a probability"),
        ({"negative_sampling_rate": {"p": 0.1, "ctr": 0.1}, "score": "p"}, "made of 'ctr'"),
        (
            {"negative_sampling_rate": {"ctr": 0.1}, "metrics": "ne(negative_sampling_rate=0.1)"},
            "one of the two places",
        ),
    ],
)
def test_rates_that_are_refused(settings, message):
    options = {"label": "conv", "score": "ctr * cvr", "negative_sampling_rate": 0.1}
    with pytest.raises(rg.InputError, match=message):
        rg.evaluate(LOG, **options | settings, columns={"p": "ctr * 2"})


def test_one_number_and_joined_columns():
    scores = pl.DataFrame({"row": range(4), "new-p": 10 / 11, "a": 0.9, "b": 0.1})
    options = {"label": "click", "metrics": "pcoc", "negative_sampling_rate": 0.1}
    options |= {"join": {"source": scores, "on": "row"}}
    log = LOG.with_row_index("row")
    assert rg.evaluate(log, score="new-p", **options).value("pcoc") == close(1)
    with pytest.raises(rg.InputError, match="could mean any of a, b"):
        rg.evaluate(log, score="a-b", **options)
