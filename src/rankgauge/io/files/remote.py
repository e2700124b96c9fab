"""Files at URLs, which Polars lists and fetches with its own settings and credentials."""

from collections.abc import Callable, Iterable
from typing import Any
from urllib.parse import urlsplit

import polars as pl

from rankgauge.config.settings import TextOptions
from rankgauge.io.failures import READ_ERRORS
from rankgauge.io.file import Copies, File
from rankgauge.io.files.formats import PARQUET, TEXT, Format, format_by_suffix, format_of
from rankgauge.io.files.paths import is_data
from rankgauge.io.files.tables import refuse_remote_tables
from rankgauge.runtime.errors import InputError

_FILE = "\0file"


def files_at(url: str, options: TextOptions, temp_dir: str | None) -> dict[File, Format]:
    """The files at a URL, with the format that its suffix gives.

    A folder holds Parquet, unless text is described.
    """
    is_web = _is_web(url)  # where a question mark is no wildcard
    named = format_by_suffix(urlsplit(url).path if is_web else url)
    named = named or (TEXT if options.header or options.separator else PARQUET)
    if options.encoding or (named.magic and not named.listing):
        what = "text with an encoding" if options.encoding else named.name
        raise InputError(f"Polars cannot fetch {what}. Copy the files here, or pipe one to '-'.")
    listing: dict[str, Any] = {"glob": not is_web, "include_file_paths": _FILE}
    if named.listing:
        paths = named.listing(url, **listing).select(_FILE).unique().collect().to_series().sort()
        files = {File(path, path): named for path in paths if is_data(path, url)}
    else:
        copies = _copies_of_text(url, pl.scan_lines(url, **listing), Copies(temp_dir))
        files = {copy: format_ for copy in copies if (format_ := format_of(copy))}
    if not files:
        raise InputError("No file with rows matches it. Check the URL.")
    return files


def _is_web(url: str) -> bool:
    return url.lower().startswith(("http:", "https:"))


def refuse_tables(files: Iterable[File], has_match: Callable[[str], bool]) -> None:
    """Raises if a file is in a table with deleted rows. A web server cannot show that."""
    urls = [file.location for file in files if isinstance(file.location, str)]
    refuse_remote_tables([url for url in urls if not _is_web(url)], has_match)


def has_match(pattern: str) -> bool:
    """Whether a file matches. A folder that is closed to the user counts as empty."""
    try:
        return "SCAN" in pl.scan_lines(pattern).explain()  # which lists files, and fetches none
    except READ_ERRORS:
        return False


def _copies_of_text(url: str, lines: pl.LazyFrame, copies: Copies) -> list[File]:
    """Local copies of remote text files, which are read more than once."""
    files: dict[str, File] = {}
    for batch in lines.collect_batches():
        for (path,), own in batch.group_by(_FILE, maintain_order=True):
            if is_data(path, url):
                files.setdefault(path, File(path, copies.folder / str(len(files)), copies))
                with open(files[path].location, "ab") as copy:
                    own.drop(_FILE).write_csv(copy, include_header=False, quote_style="never")
    return list(files.values())
