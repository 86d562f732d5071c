"""What a container has to do, by its service and its settings."""

import os


def uses_celery() -> bool:
    return "CeleryExecutor" in os.environ.get("AIRFLOW__CORE__EXECUTOR", "")


def runs_tasks(service: str) -> bool:
    is_local = "LocalExecutor" in os.environ.get("AIRFLOW__CORE__EXECUTOR", "")
    return service == "celery" or (service == "scheduler" and is_local)


def protects_memory(service: str) -> bool:
    return runs_tasks(service) and os.environ.get("MEMORY_PROTECTION") != "off"
