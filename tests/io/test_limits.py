"""Small files that would unpack or parse to far more than their size."""

import json

import polars as pl
import pyarrow as pa
import pytest

import rankgauge as rg
from rankgauge.io.files import formats
from rankgauge.io.files.delimited import Delimited
from rankgauge.io.files.streamed import Orc

CSV = b"y,s\n1,0.5\n0,0.2\n0,0.7\n"
JSON = b'{"y":1,"s":0.5}\n{"y":0,"s":0.2}\n{"y":0,"s":0.7}\n'


def auc(tmp_path, text, codec="zstd", **options):
    with pa.CompressedOutputStream(str(tmp_path / "log"), codec) as stream:
        stream.write(text)
    return rg.evaluate(tmp_path / "log", label="y", score="s", metrics="auc", **options).value(
        "auc"
    )


@pytest.fixture
def parsed_cells(monkeypatch):
    cells, parse = [], Delimited._parse

    def counting(self, block, width):
        cells.append((block.count(b"\n")) * width)
        return parse(self, block, width)

    monkeypatch.setattr(Delimited, "_parse", counting)
    return cells


@pytest.mark.parametrize("codec", ["zstd", "gzip", "bz2"])
@pytest.mark.parametrize("start", [CSV, JSON, b""])
def test_a_giant_line(start, codec, tmp_path):
    with pytest.raises(rg.InputError, match="line of more than 16 MiB"):
        auc(tmp_path, start + b"a" * (21 << 20), codec)


@pytest.mark.parametrize("blank", [b"\n", b"\r\n", b",\n\n\n"])
def test_blank_lines_are_not_parsed(blank, parsed_cells, tmp_path):
    text = b'y,s,a,b,c\n1,0.5,"\n\n",,\n0,0.2,,,\n' + blank * 5_000_000 + b"0,0.7,,,\n"
    assert auc(tmp_path, text) == 0.5
    assert sum(parsed_cells) < 1_000


def test_blank_lines_inside_quotes_stay(tmp_path):
    (tmp_path / "log.csv").write_bytes(b'y,s,g\n1,0.5,"a\n\nb"\n0,0.2,"a\nb"\n' + b"\n" * 99)
    report = rg.evaluate(tmp_path / "log.csv", label="y", score="s", group="g", metrics="ndcg@1")
    assert sorted(report.per_group()["g"]) == ["a\n\nb", "a\nb"]


def test_short_lines_are_refused_before_they_are_filled_up(parsed_cells, tmp_path):
    text = b"y,s" + b"".join(b",c%d" % at for at in range(99)) + b"\n1,0.5" + b",x" * 99
    with pytest.raises(rg.InputError, match="Line 4 has 1 field, not 101"):
        auc(tmp_path, text + b"\n\n" + b"a\n" * 100_000)
    assert not parsed_cells


def test_a_blank_start_does_not_hide_a_file(tmp_path):
    (tmp_path / "first").write_bytes(CSV)
    (tmp_path / "second").write_bytes(b"\n" * 70_000 + CSV)
    with pytest.raises(rg.InputError, match="second: Its first 64 KiB are blank"):
        rg.evaluate(tmp_path, label="y", score="s")


def test_too_many_columns(tmp_path):
    with pytest.raises(rg.InputError, match="more than 100,000 columns"):
        auc(tmp_path, b"y,s" + b",c" * 100_000 + b"\n")


def nested(depth, opening=b'{"a":', closing=b"}"):
    inner = opening * (depth - 1) + b"1" + closing * (depth - 1)
    return b'{"y":1,"s":0.9,"x":' + inner + b"}\n"


@pytest.mark.parametrize("brackets", [(b'{"a":', b"}"), (b"[", b"]"), (b'{"}\\"]":', b"}")])
@pytest.mark.parametrize("depth", [65, 1_000, 100_000])
def test_json_that_is_nested_too_deeply(depth, brackets, tmp_path):
    with pytest.raises(rg.InputError, match="nested more than 64 deep"):
        auc(tmp_path, JSON + nested(depth, *brackets))


@pytest.mark.parametrize("limit", [None, 1])
def test_json_within_the_limit(limit, tmp_path):
    many = {"y": 1, "s": 0.9, "text": "{[" * 99, "items": [{"a": [1]}] * 99}
    text = JSON + nested(64) + json.dumps(many).encode()
    assert auc(tmp_path, text, memory_limit=limit) == pytest.approx(5 / 6)


def test_a_new_format_is_a_reader_and_an_entry(tmp_path, monkeypatch):
    class Avro(Orc):
        def __init__(self, file, _):
            self.file, self._table = file, pl.read_avro(file.location)
            self.types, self.names, self.rows = dict(self._table.schema), self._table.columns, None

        def frames(self, names):
            yield self._table.select(names)

    entry = formats.Format("Avro", b"Obj\x01", (".avro",), Avro)
    monkeypatch.setattr(formats, "FORMATS", (*formats.FORMATS, entry))
    pl.read_csv(CSV).write_avro(tmp_path / "log")
    for limit in (None, 1):
        report = rg.evaluate(tmp_path, label="y", score="s", metrics="auc", memory_limit=limit)
        assert report.value("auc") == 0.5
