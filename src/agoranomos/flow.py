"""Does work flow? Full slots are busy, not broken."""

import json
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timezone

from agoranomos import runs
from agoranomos.api import Api, Run
from agoranomos.database import ActiveTask, Database
from agoranomos.errors import Problem
from agoranomos.lifecycle import Stack

# A task that is queued this long, with a slot free for it, is not merely on its way.
OVERDUE_SECONDS = 20
PROBE_TIMEOUT = 90


@dataclass(frozen=True)
class Worker:
    name: str
    queues: list[str]
    free_slots: int


@dataclass(frozen=True)
class BrokerState:
    depths: dict[str, int]
    workers: list[Worker]


class Busy(Problem):
    pass


def blockages(tasks: Sequence[ActiveTask], broker: BrokerState | None) -> list[str]:
    """`broker` is None under the LocalExecutor, which queues a task only when it has a slot for it."""
    overdue = Counter(task.queue for task in tasks if task.state == "queued" and task.seconds >= OVERDUE_SECONDS)
    if broker is None:
        count = sum(overdue.values())
        return [f"Queued, and not taken by the scheduler's pool: {count}. See `agoranomos logs scheduler`."] * bool(
            count
        )
    found = []
    for queue, count in sorted(overdue.items()):
        waiting = f"{count} task{'s wait' if count > 1 else ' waits'} on the queue {queue!r}"
        serving = [worker for worker in broker.workers if queue in worker.queues]
        if not serving:
            found.append(f"{waiting}, which no worker serves. Start a worker for it, or change the task's queue.")
        elif not broker.depths.get(queue):
            found.append(f"{waiting}, but the broker has no message there. The scheduler sends a lost one again.")
        elif any(worker.free_slots for worker in serving):
            found.append(f"{waiting}, and a worker with a free slot takes nothing. See `agoranomos logs worker`.")
    return found


def _read_broker(stack: Stack, queues: set[str]) -> BrokerState:
    command = ["python", "-m", "agoranomos_airflow.broker", *sorted(queues)]
    scheduler = next(each for each in stack.containers() if each.service == "airflow-scheduler")
    reply = json.loads(stack.engine.execute(scheduler, command).require("The broker cannot be read."))
    return BrokerState(reply["depths"], [Worker(**worker) for worker in reply["workers"]])


def examine(stack: Stack) -> list[str]:
    database = Database(stack.engine, stack.project)
    for second_look in (False, True):
        # A slot that has just come free is no blockage, so what the first look finds must last.
        time.sleep(5 * second_look)
        tasks = database.active_tasks()
        queues = {task.queue for task in tasks if task.state == "queued" and task.seconds >= OVERDUE_SECONDS}
        found = blockages(tasks, _read_broker(stack, queues) if queues and stack.install.uses_celery else None)
        if not found:
            break
    return found


def _refuse_if_busy(stack: Stack, api: Api) -> None:
    install = stack.install
    workers = sum(each.service == "airflow-worker" for each in stack.containers())
    slots = workers * int(install["AIRFLOW_WORKER_CONCURRENCY"]) or int(install["AIRFLOW_PARALLELISM"])
    if api.count_tasks("running") >= slots:
        raise Busy(f"All {slots} slots are busy.")
    if any(wait.dag_id.startswith("agoranomos_") for wait in api.memory_waits()):
        raise Busy("The tasks' memory is all taken.")


def run_probe(stack: Stack, dag_id: str) -> object:
    """Run one of the stack's own tasks, and return its value. Its run is deleted again."""
    api = Api(stack.install, stack.engine)
    dag = runs.find_dag(api, dag_id)
    _refuse_if_busy(stack, api)
    if dag.paused:
        api.unpause(dag_id)
    run: Run = api.trigger(dag_id, datetime.now(timezone.utc), {})
    began = time.monotonic()
    try:
        while True:
            (task,) = api.tasks(run)
            if task.state == "success":
                return api.returned_value(run, task)
            if task.state == "failed":
                raise Problem("A real task failed.", evidence="\n".join(api.log(run, task)[-10:]))
            if task.state != "running" and time.monotonic() - began > 10:
                _refuse_if_busy(stack, api)
            if time.monotonic() - began > PROBE_TIMEOUT:
                raise Problem(
                    f"A real task is still {task.state or 'not scheduled'} after {PROBE_TIMEOUT} s.",
                    "Check that default_pool has a free slot, and see `agoranomos logs scheduler`.",
                )
            time.sleep(0.5)
    finally:
        api.delete(run)
