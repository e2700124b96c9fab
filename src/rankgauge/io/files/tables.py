"""Refuse the files of tables that keep deleted and replaced rows, such as Delta Lake's."""

import glob
import re
from collections.abc import Callable, Iterator, Sequence

from rankgauge.io.files.formats import format_by_suffix
from rankgauge.runtime.errors import InputError
from rankgauge.runtime.threads import streamed

_MARKS = {
    "_delta_log/": "a Delta Lake",
    ".hoodie/": "a Hudi",
    "metadata/v[0-9]*.metadata.json*": "an Iceberg",
    "metadata/[0-9][0-9][0-9][0-9][0-9]-*.metadata.json*": "an Iceberg",
    "schema/schema-[0-9]": "a Paimon",
}
"""The patterns that each kind of table has in its root folder."""
_HIVE_ACID = re.compile(r"/(base_0\d{6}|(delete_)?delta_\d{7}_\d{7})(_\d{4})?(_v\d+)?/")
_ASKED_AT_ONCE = 16


def refuse_local_tables(paths: Sequence[str]) -> None:
    """Raises if a file is in such a table. `paths` are absolute, with forward slashes."""
    _refuse_hive_acid(paths)
    for folder in sorted(_possible_roots(paths)):
        for mark, kind in _MARKS.items():
            if next(glob.iglob(f"{glob.escape(folder)}/{mark}"), None):
                raise _refusal(folder, kind)


def refuse_remote_tables(urls: Sequence[str], has_match: Callable[[str], bool]) -> None:
    """Raises if a URL is in such a table.

    Each look is a request, so only the first file's partitions get one.
    """
    _refuse_hive_acid(urls)
    roots = {root for root in _possible_roots(urls) if "=" not in root.rpartition("/")[2]}
    folders = sorted(roots | _possible_roots(urls[:1]))
    asked = [(folder, mark) for folder in folders if not glob.has_magic(folder) for mark in _MARKS]
    # An object store has no folders, only files whose names start alike.
    patterns = (f"{folder}/{mark}{'*' * mark.endswith('/')}" for folder, mark in asked)
    answers = streamed(has_match, patterns, _ASKED_AT_ONCE)
    for (folder, mark), is_there in zip(asked, answers, strict=True):
        if is_there:
            raise _refusal(folder, _MARKS[mark])


def _possible_roots(paths: Sequence[str]) -> set[str]:
    """The folders above the binary files.

    These tables hold no text, so an export that lies in their folder is not theirs.
    """
    binary = (path for path in paths if not (named := format_by_suffix(path)) or named.magic)
    return {root for own in {path.rpartition("/")[0] for path in binary} for root in _upwards(own)}


def _upwards(folder: str) -> Iterator[str]:
    while folder and not folder.endswith("/"):
        yield folder
        folder = folder.rpartition("/")[0]


def _refuse_hive_acid(paths: Sequence[str]) -> None:
    for found in filter(None, map(_HIVE_ACID.search, paths)):
        raise _refusal(found.string[: found.start()], "a transactional Hive")


def _refusal(folder: str, kind: str) -> InputError:
    return InputError(
        f"{folder} is {kind} table, whose files may hold deleted rows. Open it with that format's "
        "own reader, such as polars.scan_delta, polars.scan_iceberg or Spark's, and pass the data "
        "frame to rankgauge.evaluate."
    )
