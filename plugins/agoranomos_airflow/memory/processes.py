"""The door to /proc, and to signals. All that it reads is readable for a non-dumpable process too."""

import os
import signal
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple

# Every process that a task starts inherits this, and none can undo it. It marks them as a task's,
# and leaves the guard the CPU that it needs.
TASK_NICENESS = 19

_PAGE = os.sysconf("SC_PAGE_SIZE")
_EXITING, _FORKED_WITHOUT_EXEC = 0x4, 0x40


class Process(NamedTuple):
    pid: int
    parent: int
    started: int  # in clock ticks since boot
    of_a_task: bool
    is_fork: bool  # so it may share pages with its parent
    is_dying: bool
    is_dead: bool
    resident: int
    page_faults: int
    kernel_ticks: int  # with those of the children that it has waited for


class Footprint(NamedTuple):
    anonymous: int
    shared: int


def _read(path: str) -> bytes:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return os.read(descriptor, 8192)
    finally:
        os.close(descriptor)


def look_up(pid: int) -> Process | None:
    try:
        # The name, in brackets, may hold anything.
        fields = _read(f"/proc/{pid}/stat").rpartition(b")")[2].split()
    except OSError:
        return None
    flags, has_threads = int(fields[6]), int(fields[17]) > 1
    return Process(
        pid=pid,
        parent=int(fields[1]),
        started=int(fields[19]),
        of_a_task=int(fields[16]) == TASK_NICENESS,
        is_fork=bool(flags & _FORKED_WITHOUT_EXEC),
        is_dying=bool(flags & _EXITING or int(fields[28]) & 1 << signal.SIGKILL - 1),
        is_dead=fields[0] in b"ZX" and not has_threads,
        resident=int(fields[21]) * _PAGE,
        page_faults=int(fields[7]),
        kernel_ticks=int(fields[12]) + int(fields[14]),
    )


def scan() -> dict[int, Process]:
    found = (look_up(int(name)) for name in os.listdir("/proc") if name.isdigit())
    return {process.pid: process for process in found if process and not process.is_dead}


def descendants(roots: Iterable[Process], everyone: Mapping[int, Process]) -> list[Process]:
    """The roots, and all below them."""
    children: dict[int, list[Process]] = {}
    for process in everyone.values():
        children.setdefault(process.parent, []).append(process)
    found = list(roots)
    for process in found:
        found += children.pop(process.pid, ())
    return found


def _kilobytes(text: bytes, name: bytes) -> int:
    _, found, rest = text.partition(b"\n" + name + b":")
    return int(rest.split(None, 1)[0]) * 1024 if found else 0


def footprint(pid: int) -> Footprint:
    """Every page that the process maps, counted in full. Cheap."""
    try:
        status = _read(f"/proc/{pid}/status")
    except OSError:
        return Footprint(0, 0)
    return Footprint(_kilobytes(status, b"RssAnon"), _kilobytes(status, b"RssShmem"))


def fair_footprint(pid: int, handed_over: int | None = None) -> Footprint | None:
    """Each page divided among the processes that map it. It takes milliseconds for each gigabyte.

    Only a non-dumpable process itself can open this file, so it hands the descriptor over.
    """
    try:
        rollup = _read(f"/proc/{pid}/smaps_rollup") if handed_over is None else os.pread(handed_over, 8192, 0)
    except OSError:
        return None
    if b"Pss_Anon:" not in rollup:  # before Linux 5.3
        return None
    return Footprint(_kilobytes(rollup, b"Pss_Anon"), _kilobytes(rollup, b"Pss_Shmem"))


def open_files(pid: int) -> set[str]:
    """Empty for a non-dumpable process."""
    paths = set()
    with suppress(OSError), os.scandir(f"/proc/{pid}/fd") as descriptors:
        for descriptor in descriptors:
            with suppress(OSError):
                paths.add(os.readlink(descriptor.path))
    return paths


def send(pids: Iterable[int], number: signal.Signals) -> None:
    for pid in pids:
        with suppress(OSError):
            os.kill(pid, number)


def rank_as_helper(pids: Iterable[int]) -> None:
    """For the kernel: after tasks, and before Airflow's own processes."""
    for pid in pids:
        with suppress(OSError), open(f"/proc/{pid}/oom_score_adj", "w") as rank:
            rank.write("500")
