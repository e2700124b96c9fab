"""TorchEasyRec's configuration files, in training and offline."""

import json

import numpy as np
import polars as pl
import pytest
import torch
from sklearn.metrics import mean_absolute_error, roc_auc_score

import rankgauge as rg
import rankgauge.torch as rt
from tests.oracles import close

PIPELINE = r"""
train_input_path: "data/{a,b}#.parquet"  # metrics { nonsense {} }
train_config { sparse_optimizer { adagrad_optimizer { lr: 1e-3 } } num_epochs: 1; }
data_config { dataset_type: ParquetDataset label_fields: ["click", 'watch'] }
feature_configs { raw_feature { feature_name: "价格" boundaries: [-1.5, 2, 3e4] clip: -inf } }
feature_configs: < id_feature { expression: "item:" "metrics { \"x\" }" nested: [{a: 1}, {}] } >
model_config {
  a_model_of_next_year {
    task_towers {
      metrics { auc {} }
      tower_name: "ctr"
      label_name: "click"
      metrics { grouped_auc { grouping_key: "user" } }
      metrics { grouped_auc { grouping_key: "page" } }
      train_metrics { auc {} decay_step: 7 }
      losses { binary_cross_entropy {} }
    }
    task_towers {
      tower_name: "time"
      label_name: "watch"
      metrics { grouped_xauc { grouping_key: "user" max_pairs_per_group: 5 ties: "strict" } }
    }
  }
}
"""
HSTU = """
data_config { label_fields: ["seq.action", "watch"] }
model_config { dlrm_hstu { fusion_mtl_tower {
  task_configs {
    task_name: "click" label_name: "seq.action" task_bitmask: 1 metrics { auc {} }
  }
  task_configs {
    metrics { auc {} }
    train_metrics { auc {} }
    task_bitmask: 0x10000000006
    label_name: "seq.action"
    task_name: "engage"
  }
  task_configs { task_name: "time" label_name: "watch" metrics { mean_absolute_error {} } }
} } }
"""
BLOCKS = {
    "auc {}": "auc",
    "auc { thresholds: 20 }": "auc(thresholds=20)",
    'multiclass_auc { average: "weighted" thresholds: 9 }': (
        "multiclass_auc(thresholds=9, average=weighted)"
    ),
    'grouped_auc { grouping_key: "user" }': "uauc",
    "xauc {}": "xauc",
    'xauc { sample_ratio: 1e-3 max_pairs: 40 ties: "strict" }': (
        "xauc(sample_ratio=0.001, max_pairs=40, ties=strict)"
    ),
    "xauc { in_batch: true max_pairs: 9 }": "xauc",
    "grouped_xauc { max_pairs_per_group: 3 }": "gxauc",
    "recall_at_k {}": "recall@5(average=micro)",
    "recall_at_k { top_k: 2 }": "recall@2(average=micro)",
    "recall_at_k { k: 3 }": "recall@3(average=micro)",
    "normalized_entropy {}": "ne",
    "normalized_entropy { eta: 0.45 }": "ne(eta=0.45)",
    "mean_absolute_error {}": "mae",
    "mean_squared_error {}": "mse",
    "accuracy { threshold: 0.3 top_k: 1 }": "accuracy(threshold=0.3)",
    "accuracy { threshold: 0.5 top_k: 2 }": "accuracy(top_k=2)",
}


@pytest.fixture
def log():
    random = np.random.default_rng(0)
    click = random.random(300) < 0.3
    return {
        "user": np.arange(300) // 10,
        "page": np.arange(300) % 7,
        "click": click,
        "watch": click * random.integers(9, size=300),
        "score": (random.random(300) + 0.3 * click) / 1.3,
        "class": random.integers(3, size=300),
        "classes": random.dirichlet(np.ones(3), 300),
    }


