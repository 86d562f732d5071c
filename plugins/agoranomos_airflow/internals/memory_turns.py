"""Keep a task of the LocalExecutor `scheduled` until its room is free.

Stock, the scheduler counts slots and never memory. It does pass over a task for which it finds no
executor, and goes on to the next, so that is where a task is held back.
"""

from contextlib import suppress
from typing import Any

from airflow.executors.local_executor import LocalExecutor
from airflow.jobs.scheduler_job_runner import SchedulerJobRunner
from airflow.models.log import Log

from agoranomos_airflow.internals import harmless
from agoranomos_airflow.internals.database import own_connection
from agoranomos_airflow.internals.task_memory import RESERVED, task_key
from agoranomos_airflow.memory import amounts, board, history, turns
from agoranomos_airflow.memory.cgroup import Cgroup


class Admission:
    def __init__(self, cgroup: Cgroup) -> None:
        self._cgroup = cgroup
        self._queue = turns.Queue()
        self._published: list[history.Waiter] | None = None
        self._examined: set[turns.Name] = set()
        self._running: dict[str, int] | None = None
        self._room = 0
        self.reserved: dict[str, int] = {}

    def begin_round(self) -> None:
        self._examined, self._running = set(), None

    def _survey(self, executor: Any) -> dict[str, int]:
        """The room that each running task takes: what it holds or has reserved, whichever is more."""
        keys = {task_key(key) for key in (*executor.running, *executor.queued_tasks) if hasattr(key, "task_id")}
        self.reserved = {key: size for key, size in self.reserved.items() if key in keys}
        used = {task.key: board.usage(task.pid).now for task in board.tasks()}
        others = self._cgroup.held().total - sum(size + turns.OVERHEAD for size in used.values())
        limit = self._cgroup.limit() or 0
        self._room = max(amounts.danger_line(limit) - max(others, amounts.AIRFLOW_ITSELF), 0)
        return {key: max(self.reserved.get(key, 0), used.get(key, 0)) + turns.OVERHEAD for key in keys}

    def _need(self, ti: Any) -> int:
        # A declaration that can never hold reserves nothing: the task starts, to fail with the reason.
        with suppress(ValueError):
            if declared := amounts.declared(ti.executor_config, self._cgroup.limit(), ""):
                return declared
            with own_connection() as database:
                recent = history.recent(database, ti.dag_id, ti.task_id, turns.RECENT_RUNS)
            return turns.learned_need(recent, ti.run_id, ti.map_index, self._room)
        return 0

    def admits(self, ti: Any, executor: Any, session: Any) -> bool:
        if self._running is None:
            self._running = self._survey(executor)
        name, need = (ti.dag_id, ti.task_id), self._need(ti)
        was_waiting = name in self._queue.waiting
        self._examined.add(name)
        if self._queue.admit(name, need, self._running, self._room):
            self.reserved[task_key(ti)] = need
            self._running[task_key(ti)] = need + turns.OVERHEAD
            return True
        if not was_waiting:
            size, free = amounts.for_people(self._queue.waiting[name].need), amounts.for_people(self._free())
            session.add(Log("waiting for memory", task_instance=ti.key, extra=f"It needs {size}; {free} is free."))
        return False

    def _free(self) -> int:
        return max(self._room - sum((self._running or {}).values()), 0)

    def end_round(self, saw_every_task: bool) -> None:
        if saw_every_task:
            self._queue.keep_only(self._examined)
        free = self._free() // (16 * amounts.MIB) * 16 * amounts.MIB  # so that it seldom changes
        waiters = [history.Waiter(*name, wait.need, free) for name, wait in self._queue.waiting.items()]
        if waiters != self._published:
            with own_connection() as database:
                history.replace_waiters(database, waiters)
            self._published = waiters


def apply() -> None:
    cgroup = Cgroup()
    if not cgroup.limit():
        return
    admission = Admission(cgroup)
    stock_choose = SchedulerJobRunner._executable_task_instances_to_queued
    stock_find_executor = SchedulerJobRunner._try_to_load_executor
    stock_queue = LocalExecutor.queue_workload
    is_choosing = False

    def choose(self: Any, *arguments: Any, **named: Any) -> Any:
        nonlocal is_choosing
        admission.begin_round()
        is_choosing = True
        try:
            chosen = stock_choose(self, *arguments, **named)
        finally:
            is_choosing = False
        with harmless():
            # The scheduler stops looking at its first find, and otherwise looks at all that could run.
            admission.end_round(saw_every_task=not chosen)
        return chosen

    def find_executor(self: Any, workload: Any, session: Any, *arguments: Any, **named: Any) -> Any:
        executor = stock_find_executor(self, workload, session, *arguments, **named)
        if is_choosing and isinstance(executor, LocalExecutor):
            with harmless():
                return executor if admission.admits(workload, executor, session) else None
        return executor

    def queue_workload(self: Any, workload: Any, *arguments: Any, **named: Any) -> None:
        if ti := getattr(workload, "ti", None):
            with harmless():
                ti.executor_config = {**(ti.executor_config or {}), RESERVED: admission.reserved.get(task_key(ti), 0)}
        stock_queue(self, workload, *arguments, **named)

    SchedulerJobRunner._executable_task_instances_to_queued = choose
    SchedulerJobRunner._try_to_load_executor = find_executor
    LocalExecutor.queue_workload = queue_workload
