import json
import math
import pickle

import numpy as np
import polars as pl
import pytest

import rankgauge as rg
from tests.api.test_array_inputs import IDS
from tests.oracles import brute_auc, rows_by_group

SMALL = {
    "user": ["b", "b", "b", "a", "a", "c", "d", "d", "d"],
    "click": [0, 1, 0, 0, 1, 0, 1, 1, None],
    "base": [1, 2, 3, 1, 2, 1, 2, 2, 1],
    "new": [1, 4, 3, 1, 2, 1, 2, 2, 1],
}


def evaluate(source, **options):
    columns = {"label": "click", "score": ["base", "new"], "group": "user"}
    return rg.evaluate(source, **columns | options)


def test_json_accounts_for_every_row_and_group():
    report = json.loads(json.dumps(evaluate(SMALL, metrics="gauc", missing="drop").to_dict()))
    subject = {"metric": "gauc", "model": "new", "objective": None, "slice": None}
    subject["note"] = "no interval: it takes 5 units, and this rests on 2 units"
    assert report["schema"] == 1
    assert report["rows"] == {
        "read": 9,
        "used": 8,
        "dropped": {"missing": 1},
        "scored_share": {"base": 1, "new": 1},
    }
    assert report["results"][1] == subject | {
        "value": 1,
        "ci_low": None,
        "ci_high": None,
        "std_error": None,
        "unit": "user",
        "units": 2,
        "effective_units": pytest.approx(1 / (0.4**2 + 0.6**2)),
        "rows_used": 5,
        "groups_used": 2,
        "groups_left_out": {"no_positives": 1, "no_negatives": 1},
    }
    assert report["comparisons"] == [
        subject
        | {"baseline": "base", "diff": pytest.approx(0.3), "rela_impr": pytest.approx(1.5)}
        | {"groups_won": 1, "groups_tied": 1, "groups_lost": 0}
        | dict.fromkeys(["diff_low", "diff_high", "diff_std_error", "p_value", "p_adjusted"])
        | dict.fromkeys(["detectable_diff", "significant", "verdict"])
    ]


def test_settings_repeat_the_evaluation(log):
    report = evaluate(log, weight="weight", group_weight="value").to_dict()
    assert rg.evaluate(log, **report["settings"]).to_dict() == report


def test_printed_table():
    assert str(evaluate(SMALL, missing="drop")).splitlines() == [
        "metric  model    value  95% interval",
        "────────────────────────────────────",
        "auc     base   0.75000          none",
        "        new    0.81250          none",
        "gauc    base   0.70000          none",
        "        new    1.00000          none",
        "",
        "new against base",
        "metric      diff  95% interval  RelaImpr",
        "────────────────────────────────────────",
        "auc     +0.06250          none   +25.00%",
        "gauc    +0.30000          none  +150.00%",
        "",
        "9 rows read, 8 used. Dropped: 1 with a missing value.",
        "gauc: 2 groups used, with 62.5% of the rows. Left out: 1 without a positive, 1",
        "without a negative.",
        "gauc: new wins in 1 group, ties in 1 and loses in 0.",
        "Intervals take each user as one independent unit: 4 for auc; 2 for gauc.",
        "auc: no interval: it takes 5 units, and this rests on 4 units.",
        "gauc: no interval: it takes 5 units, and this rests on 2 units.",
        "",
        "- gauc says nothing about 37.5% of the rows, in the 2 groups that it could not",
        "  use.",
        "",
        "new could not be tested on auc and gauc.",
    ]


def test_names_print_as_text_and_long_ones_hide_no_digit(log):
    names = ["[bold]x[/]\x1b[2J", "m" * 120]
    report = evaluate(log | dict(zip(names, [log["base"], log["new"]], strict=True)), score=names)
    printed = str(report)
    assert r"[bold]x[/]\x1b[2J" in printed
    assert f"{report.value('gauc', names[1]):.5f}" in printed
    assert max(map(len, printed.splitlines())) <= 80


def test_value_takes_any_spelling_and_names_what_is_absent(log):
    report = evaluate(log, metrics=["gauc(weighting=clicks,min_rows=3)"])
    expected = rg.gauc(log["click"], log["new"], log["user"], weighting="clicks", min_rows=3)
    assert report.value("GAUC(min_rows=3, weighting='clicks')", "new") == expected
    for arguments, message in [
        (["gauc", "new"], "This report has only"),
        (["gauc(weighting=clicks,min_rows=3)", "nwe"], "Did you mean 'new'"),
        (["gauc(weighting=clicks,min_rows=3)"], "several models"),
    ]:
        with pytest.raises(rg.InputError, match=message):
            report.value(*arguments)


