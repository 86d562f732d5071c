"""What the tasks' memory history means for this machine."""

import math
from dataclasses import dataclass

from rich.text import Text

from agoranomos import output, settings, sizes, sizing
from agoranomos.api import MemoryFigures, MemoryWait, TaskMemory
from agoranomos.engine import Machine
from agoranomos.installation import Installation
from agoranomos.sizes import MIB, for_people

# These follow plugins/agoranomos_airflow/memory/, and a test holds them to it.
PROCESS_OVERHEAD = 40 * MIB
FEWEST_RUNS_FOR_A_TREND = 6
RUNS_AHEAD = 30


@dataclass(frozen=True)
class Capacity:
    celery: bool
    slots: int
    most_memory: int  # the highest limit that leaves room for the other services and the host


@dataclass(frozen=True)
class Advice:
    settings: dict[str, str]
    reasons: list[str]


def _slots_setting(celery: bool) -> str:
    return "AIRFLOW_WORKER_CONCURRENCY" if celery else "AIRFLOW_PARALLELISM"


def capacity(install: Installation, machine: Machine) -> Capacity:
    celery = install.uses_celery
    limits = sizing.limits(celery, {name: install[name] for name in settings.SETTINGS})
    others = sum(size for name, size in limits.items() if name != sizing.task_setting(celery))
    return Capacity(celery, int(install[_slots_setting(celery)]), sizing.available(machine.memory) - others)


def limit_with_room_for(size: int) -> int:
    """The container's limit that leaves this much for tasks, in steps of 256 MiB."""
    least = max(size + 384 * MIB, (size + 256 * MIB) * 20 / 19)
    return math.ceil(least / (256 * MIB)) * 256 * MIB


def expected_need(task: TaskMemory) -> int:
    """Its declaration, else its largest peak or where its trend leads, with a tenth to spare."""
    ahead = task.last_peak + RUNS_AHEAD * max(task.growth_per_run or 0, 0)
    return (task.declared or max(task.largest_peak, ahead) * 11 // 10) + PROCESS_OVERHEAD


def advise(figures: MemoryFigures, machine: Capacity) -> Advice:
    limit, slots, reasons = figures.limit, machine.slots, []
    most = max(machine.most_memory // (256 * MIB) * 256 * MIB, limit)
    if figures.tasks:
        largest = max(figures.tasks, key=expected_need)
        need = expected_need(largest)
        # Under Celery nothing takes turns, so every slot may hold the largest task at once.
        wanted = limit_with_room_for(need * slots if machine.celery else need)
        limit = max(limit, min(wanted, most))
        at_once = max(count for count in range(slots + 1) if not count or limit_with_room_for(need * count) <= limit)
        least = "at least" if largest.kills and not largest.declared else "about"
        reasons.append(f"The largest task, {largest.label}, needs room for {least} {for_people(need)}.")
        if at_once == 0:
            reasons.append("That is more than this machine can give it. Make it work in chunks, or add memory.")
        elif at_once == slots:
            reasons.append(f"With this limit, all {slots} slots can hold a task of that size.")
        elif machine.celery:
            reasons.append(
                f"Only {at_once} of that size fit at once, and Celery's tasks do not take turns. To keep {slots} slots "
                "for the small ones, give the large ones a pool, or a queue with a worker of its own."
            )
        else:
            reasons.append(
                f"{at_once} of that size fit at once. They take turns, while small tasks use the other slots."
            )
        if machine.celery:
            slots = max(at_once, 1)
    chosen = {sizing.task_setting(machine.celery): sizes.as_setting(limit), _slots_setting(machine.celery): str(slots)}
    if (limit, slots) == (figures.limit, machine.slots):
        reasons.append("These are your settings now.")
    return Advice(chosen, reasons)


def describe_wait(wait: MemoryWait) -> str:
    needs = f"{wait.dag_id}.{wait.task_id} waits for memory: it needs {for_people(wait.need)}"
    if wait.free >= wait.need:
        return f"{needs}, and the room is kept for a task that has waited longer."
    return f"{needs}, and {for_people(wait.free)} is free."


def _names(tasks: list[TaskMemory]) -> str:
    more = f" and {len(tasks) - 3} more" if len(tasks) > 3 else ""
    return ", ".join(task.label for task in tasks[:3]) + more


def notes(figures: MemoryFigures) -> list[str]:
    """What `status` mentions."""
    lines = [describe_wait(wait) for wait in figures.waiting]
    if killed := [task for task in figures.tasks if task.recent_kills]:
        lines.append(f"Stopped for memory in the last day: {_names(killed)}. See `agoranomos memory`.")
    if at_risk := [task for task in figures.tasks if task.at_risk and not task.recent_kills]:
        lines.append(f"Close to outgrowing the memory: {_names(at_risk)}. See `agoranomos memory`.")
    return lines


def _row(task: TaskMemory) -> list[str | Text]:
    steady = "too few runs" if task.runs < FEWEST_RUNS_FOR_A_TREND else "steady"
    warning = "yellow" if task.at_risk else ""
    return [
        task.label,
        for_people(task.last_peak),
        for_people(task.largest_peak),
        Text(f"{task.share:.0%}" + (f" of {for_people(task.declared)}" if task.declared else ""), warning),
        f"{task.growth_per_run / MIB:+.1f} MiB a run" if task.growth_per_run else steady,
        Text("" if task.runs_left is None else f"about {task.runs_left}", warning),
        Text(str(task.kills or ""), "red"),
    ]


def show(figures: MemoryFigures, advice: Advice) -> None:
    output.say(f"The limit is {for_people(figures.limit)}, which has room for {for_people(figures.room)} of tasks.\n")
    if figures.tasks:
        output.table(("Task", "Last", "Largest", "Share", "Trend", "Runs left", "Kills"), map(_row, figures.tasks))
    else:
        output.say("No task has recorded a peak yet.")
    for wait in figures.waiting:
        output.say(describe_wait(wait), "yellow")
    output.say("\nWhat suits this machine and these tasks, in .env:", "bold")
    output.say(output.indented("\n".join(f"{name}={value}" for name, value in advice.settings.items())))
    output.say(" ".join(advice.reasons))
