"""Start no task while the CLI holds its lease, and take back those that wait in the broker.

Stock, the only ways to hold tasks back are to pause DAGs or to empty pools. Those are the user's settings,
and would stay changed if the CLI died. A lease runs out by itself.
"""

import time
from typing import Any

from airflow.jobs.scheduler_job_runner import SchedulerJobRunner
from airflow.models.taskinstance import TaskInstance
from sqlalchemy import select

from agoranomos_airflow.internals import harmless
from agoranomos_airflow.internals.queues import Queues
from agoranomos_airflow.paths import DRAIN_ANSWER, DRAIN_LEASE

LEASE_SECONDS = 20


def _is_draining() -> bool:
    try:
        return time.time() - DRAIN_LEASE.stat().st_mtime < LEASE_SECONDS
    except OSError:
        return False


def _withdraw_queued(runner: Any, session: Any) -> int:
    """Returns how many tasks may still start: those that a worker has already taken."""
    queues = Queues(runner.executors)
    queued = session.scalars(select(TaskInstance).where(TaskInstance.state == "queued")).all()
    for ti in queued:
        if queues.withdraw(ti):
            runner._reschedule_stuck_task(ti, session=session)
    return len(queued)  # the withdrawn too, until the next round shows them committed


def apply() -> None:
    stock_tasks = SchedulerJobRunner._critical_section_enqueue_task_instances
    stock_callbacks = SchedulerJobRunner._enqueue_executor_callbacks

    def enqueue_tasks(self: Any, session: Any) -> int:
        return 0 if _is_draining() else int(stock_tasks(self, session=session))

    def enqueue_callbacks(self: Any, session: Any) -> None:
        """The loop calls this in every round, also when all slots are taken."""
        if _is_draining():
            with harmless():
                DRAIN_ANSWER.write_text(str(_withdraw_queued(self, session)))
        else:
            DRAIN_ANSWER.unlink(missing_ok=True)
            stock_callbacks(self, session)

    SchedulerJobRunner._critical_section_enqueue_task_instances = enqueue_tasks
    SchedulerJobRunner._enqueue_executor_callbacks = enqueue_callbacks
