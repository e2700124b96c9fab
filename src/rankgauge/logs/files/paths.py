"""Find the files that paths, globs, folders, URLs and standard input stand for."""

import glob
import os
import shutil
import sys
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from rankgauge.errors import InputError
from rankgauge.logs.failures import blaming
from rankgauge.memory_limit import spill_folder
from rankgauge.settings import is_url

type PathLike = str | os.PathLike[str]
STANDARD_INPUT = "-"

# Writers keep their markers, checksums and unfinished files under such names.
NOT_DATA = (".", "_")
# These tables keep replaced rows in old files, which would be counted again.
_VERSIONED_TABLES = {"_delta_log": "Delta Lake", ".hoodie": "Hudi"}
_NULL_FOLDER = "__HIVE_DEFAULT_PARTITION__"


class Copies:
    """A private folder, which goes when nothing refers to it."""

    def __init__(self, temp_dir: str | None) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="rankgauge-", dir=spill_folder(temp_dir)))
        weakref.finalize(self, shutil.rmtree, self.folder, ignore_errors=True)


@dataclass(frozen=True)
class File:
    title: str
    """As the user knows it."""
    location: Path | str
    """Text is a URL."""
    copies: Copies | None = None

    def __str__(self) -> str:
        return self.title

    def identity(self) -> str:
        if is_url(self.title) and not self.title.startswith("file://"):
            return self.title
        return os.path.realpath(self.title.removeprefix("file://"))

    def folders(self) -> dict[str, str | None]:
        """The names and values of those such as `dt=2026-01-01`."""
        parts = Path(self.title).parent.parts
        pairs = (part.split("=", 1) for part in parts if "=" in part)
        return {name: None if text in (_NULL_FOLDER, "") else unquote(text) for name, text in pairs}


def as_paths(source: Any) -> list[PathLike | File] | None:
    """None for any other kind of source."""
    paths = list(source) if isinstance(source, list | tuple) else [source]
    return paths if all(isinstance(path, str | os.PathLike | File) for path in paths) else None


def find_files(paths: Sequence[PathLike | File], temp_dir: str | None = None) -> list[File]:
    """Every file once, in a fixed order. What can be read only once is copied."""
    if not paths:
        raise InputError("The list of files is empty. Check what produced it.")
    files: dict[object, File] = {}
    for path in paths:
        if isinstance(path, File) or is_url(path):
            files[path] = path if isinstance(path, File) else File(str(path), str(path))
        elif path == STANDARD_INPUT or _is_pipe(path):
            files[path] = files.get(path) or _copy_of_stream(os.fspath(path), temp_dir)
        else:
            for file in local_files(os.fspath(path)):
                files.setdefault(file.resolve(), File(str(file), file.absolute()))
    return list(files.values())


def _is_pipe(path: PathLike) -> bool:
    return os.path.exists(path) and Path(path).is_fifo()


def _copy_of_stream(path: str, temp_dir: str | None) -> File:
    is_standard, copies = path == STANDARD_INPUT, Copies(temp_dir)
    if is_standard and (sys.stdin is None or sys.stdin.isatty()):
        raise InputError("'-' stands for standard input, but nothing is piped to it.")
    copy = copies.folder / "stream"
    file = File("standard input" if is_standard else path, copy, copies)
    with (
        blaming(file, f"It is copied to {copies.folder.parent}; temp_dir sets another folder."),
        nullcontext(sys.stdin.buffer) if is_standard else open(path, "rb") as stream,
        copy.open("wb") as target,
    ):
        shutil.copyfileobj(stream, target)
    return file


def local_files(path: str) -> list[Path]:
    try:
        found = [file for match in _matches(path) for file in _files_under(match)]
    except OSError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from None
    if not found:
        raise InputError(
            f"No file matches {path[:200]!r}. Give a file, a folder, a glob, a URL, or '-' for "
            "standard input."
        )
    return found


def _matches(pattern: str) -> list[Path]:
    pattern = os.path.expanduser(pattern)
    if os.path.exists(pattern):  # a name may hold brackets without being a glob
        return [Path(pattern)]
    spelt_out = Path(pattern).parts
    matches = [Path(match) for match in sorted(glob.glob(pattern, recursive=True))]
    for folder in {folder for match in matches for folder in match.parents}:
        _refuse_versioned_table(folder)
    # A pattern with a leading underscore of its own asks for such names.
    hides = not any(part.startswith("_") and glob.has_magic(part) for part in spelt_out)
    return [
        match
        for match in matches
        if not (hides and any(p.startswith(NOT_DATA) and p not in spelt_out for p in match.parts))
    ]


def _files_under(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
        return
    _refuse_versioned_table(path)
    for child in sorted(path.iterdir()):
        if not child.name.startswith(NOT_DATA):
            yield from _files_under(child)


def _refuse_versioned_table(folder: Path) -> None:
    for marker, kind in _VERSIONED_TABLES.items():
        if (folder / marker).is_dir():
            raise InputError(
                f"{folder} is a {kind} table, whose files may hold deleted rows. Open it with "
                "that format's own reader, and pass the data frame to rankgauge.evaluate."
            )
