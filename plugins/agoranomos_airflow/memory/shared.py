"""Whose shared memory is it? A file in /dev/shm holds memory whether or not a process maps it.

The kernel does not say who wrote one, so each growth is credited by the best evidence there is:
who has the file open, else whose mapped memory grew with it, else who was busiest in the kernel.
"""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from agoranomos_airflow.memory import processes
from agoranomos_airflow.memory.amounts import MIB

SHM = "/dev/shm"
# Anonymous shared mappings, memfds and deleted files. They end with their last process.
NAMELESS = ""
_SYSTEM_V = "sysv:"
_WORTH_CREDITING = 4 * MIB


class Activity(NamedTuple):
    """A group's running totals."""

    pids: list[int]
    mapped: int
    kernel_ticks: int


def segments(total: int) -> dict[str, int]:
    """The size of each piece of the container's shared memory."""
    sizes = {}
    for folder, _, names in os.walk(SHM):
        for name in names:
            with suppress(OSError):
                sizes[f"{folder}/{name}"] = os.lstat(f"{folder}/{name}").st_blocks * 512
    with suppress(OSError):
        header, *rows = map(str.split, Path("/proc/sysvipc/shm").read_text().splitlines())
        sizes |= {_SYSTEM_V + row[header.index("shmid")]: int(row[header.index("rss")]) for row in rows}
    return sizes | {NAMELESS: max(total - sum(sizes.values()), 0)}


def release(segment: str) -> None:
    if segment.startswith(_SYSTEM_V):
        import ctypes

        ctypes.CDLL(None).shmctl(int(segment.removeprefix(_SYSTEM_V)), 0, None)  # IPC_RMID
    elif segment != NAMELESS:
        with suppress(OSError):
            Path(segment).unlink()


def writer(growth: int, before: Mapping[int, Activity], now: Mapping[int, Activity]) -> int | None:
    """The group that most likely took this much shared memory between two looks."""
    nothing = Activity([], 0, 0)
    mapped = {group: each.mapped - before.get(group, nothing).mapped for group, each in now.items()}
    busy = {group: each.kernel_ticks - before.get(group, nothing).kernel_ticks for group, each in now.items()}
    for evidence, enough in ((mapped, growth / 2), (busy, 1)):
        if evidence and max(evidence.values()) >= enough:
            return max(evidence, key=evidence.__getitem__)
    return None


class Ledger:
    def __init__(self) -> None:
        self._sizes: dict[str, int] = {}
        self._credits: dict[str, dict[int | None, int]] = {}  # None: there before this guard was
        self._activity: Mapping[int, Activity] = {}
        self._is_first_look = True

    def update(self, sizes: Mapping[str, int], activity: Mapping[int, Activity]) -> None:
        self._sizes = dict(sizes)
        self._credits = {segment: self._credits.get(segment, {}) for segment in sizes}
        grown = {}
        for segment, credits in self._credits.items():
            if segment == NAMELESS:
                for ended in credits.keys() - activity.keys():
                    del credits[ended]
            credited = sum(credits.values())
            if credited > sizes[segment]:
                credits.update({group: size * sizes[segment] // credited for group, size in credits.items()})
            elif sizes[segment] > credited:
                grown[segment] = sizes[segment] - credited
        if self._is_first_look:
            self._is_first_look = False
            for segment in grown.keys() - {NAMELESS}:
                self._credits[segment][None] = grown.pop(segment)
        if sum(grown.values()) < _WORTH_CREDITING:
            self._activity = activity
            return
        likely = writer(sum(grown.values()), self._activity, activity)
        if likely is not None:
            self._activity = activity  # else the evidence gathers until the next look
        holders = {
            path: group for group, each in activity.items() for pid in each.pids for path in processes.open_files(pid)
        }
        for segment, growth in grown.items():
            group = holders.get(segment, likely)
            # With nobody running, it belongs to a task that has ended.
            if group is not None or not activity:
                self._credits[segment][group] = self._credits[segment].get(group, 0) + growth

    def held_by(self, group: int) -> int:
        return sum(credits.get(group, 0) for credits in self._credits.values())

    def owned_by(self, group: int) -> list[str]:
        return [name for name, credits in self._credits.items() if credits.get(group, 0) * 2 > self._sizes[name]]

    def left_behind(self) -> int:
        """What ended tasks have left. It may be a later task's input, so the guard never removes it."""
        return sum(
            size for credits in self._credits.values() for group, size in credits.items() if group not in self._activity
        )
