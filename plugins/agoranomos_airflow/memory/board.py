"""What supervisors, the guard and the scheduler tell each other, as small files on a tmpfs.

Files outlive their writer, so a guard that starts again knows the tasks and their peaks.
"""

import json
import os
import socket
from contextlib import suppress
from typing import Any, NamedTuple

from agoranomos_airflow.paths import RUN_DIR

FOLDER = RUN_DIR / "memory"
GUARD_SOCKET = str(FOLDER / "guard")


class Task(NamedTuple):
    """Written by the supervisor; the task adds its cap."""

    pid: int
    supervisor: int
    started: int
    key: str
    label: str
    inherited: int  # anonymous memory that it shares with Airflow from its birth
    reserved: int = 0
    cap: int = 0


class Usage(NamedTuple):
    """Written by the guard."""

    now: int = 0
    peak: int = 0


class Verdict(NamedTuple):
    """Written by the guard before it stops a task."""

    cause: str  # "cap", "limit" or "kernel"
    used: int
    others: dict[str, int]
    airflow: int
    left_in_shm: int


def _path(pid: int, kind: type) -> str:
    return f"{FOLDER}/{pid}.{kind.__name__}"


def post(pid: int, notice: Task | Usage | Verdict) -> None:
    path = _path(pid, type(notice))
    with open(f"{path}.new", "w") as file:
        json.dump(notice, file)
    os.replace(f"{path}.new", path)


def _read(pid: int, kind: type) -> Any:
    try:
        with open(_path(pid, kind)) as file:
            return kind(*json.load(file))
    except (OSError, ValueError, TypeError):
        return None


def task(pid: int) -> Task | None:
    found: Task | None = _read(pid, Task)
    return found


def usage(pid: int) -> Usage:
    return _read(pid, Usage) or Usage()


def verdict(pid: int) -> Verdict | None:
    found: Verdict | None = _read(pid, Verdict)
    return found


def tasks() -> list[Task]:
    pids = [int(path.stem) for path in FOLDER.iterdir() if path.suffix == ".Task" and path.stem.isdigit()]
    return [found for found in map(task, pids) if found]


def clear(pid: int) -> None:
    for kind in (Task, Usage, Verdict):
        with suppress(FileNotFoundError):
            os.unlink(_path(pid, kind))


def claim_kernel_kill(before: int, after: int) -> bool:
    """Take one of these steps of the cgroup's counter. Each explains one death only."""
    for number in range(before + 1, after + 1):
        with suppress(FileExistsError):
            (FOLDER / f"{number}.KernelKill").touch(exist_ok=False)
            return True
    return False


def call_guard(descriptor: int | None = None) -> None:
    """Wake the guard, and hand it this process's smaps_rollup. A guard that is away misses little."""
    with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as line:
        line.settimeout(0.05)
        line.connect(GUARD_SOCKET)
        socket.send_fds(line, [str(os.getpid()).encode()], [] if descriptor is None else [descriptor])
