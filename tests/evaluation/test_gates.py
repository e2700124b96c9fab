import json
import re
import subprocess
import sys

import polars as pl
import pytest

import rankgauge as rg
from rankgauge.evaluation import gates

COLUMNS = {"label": "click", "score": ["base", "new"], "group": "user"}
FLAGS = ["--label", "click", "--score", "base", "--score", "new", "--group", "user"]
OBJECTIVES = {
    "click": {"label": "click", "share": 1},
    "v1.0": {"label": "weight > 1", "share": 1, "after": "click"},
    "watch": {"label": "weight", "metrics": "xauc(sample_ratio=0.005)"},
}
pytestmark = pytest.mark.filterwarnings("ignore:.*RelaImpr")


def evaluate(log, gate, **options):
    return rg.evaluate(log, gate=gate, **COLUMNS | options)


@pytest.mark.parametrize(
    ("operator", "below", "at", "above"),
    [
        (">", 1, 0, 0),
        (">=", 1, 1, 0),
        ("<", 0, 0, 1),
        ("<=", 0, 1, 1),
        ("==", 0, 1, 0),
        ("!=", 1, 0, 1),
    ],
)
def test_operators(log, operator, below, at, above):
    value = evaluate(log, None).value("gauc", "new")
    report = evaluate(log, [f"gauc{operator}{limit!r}" for limit in (value - 1e-9, value, 9e-1)])
    assert [gate.passed for gate in report.gates] == [below, at, above]
    assert not report.passed


def test_every_numeric_field_can_be_gated(log):
    metrics = ["gauc", "recall@3", "debiased_gauc", "xauc(max_pairs=50)"]
    options = {
        "label": None,
        "objectives": OBJECTIVES,
        "metrics": metrics,
        "propensity": "0.9 + 0 * new",
    }
    report, seen = evaluate(log, None, **options).to_dict(), {}
    for record in report["results"] + report["comparisons"]:
        for field, value in record.items():
            if record["model"] == "new" and type(value) in (int, float):
                seen[f"{record['objective']}.{record['metric']}.{field} == {value!r}"] = field
    assert set(seen.values()) == set(gates._FIELDS)
    gated = evaluate(log, list(seen), **options)
    assert (len(gated.gates), gated.passed) == (len(seen), True)


def test_a_gate_holds_for_every_model_but_the_baseline(log):
    report = evaluate(log, "gauc > 0.7", score=["base", "new", "-new"])
    assert [(gate.model, gate.passed) for gate in report.gates] == [("new", True), ("-new", False)]
    assert [gate.model for gate in evaluate(log, "gauc > 0.7", score="base").gates] == ["base"]


def test_any_spelling_of_a_metric_and_percentages(log):
    metrics = "gauc(weighting=clicks, min_rows=3)"
    gate = " GAUC(min_rows=3,weighting=clicks).rela_impr >= 7% "
    (result,) = evaluate(log, gate, metrics=metrics).gates
    assert (result.limit, result.passed) == (0.07, True)


@pytest.mark.parametrize("gate", ["gauc(min_rows=99) > 0", "gauc(min_rows=99).diff_low != 1"])
def test_an_undefined_value_fails(log, gate):
    with pytest.warns(rg.UndefinedMetricWarning):
        report = evaluate(log, gate, metrics="gauc(min_rows=99)")
    assert not report.passed
    assert "below min_rows" in report.gates[0].note


def test_rounding_does_not_decide():
    log = {
        "user": [0] * 11,
        "click": [1] + [0] * 10,
        "base": [6.5, *range(10)],
        "new": [7.5, *range(10)],
    }
    report = evaluate(log, ["gauc.diff > 0.1", "gauc.diff >= 0.1"])
    assert [gate.passed for gate in report.gates] == [False, True]


@pytest.mark.parametrize(
    ("output", "limit", "status"), [("table", 0, 0), ("csv", 0, 0), ("json", 1, 1)]
)
def test_a_closed_pipe_changes_neither_status_nor_files(log, tmp_path, output, limit, status):
    pl.DataFrame(log).write_parquet(tmp_path / "log.parquet")
    flags = [*FLAGS, "--format", output, "--gate", f"gauc > {limit}", "--per-group", "groups.csv"]
    command = [sys.executable, "-m", "rankgauge", "eval", "log.parquet", *flags]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) as process:
        process.stdout.close()
    assert (process.returncode, (tmp_path / "groups.csv").exists()) == (status, True)


def test_a_missing_interval_fails(log):
    report = evaluate(log, "auc.diff_low > -1", metrics="auc", cluster="user % 2")
    assert (report.passed, "rests on 2 units" in report.gates[0].note) == (False, True)


@pytest.mark.parametrize(
    ("gate", "options", "message"),
    [
        ("gauc", {}, "Write it as"),
        ("gauc = 1", {}, "Write it as"),
        ("gauc > nan", {}, "Write it as"),
        ("0.5 < gauc < 1", {}, "Write it as"),
        ("guac > 0", {}, "Did you mean"),
        ("ndcg@10 > 0", {}, "has only auc, gauc"),
        ("gxauc > 0", {}, "only for some logs. Name it in metrics"),
        ("gauc.dif_low > 0", {}, "Did you mean 'diff_low'"),
        ("gauc.diff > 0", {"score": "new"}, "a second model"),
        ("gauc.diff_low > 0", {"intervals": False}, "intervals to be on"),
        ("pr_auc.p_value < 1", {"metrics": "pr_auc"}, "a metric that has an interval"),
        ("mse.rela_impr > 0", {"metrics": "mse"}, "AUC family"),
        ("auc.groups_used > 0", {}, "grouped metric"),
        ("click.gauc > 0", {}, "Unknown objective 'click'"),
        ("clik.gauc.diff > 0", {"label": None, "objectives": OBJECTIVES}, "Did you mean 'click'"),
        ("gauc > 0", {"label": None, "objectives": OBJECTIVES}, "as in 'combined.gauc'"),
        ("watch.gauc > 0", {"label": None, "objectives": OBJECTIVES}, "watch has only xauc"),
    ],
)
def test_a_gate_that_names_nothing_is_refused_before_reading(gate, options, message):
    with pytest.raises(rg.InputError, match=f"Gate '{re.escape(gate)}': .*{message}"):
        evaluate("absent.parquet", gate, **options)


def test_a_default_metric_that_the_labels_replace_is_refused(log):
    with pytest.raises(rg.InputError, match="has only xauc, gxauc"):
        evaluate(log, "gauc > 0", label="10 * new")


@pytest.mark.parametrize("output", ["table", "json", "csv", "markdown"])
def test_a_failed_gate_exits_1_after_writing_everything(log, tmp_path, command, output):
    pl.DataFrame(log).write_parquet(tmp_path / "log.parquet")
    (tmp_path / "gate.toml").write_text('gate = ["gauc > 0.99"]')
    arguments = ["eval", tmp_path / "log.parquet", *FLAGS, "--config", tmp_path / "gate.toml"]
    status, out, err = command(*arguments, "--format", output, "--html", tmp_path / "r.html")
    value = evaluate(log, None).value("gauc", "new")
    assert (status, "gauc" in out, (tmp_path / "r.html").exists()) == (1, True, True)
    assert (
        f"Gate failed: gauc > 0.99. new has {value:.6g}, which misses by {0.99 - value:.4g}" in err
    )
    status, out, err = command(*arguments, "--gate", "gauc > 0.5", "--format", "json")
    assert (status, json.loads(out)["gates"][0]["passed"], "Gate" in err) == (0, True, False)
