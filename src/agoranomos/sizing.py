"""Fit the memory limits to the engine."""

from collections.abc import Mapping

from agoranomos import sizes
from agoranomos.errors import Problem
from agoranomos.settings import SETTINGS
from agoranomos.sizes import MIB

# Each supporting service's limit on a small engine.
COMPACT = {
    "AIRFLOW_API_SERVER_MEMORY": 512 * MIB,
    "AIRFLOW_DAG_PROCESSOR_MEMORY": 384 * MIB,
    "AIRFLOW_TRIGGERER_MEMORY": 384 * MIB,
    "POSTGRES_MEMORY": 256 * MIB,
}
COMPACT_CELERY = COMPACT | {"AIRFLOW_CELERY_SCHEDULER_MEMORY": 384 * MIB, "VALKEY_MEMORY": 96 * MIB}
LEAST_FOR_TASKS = 768 * MIB
_HOST_SHARE = 0.125


def task_setting(celery: bool) -> str:
    return "AIRFLOW_WORKER_MEMORY" if celery else "AIRFLOW_SCHEDULER_MEMORY"


def available(engine_memory: int) -> int:
    """What the stack may take, leaving room for the host."""
    return int(engine_memory * (1 - _HOST_SHARE))


def limits(celery: bool, chosen: Mapping[str, str]) -> dict[str, int]:
    names = [*(COMPACT_CELERY if celery else COMPACT), task_setting(celery)]
    return {name: sizes.parse(chosen.get(name) or SETTINGS[name].default) or 0 for name in names}


def fit(engine_memory: int, celery: bool, chosen: Mapping[str, str]) -> dict[str, str]:
    """The limits to lower so that the stack fits. Those that the user has chosen stay as they are."""
    current = limits(celery, chosen)
    room = available(engine_memory)
    if sum(current.values()) <= room:
        return {}
    compact = COMPACT_CELERY if celery else COMPACT
    least = sum(compact.values()) + LEAST_FOR_TASKS
    tasks = task_setting(celery)
    if least > room and not chosen.get(tasks):
        raise Problem(
            f"Docker has {sizes.for_people(engine_memory)} of memory, and this variant needs "
            f"{sizes.for_people(least / (1 - _HOST_SHARE) + 51 * MIB)}.",  # rounded up
            "Give Docker more (in Docker Desktop: Settings, Resources)"
            + (", or use the LocalExecutor." if celery else "."),
        )
    lowered = {name: size for name, size in compact.items() if not chosen.get(name)}
    if not chosen.get(tasks):
        left = room - sum(size for name, size in (current | lowered).items() if name != tasks)
        if left < current[tasks]:
            lowered[tasks] = max(left // (64 * MIB) * 64 * MIB, LEAST_FOR_TASKS)
    return {name: sizes.as_setting(size) for name, size in lowered.items()}
