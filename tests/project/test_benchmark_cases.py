"""The benchmark's cases, large enough for the tuned paths, against its peers."""

from importlib.util import find_spec

import pytest

from benchmarks import peers
from benchmarks.cases import CASES

pytestmark = [
    pytest.mark.filterwarnings("ignore::rankgauge.UndefinedMetricWarning"),
    pytest.mark.slow,
]


@pytest.fixture(autouse=True)
def _only_installed_peers(monkeypatch):
    """Only the benchmarks install these two. Each of their cases has Polars queries too."""
    for package, peer in {"duckdb": "duckdb_window", "polars_ds": "polars_ds"}.items():
        if not find_spec(package):
            monkeypatch.setattr(peers, peer, lambda *_: {})


@pytest.mark.parametrize("case", [c for c in CASES if c.tolerance], ids=lambda case: case.name)
def test_peers_agree(case):
    columns = case.columns(shrink=1 if "1,000" in case.name else 32)
    values = {name: call() for name, call in case.peers(columns).items()}
    assert values
    assert values == pytest.approx(dict.fromkeys(values, case.ours(columns)), abs=case.tolerance)