@pytest.mark.parametrize(("block", "name"), BLOCKS.items())
def test_training_and_offline_share_one_definition(block, name, log, tmp_path):
    (path := tmp_path / "metrics.config").write_text(f"metrics {{ {block} }}")
    label, score = (
        ("class", "classes") if "multi" in name or "top_k" in name else ("click", "score")
    )
    report = rg.evaluate(log, config=path, label=label, score=score, group="user")
    assert report.to_polars()["metric"].to_list() == [name]
    for text in (path.read_text(), f"train_metrics {{ {block} }}"):
        (metric,) = rt.from_config(text).values()
        preds, target = (torch.tensor(log[column]) for column in (score, label))
        if "recall" in block:
            preds, target = preds.view(30, 10), target.view(30, 10)
        metric.update(preds, target, **metric._filter_kwargs(grouping_key=log["user"]))
        assert metric.compute().item() == pytest.approx(
            report.value(name), abs=1e-4 if "train" in text else 1e-12
        )


def test_a_whole_pipeline_in_training():
    metrics = rt.from_config(PIPELINE)
    assert {name: (type(m), m.label_name, m.grouping_key) for name, m in metrics.items()} == {
        "ctr/auc": (rt.AUC, "click", None),
        "ctr/grouped_auc_user": (rt.GroupedAUC, "click", "user"),
        "ctr/grouped_auc_page": (rt.GroupedAUC, "click", "page"),
        "ctr/train_auc": (rt.TrainMetricWrapper, "click", None),
        "time/grouped_xauc": (rt.GroupedXAUC, "watch", "user"),
    }
    (smoothed,) = rt.from_config(PIPELINE, task="ctr", stage="train").values()
    assert (type(smoothed.metric), smoothed.decay_rate, smoothed.decay_step) == (
        rt.DecayAUC,
        0.9,
        7,
    )
    assert rt.from_config("train_metrics { xauc {} decay_rate: 0 }")["train_xauc"].decay_step == 100
    assert list(rt.from_config(PIPELINE, task="time", stage="eval")) == ["grouped_xauc"]
    assert len(torch.nn.ModuleDict(metrics)) == 5


@pytest.mark.parametrize("saved", [PIPELINE, "\ufeff" + PIPELINE.replace("\n", "\r\n")])
def test_a_whole_pipeline_offline(log, tmp_path, command, saved):
    pl.DataFrame(log).write_parquet(tmp_path / "log.parquet")
    (tmp_path / "pipeline.config").write_bytes(saved.encode())
    flags = ["--config", tmp_path / "pipeline.config", "--score", "score", "--format", "json"]
    status, out, _ = command("eval", tmp_path / "log.parquet", *flags)
    found = {(r["objective"], r["metric"]): r["value"] for r in json.loads(out)["results"]}
    click, score = log["click"], log["score"]
    assert status == 0
    assert found == close(
        {
            ("ctr", "auc"): rg.auc(click, score),
            ("ctr", "uauc"): rg.uauc(click, score, log["user"]),
            ("ctr by page", "uauc"): rg.uauc(click, score, log["page"]),
            ("time", "gxauc(ties=strict)"): rg.gxauc(
                log["watch"], score, log["user"], ties="strict"
            ),
        }
    )


@pytest.fixture
def hstu(log):
    """A log whose actions are bits, and each task's value."""
    click, score, watch = log["click"], log["score"], log["watch"]
    like, share, buy, other = np.random.default_rng(1).random((4, 300)) < score / 3
    action = click + 2 * like + 4 * share + 8 * other + 2**40 * buy
    return pl.DataFrame({"seq.action": action, "watch": watch, "score": score}), {
        "click": roc_auc_score(click, score),
        "engage": roc_auc_score(like | share | buy, score),
        "time": mean_absolute_error(watch, score),
    }


