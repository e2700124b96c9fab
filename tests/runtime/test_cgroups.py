"""A container's limits, from files laid out as Linux has them."""

import os

import pytest

from rankgauge.runtime import cgroups, memory_limit
from rankgauge.runtime.threads import thread_count


@pytest.fixture
def container(tmp_path, monkeypatch):
    """On a machine of 64 cores."""

    def lay_out(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    monkeypatch.setattr(cgroups, "_ROOT", tmp_path)
    monkeypatch.setattr(cgroups, "_MEMBERSHIP", tmp_path / "own")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    cgroups.cpu_quotas.cache_clear()
    yield lay_out
    cgroups.cpu_quotas.cache_clear()


def quota_v1(group, quota):
    return {f"cpu/{group}cpu.cfs_quota_us": quota, f"cpu/{group}cpu.cfs_period_us": 100_000}


@pytest.mark.parametrize(
    ("files", "threads"),
    [
        ({}, 64),
        ({"own": "0::/", "cpu.max": "max 100000"}, 64),
        ({"own": "0::/", "cpu.max": "250000 100000"}, 3),
        ({"own": "0::/", "cpu.max": "1000 100000"}, 1),
        ({"own": "0::/", "cpu.max": "1000000 10000"}, 64),
        ({"own": "0::/a/b/c", "a/cpu.max": "200000 50000", "a/b/cpu.max": "800000 100000"}, 4),
        ({"own": "3:cpu,cpuacct:/a"} | quota_v1("a/", -1), 64),
        ({"own": "3:cpu,cpuacct:/a/b\n0::/"} | quota_v1("a/", 500_000) | quota_v1("a/b/", -1), 5),
        ({"own": "3:cpu:/docker/hidden"} | quota_v1("", 200_000), 2),
        ({"own": "4:cpuset:/other\n3:cpu:/"} | quota_v1("other/", 100_000), 64),
    ],
)
def test_threads_keep_to_a_cpu_quota(files, threads, container, monkeypatch):
    container(files)
    assert thread_count() == threads
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    assert thread_count() == min(threads, 3)


@pytest.mark.parametrize(
    "files",
    [
        {
            "own": "0::/a/b",
            "a/memory.max": 9_000,
            "a/memory.current": 5_000,
            "a/memory.stat": "inactive_file 1000",
            "a/b/memory.max": "max",
        },
        {
            "own": "4:memory:/a/b\n0::/",
            "memory/memory.limit_in_bytes": 6_000,
            "memory/memory.usage_in_bytes": 3_000,
            "memory/memory.stat": "rss 1000\ntotal_active_file 2000",
        },
    ],
)
def test_rows_keep_to_a_memory_limit(files, container):
    container(files)
    assert memory_limit.room(None) == 3_500
