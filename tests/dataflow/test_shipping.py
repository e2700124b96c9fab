"""The docs' recipe for shipping an environment to executors. `make cluster` runs it."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
JOB = """
import sys
import rankgauge as rg
from pyspark.sql import SparkSession

spark = SparkSession.builder.getOrCreate()
log = spark.range(1000).selectExpr("id % 10 AS u", "int(id >= 500) AS y", "id AS s")
print("gauc", rg.evaluate(log, label="y", score="s", group="u", metrics="gauc").value("gauc"))
print("python", spark.sparkContext.range(1).map(lambda _: sys.prefix).first())
"""


@pytest.mark.spark
@pytest.mark.skipif("SPARK_MASTER" not in os.environ, reason="it installs an environment")
def test_executors_run_a_packed_environment(tmp_path):
    shutil.copytree(ROOT / "src", tmp_path / "src", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, tmp_path)
    (tmp_path / "job.py").write_text(JOB)
    (tmp_path / "spark-defaults.conf").write_text(f"spark.master {os.environ['SPARK_MASTER']}")
    page = (ROOT / "docs/scale.md").read_text("utf-8")
    (recipe,) = re.findall(r"^    python -m venv .*?\n\n", page, re.MULTILINE | re.DOTALL)
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | {
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
        "PYSPARK_DRIVER_PYTHON": sys.executable,
        "SPARK_CONF_DIR": str(tmp_path),
        "SPARK_LOCAL_IP": "127.0.0.1",
    }
    done = subprocess.run(
        ["sh", "-ec", recipe], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert "\ngauc 1.0\n" in f"\n{done.stdout}", done.stderr[-2000:]
    assert re.search(r"^python .*/env$", done.stdout, re.MULTILINE)
