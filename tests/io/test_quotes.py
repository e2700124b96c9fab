"""Quotes inside fields, as RFC 4180 and as Spark write them, on every engine."""

import csv
import gzip
import io
import json
import subprocess
import sys

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rankgauge as rg
from rankgauge.config.settings import TextOptions
from rankgauge.io.files import streams
from rankgauge.io.opening import open_source

TELEVISIONS = 'title,y,s\n"55\\" tv",1,0.9\nsofa,0,0.2\n"32\\" tv",1,0.1\nlamp,0,0.4\n'
TITLES = ['55" tv', "sofa", '"a", "b"', "C:\\dir\\", "C:\\a,b\\", '\\"', 'x"\n"y', "a\\\\b", "#1"]
TITLES += ['{"a":1,"b":"c"}', '"']
QUICK = {"label": "y", "score": "s", "metrics": "mse", "intervals": False, "diagnosis": False}


def as_spark_writes(rows):
    def field(text):
        escaped = text.replace("\\", "\\\\").replace('"', '\\"')
        return f'"{escaped}"' if set(text) & set('",\n') else text

    return "".join(",".join(map(field, row)) + "\n" for row in rows)


def as_python_writes(rows, **options):
    csv.writer(text := io.StringIO(), **options).writerows(rows)
    return text.getvalue()


def rows_of(titles):
    return [("title", "y", "s"), *((title, "1", "0.5") for title in titles)]


def titles_in(source, **options):
    if options.get("engine") == "spark":
        from rankgauge.io.spark.source import open_frame, session_of

        frame = open_frame(session_of(source), source, TextOptions()).frame
        return sorted(row.title for row in frame.collect())
    results = rg.evaluate(source, **QUICK, by="title", **options).to_dict()["results"][1:]
    return sorted(r["slice"]["title"] for r in results for _ in range(r["rows_used"]))


@pytest.fixture(params=["in memory", "in small blocks", "spilled", "spark"])
def engine(request, monkeypatch):
    if request.param == "spark":
        request.getfixturevalue("spark")
    if request.param == "in small blocks":
        monkeypatch.setattr(streams, "BLOCK_BYTES", 7)
    return {"spilled": {"memory_limit": 1}, "spark": {"engine": "spark"}}.get(request.param, {})


READ = {
    "Spark's": (as_spark_writes(rows_of(TITLES)), TITLES),
    "Spark's with CRLF": (TELEVISIONS.replace("\n", "\r\n"), ['55" tv', "sofa", '32" tv', "lamp"]),
    "Spark's with JSON in each row": (
        as_spark_writes(rows_of(TITLES[-2:-1] * 3)),
        TITLES[-2:-1] * 3,
    ),
    "only the number of fields tells": ('title,y,s\n"a\\",b",1,0.5\n', ['a",b']),
    "standard": (as_python_writes(rows_of(TITLES), lineterminator="\n"), TITLES),
    "a backslash at a field's end": (
        as_python_writes(rows_of(["C:\\dir\\", "D:\\"]), quoting=csv.QUOTE_ALL),
        ["C:\\dir\\", "D:\\"],
    ),
    "one such field": ('title,y,s\n"C:\\dir\\",1,0.9\nb,0,0.1', ["C:\\dir\\", "b"]),
    "two backslashes": ('title,y,s\n"\\\\host\\a",1,0.9\n', ["\\\\host\\a"]),
    "inches beside quoted fields": (
        'title,y,s\n5" disk,1,0.9\n"a,b",0,0.1\n3" disk,0,0.1\n',
        ['5" disk', "a,b", '3" disk'],
    ),
    "spaces before quotes": ('"y", "s", "title"\n1, 1, "a"\n1, 1, "b\n1, 1, c\n', ["a", '"b', "c"]),
    "an index without a name": (",title,y,s\n0,a,1,0.9\n", ["a"]),
    "a byte order mark": ('\ufeff"title",y,s\n"5\\" a",1,0.9\n', ['5" a']),
    "blank rows and spaces": ('title,y,s\n a ,1,0.9\n\n,,\n  \n" a",0,0.1\n', ["a", "a"]),
}


