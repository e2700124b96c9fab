"""KuaiRand, against values from brute-force pair counts and scikit-learn."""

import json

import numpy as np
import pandas as pd
import pytest

import rankgauge as rg

MODELS = ["click_user_model", "click_video_model", "click_full_model"]
METRICS = ["auc", "gauc", "gauc(min_positives=5)", "log_loss", "ne", "pr_auc", "pcoc", "ndcg@5"]
METRICS += [f"gauc(weighting={name})" for name in ("clicks", "uniform", "pairs")]


@pytest.mark.parametrize("metric", METRICS)
def test_command(metric, kuairand, command):
    path, expected = kuairand
    flags = ["--label=is_click", "--group=user_id", *(f"--score={model}" for model in MODELS)]
    results = json.loads(command("eval", path, *flags, "-m", metric, "--format=json")[1])["results"]
    for model, result in zip(MODELS, results, strict=True):
        assert result["value"] == pytest.approx(expected[model][metric], abs=1e-9)
        if metric == "gauc":
            assert result["groups_used"] == expected[model]["groups_used"]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("gauc, group = user_id and tab", {"group": ["user_id", "tab"]}),
        (
            "gauc, half_life = 2 days",
            {"group": "user_id", "time": "time_ms", "time_unit": "ms", "half_life": "2d"},
        ),
    ],
)
def test_variants(name, options, kuairand):
    path, expected = kuairand
    report = rg.evaluate(path, label="is_click", score=MODELS, **options)
    for model in MODELS:
        assert report.value("gauc", model) == pytest.approx(expected[model][name], abs=1e-9)


@pytest.mark.parametrize("model", ["like_model", "play_time_model"])
def test_other_labels(model, kuairand):
    path, expected = kuairand
    label = expected[model].pop("label")
    metrics = list(expected[model])
    report = rg.evaluate(path, label=label, score=model, group="user_id", metrics=metrics)
    assert {name: report.value(name) for name in metrics} == pytest.approx(
        expected[model], abs=1e-9
    )


def test_chance_level(kuairand):
    columns = {"label": "is_click", "score": "click_full_model", "group": "user_id"}
    (result,) = rg.evaluate(kuairand[0], metrics="recall@10", **columns).to_dict()["results"]
    assert (round(result["value"], 3), round(result["chance"], 3)) == (0.956, 0.940)


@pytest.mark.filterwarnings("ignore:In .* slice")
def test_objectives_by_activity_and_local_day(kuairand):
    path, expected = kuairand
    report = rg.evaluate(
        path,
        group="user_id",
        time="time_ms",
        time_unit="ms",
        timezone="Asia/Shanghai",
        by=["activity", "day"],
        columns={"day": {"period": "1d"}, "activity": {"cut": "user_activity", "quantiles": 3}},
        objectives={
            "click": {"label": "is_click", "share": 0.6},
            "like": {"label": "is_like", "share": 0.4},
        },
        models={"prod": {"click": "click_user_model", "like": "like_model"}},
    )
    parts = (expected[model]["gauc"] for model in ("click_user_model", "like_model"))
    assert report.value("gauc", objective="combined") == pytest.approx(np.dot([0.6, 0.4], [*parts]))
    log = pd.read_parquet(path)
    local = pd.to_datetime(log["time_ms"], unit="ms", utc=True).dt.tz_convert("Asia/Shanghai")
    for slice_, rows in [
        ({"day": "2022-05-03"}, log[local.dt.day == 3]),
        ({"activity": "(2, 6]"}, log[pd.qcut(log["user_activity"], 3, labels=False) == 1]),
    ]:
        alone = rg.gauc(rows["is_click"], rows["click_user_model"], rows["user_id"])
        assert report.value("gauc", objective="click", slice=slice_) == pytest.approx(
            alone, abs=1e-12
        )
