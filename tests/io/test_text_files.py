"""Text as people save it gives the clean file's value, or a message that names the cause."""

import bz2
import gzip
import json

import polars as pl
import pyarrow as pa
import pytest

import rankgauge as rg
from rankgauge.io.files import streams
from tests.io.test_sources import CSV, CSV_GAUC, gauc

HEADER, _, ROWS = CSV.partition("\n")
NAMES = HEADER.split(",")
JSON = pl.read_csv(CSV.encode(), schema_overrides={"user": pl.String}).write_ndjson()


@pytest.fixture(params=["whole", "in small blocks", "spilled"])
def value_of(request, tmp_path, monkeypatch):
    if request.param != "whole":
        monkeypatch.setattr(streams, "BLOCK_BYTES", 7)

    def evaluate(content, name="log.CSV", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        limit = 1 if request.param == "spilled" else None
        return gauc(tmp_path / name, memory_limit=limit, diagnosis=False, **options)

    return evaluate


def with_column(values):
    return "".join(f"{line},{value}\n" for line, value in zip(CSV.split(), values, strict=True))


SAME = {
    "plain": CSV,
    "byte order mark and CRLF": "\ufeff" + CSV.replace("\n", "\r\n"),
    "bare carriage returns": CSV.replace("\n", "\r"),
    "blank lines": "\n" + CSV.replace("\n7,0,0.3", "\n\n  \n,,\n7,0,0.3") + "\n",
    "no last line end": CSV.rstrip(),
    "all quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CSV.split()),
    "spaces": CSV.replace(",", ", "),
    "spaces around some ids": CSV.replace("\n7,1", "\n 7 ,1"),
    "semicolons": CSV.replace(",", ";"),
    "semicolons and decimal commas": "sep=;\n" + CSV.replace(",", ";").replace(".", ","),
    "tabs": CSV.replace(",", "\t"),
    "bars": CSV.replace(",", "|"),
    "Hive's separator": CSV.replace(",", "\x01"),
    "a title": "Clicks, by user\n\n" + CSV,
    "a title from a spreadsheet": "Clicks,,\n,,\n" + CSV,
    "an index without a name": "".join(f"{at or ''},{r}\n" for at, r in enumerate(CSV.split())),
    "empty last columns": CSV.replace("\n", ",,\r\n"),
    "capitals": HEADER.upper() + "\n" + ROWS,
    "booleans": CSV.replace(",0,", ",FALSE,").replace(",1,", ",True,"),
    "labels as floats": CSV.replace(",0,", ",0.0,").replace(",1,", ",1e0,"),
    "infinite scores": CSV.replace("0.1", "-inf").replace("0.5", "Infinity"),
    "the id NA": CSV.replace("007", "NA").replace("\n7,", "\nEU,"),
    "19-digit ids": CSV.replace("007", "7234567890123456788").replace(
        "\n7,", "\n7234567890123456789,"
    ),
    "hex ids": CSV.replace("007", "1e23"),
    "line breaks in another column": with_column(['"a,\nb"'] * 6),
    "some empty last fields": with_column(["title", "", '"a\r\nb"', "", "c", ""]),
    "inches": with_column(["title", '5" disk', "a", "b", "c", "d"]),
    "tabs and open quotes": with_column(["q", '"a', "b", 'c"', "d", "e"]).replace(",", "\t"),
    "tabs and a quoted tab": with_column(["q", '"a,b"', "b", "c", "d", "e"]).replace(",", "\t"),
    "spaces before quotes": "".join(
        '"' + line.replace(",", '", "') + '"\n' for line in CSV.split()
    ),
    "a name like a format's mark": "".join(f"ORCID,{line}\n" for line in CSV.split()),
    "gzip": gzip.compress(CSV.encode()),
    "zstd": pa.compress(CSV.encode(), "zstd", asbytes=True),
    "bzip2": bz2.compress(CSV.encode(), 5),
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_text_as_people_save_it(content, value_of):
    assert value_of(content) == pytest.approx(CSV_GAUC)


@pytest.mark.parametrize(
    "content",
    [
        JSON,
        "\ufeff" + JSON.replace("\n", "\r\n\r\n"),
        gzip.compress(JSON.encode()),
        JSON.replace('"7"', '" 7"', 1),
        JSON.replace("0.1", "0").replace('"7"', "7"),
        JSON.replace("0.1", '"0.1"').replace("user", "User"),
        JSON.replace('"007"', "18446744073709551614").replace('"7"', "18446744073709551615"),
    ],
    ids=range(7),
)
@pytest.mark.parametrize("name", ["log.JSONL", "part-0"])
def test_json_lines(content, name, value_of):
    assert value_of(content, name) == pytest.approx(CSV_GAUC)


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (ROWS.replace(",", "\x01"), {"header": NAMES}),
        (ROWS.replace(",", "\x01").replace("007", '"a'), {"columns": NAMES}),
        (ROWS.replace(",", "\t") + "\\N\t1\t0\n", {"header": HEADER, "missing": "drop"}),
        (CSV, {"header": NAMES}),
        (CSV.replace(",", ":"), {"separator": ":"}),
        (CSV.replace(",", "\x01"), {"separator": "\\001"}),
        (CSV.replace("user", "用户").encode("gbk"), {"encoding": "gbk", "group": "用户"}),
        (CSV.replace(",", "\t").encode("utf-16"), {"encoding": "utf-16"}),
        (CSV.upper(), {"label": "click > 0", "columns": {"s": "2 * Base"}, "score": "s"}),
    ],
)
def test_text_that_is_described(content, options, value_of):
    assert value_of(content, "000000_0", **options) == pytest.approx(CSV_GAUC)


