"""The stack's own DAGs. The CLI triggers them, and deletes their runs afterwards."""

from collections.abc import Iterator
from contextlib import suppress

from airflow.sdk import DAG, Connection, task

# They go ahead of the user's waiting tasks, and are never tried twice.
OPTIONS = {"priority_weight": 10_000, "retries": 0}


def work_flows() -> bool:
    return True


def _from_the_api() -> Iterator[str]:
    with suppress(Exception):
        yield Connection.get("warehouse").password or ""


def look_for_secrets() -> dict[str, object]:
    from agoranomos_airflow import audit

    return audit.run(_from_the_api())


with DAG("agoranomos_doctor", description="Run by `agoranomos doctor`.", schedule=None, tags=["agoranomos"]):
    task(task_id="probe", **OPTIONS)(work_flows)()

with DAG("agoranomos_audit", description="Run by `agoranomos secrets audit`.", schedule=None, tags=["agoranomos"]):
    task(task_id="probe", **OPTIONS)(look_for_secrets)()
