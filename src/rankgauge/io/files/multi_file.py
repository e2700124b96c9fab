"""Several files as one table, whatever the order, letter case and widths of their columns."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, partial
from itertools import groupby
from pathlib import Path
from typing import Any

import polars as pl

from rankgauge.config.settings import TextOptions
from rankgauge.dataflow.chunks import Chunk
from rankgauge.dataflow.local import in_batches
from rankgauge.io import batches
from rankgauge.io.failures import READ_ERRORS, blaming
from rankgauge.io.file import File
from rankgauge.io.files import remote
from rankgauge.io.files.delimited import Delimited, share_escape
from rankgauge.io.files.formats import TEXT, Format, Reader, format_of
from rankgauge.io.files.scanned import Scanned, collect_whole
from rankgauge.io.files.streamed import JsonLines, share_keys
from rankgauge.io.names import exact_column, require, spelling_in
from rankgauge.io.sizes import fixed_width
from rankgauge.io.source import Source
from rankgauge.runtime.errors import InputError, prefixed
from rankgauge.runtime.threads import blocks, streamed

_DAMAGED = "It may be damaged or cut short. Write it again, or move it out of the folder."
_REMOTE = (
    "Check the URL, and the credentials that Polars finds in the environment. A folder's URL ends "
    "in '/' and is taken for Parquet; for other files, end it in a glob such as '*.csv'."
)
_FETCHED_AT_ONCE = 16


@contextmanager
def _unchanged(files: Iterable[File]) -> Iterator[None]:
    """Raises if a file has changed, which is then also the cause of any reader's error."""
    try:
        yield
    except (InputError, *READ_ERRORS):
        for file in files:
            file.require_unchanged()
        raise
    for file in files:
        file.require_unchanged()


@contextmanager
def _blaming(file: File) -> Iterator[None]:
    advice = _DAMAGED if isinstance(file.location, Path) else _REMOTE
    with _unchanged([file]), blaming(file, advice):
        yield


def _formats(
    files: Sequence[File], options: TextOptions, temp_dir: str | None
) -> list[tuple[File, Format]]:
    found: list[tuple[File, Format]] = []
    has_match = cache(remote.has_match)
    remote.refuse_tables(files, has_match)  # Polars would fail on their metadata
    for given in files:
        with _blaming(given):
            file = given.as_it_is_now()
            if isinstance(file.location, str):
                found += remote.files_at(file.location, options, temp_dir).items()
            elif format_ := format_of(file):  # Hive leaves an empty one for an idle task
                found.append((file, format_))
    remote.refuse_tables((file for file, _ in found), has_match)
    return found


def _open(file: File, format_: Format, options: TextOptions) -> Reader:
    with _blaming(file):
        if options.header and format_ is not TEXT:
            raise InputError(
                f"It is {format_.name}, which names its own columns. Leave the names out."
            )
        return format_.reader(file, options)


def open_files(files: Sequence[File], options: TextOptions, temp_dir: str | None) -> Source:
    # A file may be matched by two URLs, or by one and a path.
    distinct = {found[0].identity(): found for found in _formats(files, options, temp_dir)}
    formats = dict(distinct.values())
    if not formats:
        raise InputError(
            "There are no rows to evaluate: "
            f"{files[0]} is empty{', like the others' * (len(files) > 1)}."
        )
    first, *others = formats
    for other in (file for file in others if formats[file] != formats[first]):
        raise InputError(
            f"{first} is {formats[first].name} but {other} is {formats[other].name}. Pick files "
            "of one format, with a glob such as '*.parquet' or '*.csv'."
        )
    at_once = _FETCHED_AT_ONCE if others and isinstance(first.location, str) else 1
    opened = list(streamed(lambda file: _open(file, formats[file], options), formats, at_once))
    return _MultiFile([own for own in opened if own.rows != 0] or opened).source()


def _family(kind: Any) -> object:
    """A type's family. Types of one family can be widened to one."""
    if isinstance(kind, pl.List | pl.Array):
        return "lists", _family(kind.inner)
    if kind.is_numeric() or kind == pl.Boolean:
        return "numbers"
    return "text" if kind in (pl.String, pl.Categorical, pl.Enum) else kind.base_type()


def _widest(kinds: list[Any]) -> Any:
    if len(kinds) == 1:
        return kinds[0]
    if _family(kinds[0]) == "text":
        return pl.String
    frames = [pl.DataFrame(schema={"": kind}) for kind in kinds]
    return pl.concat(frames, how="vertical_relaxed").dtypes[0]


