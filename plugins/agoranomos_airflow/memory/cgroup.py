"""The door to the container's memory cgroup, v1 or v2."""

import os
from pathlib import Path
from typing import NamedTuple

_UNLIMITED = 1 << 60  # v1 writes "no limit" as a number near 2**63
_UNRECLAIMABLE_V2 = ("anon", "shmem", "pagetables", "kernel_stack", "slab_unreclaimable", "sock")


class Held(NamedTuple):
    """Memory that the kernel cannot take back. Page cache is not in it."""

    total: int
    shared: int


def _numbers(path: Path) -> dict[str, int]:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        words = os.read(descriptor, 16384).decode().split()
    finally:
        os.close(descriptor)
    return dict(zip(words[::2], map(int, words[1::2]), strict=True))


def _own_folder(root: Path, membership: Path) -> Path:
    """With the host's cgroup namespace, v2 shows the whole tree, and ours is a branch of it."""
    if (root / "memory/memory.stat").exists():
        return root / "memory"
    if (root / "memory.max").exists():
        return root
    return root / membership.read_text().rpartition("0::/")[2].strip()


class Cgroup:
    def __init__(self, root: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")) -> None:
        folder = _own_folder(root, membership)
        self._is_v2 = (folder / "memory.max").exists()
        self._stat = folder / "memory.stat"
        self._limit = folder / ("memory.max" if self._is_v2 else "memory.limit_in_bytes")
        self._events = folder / ("memory.events" if self._is_v2 else "memory.oom_control")

    def limit(self) -> int | None:
        text = self._limit.read_text().strip() if self._limit.exists() else "max"
        return None if text == "max" or int(text) >= _UNLIMITED else int(text)

    def held(self) -> Held:
        stat = _numbers(self._stat)
        if self._is_v2:
            return Held(sum(stat.get(name, 0) for name in _UNRECLAIMABLE_V2), stat["shmem"])
        return Held(stat["total_rss"] + stat["total_shmem"], stat["total_shmem"])

    def kernel_kills(self) -> int:
        return _numbers(self._events).get("oom_kill", 0)
