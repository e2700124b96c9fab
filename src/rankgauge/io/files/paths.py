"""Find the files that paths, globs, folders, URLs and standard input stand for."""

import glob
import os
import re
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from rankgauge.config.settings import is_url
from rankgauge.io.failures import blaming
from rankgauge.io.file import Copies, File
from rankgauge.io.files.tables import refuse_local_tables
from rankgauge.runtime.errors import InputError

type PathLike = str | os.PathLike[str]
STANDARD_INPUT = "-"


def as_paths(source: Any) -> list[PathLike | File] | None:
    """The source as a list of paths, or None if it is of another kind."""
    paths = list(source) if isinstance(source, list | tuple) else [source]
    return paths if all(isinstance(path, str | os.PathLike | File) for path in paths) else None


def find_files(paths: Sequence[PathLike | File], temp_dir: str | None = None) -> list[File]:
    """The files that the paths stand for, each once and in a fixed order. Pipes are copied."""
    if not paths:
        raise InputError("The list of files is empty. Check what produced it.")
    files: dict[object, File] = {}
    local: list[Path] = []
    for given in paths:
        if isinstance(given, File):
            files[given] = given
        elif is_url(path := without_file_scheme(os.fspath(given))):
            files[path] = File(path, path)
        elif path == STANDARD_INPUT or _is_pipe(path):
            files[path] = files.get(path) or _copy_of_stream(path, temp_dir)
        else:
            for file in local_files(path):
                files.setdefault(real := file.resolve(), File(str(file), file.absolute()))
                local += [real, Path(os.path.abspath(file))]  # a link may lead into a table, or out
    refuse_local_tables([file.as_posix() for file in local])
    return list(files.values())


def without_file_scheme(path: str) -> str:
    """The path of a `file:` URL, percent-encoded or not. Other text stays as it is."""
    if not (found := re.fullmatch(r"file:(?://(?:localhost)?)?(?:/(?=\w:))?(/.*|\w:.*)", path)):
        return path
    return found[1] if matches_here(found[1]) else unquote(found[1])


def is_hidden(name: str) -> bool:
    """Whether a name is that of a marker, a checksum or an unfinished file, which Spark skips."""
    return name.endswith("._COPYING_") or name[0] == "." or (name[0] == "_" and "=" not in name)


def is_data(path: PathLike, pattern: str) -> bool:
    """Whether a match counts. A pattern with a leading underscore asks for hidden names."""
    spelt_out = Path(pattern).parts
    return any(part.startswith("_") and glob.has_magic(part) for part in spelt_out) or not any(
        is_hidden(part) and part not in spelt_out for part in Path(path).parts
    )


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
        found = [file for match in matches_here(path) for file in _finished_files(match)]
    except OSError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from None
    if not found:
        raise InputError(
            f"No file matches {path[:200]!r}. Give a file, a folder, a glob, a URL, or '-' for "
            "standard input."
        )
    return found


def matches_here(pattern: str) -> list[Path]:
    pattern = os.path.expanduser(pattern)
    if os.path.exists(pattern):  # a name may hold brackets without being a glob
        return [Path(pattern)]
    matches = sorted(glob.glob(pattern, recursive=True))
    return [Path(match) for match in matches if is_data(match, pattern)]


def _files_under(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
        return
    for child in sorted(path.iterdir()):
        if not is_hidden(child.name):
            yield from _files_under(child)


def _finished_files(path: Path) -> Iterator[Path]:
    """The files under a path. In the folder of a Spark streaming job, only committed ones count."""
    if not (log := path / "_spark_metadata").is_dir():
        return _files_under(path)
    with blaming(log, "It should list the folder's files."):
        lines = "".join(batch.read_text() for batch in _files_under(log))
    committed = {unquote(name) for name in re.findall(r'"path":"[^"]*/([^"]*)"', lines)}
    return (file for file in _files_under(path) if file.name in committed)
