"""Bad input gets one message that names the cause."""

import math

import numpy as np
import pandas as pd
import pytest
import torch

import rankgauge as rg

GOOD = {"y_true": [0, 1, 0, 1], "y_score": [1, 2, 3, 4], "groups": ["a", "a", "b", "b"]}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y_score": [1, math.nan, 3, 4]}, "y_score is NaN or null in 1 row, first at row 1.*drop"),
        ({"y_true": [0, 1, None, 1]}, "y_true is NaN or null"),
        ({"y_true": [0, 1, 2, 1]}, "must be 0 or 1.*holds 2 in 1 row"),
        ({"y_true": np.array([-1, 1, -1, 1], np.int8)}, "holds -1 in 2 rows.*discard"),
        ({"y_true": [0.1, 0.9, 0.2, 0.8]}, "labels and scores swapped"),
        ({"y_true": ["0", "1", "0", "1"]}, "y_true must hold numbers"),
        ({"y_score": np.ones(4, complex)}, "y_score must hold numbers"),
        ({"y_score": [1, 2, 3]}, "y_true has 4 values and y_score has 3"),
        ({"groups": ([1, 1, 2, 2], [1])}, r"groups\[1\] has 1"),
        ({"y_score": np.ones((4, 2))}, r"shape \(4, 2\)"),
        ({"y_score": pd.Series(list(np.ones((4, 2))))}, "holds lists"),
        ({"groups": pd.Series(list(torch.ones(4)), dtype=object)}, "a tensor in each row"),
        ({"sample_weight": [10**400] * 4}, "finite and >= 0"),
        ({"groups": None}, "groups must be a list or an array"),
        ({"groups": "aabb"}, "groups must be a list or an array"),
        ({"groups": np.full(4, 2.0**53)}, "ids may have merged"),
        ({"y_true": [], "y_score": [], "groups": []}, "no rows"),
        ({"sample_weight": [1, -1, 1, 1]}, "finite and >= 0, but holds -1"),
        ({"sample_weight": [1, math.inf, 1, 1]}, "finite and >= 0, but holds inf"),
        ({"sample_weight": [1e308] * 4}, "small enough to add up"),
        ({"sample_weight": [0] * 4}, "sample_weight is 0 in every row"),
        ({"y_score": [math.nan] * 4, "missing": "drop"}, "No rows are left"),
        ({"weighting": "click"}, "Did you mean 'clicks'"),
        ({"weighting": "custom"}, "pass a mapping"),
        ({"weighting": {"a": 1}}, "Group 'b' has no weight"),
        ({"weighting": {"a": 1, "b": -1}}, "weight of group 'b' must be"),
        ({"min_positives": -1}, "min_positives must be a whole number"),
        ({"min_rows": 2.5}, "min_rows must be a whole number"),
        ({"missing": "dropp"}, "Did you mean 'drop'"),
    ],
)
def test_arrays(change, message):
    with pytest.raises(rg.InputError, match=message):
        rg.gauc(**GOOD | change)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"label": "clik"}, "Unknown column 'clik'. Did you mean 'click'"),
        ({"metrics": "gaucc"}, "Unknown metric 'gaucc'. Did you mean 'gauc'"),
        ({"metrics": "gauc(weigting=clicks)"}, "Did you mean 'weighting'"),
        ({"metrics": "gauc(weighting=clicks"}, "Cannot read the metric"),
        ({"metrics": "auc,gauc"}, "one metric at a time"),
        ({"metrics": "gauc@10"}, "Unknown gauc parameter 'k'"),
        ({"metrics": "gauc(min_rows=2, min_rows=3)"}, "sets min_rows twice"),
        ({"metrics": []}, "metrics is empty"),
        ({"metrics": "gauc", "group": None}, "gauc needs groups"),
        ({"metrics": "gauc(weighting=custom)"}, "needs each group's weight"),
        ({"metrics": "uauc", "group_weight": "value"}, "None of the metrics uses"),
        ({"group_weight": "new"}, "differs between the rows of group"),
        ({"score": ["base", "base"]}, "lists 'base' twice"),
        ({"score": {"base", "new"}}, "not a set"),
        ({"score": np.ones(3)}, r"Wrong value for score\[0\]"),
        ({"source": 5}, "The source must be"),
        ({"source": []}, "list of files is empty"),
        (
            {"source": pd.DataFrame(columns=["click", "click", "base", "user"])},
            "Several columns are called",
        ),
    ],
)
def test_logs(change, message, log):
    with pytest.raises(rg.InputError, match=message):
        rg.evaluate(**{"source": log, "label": "click", "score": "base", "group": "user"} | change)


def test_input_error_is_a_value_error():
    with pytest.raises(ValueError, match="between 0 and 1"):
        rg.rela_impr(60.8, 59.7)


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        (lambda: rg.auc([1, 1], [1, 2]), "no negative rows"),
        (lambda: rg.gauc([0, 1], [1, 2], [1, 2]), "1 without a positive, 1 without a negative"),
        (lambda: rg.gauc(**GOOD, min_positives=2), "2 below min_positives"),
        (lambda: rg.rela_impr(0.6, 0.5), "no better than chance"),
    ],
)
def test_undefined_values_warn_at_the_caller(call, reason):
    with pytest.warns(rg.UndefinedMetricWarning, match=reason) as caught:
        assert math.isnan(call())
    assert [warning.filename for warning in caught] == [__file__]