class _MultiFile:
    def __init__(self, files: Sequence[Reader]) -> None:
        self._files, self._first = files, files[0]
        self._in_paths = [n for n in self._first.file.folders() if n not in self._first.types]
        self._unread = [own for own in files if isinstance(own, JsonLines)]
        self._names, self._as_text, self._types = list[str](), list[str](), dict[str, Any]()
        self._describe()
        share_escape([own for own in files if isinstance(own, Delimited)])

    def _describe(self) -> None:
        """Updates the columns' names and types in place, since the source shares these lists."""
        share_keys([own for own in self._files if isinstance(own, JsonLines)])
        self._names[:], self._types = [*self._first.names, *self._in_paths], {}
        texts = (own for own in self._files if isinstance(own, Delimited | JsonLines))
        strings = {name for own in texts for name, kind in own.types.items() if kind == pl.String}
        self._as_text[:] = [*self._in_paths, *strings]

    def _look_further(self) -> bool:
        unread, self._unread = self._unread, []
        for own in unread:
            with _blaming(own.file):
                own.look_further()
        if unread:
            self._describe()
        return bool(unread)

    def source(self) -> Source:
        return Source(
            self._names,
            self._as_text,
            self._take,
            None if self._first.rows is None else self._rows,
            self.type_of,
            [own.file for own in self._files],
            self._frames,
            self._batches,
            self._holds_lists,
            self._look_further,
        )

    def _rows(self) -> int:
        return sum(own.rows or 0 for own in self._files)

    def _holds_lists(self, name: str) -> bool:
        first = self._first
        if isinstance(first, Delimited):
            return name in first.types and first.dialect.holds_lists(name)
        return name in first.types and isinstance(self.type_of(name), pl.List | pl.Array)

    def _stored(self, own: Reader, name: str) -> str | None:
        """The file's spelling of a name, or None for a column of its folders."""
        if (stored := spelling_in(name, own.names)) is None and name in own.file.folders():
            return None
        with prefixed(own.file):
            require([stored or name], own.names)
        return stored

    def type_of(self, name: str) -> Any:
        if name not in self._types:
            if any("Null" in str(own.types.get(name)) for own in self._unread):
                self._look_further()
            self._types[name] = self._common_type(name)
        return self._types[name]

    def _common_type(self, name: str) -> Any:
        found: dict[Any, File] = {}
        for own in self._files:
            stored = self._stored(own, name)
            found.setdefault(pl.String() if stored is None else own.types[stored], own.file)
        typed = [kind for kind in found if kind not in (pl.Null, pl.List(pl.Null))]
        first, *others = kinds = typed or list(found)
        # Widening would hide that a float32 has rounded ids.
        hides_rounding = pl.Float32 in kinds and (pl.Int64 in kinds or pl.UInt64 in kinds)
        if all(_family(kind) == _family(first) for kind in others) and not hides_rounding:
            with suppress(*READ_ERRORS):
                return _widest(kinds)
        other = next((kind for kind in others if _family(kind) != _family(first)), others[0])
        raise InputError(
            f"In {found[other]}, the column {name!r} is {other}, but in {found[first]} it is "
            f"{first}. Save both with one type."
        )

    def _columns(self, own: Reader, names: list[str]) -> list[pl.Expr]:
        columns = []
        for name in names:
            stored = self._stored(own, name)
            folder = pl.repeat(own.file.folders().get(name), pl.len(), dtype=pl.String)
            column = folder if stored is None else exact_column(stored)
            columns.append(column.cast(self.type_of(name)).alias(name))
        return columns

    def _in_file(self, own: Reader, names: list[str]) -> list[str]:
        stored = [spelt for name in names if (spelt := self._stored(own, name))]
        return list(dict.fromkeys(stored)) or own.names[:1]

    def _are_scanned(self, names: list[str]) -> bool:
        """Whether one Polars query reads these columns of all files."""
        varies = not all(fixed_width(self.type_of(name)) for name in names)
        for own in self._files:
            stored = self._in_file(own, names) if varies else []
            if not isinstance(own, Scanned):
                return False
            if varies:
                with _blaming(own.file):
                    if own.needs_pyarrow(stored):
                        return False
        return True

    def _frames(self, names: list[str]) -> Iterator[pl.DataFrame]:
        for name in names:  # one may widen the type of another
            self.type_of(name)
        if self._are_scanned(names):
            with self._blaming_one_of(names, self._files):
                yield from self._query(names, self._files).collect_batches()
            return
        for own in self._files:
            stored, columns = self._in_file(own, names), self._columns(own, names)
            with _blaming(own.file):
                for frame in own.frames(stored):
                    yield frame.select(columns)

    def _take(self, names: list[str]) -> dict[str, Any]:
        if isinstance(self._first, Scanned):
            with self._blaming_one_of(names, self._files):
                return collect_whole(self._query(names, self._files), self._rows())
        frames = list(self._frames(names))
        empty = pl.DataFrame(schema={name: self.type_of(name) for name in names})
        return pl.concat([empty, *frames]).to_dict()

    def _batches(self, names: list[str], most: int) -> batches.Loaders:
        self._look_further()  # all batches must have the same types
        if self._are_scanned(names):
            return self._slices(names, most)
        return batches.of_frames(self._frames(names), most)

    def _query(self, names: list[str], files: Sequence[Any]) -> Any:
        """One query over the files. Those with one schema are scanned together, for speed."""

        def likeness(own: Scanned) -> object:
            in_folders = [value for name, value in own.file.folders().items() if name in names]
            return list(own.types.items()), in_folders, type(own.file.location)

        runs = (list(run) for _, run in groupby(files, likeness))
        return pl.concat(
            run[0].scan([own.file for own in run]).select(self._columns(run[0], names))
            for run in runs
        )

    @contextmanager
    def _blaming_one_of(self, names: list[str], files: Sequence[Reader]) -> Iterator[None]:
        """Finds the file behind a failed query, which Polars seldom names."""
        try:
            with _unchanged([own.file for own in files]):
                yield
        except READ_ERRORS:
            for own in files[:-1]:
                with _blaming(own.file):
                    for _ in self._query(names, [own]).collect_batches():
                        pass
            with _blaming(files[-1].file):
                raise

    def _slices(self, names: list[str], most: int) -> batches.Loaders:
        def load(files: list[Reader], span: slice | None) -> Chunk:
            with self._blaming_one_of(names, files):
                query = self._query(names, files)
                return dict((query if span is None else query[span]).collect().to_dict())

        for batch in in_batches(((own.rows or 0, own) for own in self._files), most):
            rows, files = sum(rows for rows, _ in batch), [own for _, own in batch]
            if rows <= most:
                yield rows, partial(load, files, None)
            else:
                yield from ((s.stop - s.start, partial(load, files, s)) for s in blocks(rows, most))
