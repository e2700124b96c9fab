"""Names stay text in every rendering, and the page works in a browser."""

import csv
import io
import json
import os
import shutil
import sys
from html.parser import HTMLParser

import numpy as np
import polars as pl
import pytest
from markdown_it import MarkdownIt
from rich.cells import cell_len

import rankgauge as rg

pytestmark = pytest.mark.filterwarnings("ignore::rankgauge.UndefinedMetricWarning")

HOSTILE = [
    "</script><script>alert(1)</script>",
    "<img src=x onerror=alert(1)>",
    "<b>&amp;</b> {{7*7}} %{x}",
    "a|b `c` *d* _e_ ~~f~~ $g$ \\",
    "[x](http://h.test) www.h.test",
    "=1+1",
    "# 1. - > @team",
    "[bold]新模型[/]",
]


def hostile_report(rows=4_000):
    made = rg.simulate(rows, 100, sizes="uneven").columns
    log = {"user": made["user_id"], "click": made["is_click"]}
    log |= {name: made["new" if at else "base"] for at, name in enumerate(HOSTILE)}
    log["<i>by</i>"] = np.array(HOSTILE)[np.arange(rows) % len(HOSTILE)]
    return rg.evaluate(
        log,
        objectives={"<u>goal</u>": {"label": "click"}},
        score=HOSTILE,
        group="user",
        by="<i>by</i>",
        position="<i>by</i>",
        gate="gauc > 1",
    )


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.cells, self._in_cell = set(), [], False
        self.feed(html)

    def handle_starttag(self, tag, _):
        self.tags.add(tag)
        if tag == "td":
            self.cells.append("")
            self._in_cell = True

    def handle_endtag(self, tag):
        self._in_cell &= tag != "td"

    def handle_data(self, data):
        if self._in_cell:
            self.cells[-1] += data


def test_markdown_shows_names_as_they_are():
    text = hostile_report().to_markdown()
    page = Parsed(MarkdownIt().enable(["table", "strikethrough"]).render(text))
    assert set(HOSTILE) <= set(page.cells)
    assert page.tags == {
        "p",
        "strong",
        "ul",
        "li",
        "h4",
        "table",
        "thead",
        "tbody",
        "tr",
        "th",
        "td",
    }
    assert [bare for bare in ("http://", "www.", "@team", " $g") if bare in text] == []


def test_a_notebook_shows_names_as_they_are():
    cell = Parsed(hostile_report()._repr_html_())
    assert set(HOSTILE) <= set(cell.cells)
    assert cell.tags.isdisjoint({"script", "img", "b", "i", "u"})


def test_csv_holds_no_formula_and_all_digits(command, log, tmp_path):
    pl.DataFrame(log | {"=新": log["new"], "@by": log["user"] % 2}).write_parquet(tmp_path / "l.pq")
    flags = ["eval", tmp_path / "l.pq", "--label", "click", "--group", "user", "--format", "csv"]
    status, out, _ = command(*flags, "--score", "=新", "--score", "base", "--by", "@by")
    assert (status, out[0]) == (0, "\ufeff")
    rows = list(csv.DictReader(io.StringIO(out[1:])))
    assert (rows[-1]["baseline"], rows[-1]["slice"]) == ("'=新", "'@by = 1")
    report = rg.evaluate(log, label="click", score=["new", "base"], group="user")
    assert float(rows[1]["diff_low"]) == report.to_dict()["comparisons"][0]["diff_low"] < 0
    assert command(*flags, "--score", "new")[1].startswith("metric,model,")


UNSEEN = "\x1b\x07\r\x7f\x9b\xad\u061c\u200b\u200e\u200f\u2028\u2029\u202a\u202e\u2060\u2066\u2069"
UNSEEN += "\ufeff\ufff9\U000e0041\u200d\u200d\u200d"
ORDINARY = [
    "\u0645\u06cc\u200c\u062e\u0648\u0627\u0647\u0645",  # Persian
    "PDF\u200c\u0647\u0627",
    "\u0600\u0661\u0662",  # Arabic's number sign
    "\u05e9\u05c1\u05b8\u05dc\u05d5\u05b9\u05dd",  # Hebrew with vowels
    "\u0d05\u0d35\u0d28\u0d4d\u200d",  # Malayalam, ending in a joiner
    "\U0001f3f3\ufe0f\u200d\U0001f308",  # the rainbow flag
    "\U0001f3f4\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f",  # Scotland's
    "a\xa0b\u3000c",
]


