import json
import os
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from rankgauge.cli import run
from rankgauge.columns import convert, keys
from rankgauge.kernels import buckets, graded, pairs, ties

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")

KUAIRAND = Path(os.environ.get("KUAIRAND_DIR", Path(__file__).parents[2] / "shared/data/kuairand"))


@pytest.fixture(params=["one part", "many parts"])
def parts(request, monkeypatch):
    """Sends a few rows down the paths that otherwise take a large log."""
    if request.param == "many parts":
        monkeypatch.setattr(buckets, "BUCKET_ROWS", 4)
        monkeypatch.setattr(buckets, "_FEWEST_ROWS_PER_THREAD", 4)
        monkeypatch.setattr(keys, "MANY_OBJECTS", 2)


@pytest.fixture(params=["compared", "sorted"])
def ordering(request, monkeypatch):
    """Treats small groups as large ones."""
    if request.param == "sorted":
        monkeypatch.setattr(pairs, "DIRECT_CLASS_ROWS", 0)
        monkeypatch.setattr(graded, "DIRECT_ROWS", 0)
        monkeypatch.setattr(ties, "DIRECT_TIES", 0)


def pytest_collection_modifyitems(items):
    """A test is marked by the fixture that it takes, or by the parameter that picks its engine."""
    for item in items:
        if "spark" in item.fixturenames or re.search(r"[\[-]spark\b|\[scale.md]", item.name):
            item.add_marker(pytest.mark.spark)
        if re.search(r"\bcuda\b", item.name):
            item.add_marker(pytest.mark.gpu)
        if "browser" in item.fixturenames:
            item.add_marker(pytest.mark.slow)


@pytest.fixture(params=["host", "device code on the CPU", "cuda"])
def device(request):
    """Where tensors are put. The second sends CPU tensors down the path of a GPU's."""
    import torch

    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("there is no GPU")
    if request.param == "device code on the CPU":
        convert.DEVICE_TYPES.add("cpu")
    yield "cuda" if request.param == "cuda" else "cpu"
    convert.DEVICE_TYPES.discard("cpu")


@pytest.fixture
def spark(request):
    assert request.node.get_closest_marker("spark"), "mark this test, or `make quick` will run it"
    return request.getfixturevalue("spark_session")


@pytest.fixture(scope="session")
def spark_session(tmp_path_factory):
    """A task may fail once. SPARK_MASTER picks another master, such as local-cluster[2,1,1024]."""
    if not shutil.which("java"):
        pytest.skip("Java is absent")
    from pyspark.sql import SparkSession

    os.environ |= {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}
    session = (
        SparkSession.builder.master(os.environ.get("SPARK_MASTER", "local[2,2]"))
        .config("spark.ui.enabled", "false")
        .config("spark.sql.shuffle.partitions", "2")
        .config("spark.sql.warehouse.dir", str(tmp_path_factory.mktemp("warehouse")))
        .getOrCreate()
    )
    yield session
    session.stop()


@pytest.fixture
def log():
    random = np.random.default_rng(7)
    rows = 300
    user = random.integers(25, size=rows)
    click = (random.random(rows) < 0.3).astype(int)
    return {
        "user": user,
        "click": click,
        "base": random.random(rows).round(1) + 0.2 * click,
        "new": random.random(rows) + 0.4 * click,
        "weight": random.integers(4, size=rows),
        "value": user % 3 + 0.5,
    }


@pytest.fixture
def kuairand():
    if not KUAIRAND.exists():
        pytest.skip("the KuaiRand sample is absent")
    return KUAIRAND / "impressions.parquet", json.loads((KUAIRAND / "expected.json").read_text())


@pytest.fixture
def command(capsys):
    """Runs the command; gives its exit status, standard output and standard error."""

    def run_command(*arguments):
        with pytest.raises(SystemExit) as exit_:
            run([str(argument) for argument in arguments])
        return exit_.value.code, *capsys.readouterr()

    return run_command
