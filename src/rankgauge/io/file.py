"""One input file: where it lies, its partition folders, and whether it has changed."""

import os
import shutil
import tempfile
import weakref
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import unquote

from rankgauge.config.settings import is_url
from rankgauge.runtime.errors import FailedPassError
from rankgauge.runtime.memory_limit import spill_folder

_NULL_FOLDER = "__HIVE_DEFAULT_PARTITION__"


class Copies:
    """A private folder, which goes when nothing refers to it."""

    def __init__(self, temp_dir: str | None) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="rankgauge-", dir=spill_folder(temp_dir)))
        weakref.finalize(self, shutil.rmtree, self.folder, ignore_errors=True)


@dataclass(frozen=True)
class File:
    title: str
    """The file's name as the user knows it."""
    location: Path | str
    """A local path, or a URL as text."""
    copies: Copies | None = None
    version: tuple[int, ...] | None = field(default=None, compare=False)
    """A local file's inode, size and time of change when it was opened."""

    def __str__(self) -> str:
        return self.title

    def identity(self) -> str:
        return self.title if is_url(self.title) else os.path.realpath(self.title)

    def as_it_is_now(self) -> "File":
        if isinstance(self.location, str):
            return self
        status = self.location.stat()
        return replace(self, version=(status.st_ino, status.st_size, status.st_mtime_ns))

    def require_unchanged(self) -> None:
        """Raises if the file has changed. Text that is cut at a line's end would pass for whole."""
        if self.version and not (
            os.path.exists(self.location) and self.as_it_is_now().version == self.version
        ):
            raise changed_while_read(self)

    def folders(self) -> dict[str, str | None]:
        """The names and values of its partition folders, such as `dt=2026-01-01`."""
        parts = Path(self.title).parent.parts
        pairs = (part.split("=", 1) for part in parts if "=" in part)
        return {name: None if text in (_NULL_FOLDER, "") else unquote(text) for name, text in pairs}


def changed_while_read(file: object) -> FailedPassError:
    return FailedPassError(f"{file} changed while it was read. Run again once it is whole.")
