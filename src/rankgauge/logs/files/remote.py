"""Files at URLs, which Polars lists and fetches with its own settings and credentials."""

from pathlib import Path
from urllib.parse import urlsplit

import polars as pl

from rankgauge.errors import InputError
from rankgauge.logs.files.paths import NOT_DATA, Copies, File
from rankgauge.logs.files.streams import Format
from rankgauge.settings import TextOptions

_TEXT = {".csv", ".tsv", ".txt", ".json", ".jsonl", ".ndjson", ".gz", ".zst"}
_ARROW = {".arrow", ".feather", ".ipc"}


def has_globs(url: str) -> bool:
    """In a web address, a question mark starts the query."""
    return not url.lower().startswith(("http:", "https:"))


def format_at(url: str, options: TextOptions) -> Format:
    """By its suffix. A folder holds Parquet, unless text is described."""
    suffix = Path(url if has_globs(url) else urlsplit(url).path).suffix.lower()
    if suffix == ".orc" or options.encoding:
        what = "ORC" if suffix == ".orc" else "text with an encoding"
        raise InputError(f"Polars cannot fetch {what}. Copy the files here, or pipe one to '-'.")
    if suffix in _TEXT or (suffix != ".parquet" and (options.header or options.separator)):
        return "text"
    return "Arrow" if suffix in _ARROW else "Parquet"


def copies_of_text(url: str, temp_dir: str | None) -> list[File]:
    """They are read more than once, and as strictly as any other."""
    copies, files = Copies(temp_dir), dict[str, File]()
    lines = pl.scan_lines(url, glob=has_globs(url), include_file_paths="file")
    for batch in lines.collect_batches():
        for (title,), own in batch.group_by("file", maintain_order=True):
            if not any(p.startswith(NOT_DATA) and p not in url for p in title.split("/")):
                files.setdefault(title, File(title, copies.folder / str(len(files)), copies))
                with open(files[title].location, "ab") as copy:
                    own.drop("file").write_csv(copy, include_header=False, quote_style="never")
    return list(files.values())
