import csv
import json
import re
import shlex
import tempfile
from pathlib import Path

import polars as pl
import pytest

import rankgauge as rg
from rankgauge.metrics.registry import REGISTRY

FLAGS = ["--label", "click", "--score", "base", "--score", "new", "--group", "user"]


@pytest.fixture
def path(log, tmp_path):
    pl.DataFrame(log).write_parquet(tmp_path / "log.parquet")
    return tmp_path / "log.parquet"


def test_json_is_the_report_of_the_same_keywords(command, path, log):
    flags = ["--weight", "weight", "--group-weight", "value", "--missing", "drop"]
    status, out, _ = command("eval", path, *FLAGS, *flags, "-m", "gauc", "--format", "json")
    keywords = {"weight": "weight", "group_weight": "value", "missing": "drop", "metrics": ["gauc"]}
    report = rg.evaluate(log, label="click", score=["base", "new"], group=["user"], **keywords)
    assert (status, json.loads(out)) == (0, report.to_dict())


def test_warnings_go_to_standard_error(command, path):
    status, out, err = command("eval", path, *FLAGS, "-m", "gauc(min_rows=99)", "--format", "json")
    assert (status, json.loads(out)["results"][0]["value"]) == (0, None)
    assert "Warning: gauc(min_rows=99) is undefined" in err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--score", "nwe"], "Did you mean 'new'"),
        (["-m", "guac"], "Did you mean"),
        (["--label", "weight"], "--label is given 2 times"),
        (["--config", "a.toml", "--config", "b.toml"], "--config is given 2 times"),
        (["-m", "auc", "--per-group", "groups.csv"], "needs a group and a metric"),
        (["--missing", "skip"], "Unknown value for missing"),
        (["--format", "xml"], "xml"),
        (["--per-group", "groups.xlsx"], "End its name in .csv or .parquet"),
        (["--per-group", "no/such/folder.csv"], "there is no folder"),
        (["absent.parquet"], "No file matches"),
    ],
)
def test_bad_input_exits_2_with_a_message(flags, message, command, path):
    status, out, err = command("eval", path, *FLAGS, *flags)
    assert (status, out) == (2, "")
    assert message in err


def test_a_table_of_no_groups_is_refused_before_the_evaluation(command, path, monkeypatch):
    monkeypatch.setattr("rankgauge.cli.evaluate.report_of", None)
    status, _, err = command("eval", path, *FLAGS[:4], "--per-group", "groups.csv")
    assert (status, "needs a group" in err) == (2, True)


def test_per_group_file_never_replaces_an_input(command, path):
    before = path.read_bytes()
    link = path.with_name("_link.parquet")
    link.symlink_to(path)
    for output in (path, link):
        status, _, err = command("eval", path.parent, *FLAGS, "--per-group", output)
        assert (status, path.read_bytes()) == (2, before)
        assert "one of the inputs" in err


def test_a_failed_write_leaves_the_old_file(command, path, monkeypatch):
    def fail(_, file):
        file.write(b"half")
        raise OSError(28, "No space left on device")

    output = path.with_name("groups.parquet")
    output.write_text("old")
    monkeypatch.setattr(pl.DataFrame, "write_parquet", fail)
    status, _, err = command("eval", path, *FLAGS, "--per-group", output)
    assert (status, output.read_text()) == (2, "old")
    assert "No space left" in err
    assert sorted(path.parent.iterdir()) == [output, path]


def test_per_group_csv_holds_no_formula(command, tmp_path):
    ids = ["=1+1", "'=1+1", "@x", "-5", "-x", "用户"]
    log = {"=user": ids * 2, "click": [0] * 6 + [1] * 6, "base": range(12)}
    pl.DataFrame(log).write_parquet(tmp_path / "log.parquet")
    for name in ("groups.csv", "groups.parquet"):
        flags = [*FLAGS[:4], "--group", "=user", "--per-group", tmp_path / name]
        assert command("eval", tmp_path / "log.parquet", *flags)[0] == 0
    with (tmp_path / "groups.csv").open(encoding="utf-8-sig") as file:
        cells = [row[0] for row in csv.reader(file)]
    assert cells == ["'=user", "''=1+1", "-5", "'-x", "'=1+1", "'@x", "用户"]
    assert pl.read_parquet(tmp_path / "groups.parquet")["=user"].to_list() == sorted(ids)


@pytest.mark.parametrize("name", ["*", "^u.*$"])
def test_per_group_file_takes_any_key_name(name, command, log, tmp_path):
    pl.DataFrame({name: log["user"].astype(str)} | log).write_parquet(tmp_path / "log.parquet")
    flags = [*FLAGS[:4], "--group", name, "--per-group", tmp_path / "groups.csv"]
    assert command("eval", tmp_path / "log.parquet", *flags)[0] == 0
    assert pl.read_csv(tmp_path / "groups.csv")[name].to_list() == sorted(range(25), key=str)


def test_demo_prints_a_command_that_gives_its_table(command, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    status, out, _ = command("demo")
    assert status == 0
    assert "simulated" in out
    assert "ROC curve" in Path(re.search(r"\S+report.html", out)[0]).read_text("utf-8")
    arguments = shlex.split(out.partition("  rankgauge ")[2].replace("\\\n", ""))
    assert command(*arguments)[1] in out
    auc, gauc = json.loads(command(*arguments, "--format", "json")[1])["comparisons"]
    assert auc["diff"] < 0 < gauc["diff"]


def test_metrics_lists_the_registry(command):
    status, out, _ = command("metrics")
    assert status == 0
    for name, definition in REGISTRY.items():
        assert f"\n{name} " in f"\n{out}"
        assert all(f"  {parameter.name}" in out for parameter in definition.parameters)


def test_version(command):
    assert command("--version")[:2] == (0, f"rankgauge {rg.__version__}\n")
