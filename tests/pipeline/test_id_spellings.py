"""In text, a column of numbers may spell one id in several ways."""

import polars as pl
import pytest

import rankgauge as rg
from rankgauge.evaluation import engine_choice

ROWS = [(1, 0.9), (0, 0.8), (1, 0.2), (0, 0.1)]
COLUMNS = {"label": "y", "score": "s", "group": "u", "metrics": "gauc"}


@pytest.fixture(params=["in memory", "spilled", "spark"])
def evaluate(request, monkeypatch):
    options = COLUMNS | {"intervals": False, "diagnosis": False}
    if request.param == "spark":
        request.getfixturevalue("spark")
        options["engine"] = "spark"
    elif request.param == "spilled":
        monkeypatch.setattr(engine_choice, "FEWEST_PARTITION_ROWS", 2)
        options["memory_limit"] = 1
    return lambda source, **settings: rg.evaluate(source, **options | settings)


def write(path, ids, rows=ROWS):
    lines = (f"{id_},{y},{s}\n" for id_, (y, s) in zip(ids, rows * len(ids), strict=False))
    path.write_text("u,y,s\n" + "".join(lines))
    return path


@pytest.mark.parametrize(
    ("first", "second", "gauc"),
    [("1", "1.0", 0.75), ("12345678", "1.2345678E7", 0.75), ("007", "7", 1), ("1.1", "1.10", 1)],
)
def test_two_spellings_in_two_files(first, second, gauc, evaluate, tmp_path):
    write(tmp_path / "a.csv", [first] * 2)
    write(tmp_path / "b.csv", [second] * 2, ROWS[2:])
    assert evaluate(tmp_path).value("gauc") == gauc


@pytest.mark.parametrize("second", ["1.0", "1.00", "1.000000000000000000e+00", "1e+00"])
def test_two_spellings_in_one_file(second, tmp_path):
    path = write(tmp_path / "log.csv", ["1", "1", second, second])
    report = rg.evaluate(path, **COLUMNS, by="u")
    assert report.value("gauc") == report.value("gauc", slice={"u": 1}) == 0.75


def test_null_among_integers_is_a_missing_id(evaluate, tmp_path):
    path = write(tmp_path / "log.csv", ["1", "1", "NULL", "nan"])
    with pytest.raises(rg.InputError, match="Column 'u' is NaN or null"):
        evaluate(path)
    assert evaluate(path, missing="drop").to_dict()["rows"]["dropped"] == {"missing": 2}


def test_among_words_every_spelling_is_an_id(evaluate, tmp_path):
    path = write(tmp_path / "log.csv", [id_ for id_ in ("2", "2.0", "null", "shoes") for _ in "ab"])
    assert evaluate(path).to_dict()["results"][0]["groups_used"] == 4


def test_sizes_and_joins_use_the_same_ids(evaluate, tmp_path):
    path = write(tmp_path / "log.csv", ["1", "1", "1.0", "1.0"])
    (tmp_path / "users.csv").write_text("u,plan\n1.0,paid\nNULL,none\nNULL,none\n")
    join = {"source": tmp_path / "users.csv", "on": "u", "fill": {"plan": "free"}}
    report = evaluate(path, join=join, columns={"n": {"group_size": True}}, by=[["plan", "n"]])
    assert report.value("gauc", slice={"plan": "paid", "n": 4}) == 0.75
    typed = {"source": pl.DataFrame({"u": [1], "plan": ["paid"]}), "on": "u"}
    assert evaluate(path, join=typed, by="plan").value("gauc", slice={"plan": "paid"}) == 0.75
