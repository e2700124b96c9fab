"""A new metric of any scope is right on every engine, though no engine was changed for it."""

import dataclasses
import pickle

import polars as pl
import pytest
import torch

import rankgauge as rg
import rankgauge.torch as rt
from rankgauge.columns.needs import Needs
from rankgauge.evaluation import engine_choice
from rankgauge.metrics.registry import REGISTRY
from tests.cases import assert_equal, make_log
from tests.engines import toy_metrics

pytestmark = pytest.mark.filterwarnings("ignore::rankgauge.UndefinedMetricWarning")
# One user has two fifths of the rows, and most scores are equal.
LOG = make_log().select("country", u="uid", y=pl.col("click").cast(int), s="flat", price="weight")
EXPECTED = toy_metrics.expected(LOG)
OPTIONS = {"label": "y", "score": "s", "group": "u", "metrics": list(EXPECTED), "diagnosis": False}


@pytest.fixture(autouse=True)
def _registered(monkeypatch):
    for definition in toy_metrics.DEFINITIONS:
        monkeypatch.setitem(REGISTRY, definition.name, definition)


def values(report, **subject):
    return {metric: report.value(metric, **subject) for metric in EXPECTED}


def test_in_memory():
    report = pickle.loads(pickle.dumps(rg.evaluate(LOG, **OPTIONS, by="country")))
    assert values(report) == pytest.approx(EXPECTED, abs=1e-12)
    in_slice = toy_metrics.expected(LOG.filter(country="CN"))
    assert values(report, slice={"country": "CN"}) == pytest.approx(in_slice, abs=1e-12)


@pytest.mark.parametrize("rows", [40, 300, 1_000])
def test_spilled(rows, monkeypatch):
    monkeypatch.setattr(engine_choice, "FEWEST_PARTITION_ROWS", rows)
    spilled, whole = (rg.evaluate(LOG, **OPTIONS, by="country", memory_limit=m) for m in (1, None))
    assert values(spilled) == pytest.approx(EXPECTED, abs=1e-12)
    assert_equal(spilled.to_dict(), whole.to_dict())


def test_on_spark(spark):
    from pyspark import cloudpickle

    cloudpickle.register_pickle_by_value(toy_metrics)
    report = rg.evaluate(spark.createDataFrame(LOG.to_arrow()), **OPTIONS, intervals=False)
    assert values(report) == pytest.approx(EXPECTED, abs=1e-12)


def test_on_tensors(device):
    together = rt.MetricSet(list(EXPECTED))
    single = {name: rt.SingleMetric(name) for name in EXPECTED}
    for batch in LOG.iter_slices(250):
        s, y, u, price = (
            torch.tensor(batch[n].to_numpy(), device=device) for n in [*"syu", "price"]
        )
        together.update(s, y, u, price=price)
        for name, metric in single.items():
            metric.update(s, y, u, **{"price": price} if "price" in name else {})
    restored = rt.MetricSet(list(EXPECTED))
    restored.merge_state(together)
    for found in (restored.compute(), {name: metric.compute() for name, metric in single.items()}):
        assert {name: v.item() for name, v in found.items()} == pytest.approx(EXPECTED, abs=1e-12)


def test_an_extra_column_is_checked_like_any_other():
    log = LOG.with_columns(pl.col("price").shift())
    with pytest.raises(rg.InputError, match="Column 'price' is NaN or null in 1 row"):
        rg.evaluate(log, **OPTIONS)
    with pytest.raises(rg.InputError, match="Unknown column 'prize'"):
        rg.evaluate(LOG, **OPTIONS | {"metrics": "expected_revenue(of=prize)"})
    with pytest.raises(rg.InputError, match="needs price in each update"):
        rt.SingleMetric("expected_revenue(of=price)").update([0.5], [1])


@pytest.mark.parametrize(
    "change", [{"needs": Needs(label="number")}, {"parameters": (toy_metrics.OF,)}]
)
def test_what_no_engine_supplies_is_refused(change):
    definition = dataclasses.replace(REGISTRY["gini_coefficient"], **change)
    with pytest.raises(rg.InputError, match="No engine gives"):
        definition.bind({p.name: "price" for p in definition.parameters})
