"""Give up on a task only when it is really lost, and then soon.

Stock, the time-outs for a silent and for a queued task keep running while the machine sleeps, while the
api-server is down, and while a message waits its turn in the broker. So they must be long, and still fail
healthy tasks. And a slot whose result was lost stays taken for ever.
"""

import logging
import time
from typing import Any
from urllib.request import urlopen

from airflow.configuration import conf
from airflow.executors.workloads.base import BaseWorkloadSchema
from airflow.jobs.scheduler_job_runner import SchedulerJobRunner
from airflow.models.taskinstance import TaskInstance
from airflow.utils.session import create_session
from sqlalchemy import select

from agoranomos_airflow.internals import harmless
from agoranomos_airflow.internals.queues import Queues

# After an outage, this is ample for every live task to be heard from.
SETTLING_TIME = 40
# The check runs every 10 seconds while the loop does.
LONGEST_GAP = 30
QUEUED_TOKEN_LIFE = 7 * 86400

log = logging.getLogger(__name__)


def _api_answers() -> bool:
    try:
        with urlopen(conf.get("core", "execution_api_server_url").rstrip("/") + "/health", timeout=3):
            return True
    except OSError:
        return False


class Calm:
    """Whether tasks have lately had the chance to report."""

    def __init__(self) -> None:
        self._last_look = self._disturbed = 0.0

    def look(self, tasks_are_out: bool) -> None:
        now = time.time()  # the clock that goes on during a sleep
        if now - self._last_look > LONGEST_GAP or (tasks_are_out and not _api_answers()):
            self._disturbed = now
        self._last_look = now

    @property
    def holds(self) -> bool:
        now = time.time()
        return now - self._last_look <= LONGEST_GAP and now - self._disturbed >= SETTLING_TIME


def _free_slots_of_ended_tasks(executors: list[Any], suspects: set[Any]) -> set[Any]:
    """Frees those that were suspects last time too. Returns the new suspects."""
    taken = {key for executor in executors for key in executor.running if hasattr(key, "task_id")}
    if not taken:
        return set()
    columns = (getattr(TaskInstance, name) for name in ("dag_id", "task_id", "run_id", "try_number", "map_index"))
    with create_session() as session:
        query = select(*columns).where(TaskInstance.state.in_(["queued", "running", "restarting"]))
        ended = taken - {tuple(row) for row in session.execute(query)}
    for executor in executors:
        # The LocalExecutor's worker may still be busy with the task's callbacks; the next task then waits a little.
        for key in ended & suspects & executor.running:
            log.warning("No result came for %s, which has ended. Freeing its slot.", key)
            executor.running.discard(key)
            getattr(executor, "workloads", {}).pop(key, None)
    return ended


def apply() -> None:
    stock_purge = SchedulerJobRunner._find_and_purge_task_instances_without_heartbeats
    stock_stuck = SchedulerJobRunner._get_tis_stuck_in_queued
    calm = Calm()
    suspects: set[Any] = set()

    def purge(self: Any) -> None:
        nonlocal suspects
        calm.look(tasks_are_out=any(executor.running for executor in self.executors))
        if calm.holds:
            stock_purge(self)
            with harmless():
                suspects = _free_slots_of_ended_tasks(self.executors, suspects)

    def stuck_in_queued(self: Any, session: Any) -> list[Any]:
        queues = Queues(self.executors)
        return [ti for ti in stock_stuck(self, session) if not queues.may_hold(ti)] if calm.holds else []

    def generate_token(sub_id: str, generator: Any = None) -> str:
        # Stock, it expires with the time-out for a queued task. It can only start a task that is queued.
        extras = {"sub": sub_id, "scope": "workload"}
        return str(generator.generate(extras=extras, valid_for=QUEUED_TOKEN_LIFE)) if generator else ""

    SchedulerJobRunner._find_and_purge_task_instances_without_heartbeats = purge
    SchedulerJobRunner._get_tis_stuck_in_queued = stuck_in_queued
    BaseWorkloadSchema.generate_token = staticmethod(generate_token)
