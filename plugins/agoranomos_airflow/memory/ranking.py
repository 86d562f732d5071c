"""Make tasks the kernel's first victims, then helpers, and the scheduler and its pool last.

A non-dumpable process cannot open its own oom_score_adj. So each pool worker opens its own while it
still can, and raises it for the instant of the fork: the task is born ranked, and stays non-dumpable.
"""

import ctypes
import multiprocessing
import multiprocessing.util
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from agoranomos_airflow.memory import board
from agoranomos_airflow.memory.processes import TASK_NICENESS, rank_as_helper

_TASK_RANK = b"1000"
_POOL_WORKER = "_run_worker"
_PR_SET_CHILD_SUBREAPER = 36


class Ranking:
    def __init__(self) -> None:
        self._own_rank: int | None = None
        self._usual_rank = b"0"
        self._forking_a_task = False
        self._in_a_task = False

    def install(self) -> None:
        self._open_own_rank()
        os.register_at_fork(before=self._before, after_in_parent=self._in_parent, after_in_child=self._in_child)
        multiprocessing.util.register_after_fork(self, Ranking._rank_if_helper)

    @contextmanager
    def starting_a_task(self) -> Iterator[None]:
        # A process that the task orphans stays below the supervisor, and so stays the task's.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        self._forking_a_task = True
        try:
            yield
        finally:
            self._forking_a_task = False

    def _open_own_rank(self) -> None:
        with suppress(OSError):
            self._own_rank = os.open("/proc/self/oom_score_adj", os.O_RDWR)
            self._usual_rank = os.read(self._own_rank, 16)

    def _set_rank(self, rank: bytes) -> None:
        if self._forking_a_task and self._own_rank is not None:
            with suppress(OSError):
                os.write(self._own_rank, rank)

    def _before(self) -> None:
        self._set_rank(_TASK_RANK)

    def _in_parent(self) -> None:
        self._set_rank(self._usual_rank)
        self._forking_a_task = False

    def _in_child(self) -> None:
        if self._own_rank is not None:
            os.close(self._own_rank)  # it names the parent
            self._own_rank = None
        if self._forking_a_task:
            self._forking_a_task, self._in_a_task = False, True
            os.setpriority(os.PRIO_PROCESS, 0, TASK_NICENESS)
        if not self._in_a_task:
            self._open_own_rank()
            return
        with suppress(OSError), Path("/proc/self/smaps_rollup").open("rb") as rollup:
            board.call_guard(rollup.fileno())

    def _rank_if_helper(self) -> None:
        """Such as a log server, or the cleaner of old bundles."""
        process = multiprocessing.current_process()  # in Celery's pool it is of another library's class
        is_pool_worker = getattr(getattr(process, "_target", None), "__name__", "") == _POOL_WORKER
        if isinstance(process, multiprocessing.Process) and not is_pool_worker and not self._in_a_task:
            rank_as_helper([os.getpid()])
