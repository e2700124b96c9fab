"""How much memory an evaluation may take, and how many rows that holds."""

import os
import re
import tempfile

from rankgauge.runtime import cgroups
from rankgauge.runtime.errors import InputError

_SIZE = re.compile(r"\s*(\d+\.?\d*)\s*(?:([kmgt])(i?))?b?\s*", re.IGNORECASE)
_SHARE_OF_FREE_MEMORY = 0.7
_LIBRARY_BYTES = 200_000_000  # that kernels and readers take as they load


def bytes_in(size: str | int) -> int:
    found = _SIZE.fullmatch(str(size))
    if not found or not float(found[1]):
        raise InputError(
            f"memory_limit must be a size above 0, such as '2GB' or '512MiB', not {size!r}."
        )
    power = " kmgt".index((found[2] or " ").lower())
    return int(float(found[1]) * (1024 if found[3] else 1000) ** power)


def room(limit: str | int | None) -> int:
    """The bytes that the rows may take. A limit is for the whole process."""
    import psutil

    if limit is None:
        free = min([psutil.virtual_memory().available, *cgroups.free_memory()])
        return int(_SHARE_OF_FREE_MEMORY * free)
    size = bytes_in(limit)
    return int(max(size - psutil.Process().memory_info().rss - _LIBRARY_BYTES, size // 8))


def spill_folder(given: str | None) -> str:
    """The folder for spill files. /tmp is often kept in memory, which /var/tmp is not."""
    if given is None:
        on_disk = "TMPDIR" not in os.environ and os.access("/var/tmp", os.W_OK)
        return "/var/tmp" if on_disk else tempfile.gettempdir()
    if not os.path.isdir(folder := os.path.expanduser(given)):
        raise InputError(f"temp_dir {given} is not a folder. Create it, or name another.")
    return folder
