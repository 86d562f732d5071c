"""Everything that depends on Airflow's private API.

Each patch is a module with an `apply` function. Its docstring says which stock behaviour it changes
and why, and a test in tests/airflow/ fails when Airflow no longer needs it or no longer fits it.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.metadata import version

from agoranomos_airflow.roles import protects_memory, runs_tasks, uses_celery

TESTED_AIRFLOW = "3.3.2"

log = logging.getLogger(__name__)


def airflow_is_tested() -> bool:
    return version("apache-airflow-core") == TESTED_AIRFLOW


@contextmanager
def harmless() -> Iterator[None]:
    """A fault in our code is logged, and never fails a task or a service."""
    try:
        yield
    except Exception:
        log.exception("A step of Agoranomos failed. Airflow carries on without it.")


def patches_for(service: str) -> list[str]:
    wanted = {
        "local_logs": service == "api-server",
        "executor_slots": service == "scheduler" and runs_tasks(service),
        "local_pool": service == "scheduler" and runs_tasks(service),
        "celery_outage": service == "scheduler" and uses_celery(),
        "scheduler_loop": service == "scheduler",
        "lost_tasks": service == "scheduler",
        "drain": service == "scheduler",
        "task_secrets": runs_tasks(service),
        "task_children": runs_tasks(service),
        "task_memory": protects_memory(service),
        "memory_turns": service == "scheduler" and protects_memory(service),
    }
    return [name for name, is_wanted in wanted.items() if is_wanted]


def patch(service: str) -> None:
    from agoranomos_airflow.internals import heartbeat

    heartbeat.report(service)
    if not airflow_is_tested():
        log.warning("Airflow is not %s, so it runs without the patches of Agoranomos.", TESTED_AIRFLOW)
        return
    for name in patches_for(service):
        try:
            import_module(f"{__name__}.{name}").apply()
        except Exception:
            log.exception("The patch %s does not fit, so Airflow runs without it.", name)
