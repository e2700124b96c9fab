"""How much memory an evaluation may take, and how many rows that holds."""

import os
import re
import tempfile
from pathlib import Path

from rankgauge.errors import InputError

_SIZE = re.compile(r"\s*(\d+\.?\d*)\s*(?:([kmgt])(i?))?b?\s*", re.IGNORECASE)
_SHARE_OF_FREE_MEMORY = 0.7
_LIBRARY_BYTES = 200_000_000  # that kernels and readers take as they load
_CGROUPS = Path("/sys/fs/cgroup")
_OWN_CGROUPS = Path("/proc/self/cgroup")
# By version: the folder, the limit, the usage, and the part of that which the system can take back.
_CGROUP_FILES = [
    ("", "memory.max", "memory.current", ("inactive_file", "active_file")),
    (
        "memory",
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        ("total_inactive_file", "total_active_file"),
    ),
]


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
        return int(
            _SHARE_OF_FREE_MEMORY * min([psutil.virtual_memory().available, *_container_room()])
        )
    size = bytes_in(limit)
    return int(max(size - psutil.Process().memory_info().rss - _LIBRARY_BYTES, size // 8))


def _container_room() -> list[int]:
    """What each control group of this process still allows."""
    found = []
    lines = _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.exists() else []
    for path in {Path(line.split(":", 2)[2].lstrip("/")) for line in lines}:
        for folder, limit, usage, caches in _CGROUP_FILES:
            for group in (_CGROUPS / folder / own for own in (path, *path.parents)):
                if (group / limit).exists() and (
                    most := (group / limit).read_text().strip()
                ).isdecimal():
                    counts = dict(map(str.split, (group / "memory.stat").read_text().splitlines()))
                    used = int((group / usage).read_text()) - sum(
                        int(counts.get(n, 0)) for n in caches
                    )
                    found.append(max(int(most) - used, 0))
    return found


def spill_folder(given: str | None) -> str:
    """/tmp is often kept in memory, which /var/tmp is not."""
    if given is None:
        on_disk = "TMPDIR" not in os.environ and os.access("/var/tmp", os.W_OK)
        return "/var/tmp" if on_disk else tempfile.gettempdir()
    if not os.path.isdir(folder := os.path.expanduser(given)):
        raise InputError(f"temp_dir {given} is not a folder. Create it, or name another.")
    return folder