def test_scores_that_floats_cannot_tell_apart(tmp_path):
    (tmp_path / "log.csv").write_text(CSV.replace(",0.", ",1000000000000000000"))
    assert gauc(tmp_path) == pytest.approx(CSV_GAUC)
    with pytest.raises(rg.InputError, match="only a log in memory can"):
        gauc(tmp_path, memory_limit=1)


def test_a_column_can_be_both_score_and_id(value_of):
    assert value_of(CSV, score="user") == 0.5


LONG = CSV + "7,0,0.5\n" * 20_000
REFUSED = {
    "one column": (CSV.replace(",", " "), "first line is one column.*--separator"),
    "no header": (ROWS.replace(",", "\x01"), "holds values and no header.*--columns"),
    "decimal commas": (CSV.replace("0.4", '"0,4"'), "text such as '0,4' in 1 row, first at row 3"),
    "perhaps thousands": ("user;click;base\na;0;1,200\na;1;900\n", "text such as '1,200'"),
    "a field too many": (CSV.replace("0.4", "0,4"), "log.CSV: Line 5 has 4 fields, not 3"),
    "a field too many in each line": (CSV.replace(".", ","), "Line 2 has 4 fields, not 3"),
    "a field too few": (with_column("qabcde").replace("7,1,0.4", "7,1"), "Line 5 has 3 fields"),
    "a cut-off line": (with_column("qabcde") + "7,1,0.", "Line 7 has 3 fields.*cut short"),
    "a stray quote": (with_column(["q", '"a', "b", '"c', "d", "e"]), "Line 2 has a stray quote"),
    "a quote left open": (with_column([*"qabc", '"d', "e"]), "Line 5 has a stray quote"),
    "an empty id": (CSV.replace("007", ""), "'user' is NaN or null in 2 rows"),
    "a quoted empty id": (CSV.replace("007", '""'), "'user' is NaN or null in 2 rows"),
    "a blank id": (CSV.replace("007", " "), "'user' is NaN or null in 2 rows"),
    "Hive's null": (CSV.replace("007", "\\N"), "'user' is NaN or null in 2 rows"),
    "NULL for a score": (CSV.replace("0.4", "NULL"), "'base' is NaN or null"),
    "ids from a spreadsheet": (CSV.replace("007", "1.23E+18"), r"1.23E\+18, which a spreadsheet"),
    "whole floats as ids": (CSV.replace("007", "9500000000000002.0"), "may have merged"),
    "the same with commas": (CSV.replace("007", '"1,23E+18"'), "may have merged"),
    "ids from floats": (CSV.replace("007", "1.2345678901234568e18"), "may have merged"),
    "ids cut to 15 digits": (
        HEADER + "".join(f"\n72345678901234{n}0000,1,1" for n in range(9)),
        "may have merged",
    ),
    "a repeated name": ("user,click,base,base\na,0,1,2\n", "Several columns are called 'base'"),
    "names in two cases": ("user,click,Base,BASE\na,0,1,2\n", "Unknown column 'base'"),
    "only a header": ("user,click,base\n", "no rows"),
    "nothing": ("", "log.CSV is empty"),
    "UTF-16": (CSV.encode("utf-16"), "not UTF-8.*--encoding"),
    "Latin-1": (CSV.replace("007", "é").encode("latin-1"), "not UTF-8.*--encoding"),
    "a workbook": (b"PK\x03\x04", "workbook"),
    "cut-off JSON": (JSON[:-5], "Line 5 is no whole JSON object"),
    "NaN in JSON": (JSON.replace("0.2", "NaN"), "Line 2 .* null in place of NaN"),
    "float ids in JSON": (JSON.replace('"007"', "1.23e18").replace('"7"', "7"), "may have merged"),
    "an empty id in JSON": (JSON.replace("007", ""), "empty text counts as null"),
}


