"""A config of the first release still gives the JSON report that the release wrote from it."""

import json
from pathlib import Path

import pytest

import rankgauge as rg
from tests.cases import assert_equal

FOLDER = Path(__file__).parents[1] / "fixtures/release"
STORED = json.loads((FOLDER / "report.json").read_text())
pytestmark = pytest.mark.filterwarnings("ignore::rankgauge.UndefinedMetricWarning")


def cut_to(stored, found):
    """Later releases may add keys, and reword findings."""
    if isinstance(stored, dict):
        return {k: v if k == "text" else cut_to(v, found[k]) for k, v in stored.items()}
    if isinstance(stored, list):
        return [cut_to(*pair) for pair in zip(stored, found, strict=True)]
    return found


@pytest.mark.parametrize("settings", [{"config": "config.toml"}, STORED["settings"]])
def test_stored_settings_give_the_stored_report(settings, monkeypatch):
    monkeypatch.chdir(FOLDER)
    found = rg.evaluate("log.csv", **settings).to_dict() | {"version": STORED["version"]}
    assert_equal(cut_to(STORED, json.loads(json.dumps(found))), STORED)
