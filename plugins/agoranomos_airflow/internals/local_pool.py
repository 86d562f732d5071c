"""Keep the LocalExecutor's pool working when one of its workers is killed or frozen.

Stock, the workers share locks that a killed one never releases, after which the pool takes no work and
the scheduler looks healthy. A task inherits the pipes, from which the scheduler unpickles whatever comes,
and some of the workers' own exceptions cannot be unpickled at all.
"""

import fcntl
import logging
import multiprocessing
import multiprocessing.queues
import os
import time
from contextlib import suppress
from typing import Any

import psutil
from airflow.executors import local_executor
from airflow.sdk.execution_time import supervisor

from agoranomos_airflow.internals import harmless
from agoranomos_airflow.watchdog import patience

log = logging.getLogger(__name__)


class KernelLock:
    """A lock that ends with its holder."""

    def __init__(self) -> None:
        self.descriptor = os.memfd_create("lock")

    def __enter__(self) -> None:
        fcntl.lockf(self.descriptor, fcntl.LOCK_EX)

    def __exit__(self, *_error: object) -> None:
        fcntl.lockf(self.descriptor, fcntl.LOCK_UN)


class Pipe(multiprocessing.queues.SimpleQueue[Any]):
    def __init__(self) -> None:
        super().__init__(ctx=multiprocessing.get_context())
        self._rlock, self._wlock = KernelLock(), KernelLock()

    def put(self, obj: Any) -> None:
        # A result is (key, state, exception). The scheduler has no use for the exception.
        super().put((*obj[:2], None) if isinstance(obj, tuple) else obj)

    def leave(self) -> None:
        self.close()
        os.close(self._rlock.descriptor)
        os.close(self._wlock.descriptor)


def _replace_idle_workers(executor: Any) -> None:
    """One of them holds the lock and does not read. Airflow starts new ones when work is waiting."""
    log.error("The pool has taken no work for a while. Replacing its idle workers.")
    for pid in executor.workers:
        with suppress(psutil.Error):
            worker = psutil.Process(pid)
            if "<idle>" in " ".join(worker.cmdline()):
                worker.kill()


def apply() -> None:
    if multiprocessing.get_start_method() != "fork":
        return
    pipes: list[Pipe] = []
    stock_sync = local_executor.LocalExecutor.sync
    stock_block = supervisor.block_orm_access
    unread_since, last_sync = 0.0, 0.0

    def new_pipe() -> Pipe:
        pipes.append(Pipe())
        return pipes[-1]

    def sync(self: Any) -> None:
        nonlocal unread_since, last_sync
        stock_sync(self)
        now = time.monotonic()
        if self.activity_queue.empty() or self.event_buffer or now - last_sync > 5:
            unread_since = now
        elif now - unread_since > patience("scheduler") / 2:
            unread_since = now
            with harmless():
                _replace_idle_workers(self)
        last_sync = now

    def block_orm_access() -> None:
        with harmless():
            while pipes:
                pipes.pop().leave()
        stock_block()

    def revoke_task(self: Any, *, ti: Any) -> None:
        """For a task whose worker died between taking it and starting it."""
        self.running.discard(ti.key)

    local_executor.SimpleQueue = new_pipe
    local_executor.LocalExecutor.sync = sync
    local_executor.LocalExecutor.revoke_task = revoke_task
    supervisor.block_orm_access = block_orm_access