@pytest.mark.parametrize(("content", "message"), REFUSED.values(), ids=REFUSED)
def test_refusals(content, message, value_of):
    with pytest.raises(rg.InputError, match=message):
        value_of(content)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (gzip.compress(LONG.encode())[:-4], {}, "Cannot read .*log.*cut short"),
        (pa.compress(LONG.encode(), "zstd", asbytes=True)[:-4], {}, "Cannot read .*cut short"),
        (LONG.encode() + "用户,1,1".encode("gbk"), {}, "not UTF-8.*--encoding"),
        (LONG + "7,1", {}, "Line 20,007 has 2 fields"),
        (b"\xff" + CSV.encode(), {"encoding": "gbk"}, "not gbk text"),
        (CSV, {"encoding": "klingon"}, "Unknown encoding"),
        (CSV, {"separator": "::"}, "one ASCII character"),
        (ROWS, {"header": [*NAMES, "day"]}, "4 columns are named, but its first line"),
        (JSON, {"header": NAMES}, "names its own columns"),
    ],
    ids=range(9),
)
def test_late_faults_and_wrong_descriptions(content, options, message, tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "BLOCK_BYTES", 50_000)
    (tmp_path / "log").write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(rg.InputError, match=message):
        gauc(tmp_path / "log", **options)


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_scores_that_are_whole_numbers_for_long(suffix, tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "BLOCK_BYTES", 1 << 20)
    rows = [("a", 0, 0)] * 100_001 + [("b", 0, 0.25), ("b", 1, 0.75)]
    write = {"csv": lambda row: ",".join(map(str, row))}.get(suffix) or (
        lambda row: json.dumps(dict(zip(NAMES, row, strict=True)))
    )
    lines = [HEADER] * (suffix == "csv") + list(map(write, rows))
    (tmp_path / f"log.{suffix}").write_text("\n".join(lines))
    assert gauc(tmp_path) == gauc(tmp_path, score="base * 2") == 1


@pytest.mark.parametrize("early", ['"base": null', '"other": 1', '"base": 0'])
@pytest.mark.parametrize("limit", [None, "1GB", 1])
def test_json_whose_first_lines_tell_little(early, limit, tmp_path):
    lines = ['{"user": 1, "click": 0, ' + early + "}\n"] * 3_000
    (tmp_path / "log").write_text("".join(lines) + JSON)
    assert gauc(tmp_path, missing="drop", memory_limit=limit) == pytest.approx(CSV_GAUC)


@pytest.mark.parametrize("other", ["07", "+7", "7.0", "-7", "0" * 30 + "7", "18446744073709551615"])
def test_many_ids_that_are_numbers_and_one_that_is_nearly(other):
    ids = pl.Series(["7"] * 300_000 + [other] * 2)
    assert rg.gauc([0, 1] * 150_001, [1, 2] * 150_000 + [3, 4], ids) == 1


def test_each_joined_table_has_its_own_description(tmp_path):
    (tmp_path / "log.csv").write_text(CSV)
    (tmp_path / "users").write_bytes("007\x01北京\n7\x01上海\n".encode("gbk"))
    join = {"source": tmp_path / "users", "on": "user", "header": "USER,City", "encoding": "gbk"}
    assert gauc(tmp_path / "log.csv", join=join, where="city = '上海'") == 0.5


def days_of(times):
    log = {"ts": times, "y": [0] * len(times), "s": [0.5] * len(times)}
    hours = {"hour": {"period": "1h"}}
    report = rg.evaluate(
        log, label="y", score="s", metrics="mse", time="ts", columns=hours, by="hour"
    )
    return [result["slice"]["hour"][:13] for result in report.to_dict()["results"][1:]]


@pytest.mark.parametrize(
    "times",
    [
        ["2026-01-02 08:30:00", "2026-01-31 20:00:00.25"],
        ["2026-01-02T08:30:00Z", "2026-02-01T04:00:00+08:00"],
        ["2026/1/2 8:30", " 2026/1/31 20:00 "],
        ["2026.01.02 08:30:00 UTC", "2026年1月31日 20:00"],
        ["02/01/2026 08:30", "31/01/2026 20:00"],
        ["1/2/2026 8:30:00 AM", "1/31/2026 8:00:00 PM"],
        ["02.01.2026 08:30", "31.01.2026 20:00"],
        ["2 Jan 2026 08:30", "31-JAN-2026 20:00"],
        ["January 2, 2026 08:30", "Jan 31 2026 8:00 PM"],
    ],
)
def test_spellings_of_times(times):
    assert days_of(times) == ["2026-01-02T08", "2026-01-31T20"]


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (["01/02/2026", "03/02/2026"], "'01/02/2026' may start with the day or the month"),
        (["13/02/2026", "02/13/2026"], "must hold times"),
        (["2026-01-02", "2026-02-30"], "must hold times, but holds '2026-02-30'"),
        ([46023, 46024.5], "spreadsheet's day"),
        (["31-Jan-26", "01-Feb-26"], "must hold times"),
        (["26-01-31 08:00"], "must hold times"),
        (["01/02/26", "13/02/26"], "must hold times"),
    ],
)
def test_times_that_are_not_clear(times, message):
    with pytest.raises(rg.InputError, match=message):
        days_of(times)


