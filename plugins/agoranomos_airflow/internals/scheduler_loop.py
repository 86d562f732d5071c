"""Enter the scheduler's loop again after an error, such as an outage of the database.

Stock, the loop ends, and the LocalExecutor then waits for its tasks while nothing is scheduled. After an
outage or a sleep it can also find its own heartbeat stale, and reset its own live tasks as orphans.
"""

import logging
import time
from typing import Any

from airflow.jobs.job import Job
from airflow.jobs.scheduler_job_runner import SchedulerJobRunner
from airflow.utils.session import create_session
from sqlalchemy import func, update
from sqlalchemy.exc import OperationalError

from airflow import settings

PAUSE = 3

log = logging.getLogger(__name__)


def apply() -> None:
    stock_loop = SchedulerJobRunner._run_scheduler_loop
    stock_orphan_check = SchedulerJobRunner.adopt_or_reset_orphaned_tasks

    def loop(self: Any) -> None:
        # An error that comes every time leaves no heartbeat, and so the keeper ends the container.
        while True:
            try:
                stock_loop(self)
                return
            except OperationalError as error:
                log.error("The scheduler lost the database, and tries again: %s", error.orig)
            except Exception:
                log.exception("The scheduler's loop failed, and starts again.")
            settings.Session.remove()
            for executor in self.executors:
                # Whether these were committed as queued is unknown. If they were, they are found as lost.
                executor.queued_tasks.clear()
            time.sleep(PAUSE)

    def orphan_check(self: Any, *arguments: Any, **named: Any) -> Any:
        with create_session() as session:
            session.execute(
                update(Job).where(Job.id == self.job.id).values(state="running", latest_heartbeat=func.now())
            )
        return stock_orphan_check(self, *arguments, **named)

    SchedulerJobRunner._run_scheduler_loop = loop
    SchedulerJobRunner.adopt_or_reset_orphaned_tasks = orphan_check
