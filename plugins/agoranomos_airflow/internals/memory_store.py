"""Airflow's task state store, which files the supervisors' memory reports in a table of ours.

In the stock store they would be listed among the user's own keys, vanish when a task is cleared,
and grow without a bound.
"""

import json
from typing import Any

from airflow.state.metastore import MetastoreBackend

from agoranomos_airflow.internals import harmless
from agoranomos_airflow.internals.database import own_connection
from agoranomos_airflow.memory import history


class Backend(MetastoreBackend):  # type: ignore[misc]
    def set(self, scope: Any, key: str, value: str, **options: Any) -> None:
        if key != history.REPORT_KEY or not hasattr(scope, "task_id"):
            super().set(scope, key, value, **options)
        elif report := history.checked_report(json.loads(value)):
            names = {name: getattr(scope, name) for name in ("dag_id", "task_id", "run_id", "map_index")}
            with harmless(), own_connection() as database:
                history.record(database, names | report)