def test_hstu_tasks_in_training(hstu, device):
    (log, expected), metrics = hstu, rt.from_config(HSTU)
    assert {name: metric.task_bitmask for name, metric in metrics.items()} == {
        "click/auc": 1,
        "engage/auc": 2**40 + 6,
        "engage/train_auc": 2**40 + 6,
        "time/mean_absolute_error": None,
    }
    for name, metric in metrics.items():
        preds, target = (log[c].to_torch().to(device) for c in ("score", metric.label_name))
        ready = target if metric.task_bitmask is None else (target & metric.task_bitmask) > 0
        value = pytest.approx(
            expected[name.partition("/")[0]], abs=1e-4 if "train" in name else 1e-12
        )
        assert metric(preds, target).item() == value
        assert metric(preds, ready).item() == value
    with pytest.raises(rg.InputError, match="task_bitmask needs integers"):
        metrics["click/auc"].update(preds, preds)


@pytest.mark.parametrize("engine", ["memory", "spilled", "spark"])
def test_hstu_tasks_offline(hstu, engine, tmp_path, command, request):
    log, expected = hstu
    log.write_parquet(path := tmp_path / "log.parquet")
    (config := tmp_path / "hstu.config").write_text(HSTU)
    if engine == "spark":
        request.getfixturevalue("spark")
    flags = {"memory": [], "spilled": ["--memory-limit", "1kB"], "spark": ["--engine=spark"]}[
        engine
    ]
    status, out, error = command(
        "eval", path, "--config", config, "--score", "score", "--format", "json", *flags
    )
    assert status == 0, error
    assert {r["objective"]: r["value"] for r in json.loads(out)["results"]} == close(expected)


def test_keywords_override_the_file(log, tmp_path):
    (path := tmp_path / "one.txt").write_text(
        'data_config { label_fields: "click" }'
        ' model_config { metrics { grouped_auc { grouping_key: "user" } } }'
    )

    def value(**keywords):
        return rg.evaluate(log, config=path, score="score", **keywords).to_polars()["value"].item()

    click, score, user = log["click"], log["score"], log["user"]
    assert value() == rg.uauc(click, score, user)
    path.write_text(f'train_input_path: "a" {path.read_text()}')
    assert value(group="page") == rg.uauc(click, score, log["page"])
    assert value(label="watch > 3", metrics="mrr") == rg.mrr(log["watch"] > 3, score, user)
    path.write_text(PIPELINE)
    with pytest.raises(rg.InputError, match="has its own label_name"):
        value(label="click")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("model { metrics { grouped_acu {} } }", "Unknown metric.*Did you mean 'grouped_auc'"),
        ("metrics { auc { threshold: 3 } }", "Unknown auc parameter.*'thresholds'"),
        ("metrics { auc {} decay_rate: 0.5 }", "Unknown metric under metrics: 'decay_rate'"),
        ('metrics { auc { thresholds: "many" } }', "Cannot read a metrics block"),
        ("metrics { auc { thresholds: 1 } }", "thresholds must be"),
        ("metrics { recall_at_k { k: 1 top_k: 2 } }", "both top_k and k"),
        ("metrics { auc {}", "line 1.*not closed"),
        ("a {\n b: 1\n", "Cannot read the configuration"),
        ("a { b: [1, 2", "Expected a value"),
        ("metrics {}", "names no metric"),
        ("model_config { deepfm {} }", "has no block"),
        ("task_towers { metrics { auc {} } }", "needs a tower_name"),
        ('task_configs { task_name: "a" metrics { auc {} } }' * 2, "task_configs a task_name"),
        ("task_configs { task_bitmask: -1 }", "Give a mask from 0"),
        ('task_configs { task_bitmask: "1" }', "Cannot read the configuration"),
    ],
)
def test_bad_configurations(text, message, log, tmp_path):
    (tmp_path / "bad.config").write_text(text)
    with pytest.raises(rg.InputError, match=message):
        rt.from_config(text)
    with pytest.raises(rg.InputError, match=message):
        rg.evaluate(log, config=tmp_path / "bad.config", label="click", score="score")
