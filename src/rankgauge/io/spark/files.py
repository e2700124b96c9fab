"""Have Spark read the files, and the columns of their folders, that one machine would read."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import partial, reduce
from pathlib import Path
from typing import Any

import polars as pl
from pyspark.sql import functions as sql
from pyspark.sql.types import StringType, StructField, StructType

from rankgauge.config.settings import TextOptions
from rankgauge.dataflow.spark import explained
from rankgauge.io.file import File, changed_while_read
from rankgauge.io.files import paths as local
from rankgauge.io.files.formats import PARQUET, TEXT, format_by_suffix
from rankgauge.io.files.tables import refuse_remote_tables
from rankgauge.io.spark.text import SparkText
from rankgauge.io.text import Types
from rankgauge.runtime.errors import FailedPassError, InputError

_PARTITION = re.compile(r"(\w+)=(?:[^%]|%[0-7][0-9A-Fa-f])+")
"""A folder whose name Spark decodes as `File.folders` does."""


class SparkFiles:
    """The files of a source.

    Spark gets each file by name. Given a folder or a glob, it would pick other ones.
    """

    def __init__(self, session: Any, paths: Sequence[str]) -> None:
        self._session = session
        is_default_here = session.sql("SET fs.defaultFS").first().value.startswith("file:")
        here, elsewhere = [], []
        for path in paths:
            plain = local.without_file_scheme(path)
            if (is_default_here or plain != path) and local.matches_here(plain):
                here.append(plain)
            else:
                elsewhere += self._listed(path)
        refuse_remote_tables(elsewhere, self._has_match)
        files = {url: File(url, url) for url in elsewhere}
        for file in local.find_files(here) if here else ():
            folder = Path(file.location).parent.resolve()  # Spark takes ".." off as text
            url = f"file:{(folder / Path(file.location).name).as_posix()}"
            files[url] = File(file.title, url)
        self._versions = self._versions_of(list(files))
        self._files = [file for url, file in files.items() if url in self._versions]
        for url, file in files.items():
            if url not in self._versions and local.is_hidden(Path(url).name):
                raise InputError(f"Spark skips files with a name like {file}. Rename it.")
        if not self._files:
            raise InputError(f"There are no rows to evaluate: {paths[0]} has no file with any.")

    def _listing(self, paths: Sequence[str]) -> Any:
        return self._session.read.load(paths, "binaryFile", recursiveFileLookup=True)

    def _listed(self, pattern: str) -> list[str]:
        if "**" in pattern:
            raise InputError(f"Spark takes ** for *. In place of {pattern}, give the folder.")
        found = sorted(row.path for row in self._listing([pattern]).select("path").collect())
        return [url for url in found if local.is_data(url, pattern)]

    def _has_match(self, pattern: str) -> bool:
        try:
            with explained():
                self._listing([pattern])
        except FailedPassError:
            return False
        return True

    def _versions_of(self, urls: Sequence[str]) -> dict[str, Any]:
        """The size and time of change of each file that is not empty."""
        listing = self._listing(_as_patterns(urls)).where("length > 0")
        rows = listing.select("path", "length", sql.unix_millis("modificationTime")).collect()
        return {row.path: row[1:] for row in rows}

    def require_unchanged(self) -> None:
        with explained("A file changed while it was read"):
            now = self._versions_of(list(self._versions))
        for file in self._files:
            if now.get(url := str(file.location)) != self._versions[url]:
                raise changed_while_read(file)

    def read(self, options: TextOptions) -> tuple[Any, frozenset[str], dict[str, Any]]:
        """The frame, its columns that had no type, and the types of those from folders."""
        urls = [str(file.location) for file in self._files]
        format_ = TEXT if options.header or options.separator else format_by_suffix(min(urls))
        if not (format_ := format_ or PARQUET).spark:
            raise InputError(f"Spark cannot read {format_.name}. Save the log as Parquet.")
        text = SparkText(self._session, _as_patterns(urls), options) if format_ is TEXT else None
        reader = partial(self._session.read.load, format=format_.spark, mode="FAILFAST")

        def load(urls: Sequence[str], **more: Any) -> Any:
            own = text.options_for(urls[0]) if text else {"encoding": options.encoding}
            given = {name: value for name, value in (own | more).items() if value is not None}
            return reader(_as_patterns(urls), **given)

        stored = load(urls[:1] if text else urls, recursiveFileLookup=True).schema
        taken = {name.casefold() for name in (text or stored).names}
        names = [name for name in self._files[0].folders() if name.casefold() not in taken]
        alike = defaultdict(list)
        for file, url in zip(self._files, urls, strict=True):
            alike[_layout(file, names), text and text.options_for(url)["escape"]].append(url)
        frames = [_with_folders(partial(load, own), stored, *key[0]) for key, own in alike.items()]
        frame = reduce(lambda a, b: a.unionByName(b), frames)
        as_text = set(names)
        frame = text.tidied(frame, stored.names) if text else frame
        if not format_.magic:
            as_text = {name for name, kind in frame.dtypes if kind == "string"}
        folders = pl.DataFrame([f.folders() for f in self._files], dict.fromkeys(names, pl.String))
        return frame, frozenset(as_text), {own.name: Types.of(own).common for own in folders}


def _as_patterns(urls: Sequence[str]) -> list[str]:
    return [re.sub(r"[\\*?\[\]{}]", r"\\\g<0>", url) for url in urls]


type _Constants = tuple[tuple[str, str | None], ...]


def _layout(
    file: File, names: Sequence[str]
) -> tuple[str | None, tuple[str, ...], _Constants, tuple[str, ...]]:
    """The folder above its innermost partitions, their keys, other keys' values, keys it lacks."""
    base, keys, values = str(file.location).rpartition("/")[0], list[str](), file.folders()
    for part in reversed(Path(file.title).parent.parts):
        found = _PARTITION.fullmatch(part)
        if not (found and found[1] in set(names) - set(keys) and base.endswith(f"/{part}")):
            break
        base, keys = base.removesuffix(f"/{part}"), [found[1], *keys]
    constants = tuple((name, values[name]) for name in names if name in values and name not in keys)
    lacking = tuple(name for name in names if name not in values)
    return base if keys else None, tuple(keys), constants, lacking


def _with_folders(
    load: Any,
    stored: Any,
    base: str | None,
    keys: Sequence[str],
    constants: _Constants,
    lacking: Sequence[str],
) -> Any:
    """The frame with its folders' columns, by which Spark can skip files.

    They are text, so `v=1.1` and `v=1.10` stay apart.
    """
    schema = StructType([*stored, *(StructField(key, StringType()) for key in keys)])
    frame = load(schema=schema, basePath=base, recursiveFileLookup=not keys)
    for name, value in constants:
        frame = frame.withColumn(name, sql.lit(value).cast("string"))
    for name in lacking:
        refusal = sql.raise_error(f"Only some files are in a folder {name}=... Move the others.")
        frame = frame.withColumn(name, refusal.cast("string"))
    return frame
