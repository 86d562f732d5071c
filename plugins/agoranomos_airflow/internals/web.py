"""Our routes in the api-server: the Memory page, and the same figures for the CLI."""

import os
from datetime import datetime, timezone
from typing import Annotated, Any

from airflow.api_fastapi.app import API_ROOT_PATH, get_auth_manager
from airflow.api_fastapi.auth.managers.models.resource_details import DagAccessEntity, DagDetails
from airflow.api_fastapi.core_api.security import GetUserDep
from fastapi import FastAPI, Query
from fastapi.responses import HTMLResponse

from agoranomos_airflow.internals.database import own_connection
from agoranomos_airflow.memory import amounts, history, page, report
from agoranomos_airflow.roles import protects_memory

PREFIX = "agoranomos"
ROOT: str = API_ROOT_PATH

app = FastAPI(openapi_url=None)


def _limit() -> int:
    """That of the container that runs tasks. The api-server cannot see its cgroup."""
    return amounts.parse(os.environ.get("TASK_CONTAINER_MEMORY", ""))


def _visible_dags(user: Any) -> list[str]:
    manager = get_auth_manager()
    return [
        dag_id
        for dag_id in manager.get_authorized_dag_ids(user=user, method="GET")
        if manager.is_authorized_dag(
            method="GET", access_entity=DagAccessEntity.TASK_INSTANCE, details=DagDetails(id=dag_id), user=user
        )
    ]


def _waiting(user: Any) -> list[history.Waiter]:
    with own_connection() as database:
        # The table is only as fresh as the last scheduler that made tasks take turns.
        found = history.waiters(database) if protects_memory("scheduler") else []
    visible = _visible_dags(user) if found else []
    return [waiter for waiter in found if waiter.dag_id in visible]


def _gather(user: Any) -> tuple[list[tuple[report.TaskMemory, list[history.Try]]], list[history.Waiter]]:
    dag_ids, now = _visible_dags(user), datetime.now(timezone.utc)
    with own_connection() as database:
        runs = history.worst_of_each_run(database, dag_ids)
    tasks = [(report.summarise(own, _limit(), now), own) for own in report.by_task(runs)]
    return sorted(tasks, key=lambda pair: report.most_pressing_first(pair[0])), _waiting(user)


@app.get("/memory")  # type: ignore[untyped-decorator]
def memory_page(user: GetUserDep, number: Annotated[int, Query(alias="page", ge=1)] = 1) -> HTMLResponse:
    html, headers = page.render(*_gather(user), _limit(), ROOT, number)
    return HTMLResponse(html, headers=headers)


@app.get("/memory.json")  # type: ignore[untyped-decorator]
def memory_figures(user: GetUserDep) -> Any:
    tasks, waiting = _gather(user)
    return {
        "limit": _limit(),
        "room": amounts.room_for_tasks(_limit()),
        "tasks": [task for task, _ in tasks],
        "waiting": waiting,
    }


@app.get("/memory-waits.json")  # type: ignore[untyped-decorator]
def memory_waits(user: GetUserDep) -> Any:
    return _waiting(user)
