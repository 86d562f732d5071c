"""Rank each task, tell the guard about it, explain its death, and report its peak.

Stock, a supervisor calls any SIGKILL "likely out of memory", knows nothing of a task's size, and
fires no callback when a task is killed on its last try. It offers no hook for any of this.
"""

import signal
import sys
from typing import Any

from airflow.sdk.exceptions import AirflowFailException
from airflow.sdk.execution_time import supervisor, task_runner

from agoranomos_airflow.internals import harmless
from agoranomos_airflow.memory import amounts, board, explain, history, watch
from agoranomos_airflow.memory.cgroup import Cgroup
from agoranomos_airflow.memory.ranking import Ranking

# In a workload's executor_config: the room that the scheduler has reserved.
RESERVED = "agoranomos.reserved"

# The CLI deletes their runs at once.
_OWN_DAGS = ("agoranomos_audit", "agoranomos_doctor")

Supervisor = supervisor.ActivitySubprocess


def task_key(ti: Any) -> str:
    return repr((ti.dag_id, ti.task_id, ti.run_id, ti.map_index, ti.try_number))


def _label(ti: Any) -> str:
    return f"{ti.dag_id}.{ti.task_id}" + (f"[{ti.map_index}]" if ti.map_index not in (None, -1) else "")


def _report(process: Any, seen: watch.Watch, limit: int) -> None:
    if process.ti.dag_id in _OWN_DAGS:
        return
    verdict = seen.verdict
    value = {
        "try_number": process.ti.try_number,
        "peak": seen.peak,
        "container_limit": limit,
        "cap": seen.cap,
        "cause": verdict.cause if verdict else None,
    }
    process.client.task_state_store.set(process.id, history.REPORT_KEY, value, expires_at=None)


def _patch_supervisor(cgroup: Cgroup, celery: bool) -> None:
    ranking = Ranking()
    watches: dict[int, watch.Watch] = {}
    stock_start = Supervisor.start.__func__
    stock_started = Supervisor._on_child_started
    stock_check = Supervisor._check_subprocess_exit
    stock_send_state = Supervisor._send_terminal_state_msg
    stock_settle = Supervisor.update_task_state_if_needed

    def start(cls: Any, /, **arguments: Any) -> Any:
        with harmless():
            while watches:  # an earlier task that ended in an error of Airflow's
                watches.popitem()[1].end()
        with ranking.starting_a_task():
            return stock_start(cls, **arguments)

    def on_child_started(self: Any, *, ti: Any, **arguments: Any) -> None:
        with harmless():
            reserved = (getattr(ti, "executor_config", None) or {}).get(RESERVED, 0)
            watches[self.pid] = watch.Watch(cgroup, self.pid, task_key(ti), _label(ti), reserved)
        try:
            stock_started(self, ti=ti, **arguments)
        except BaseException:
            board.clear(self.pid)
            raise

    def check_exit(self: Any, raise_on_timeout: bool = False, expect_signal: int | None = None) -> Any:
        seen = watches.get(self.pid)
        if seen is None or self._exit_code is not None:
            return stock_check(self, raise_on_timeout, expect_signal)
        with harmless():
            seen.look()
        # An expected signal gets no message from Airflow.
        code = stock_check(self, raise_on_timeout, expect_signal or signal.SIGKILL)
        if code == -signal.SIGKILL and not expect_signal:
            with harmless():
                seen.after_sigkill()
                if not seen.verdict:
                    self.process_log.error(explain.NOT_FOR_MEMORY)
        return code

    def send_state(self: Any, msg: Any) -> None:
        # A retry gives the task instance a new id, under which this try could no longer report.
        if isinstance(msg, supervisor.RetryTask) and self.pid in watches:
            with harmless():
                _report(self, watches[self.pid], cgroup.limit() or 0)
        stock_send_state(self, msg)

    def settle(self: Any) -> None:
        if seen := watches.pop(self.pid, None):
            with harmless():
                limit = cgroup.limit() or 0
                if verdict := seen.verdict:
                    for line in explain.explanation(verdict, limit, seen.cap, celery):
                        self.process_log.error(line)
                if self._terminal_state not in ("up_for_retry", supervisor.SERVER_TERMINATED):
                    _report(self, seen, limit)
            with harmless():
                seen.end()
            if self._exit_code < 0 and self._terminal_state != "failed":
                # Report no state. The scheduler then decides between retry and failure, and has the
                # callbacks run, which the dead task could not.
                self._should_retry = True
        stock_settle(self)

    ranking.install()
    Supervisor.start = classmethod(start)
    Supervisor._on_child_started = on_child_started
    Supervisor._check_subprocess_exit = check_exit
    Supervisor._send_terminal_state_msg = send_state
    Supervisor.update_task_state_if_needed = settle


def _patch_task(cgroup: Cgroup, celery: bool) -> None:
    stock_prepare = task_runner._prepare

    def prepare(ti: Any, *arguments: Any, **named: Any) -> Any:
        limit = None
        with harmless():
            limit = cgroup.limit()
        try:
            cap = amounts.declared(ti.task.executor_config, limit, explain.limit_setting(celery))
        except ValueError as reason:
            raise AirflowFailException(str(reason)) from None
        if cap:
            with harmless():
                watch.declare_cap(cap)
        return stock_prepare(ti, *arguments, **named)

    task_runner._prepare = prepare


def apply() -> None:
    cgroup, celery = Cgroup(), sys.argv[1:2] == ["celery"]
    if cgroup.limit():
        board.FOLDER.mkdir(exist_ok=True)
        _patch_task(cgroup, celery)
        _patch_supervisor(cgroup, celery)
