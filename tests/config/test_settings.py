"""Keywords, flags and the TOML file are three spellings of one description."""

import inspect
import json

import numpy as np
import polars as pl
import pytest

import rankgauge as rg
from rankgauge.cli.evaluate import evaluate_files
from rankgauge.config.settings import Settings
from tests.oracles import brute_gauc, close

SEARCH = """
where = "bucket = 'treatment' AND page_type = 'search_results'"
group = ["user_id", "query"]
score = "model_score"
metrics = ["gauc(min_positives=5)"]
time = "ts"
half_life = "7d"

[label]
positive = "click = 1 AND (dwell_time >= 1 OR favorited = 1)"
negative = "impression_time >= 3"
"""
EVERYTHING = """
group = ["user"]
by = ["level", ["level", "tier"]]
metrics = ["gauc"]
time = "weight"
half_life = "2s"
join = [{ source = "users.csv", on = "user" }]
columns.level = { cut = "weight", edges = [1] }
objectives.click = { label = "click", share = 1 }
models = { prod = "base", next = { click = "new" } }
"""


def test_all_spellings_have_every_name():
    names = set(Settings.__struct_fields__)
    assert names <= set(inspect.signature(rg.evaluate).parameters)
    assert names <= set(inspect.signature(evaluate_files).parameters)


def test_a_search_log(tmp_path):
    random = np.random.default_rng(13)
    choices = {
        "bucket": ["treatment", "control"],
        "page_type": ["search_results", "home"],
        "query": ["007", "7"],
        **dict.fromkeys(["click", "favorited"], (0, 1)),
        **dict.fromkeys(["user_id", "dwell_time", "impression_time", "model_score"], range(5)),
        "ts": 1_767_225_600 + 86_400 * np.arange(20),
    }
    log = pl.DataFrame({name: random.choice(values, 1_000) for name, values in choices.items()})
    log.write_csv(tmp_path / "log.csv")
    (tmp_path / "search.toml").write_text(SEARCH, encoding="utf-8-sig")
    report = rg.evaluate(tmp_path / "log.csv", config=tmp_path / "search.toml")
    rows = log.to_pandas().query("bucket == 'treatment' and page_type == 'search_results'")
    rows = rows.eval("y = click == 1 and (dwell_time >= 1 or favorited == 1)")
    rows = rows.query("y or impression_time >= 3")
    ids, weights = (
        rows["user_id"].astype(str) + " " + rows["query"],
        2 ** ((rows["ts"] - rows["ts"].max()) / 604_800),
    )
    expected = brute_gauc(rows["y"], rows["model_score"], ids, weights, min_positives=5)
    assert report.value("gauc(min_positives=5)") == close(expected)


@pytest.mark.filterwarnings("ignore::rankgauge.UndefinedMetricWarning")
def test_file_flags_and_stored_settings_give_one_report(log, command, tmp_path):
    path, users, config = (tmp_path / name for name in ("log.parquet", "users.csv", "all.toml"))
    pl.DataFrame(log).write_parquet(path)
    pl.DataFrame({"user": range(25), "tier": ["free"] * 20 + ["paid"] * 5}).write_csv(users)
    config.write_text(EVERYTHING)
    report = rg.evaluate(path, config=config).to_dict()
    assert rg.evaluate(path, **report["settings"]).to_dict() == report
    assert json.loads(command("eval", path, "--config", config, "--format=json")[1]) == report
    flags = ["--group=user", "--by=level", '--by=["level", "tier"]', "-mgauc", "--time=weight"]
    flags += ["--half-life=2s", f'--join={{source = ["{users}"], on = "user"}}']
    flags += ['--column=level = {cut = "weight", edges = [1]}', '--model=prod = "base"']
    flags += ['--objective=click = {label = "click", share = 1}', '--model=next.click = "new"']
    assert json.loads(command("eval", path, *flags, "--format=json")[1]) == report
    status, _, err = command("eval", path, "--config", config, "--per-group", users)
    assert (status, "one of the inputs" in err) == (2, True)


def test_keywords_override_the_file(log, tmp_path):
    (tmp_path / "x.toml").write_text('label = "click"\nmetrics = "ne"\n[models]\nprod = "base"')
    report = rg.evaluate(log, config=tmp_path / "x.toml", score="new", metrics="auc")
    assert report.value("auc", "new") == rg.auc(log["click"], log["new"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('halflife = "7d"', "x.toml: Unknown key 'halflife'. Did you mean 'half_life'"),
        ("half_life = 7", "half_life: Expected `str"),
        ("group = [1]", r"group\[0\]: Expected `str`"),
        ('time_unit = "msec"', "value for time_unit: 'msec'. Did you mean 'ms'"),
        ('[label]\npostive = "x"', "Unknown label key 'postive'. Did you mean 'positive'"),
        ('[label]\npositive = "x"\ngroup = "user"', "Unknown label key 'group'"),
        ('objectives.buy = {label = "x", share = "1"}', "objectives.buy.share: Expected `float"),
        ('objectives.buy = {label = {positve = "x"}}', "objectives.buy.label.*positve"),
        ("objectives.buy = {share = 1}", "objectives.buy: .*`label`"),
        ('columns.q = {cut = "x", quantile = 3}', "columns.q key 'quantile'"),
        ("models.new = 3", "models.new"),
        ('join = [{source = 3, on = "x"}]', "join.source"),
        ("label = click", "not valid TOML.*line 1"),
    ],
)
def test_mistakes_in_the_file_are_named(text, message, log, tmp_path):
    (tmp_path / "x.toml").write_text(text)
    with pytest.raises(rg.InputError, match=message):
        rg.evaluate(log, config=tmp_path / "x.toml")