def test_undefined_values_are_null_with_a_note(log):
    with pytest.warns(rg.UndefinedMetricWarning) as caught:
        report = evaluate(log | {"base": -log["base"]}, metrics=["auc", "gauc(min_rows=99)"])
    assert len(caught) == 2
    results, comparisons = (report.to_dict()[key] for key in ("results", "comparisons"))
    assert (results[2]["value"], comparisons[1]["diff"], comparisons[0]["rela_impr"]) == (None,) * 3
    assert "below min_rows" in results[2]["note"]
    assert "no better than chance" in comparisons[0]["note"]
    assert math.isnan(report.value("gauc(min_rows=99)", "new"))
    assert report.per_group()["gauc(min_rows=99).share"].sum() == 0


def test_a_null_slice_is_told_from_the_text(log):
    report = evaluate(log | {"tag": ["null", None] * 150}, metrics="auc", by="tag")
    assert set(report.to_polars()["slice"]) == {None, "tag = null", "tag = 'null'"}
    assert "'null'" in str(report)


def test_scored_share_is_reported():
    log = SMALL | {"click": [*SMALL["click"][:-1], 0], "new": [None] * 3 + SMALL["new"][3:]}
    report = evaluate(log, missing="unranked")
    assert report.to_dict()["rows"]["scored_share"] == {"base": 1, "new": pytest.approx(2 / 3)}
    assert "new scores 66.7% of the rows" in str(report)


def test_to_polars():
    table = evaluate(SMALL, missing="drop").to_polars()
    assert table["value"].to_list() == pytest.approx([0.75, 0.8125, 0.7, 1])
    assert table["rela_impr"].to_list() == pytest.approx([None, 0.25, None, 1.5])
    assert table["groups_left_out"].to_list() == [None, None, 2, 2]


@pytest.mark.usefixtures("parts")
def test_per_group_table():
    assert evaluate(SMALL, missing="drop").per_group().to_dict(as_series=False) == {
        "user": ["a", "b", "c", "d"],
        "rows": [2, 3, 1, 2],
        "positives": [1, 1, 0, 2],
        "gauc[base]": [1, 0.5, None, None],
        "gauc[new]": [1, 1, None, None],
        "gauc.share": [0.4, 0.6, 0, 0],
        "gauc.left_out": [None, None, "no_positives", "no_negatives"],
    }


@pytest.mark.usefixtures("parts", "ordering")
@pytest.mark.parametrize("contiguous", [False, True])
def test_each_group_has_its_own_auc_and_the_shares_give_the_mean(log, contiguous):
    log = pl.DataFrame(log).sort("user" if contiguous else "new").to_dict()
    report = evaluate(log, weight="weight", metrics="gauc(weighting=pairs)")
    table = report.per_group()
    for model in ("base", "new"):
        groups = rows_by_group(
            *(log[name].to_list() for name in ("click", model, "user", "weight"))
        )
        aucs = [brute_auc(groups[user]) for user in table["user"]]
        column = table[f"gauc(weighting=pairs)[{model}]"]
        assert column.to_list() == pytest.approx([auc and float(auc) for auc in aucs])
        mean = (column * table["gauc(weighting=pairs).share"]).sum()
        assert mean == pytest.approx(report.value("gauc(weighting=pairs)", model), abs=1e-12)


@pytest.mark.parametrize("as_ids", IDS.values(), ids=IDS)
def test_per_group_keeps_every_kind_of_id_apart(as_ids, log):
    ids = as_ids(log["user"])
    columns = dict(zip("abc", ids if isinstance(ids, tuple) else [ids], strict=False))
    columns = dict(ids.items()) if hasattr(ids, "columns") else columns
    table = evaluate(log | columns, group=list(columns)).per_group()
    assert table.select(list(columns)).n_unique() == len(table) == len(np.unique(log["user"]))


def test_a_key_called_rows_keeps_its_column(log):
    table = evaluate(log | {"rows": log["user"]}, group="rows").per_group()
    assert table["rows_"].to_list() == np.bincount(log["user"]).tolist()


def test_report_outlives_its_log_and_pickles(log):
    report = evaluate(log, group_weight="value")
    before = report.per_group()
    for column in log.values():
        column[:] = 0
    restored = pickle.loads(pickle.dumps(report))
    assert restored.per_group().equals(before)
    assert restored.value("auc", "new") == report.value("auc", "new")


def test_per_group_says_what_it_needs(log):
    for options, message in [({"per_group": False}, "per_group=True"), ({"group": None}, "needs")]:
        with pytest.raises(rg.InputError, match=message):
            evaluate(log, **options).per_group()
