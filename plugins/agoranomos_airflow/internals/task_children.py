"""Let a task use `multiprocessing` as any Python program can.

Stock, a task under Celery takes itself for the pool worker that forked it, and fails with "daemonic processes
are not allowed to have children". Under both executors its forks inherit a handler that ignores SIGTERM, so
leaving a `with Pool()` block can hang for ever.
"""

import multiprocessing
import os
import signal

from airflow.sdk.execution_time import supervisor, task_runner

from agoranomos_airflow.internals import harmless


def _let_sigterm_end_this_fork() -> None:
    if getattr(signal.getsignal(signal.SIGTERM), "__module__", None) == task_runner.__name__:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


def apply() -> None:
    stock = supervisor.block_orm_access

    def block_orm_access() -> None:
        with harmless():
            multiprocessing.current_process()._config.pop("daemon", None)  # type: ignore[attr-defined]
            os.register_at_fork(after_in_child=_let_sigterm_end_this_fork)
        stock()

    supervisor.block_orm_access = block_orm_access
