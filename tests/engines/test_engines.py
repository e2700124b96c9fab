"""The spilled and the Spark engine give the report of the one in memory."""

from functools import cache

import polars as pl
import pytest

import rankgauge as rg
from rankgauge.evaluation import engine_choice
from rankgauge.metrics.registry import REGISTRY
from tests.cases import CASES, USUAL, assert_equal, everything_in, make_log, sorted_rows

pytestmark = pytest.mark.filterwarnings("ignore::rankgauge.UndefinedMetricWarning")
LOG = make_log()


@cache
def in_memory(case, diagnosis=True):
    return rg.evaluate(LOG, **CASES[case], diagnosis=diagnosis)


@pytest.fixture(params=["spilled in tiny parts", "spilled", "spark"])
def evaluate(request, monkeypatch, tmp_path):
    """Parts hold 40 or 300 rows. Spark's partitions are uneven, and some are empty.

    SkewedGroups take Spark many jobs, so there they are only in one case.
    """

    def run(log=LOG, **settings):
        if request.param != "spark" or settings == CASES["every metric"] | {"diagnosis": False}:
            rows = 40 if "tiny" in request.param else 300
            monkeypatch.setattr(engine_choice, "FEWEST_PARTITION_ROWS", rows)
        if request.param == "spark":
            log = (
                request.getfixturevalue("spark")
                .createDataFrame(log.to_arrow())
                .repartition(3, "query")
            )
        return rg.evaluate(log, memory_limit=1, temp_dir=tmp_path, **settings)

    return run


def test_the_cases_have_every_metric():
    asked = {r.metric.definition.name for case in CASES for r in in_memory(case)._results}
    assert asked == set(REGISTRY)


@pytest.mark.parametrize("case", CASES)
def test_equal_reports(case, evaluate, request):
    """The diagnosis doubles Spark's jobs, so it is compared there in two cases."""
    diagnosis = "spark" not in request.node.name or case in ("defaults", "no groups")
    found = evaluate(**CASES[case], diagnosis=diagnosis)
    assert_equal(everything_in(found), everything_in(in_memory(case, diagnosis)))


@pytest.mark.parametrize("case", ["weights", "objectives"])
def test_equal_tables_of_groups(case, evaluate):
    table, expected = (
        evaluate(**CASES[case], diagnosis=False, intervals=False).per_group(),
        in_memory(case).per_group(),
    )
    if isinstance(table, pl.DataFrame):
        assert table[:, :3].equals(expected[:, :3])
    else:
        table = pl.DataFrame(table.toArrow())
    assert_equal(sorted_rows(table), sorted_rows(expected))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"label": "stars"}, "Column 'stars' must be 0 or 1"),
        ({"score": "holed"}, "Column 'holed' is NaN or null"),
        ({"group": "uuid"}, "Unknown column 'uuid'. Did you mean 'uid'"),
        ({"score": "new + nothing"}, "nothing"),
        ({"where": ["item > 0", "item > 7"]}, "'item > 7' is true for none of 6"),
        ({"weight": "0 * new"}, "is 0 in every row"),
        ({"cluster": "query"}, "A cluster must hold whole groups"),
        ({"group_weight": "new"}, "group weight differs"),
        ({"group_weight": "NULLIF(uid, 0)"}, "Group 0 has no weight"),
        (
            {"join": {"source": LOG["uid", "seen"], "on": "uid", "prefix": "x"}},
            "Joining would repeat rows",
        ),
        ({"join": {"source": pl.DataFrame({"uid": [0, 1]}), "on": "uid"}}, "have no match"),
        (
            {"join": {"source": pl.DataFrame({"uid": [-1]}), "on": "uid"}},
            "No row of the log has a match",
        ),
    ],
)
def test_bad_input_gets_our_message(settings, message, evaluate):
    with pytest.raises(rg.InputError, match=message) as raised:
        evaluate(**USUAL | settings)
    assert "java" not in str(raised.value).lower()
    assert len(str(raised.value)) < 600
