"""The door to Postgres, through psql in its own container. It works while Airflow is down."""

import json
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from agoranomos.engine import Engine
from agoranomos.errors import Problem


@dataclass(frozen=True)
class ActiveTask:
    id: str
    label: str
    state: str  # queued or running
    queue: str
    seconds: int  # since it was queued


class Database:
    def __init__(self, engine: Engine, project: str) -> None:
        self._engine = engine
        self._project = project

    def _execute(self, statement: str) -> str:
        running = [
            each
            for each in self._engine.containers(self._project)
            if each.service == "postgres" and each.state == "running"
        ]
        if not running:
            raise Problem("Postgres is not running.", "Start it with `agoranomos up`.")
        command = ["psql", "--username=airflow", "--no-psqlrc", "-At", "--command", statement]
        limits = {"PGCONNECT_TIMEOUT": "5", "PGOPTIONS": "-c statement_timeout=10s"}
        return self._engine.execute(running[0], command, limits).require("Postgres refused a query.")

    def _rows(self, query: str) -> Any:
        return json.loads(self._execute(f"SELECT coalesce(json_agg(found), '[]') FROM ({query}) AS found"))

    def active_tasks(self) -> list[ActiveTask]:
        rows = self._rows(
            """
            SELECT id, state, queue,
                dag_id || '.' || task_id || CASE WHEN map_index < 0 THEN '' ELSE '[' || map_index || ']' END AS label,
                extract(epoch FROM now() - coalesce(queued_dttm, now()))::int AS seconds
            FROM task_instance WHERE state IN ('queued', 'running') ORDER BY label
            """
        )
        return [ActiveTask(**row) for row in rows]

    def disown(self, task_ids: Collection[str]) -> None:
        """With the scheduler stopped: have the next one run these again at once, whatever their retries."""
        listed = ",".join(str(UUID(task_id)) for task_id in task_ids)
        self._execute(
            f"""
            UPDATE task_instance SET external_executor_id = NULL WHERE id = ANY('{{{listed}}}') AND state = 'running';
            UPDATE job SET state = 'failed' WHERE job_type = 'SchedulerJob' AND state = 'running'
            """
        )

    def churning_dags(self) -> list[str]:
        """Those whose definition changed at their last parse, although their file had not."""
        rows = self._rows(
            """
            SELECT dag_id FROM dag CROSS JOIN LATERAL (
                SELECT serialized.last_updated, code.source_code_hash
                FROM serialized_dag AS serialized JOIN dag_code AS code USING (dag_version_id)
                WHERE serialized.dag_id = dag.dag_id ORDER BY serialized.created_at DESC LIMIT 1
            ) AS newest
            WHERE NOT is_stale AND newest.last_updated > last_parsed_time - interval '3 seconds' AND EXISTS (
                SELECT FROM dag_code WHERE dag_id = dag.dag_id AND source_code_hash = newest.source_code_hash
                AND last_updated < newest.last_updated - interval '3 seconds'
            ) ORDER BY dag_id
            """
        )
        return [row["dag_id"] for row in rows]
