"""The examples in the README, the docs and the docstrings."""

import doctest
import importlib
import pkgutil
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import rankgauge as rg
from rankgauge.config.settings import Settings
from rankgauge.metrics.registry import REGISTRY

ROOT = Path(__file__).parents[2]
PAGES = {
    path.name: path.read_text("utf-8") for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
}
RECIPES = {
    section.partition("\n")[0]: re.findall(r"```toml\n(.*?)```", section, re.DOTALL)[0]
    for section in PAGES["recipes.md"].split("\n## ")[1:]
}


@pytest.fixture(scope="module")
def example_files(tmp_path_factory):
    folder, random, rows = tmp_path_factory.mktemp("docs"), np.random.default_rng(14), 20_000
    pl.DataFrame(rg.simulate(sizes="uneven").columns).write_parquet(folder / "log.parquet")
    request, position, appeal = np.arange(rows) // 5, np.arange(rows) % 5 + 1, random.random(rows)
    user = random.integers(200, size=rows // 5)[request]
    click = random.random(rows) < appeal / position
    log = pl.DataFrame(
        {
            "request_id": request,
            "user_id": user,
            "country": np.array(["CN", "SG"])[user % 2],
            "bucket": np.array(["treatment", "control"])[user // 2 % 2],
            "query": request % 7,
            "item_id": (position + request) % 5,
            "position": position,
            "ts": 1_767_225_600 + 40 * request,
            "is_click": click,
            "is_purchase": click & (random.random(rows) < appeal),
            "dwell_seconds": click * random.exponential(10, rows),
            "seconds_on_screen": random.exponential(5, rows),
            "duration_seconds": random.integers(5, 60, rows),
            "base": appeal + random.random(rows),
            "new": appeal + random.random(rows) / 2,
            "purchase_score": appeal + random.random(rows),
        }
    )
    log.write_parquet(folder / "impressions.parquet")
    log.select("request_id", "item_id", score="new").write_parquet(folder / "new_model.parquet")
    candidates = log.select("request_id", pl.col("item_id") + 1, similarity="new")
    candidates.write_parquet(folder / "candidates.parquet")
    pl.DataFrame({"user_id": range(200), "plan": ["free", "paid"] * 100}).write_csv(
        folder / "users.csv"
    )
    export = log.select(pl.format("用户{}", "user_id"), "is_click", "new")
    (folder / "hive_export").mkdir()
    text = export.write_csv(include_header=False, separator="\x01")
    (folder / "hive_export/000000_0").write_bytes(text.encode("gbk"))
    return folder


@pytest.fixture(autouse=True)
def _among_the_example_files(example_files, monkeypatch):
    monkeypatch.chdir(example_files)


def with_spark(page, request):
    return {"spark": request.getfixturevalue("spark")} if page == "scale.md" else {}


def page_text(page):
    """Spark has a working folder of its own."""
    return PAGES[page].replace("log.parquet", Path("log.parquet").absolute().as_posix())


def test_docstrings():
    names = [module.name for module in pkgutil.walk_packages(rg.__path__, "rankgauge.")]
    outcomes = [doctest.testmod(importlib.import_module(n)) for n in names if "__main__" not in n]
    assert sum(outcome.failed for outcome in outcomes) == 0
    assert sum(outcome.attempted for outcome in outcomes) > len(REGISTRY)


@pytest.mark.parametrize("page", [name for name, text in PAGES.items() if ">>>" in text])
def test_python_examples(page, request):
    names = with_spark(page, request)
    examples = doctest.DocTestParser().get_doctest(page_text(page), names, page, page, 0)
    assert doctest.DocTestRunner().run(examples).failed == 0


@pytest.mark.parametrize("page", [name for name, text in PAGES.items() if "$ rankgauge" in text])
def test_commands(page, command, request):
    with_spark(page, request)
    for line, shown in re.findall(
        r"^\$ rankgauge (.*?)\n(.*?)```", page_text(page), re.DOTALL | re.M
    ):
        status, out, _ = command(*shlex.split(line))
        assert status == 0
        assert out.split() == shown.split() or not shown


@pytest.mark.parametrize("recipe", RECIPES)
def test_recipes_give_defined_values(recipe):
    Path("recipe.toml").write_text(RECIPES[recipe])
    values = rg.evaluate("impressions.parquet", config="recipe.toml").to_polars()["value"]
    assert values.null_count() == 0
    assert values.is_between(0.4, 1).all()


@pytest.mark.slow
def test_the_torchrun_example(monkeypatch):
    if sys.platform == "linux":
        monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
    ]
    command = [*torchrun, "--nproc-per-node=2", ROOT / "examples/train.py"]
    printed = subprocess.run(
        command, capture_output=True, text=True, check=True, timeout=300
    ).stdout
    *_, last = re.findall(r"^epoch \d: train_auc \S+ auc \S+ gauc (\S+)", printed, re.MULTILINE)
    assert float(last) > 0.7


def test_links_lead_to_pages_and_headings():
    for name, text in PAGES.items():
        folder = ROOT if name == "README.md" else ROOT / "docs"
        for path, anchor in re.findall(r"\]\(([\w./]*)#?([\w-]*)\)", text):
            target = folder / (path or name)
            assert target.exists(), (name, path)
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M) if anchor else []
            anchors = [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
            assert not anchor or anchor in anchors, (name, path, anchor)


def test_every_metric_and_setting_is_documented():
    assert [name for name in REGISTRY if not re.search(f"`{name}[`@]", PAGES["metrics.md"])] == []
    assert [
        name for name in Settings.__struct_fields__ if f"`{name}`" not in PAGES["logs.md"]
    ] == []