def renderings(report, tmp_path):
    """The table, Markdown, a notebook's cell, the page's text, and the page's charts."""
    report.to_html(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_bytes().decode()
    figures = json.loads(page.rpartition("const figures = ")[2].partition(";\n")[0])
    labels = [
        str(label)
        for figure in figures
        for trace in figure["data"]
        for label in (trace.get("name"), *trace["x"])
    ]
    texts = [str(report), report.to_markdown(), report._repr_html_(), page.partition("</main>")[0]]
    return [*texts, " ".join(labels)]


def test_invisible_characters_are_spelt_out_wherever_names_are_shown(log, tmp_path):
    model, by, goal = (f"{name}{UNSEEN}." for name in ("model", "by", "goal"))
    log |= {model: log["new"], by: np.array([f"a{UNSEEN}.", "b\u202e."])[log["user"] % 2]}
    options = {"score": ["base", model], "group": "user", "by": by, "position": by}
    report = rg.evaluate(log, objectives={goal: {"label": "click"}}, gate="gauc > 1", **options)
    for text in renderings(report, tmp_path):
        assert (set(text) & set(UNSEEN), "\\u202e." in text) == (set(), True)
    assert report.to_dict()["results"][1]["model"] == model


def test_invisible_characters_are_spelt_out_in_messages(log):
    with pytest.raises(rg.InputError, match=r"a\\u202e") as error:
        rg.evaluate(log, objectives={f"a\u202e{UNSEEN}": {"label": "value"}}, score="new")
    log["by"] = np.where(log["click"], UNSEEN, f"{UNSEEN}.")
    with pytest.warns(rg.UndefinedMetricWarning, match=r"\\u202e") as caught:
        rg.evaluate(log, label="click", score="new", by="by")
    assert all(str(own).isprintable() for own in (error.value, *(w.message for w in caught)))


def test_the_format_characters_of_ordinary_text_are_kept(log, tmp_path):
    log["by"] = np.array(ORDINARY)[log["user"] % len(ORDINARY)]
    report = rg.evaluate(log, label="click", score="new", by="by", position="by")
    for text in renderings(report, tmp_path):
        assert [name for name in ORDINARY if name not in text] == []


def test_a_terminal_gets_no_controls_and_data_keeps_them(command, log, tmp_path, monkeypatch):
    name = f"a{UNSEEN}."
    pl.DataFrame(log).with_columns(by=pl.lit(name)).write_parquet(tmp_path / "log.parquet")
    flags = ["eval", tmp_path / "log.parquet", "--label=click", "--score=new", "--by=by"]
    flags += ["--group=by", "--per-group", tmp_path / "groups.csv", "--format"]
    assert name in command(*flags, "csv")[1]
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "dumb")  # so that the table has no colours of its own
    for output_format in ("csv", "json", "markdown", "table"):
        status, out, err = command(*flags, output_format)
        assert (status, set(out + err) & set(UNSEEN)) == (0, set())
        assert "\\x1b" in out or "\\u001b" in out
    assert name.encode() in (tmp_path / "groups.csv").read_bytes()


def test_chinese_aligns_at_80_columns(log):
    log |= {"旧模型": log["base"], "城市": np.array(["北京", "Singapore"])[log["user"] % 2]}
    report = rg.evaluate(log, label="click", score=["旧模型", "new"], group="user", by="城市")
    lines = str(report).splitlines()
    assert max(map(cell_len, lines)) <= 80
    assert len({cell_len(line) for line in lines[:6]}) == 1
    of_slices = [line for line in lines if line.startswith(("北京", "Singapore"))]
    assert len({cell_len(line[: line.index("]")]) for line in of_slices[:2]}) == 1


