"""The limits that Linux's control groups set on this process, as in a container."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

_ROOT = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")

type _Reader = Callable[[Path], int]


@cache
def cpu_quotas() -> tuple[int, ...]:
    """The cores that each group with a quota allows, rounded up. They are read once."""

    def cores(group: Path, *files: str) -> int:
        quota, period = (int(word) for file in files for word in (group / file).read_text().split())
        return -(-quota // period)

    found = _limits(
        "cpu",
        v1=lambda group: cores(group, "cpu.cfs_quota_us", "cpu.cfs_period_us"),
        v2=lambda group: cores(group, "cpu.max"),
    )
    return tuple(count for count in found if count > 0)  # version 1 has -1 for no quota


def free_memory() -> list[int]:
    """The bytes that each group with a limit still allows, with the cache that it can drop."""

    def free(group: Path, limit: str, usage: str, prefix: str) -> int:
        most, used = (int((group / f"memory.{name}").read_text()) for name in (limit, usage))
        counts = dict(map(str.split, (group / "memory.stat").read_text().splitlines()))
        cached = sum(int(counts.get(f"{prefix}{age}_file", 0)) for age in ("active", "inactive"))
        return max(most - used + cached, 0)

    return _limits(
        "memory",
        v1=lambda group: free(group, "limit_in_bytes", "usage_in_bytes", "total_"),
        v2=lambda group: free(group, "max", "current", ""),
    )


def _limits(controller: str, v1: _Reader, v2: _Reader) -> list[int]:
    """What the readers find in this process's group and in all above it, whose limits hold too."""
    found = []
    with suppress(OSError):  # there are no groups outside Linux
        for line in _MEMBERSHIP.read_text(errors="surrogateescape").splitlines():
            _, controllers, name = line.split(":", 2)
            if controllers and controller not in controllers.split(","):
                continue
            root, read = (_ROOT / controller, v1) if controllers else (_ROOT, v2)
            own = Path(name.lstrip("/"))
            for group in (own, *own.parents):
                # A container sees only some of the groups, and "max" stands for no limit.
                with suppress(OSError, ValueError):
                    found.append(read(root / group))
    return found
