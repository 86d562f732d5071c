"""The last lines in the log of a task that was stopped for memory."""

from agoranomos_airflow.memory.amounts import MIB, for_people, room_for_tasks
from agoranomos_airflow.memory.board import Verdict

NOT_FOR_MEMORY = (
    "The task was killed by SIGKILL. It was not for memory: the memory guard did not stop it, and the "
    "kernel reports no such kill of it. Look for a person or a program that sent the signal."
)


def limit_setting(celery: bool) -> str:
    return "AIRFLOW_WORKER_MEMORY" if celery else "AIRFLOW_SCHEDULER_MEMORY"


def _advice(verdict: Verdict, limit: int, celery: bool) -> str:
    use_less = "make the task hold less at once, for example by working in chunks"
    if verdict.cause == "cap":
        return f'raise "memory" in its executor_config, or {use_less}.'
    if verdict.left_in_shm > verdict.used:
        return "have tasks delete their files in /dev/shm. `agoranomos restart` empties it."
    if sum(verdict.others.values()) < max(room_for_tasks(limit) // 5, 64 * MIB):
        return f"{use_less}, or raise {limit_setting(celery)} in .env."
    if celery:
        return (
            "it may fit with less beside it. Lower AIRFLOW_WORKER_CONCURRENCY, put the large tasks in a pool of "
            "one slot, or raise AIRFLOW_WORKER_MEMORY. `agoranomos memory` has the numbers."
        )
    return (
        "it may fit with less beside it, so its next try waits until it has the room. "
        'To reserve room from the first try, declare executor_config={"memory": "..."}.'
    )


def explanation(verdict: Verdict, limit: int, cap: int, celery: bool) -> list[str]:
    container = f"its container's limit is {for_people(limit)} ({limit_setting(celery)})"
    used = for_people(verdict.used)
    headline = {
        "cap": f"Stopped for memory: this task used {used}, and declares {for_people(cap)}; {container}.",
        "limit": f"Stopped for memory: this task used {used} when memory ran out, and {container}.",
        "kernel": f"Stopped for memory, by the kernel: this task used at least {used}, and {container}.",
    }[verdict.cause]
    others = sorted(verdict.others.items(), key=lambda other: -other[1])
    beside = ", ".join(f"{label} ({for_people(size)})" for label, size in others[:8]) or "no other task"
    rest = f" Airflow itself held {for_people(verdict.airflow)}."
    if verdict.left_in_shm >= 16 * MIB:
        rest += f" Files that earlier tasks left in /dev/shm held {for_people(verdict.left_in_shm)}."
    return [headline, f"Also running: {beside}.{rest}", f"What to change: {_advice(verdict, limit, celery)}"]
