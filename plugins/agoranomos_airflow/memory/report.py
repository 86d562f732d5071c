"""Each task's memory history, summed up for `agoranomos memory` and the Memory page."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta

from agoranomos_airflow.memory import amounts, trend
from agoranomos_airflow.memory.history import Try

RECENT = timedelta(days=1)
RISKY_SHARE = 0.85
RISKY_RUNS_LEFT = 30


@dataclass(frozen=True)
class TaskMemory:
    dag_id: str
    task_id: str
    runs: int
    last_peak: int
    largest_peak: int
    declared: int | None
    ceiling: int  # the most that it can have: its declaration, or all the room for tasks
    share: float
    growth_per_run: int | None
    runs_left: int | None
    kills: int
    recent_kills: int
    at_risk: bool


def by_task(runs: Iterable[Try]) -> list[list[Try]]:
    tasks: dict[tuple[str, str], list[Try]] = {}
    for run in runs:
        tasks.setdefault((run.dag_id, run.task_id), []).append(run)
    return list(tasks.values())


def summarise(runs: list[Try], limit: int, now: datetime) -> TaskMemory:
    """`runs` has one task's largest try of each run, the oldest first. `limit` is the container's today."""
    last = runs[-1]
    ceiling = max(last.cap or amounts.room_for_tasks(limit or last.container_limit), 1)
    # A stopped try shows where it was stopped, not what it needed.
    line = trend.find([run.peak for run in runs if not run.cause])
    runs_left = line.runs_until(ceiling) if line else None
    return TaskMemory(
        dag_id=last.dag_id,
        task_id=last.task_id,
        runs=len(runs),
        last_peak=last.peak,
        largest_peak=max(run.peak for run in runs),
        declared=last.cap or None,
        ceiling=ceiling,
        share=round(last.peak / ceiling, 3),
        growth_per_run=line.per_run if line else None,
        runs_left=runs_left,
        kills=sum(run.stops for run in runs),
        recent_kills=sum(run.stops for run in runs if now - run.ended < RECENT),
        at_risk=last.peak >= RISKY_SHARE * ceiling or (runs_left is not None and runs_left <= RISKY_RUNS_LEFT),
    )


def most_pressing_first(task: TaskMemory) -> tuple[bool, bool, float]:
    return not task.recent_kills, not task.at_risk, -task.share