@pytest.mark.parametrize(
    ("early", "late", "condition"),
    [
        ("13/01/2026", "01/02/2026", "x >= DATE '2026-02-01'"),
        ("2026/1/31", "2026/2/1", "x >= '2026-02-01'"),
        ("31 Jan 2026", "1 Feb 2026", "x BETWEEN '2026-02-01' AND '2026-03-01'"),
        ("31.01.2026", "01.02.2026", "x IN ('2026-02-01', '2026-03-01')"),
        ("2026-02-01T13:00:00", "2026-02-01T08:30:00", "'2026-02-01 12:00:00' > x"),
        ("NULL", "2026-02-01", "x > '2026-01-01'"),
        ("unknown", "2026-02-01", "x = '2026-02-01'"),
        ("2026-01-31 08:00", "2026-02-01 08:00", "SUBSTR(x, 1, 10) = '2026-02-01'"),
        ("2026-01-31", "2026-02-01", "x LIKE '2026-02-%'"),
        ("31/01/2026", "01/02/2026", "STRPTIME(x, '%d/%m/%Y') >= '2026-02-01'"),
        ("20260131", "20260201", "x >= '20260201'"),
        ("20260131", "20260201", "x IN ('20260201') AND base > 0"),
        ("08", "10", "x >= 9"),
        ("", "", "x > 0 OR base > 0.2"),
        ("1.1", "1.10", "CONCAT('u', x) = 'u1.10'"),
        ("1000000000000000011", "1000000000000000010.0", "x = 1000000000000000010"),
    ],
)
def test_text_in_conditions(early, late, condition, value_of):
    assert value_of(with_column(["x", *[early] * 2, *[late] * 3]), where=condition) == 0.5


@pytest.mark.parametrize(
    ("value", "condition", "message"),
    [
        ("20260101", "x >= DATE '2030-01-02'", "only one of them is a date"),
        ("1767225600", "x < '2026-01-02'", "only one of them is a date"),
        ("01/02/2026", "x >= '2026-01-15'", "may start with the day or the month"),
    ],
)
def test_conditions_without_a_meaning(value, condition, message, value_of):
    with pytest.raises(rg.InputError, match=message):
        value_of(with_column(["x", *[value] * 5]), where=condition)


def test_quotes_that_come_late_in_tabbed_text(tmp_path):
    lines = ["user\tclick\tbase\tq", *["a\t0\t1\tx"] * 9_000, 'a\t1\t2\t"tv', 'a\t1\t0\t55"']
    (tmp_path / "log").write_text("\n".join(lines))
    assert gauc(tmp_path) == 0.5


def test_a_date_among_times_is_that_date_in_every_zone():
    log = {"ts": ["2026-01-05", "2026-01-05 03:00:00"], "y": [0, 1], "s": [0.5] * 2}
    days = {"columns": {"day": {"period": "1d"}}, "by": "day", "timezone": "America/New_York"}
    report = rg.evaluate(
        log, label="y", score="y", metrics="mse", time="ts", intervals=False, **days
    )
    assert report.to_polars()["slice"].to_list() == [None, "day = 2026-01-04", "day = 2026-01-05"]


def test_parts_that_are_empty_or_lack_a_key(tmp_path):
    (tmp_path / "0.jsonl").write_text(JSON)
    (tmp_path / "1.jsonl.gz").write_bytes(gzip.compress(b""))
    (tmp_path / "2.jsonl").write_text('{"user": "8", "click": 1, "base": 0, "test": "yes"}')
    assert gauc(tmp_path, where="test IS NULL") == pytest.approx(CSV_GAUC)


def test_a_join_on_rounded_keys(value_of):
    table = {"user": ["1.23E+18", "7"], "plan": [1, 2]}
    with pytest.raises(rg.InputError, match=r"key 'user'.*may have merged"):
        value_of(CSV, join={"source": table, "on": "user", "fill": {"plan": 0}}, where="plan > 0")