def test_long_names_are_not_cut_within_words(log):
    log["surface"] = np.array(["home_recommendations", "search"])[log["user"] % 2]
    options = {"metrics": "gauc(weighting=uniform)", "by": "surface", "group": "user"}
    text = str(rg.evaluate(log, label="click", score=["base", "new"], **options))
    assert max(map(cell_len, text.splitlines())) <= 80
    assert "home_recommendations" in text
    assert text.count("(weighting=") == text.count("(weighting=uniform)")


def test_the_page_does_not_grow_with_the_log(tmp_path):
    sizes = []
    for rows in (30_000, 600_000):
        log = rg.simulate(rows, rows // 20, sizes="zipf").columns
        log["at"] = np.arange(rows) % (rows // 500)
        options = {"score": ["base", "new"], "group": "user_id", "by": "at", "position": "at"}
        rg.evaluate(log, label="is_click", **options).to_html(tmp_path / "report.html")
        page = (tmp_path / "report.html").read_text("utf-8")
        assert str(log["user_id"][0]) not in page
        sizes.append(len(page))
    assert "the 40 largest of 1,200 slices" in page
    assert abs(sizes[1] - sizes[0]) < 5_000


def test_the_page_never_replaces_an_input(command, log, tmp_path):
    path, config = tmp_path / "log.html", tmp_path / "config.html"
    pl.DataFrame(log).write_parquet(path)
    config.write_text('label = "click"\nscore = "new"')
    (tmp_path / "link.html").symlink_to(path)
    before = path.read_bytes(), config.read_bytes()
    for output in (path, config, tmp_path / "link.html"):
        status, out, err = command("eval", path, "--config", config, "--html", output)
        assert (status, out, "one of the inputs" in err) == (2, "", True)
        with pytest.raises(rg.InputError, match="one of the inputs"):
            rg.evaluate(path, config=config).to_html(output)
    assert (path.read_bytes(), config.read_bytes()) == before
    assert (
        "End its name in .html" in command("eval", path, "--config", config, "--html", "a.csv")[2]
    )


def test_an_interrupted_page_leaves_the_old_one(log, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    (path := tmp_path / "report.html").write_text("old")
    monkeypatch.setattr(os, "replace", interrupt)
    with pytest.raises(KeyboardInterrupt):
        rg.evaluate(log, label="click", score="new").to_html(path)
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])


@pytest.fixture(scope="module")
def browser():
    program = shutil.which(os.environ.get("CHROMIUM", "chromium"))
    if program is None:
        pytest.skip("Chromium is absent")
    from playwright.sync_api import sync_playwright

    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=[*quiet, "--disable-quic"])


@pytest.mark.parametrize("width", [1280, 375])
def test_the_page_in_a_browser(browser, width, tmp_path):
    hostile_report().to_html(path := tmp_path / "report.html")
    page, events = browser.new_page(viewport={"width": width, "height": 800}, offline=True), []
    for event in ("request", "pageerror", "dialog", "console"):
        page.on(event, lambda what: events.append(getattr(what, "url", what)))
    page.goto(path.as_uri())
    page.locator(".chart .main-svg").last.wait_for(state="attached")
    assert events == [path.as_uri()]
    assert page.evaluate("document.documentElement.scrollWidth") == width
    sections = ["Diagnosis", "Differences by slice", "Charts", "What was evaluated"]
    assert page.locator("h2").all_text_contents() == sections
    assert page.locator(".verdict").first.text_content().startswith(f"{HOSTILE[1]} is better than")
    assert set(HOSTILE) <= set(page.locator("td").all_text_contents())
    assert page.locator("main img, main a, main b, main i, main u").count() == 0
    *with_models, by_position = page.locator(".chart").all()
    assert len(with_models) == 4
    for chart in with_models:
        assert chart.locator(".legendtext").all_text_contents() == HOSTILE
        assert chart.locator(".cartesianlayer .trace path").count() >= len(HOSTILE)
        assert chart.locator(".nsewdrag").bounding_box()["height"] > 100
    assert set(by_position.locator(".xtick").all_text_contents()) == set(HOSTILE)