@pytest.mark.parametrize(("text", "titles"), READ.values(), ids=READ)
def test_both_dialects(text, titles, engine, tmp_path):
    (tmp_path / "log.csv").write_bytes(text.encode())
    assert titles_in(tmp_path, **engine) == sorted(titles)


@pytest.mark.parametrize("write", [as_spark_writes, as_python_writes])
def test_a_first_quote_that_comes_late_in_a_packed_file(write, engine, tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "BLOCK_BYTES", 30_000)
    titles = ["C:\\a,b", *["sofa"] * 20_000, '55" tv', "lamp", '32" tv', "C:\\a,b"]
    (tmp_path / "log.csv.gz").write_bytes(gzip.compress(write(rows_of(titles)).encode()))
    assert titles_in(tmp_path, **engine) == sorted(titles)


def test_each_file_has_its_dialect_or_else_that_of_the_others(engine, tmp_path):
    for at, titles in enumerate([["a\\b,c"], ["a\\b,c", '5"']]):
        (tmp_path / f"{at}.csv").write_text(as_spark_writes(rows_of(titles)))
    assert titles_in(tmp_path, **engine) == ['5"', "a\\b,c", "a\\b,c"]
    (tmp_path / "0.csv").write_text(as_python_writes(rows_of(["a\\b,c", '5"'])))
    assert titles_in(tmp_path, **engine) == ['5"', '5"', "a\\b,c", "a\\b,c"]


REFUSED = {
    "bare quotes": (TELEVISIONS.replace("\\", ""), """(Line 2|row '"55.*) has a stray quote"""),
    "both kinds": (TELEVISIONS.replace('32\\"', '32""'), """(Line 4|row '"32.*) has a stray"""),
    "a quote left open": ('y,s,title\n1,0.9,a\n1,0.9,"b\n0,0.1,c\n', "has a stray quote"),
    "Spark's, cut short": (TELEVISIONS + '"a\\"",1', "(Line 6|row .*) has 2 fields, not 3"),
    "valid in both": ('y,s,title\n1,0.9,"a\\"\n0,0.1,b"\n', "may be a quote, as Spark writes it"),
}


@pytest.mark.parametrize(("text", "message"), REFUSED.values(), ids=REFUSED)
def test_text_without_one_reading(text, message, engine, tmp_path):
    (tmp_path / "log.csv").write_text(text)
    with pytest.raises(rg.InputError, match=f"log.csv: .*{message}"):
        titles_in(tmp_path, **engine)


@settings(max_examples=400)
@given(
    st.lists(st.tuples(*[st.text('a"\\,\n', max_size=5)] * 2), max_size=5),
    st.sampled_from([as_spark_writes, as_python_writes]),
    st.sampled_from([1, 20, 1000]),
)
def test_any_fields_come_back(tmp_path, monkeypatch, rows, write, size):
    monkeypatch.setattr(streams, "BLOCK_BYTES", size)
    rows = [("x", 'a "b"', "y"), *((first, "z", last) for first, last in rows)]
    (path := tmp_path / "log.csv").write_bytes(write([("a", "b", "c"), *rows]).encode())
    found = pl.DataFrame(open_source(path, TextOptions(), None).take(["a", "b", "c"]))
    assert found.fill_null("").rows() == rows


def test_what_spark_really_writes(spark, tmp_path):
    spark.createDataFrame(rows_of(TITLES)[1:], rows_of([])[0]).coalesce(1).write.csv(
        str(tmp_path / "log"), header=True
    )
    assert titles_in(tmp_path / "log") == sorted(TITLES)


def test_sparks_dialect_through_a_pipe():
    flags = ["--label=y", "--score=s", "--metric=auc", "--format=json", "--no-diagnosis"]
    command = [sys.executable, "-m", "rankgauge", "eval", "-", *flags]
    done = subprocess.run(command, input=TELEVISIONS.encode(), capture_output=True, check=True)
    report = json.loads(done.stdout)
    assert (report["rows"]["read"], report["results"][0]["value"]) == (4, 0.5)
