"""A report in GitHub's Markdown."""

import re
from collections.abc import Iterable, Sequence

from rankgauge.report.notes import notes
from rankgauge.report.records import Contents, Finding
from rankgauge.report.tables import Table, overall_tables, slice_tables
from rankgauge.report.verdict import describe_gate, verdicts
from rankgauge.runtime.errors import printable

# Markup anywhere; an underscore outside a word; the colon of a link or an emoji; the dot of a
# bare link; and what starts a block.
_MARKUP = re.compile(
    r"[\\`*\[\]<|~$&]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\.|^[#>+=-]", re.IGNORECASE
)
_LIST_NUMBER = re.compile(r"^(\d+)([.)]\s)")
# GitHub finds mentions, issue numbers and addresses after it has undone backslashes.
_REFERENCE = re.compile(r"(?<!\w)@|@(?=\D)|#(?=\d)")


def render(contents: Contents, findings: Sequence[Finding]) -> str:
    blocks = [
        *(f"**{_text(verdict)}**" for verdict in verdicts(contents)),
        _list(map(describe_gate, contents.gates)),
        *map(_table, overall_tables(contents, wide=True)),
        "#### Diagnosis" * bool(findings),
        _list(finding.sentence for finding in findings),
        *map(_table, slice_tables(contents, wide=True)),
        "#### What was evaluated",
        _list(notes(contents, wide=True)),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _text(text: str) -> str:
    escaped = _MARKUP.sub(r"\\\g<0>", printable(text).strip())
    return _REFERENCE.sub(r"\g<0><!---->", _LIST_NUMBER.sub(r"\1\\\2", escaped))


def _list(sentences: Iterable[str]) -> str:
    return "\n".join(f"- {_text(sentence)}" for sentence in sentences)


def _table(table: Table) -> str:
    rows = [
        [*map(_text, table.name_titles), *table.figure_titles],
        ["---"] * len(table.name_titles) + ["--:"] * len(table.figure_titles),
        *([*map(_text, line.names), *table.figures(line)] for line in table.lines),
    ]
    heading = f"{_text(table.caption)}\n\n" if table.caption else ""
    return heading + "\n".join(f"| {' | '.join(row)} |" for row in rows)
