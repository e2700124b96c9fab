"""Open any source, in the shape and with the spellings that the settings use."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, Protocol

import polars as pl

from rankgauge.config.settings import TextOptions
from rankgauge.io.files.multi_file import open_files
from rankgauge.io.files.paths import as_paths, find_files
from rankgauge.io.names import spelling_in
from rankgauge.io.source import Source, open_frame


class Listed(Protocol):
    """The facts that every kind of source gives about its columns."""

    @property
    def names(self) -> Sequence[str]: ...

    @property
    def holds_lists(self) -> Callable[[str], bool]: ...


def open_source(source: Any, options: TextOptions, temp_dir: str | None) -> Source:
    if isinstance(source, Source):
        return source
    if (paths := as_paths(source)) is None:
        return open_frame(source)
    return open_files(find_files(paths, temp_dir), options, temp_dir)


def lists_among(log: Listed, words: Sequence[str]) -> list[str]:
    found = (spelling_in(word, log.names) for word in words)
    return [name for name in dict.fromkeys(found) if name is not None and log.holds_lists(name)]


def also_spelt(source: Source, words: Sequence[str]) -> Source:
    """The source, whose files' columns also go by the `words` that differ only in case."""
    free = (word for word in words if source.files and word not in source.names)
    stored = {word: name for word in free if (name := spelling_in(word, source.names))}
    if not stored:
        return source

    def own(names: list[str]) -> list[str]:
        return list(dict.fromkeys(stored.get(name, name) for name in names))

    def renamed(columns: dict[str, Any], names: list[str]) -> dict[str, Any]:
        return {name: columns[stored.get(name, name)] for name in names}

    def read_batches(names: list[str], most: int) -> Any:
        for rows, load in source.batches(own(names), most):
            yield rows, lambda load=load: renamed(load(), names)

    def read_frames(names: list[str]) -> Iterator[pl.DataFrame]:
        assert source.read_frames
        return (pl.DataFrame(renamed(f.to_dict(), names)) for f in source.read_frames(own(names)))

    return replace(
        source,
        names=[*source.names, *stored],
        as_text=[*source.as_text, *(word for word in stored if stored[word] in source.as_text)],
        take=lambda names: renamed(source.take(own(names)), names),
        type_of=lambda name: source.type_of(stored.get(name, name)),
        read_frames=read_frames,
        read_batches=read_batches,
    )
