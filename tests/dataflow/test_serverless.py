"""Spark where caching is refused, as on Databricks' serverless compute."""

from unittest import mock

import numpy as np
import polars as pl
import pytest

import rankgauge as rg
from tests.cases import CASES, USUAL, assert_equal, make_log

LOG = make_log().drop("classes", "others", "codes")


@pytest.fixture
def log(spark, monkeypatch):
    from pyspark.errors import AnalysisException

    frame = spark.createDataFrame(LOG.to_arrow())
    refuse = mock.Mock(side_effect=AnalysisException("[NOT_SUPPORTED_WITH_SERVERLESS] PERSIST"))
    for method in ("persist", "unpersist", "cache", "checkpoint"):
        monkeypatch.setattr(type(frame), method, refuse)
    yield frame
    assert refuse.called


def test_the_report_and_its_groups(log):
    options = USUAL | {"metrics": "gauc", "diagnosis": False}
    found, expected = (rg.evaluate(source, **options) for source in (log, LOG))
    assert_equal(found.to_dict(), expected.to_dict())
    groups = pl.DataFrame(found.per_group().toArrow()).sort("uid")
    assert_equal(groups.to_dicts(), expected.per_group().to_dicts())


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_rows_keep_their_numbers_from_job_to_job(log):
    def shuffled(batches):
        return (batch.take(np.random.default_rng().permutation(len(batch))) for batch in batches)

    options = CASES["objectives of rows"] | {"metrics": "mse", "diagnosis": False}
    found = rg.evaluate(log.mapInArrow(shuffled, log.schema), **options)
    assert_equal(found.to_dict(), rg.evaluate(LOG, **options).to_dict())
