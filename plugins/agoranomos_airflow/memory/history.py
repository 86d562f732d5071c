"""The door to the memory history: two tables of ours in Airflow's database."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

# The key in Airflow's task state store through which a supervisor reports, with the task's own token.
REPORT_KEY = "agoranomos.memory"
RUNS_KEPT = 60
TRIES_KEPT_IN_A_RUN = 50
CAUSES = ("cap", "limit", "kernel")

# Any DB-API connection to Postgres.
Database = Any

_TABLES = """
    CREATE TABLE IF NOT EXISTS agoranomos.memory_peaks (
        dag_id text, task_id text, run_id text, map_index integer, try_number integer,
        peak bigint NOT NULL, container_limit bigint NOT NULL, cap bigint NOT NULL, cause text,
        ended timestamptz NOT NULL DEFAULT now(),
        PRIMARY KEY (dag_id, task_id, run_id, map_index, try_number)
    );
    CREATE TABLE IF NOT EXISTS agoranomos.memory_waits (
        dag_id text, task_id text, need bigint NOT NULL, free bigint NOT NULL,
        PRIMARY KEY (dag_id, task_id)
    );
    -- Forget the tasks that have not run for over a year.
    DELETE FROM agoranomos.memory_peaks WHERE (dag_id, task_id) IN (
        SELECT dag_id, task_id FROM agoranomos.memory_peaks
        GROUP BY 1, 2 HAVING max(ended) < now() - interval '400 days'
    );
"""
_COLUMNS = "dag_id, task_id, run_id, map_index, try_number, peak, container_limit, cap, cause, ended"
_OF_TASK = "dag_id = %(dag_id)s AND task_id = %(task_id)s"
_LAST_RUNS = f"""
    SELECT run_id FROM agoranomos.memory_peaks WHERE {_OF_TASK} GROUP BY run_id ORDER BY max(ended) DESC LIMIT %(runs)s
"""


@dataclass(frozen=True)
class Try:
    dag_id: str
    task_id: str
    run_id: str
    map_index: int
    try_number: int
    peak: int
    container_limit: int
    cap: int
    cause: str | None  # why it was stopped, if it was
    ended: datetime
    stops: int = 0  # in a summary of a run: how many of its tries were stopped


@dataclass(frozen=True)
class Waiter:
    dag_id: str
    task_id: str
    need: int
    free: int


def prepare(database: Database) -> None:
    database.execute(_TABLES)


def checked_report(value: object) -> dict[str, object] | None:
    """Task code can write the same key, so trust nothing about it."""
    numbers = {"try_number": 2**31, "peak": 2**50, "container_limit": 2**50, "cap": 2**50}
    if not isinstance(value, dict) or value.get("cause") not in (None, *CAUSES):
        return None
    if not all(type(value.get(name)) is int and 0 <= value[name] < bound for name, bound in numbers.items()):
        return None
    return {name: value.get(name) for name in (*numbers, "cause")}


def record(database: Database, values: Mapping[str, object]) -> None:
    values = {**values, "runs": RUNS_KEPT, "tries": TRIES_KEPT_IN_A_RUN}
    # A deferred or rescheduled task reports more than once for one try.
    database.execute(
        f"""
        INSERT INTO agoranomos.memory_peaks AS old ({_COLUMNS})
        VALUES (%(dag_id)s, %(task_id)s, %(run_id)s, %(map_index)s, %(try_number)s,
                %(peak)s, %(container_limit)s, %(cap)s, %(cause)s, now())
        ON CONFLICT (dag_id, task_id, run_id, map_index, try_number)
        DO UPDATE SET peak = greatest(old.peak, excluded.peak), cause = excluded.cause, ended = now()
        """,
        values,
    )
    # Rows that another report has locked are left for the next one.
    database.execute(
        f"""
        DELETE FROM agoranomos.memory_peaks WHERE ctid = ANY(ARRAY(
            SELECT ctid FROM agoranomos.memory_peaks WHERE {_OF_TASK} AND (
                run_id NOT IN ({_LAST_RUNS}) OR ctid = ANY(ARRAY(
                    SELECT ctid FROM agoranomos.memory_peaks WHERE {_OF_TASK} AND run_id = %(run_id)s
                    ORDER BY ended = now() DESC, cause IS NULL, peak DESC OFFSET %(tries)s
                ))
            ) FOR UPDATE SKIP LOCKED
        ))
        """,
        values,
    )


def recent(database: Database, dag_id: str, task_id: str, runs: int) -> list[Try]:
    rows = database.execute(
        f"SELECT {_COLUMNS} FROM agoranomos.memory_peaks WHERE {_OF_TASK} AND run_id IN ({_LAST_RUNS}) ORDER BY ended",
        {"dag_id": dag_id, "task_id": task_id, "runs": runs},
    )
    return [Try(*row) for row in rows]


def worst_of_each_run(database: Database, dag_ids: Iterable[str]) -> list[Try]:
    """One try for each task and run, the oldest first: the largest, with the run's count of stops."""
    rows = database.execute(
        f"""
        SELECT * FROM (
            SELECT DISTINCT ON (dag_id, task_id, run_id) {_COLUMNS},
                   count(cause) OVER (PARTITION BY dag_id, task_id, run_id)
            FROM agoranomos.memory_peaks WHERE dag_id = ANY(%s) ORDER BY dag_id, task_id, run_id, peak DESC
        ) AS runs ORDER BY ended
        """,
        [list(dag_ids)],
    )
    return [Try(*row) for row in rows]


def replace_waiters(database: Database, waiters: Iterable[Waiter]) -> None:
    database.execute("DELETE FROM agoranomos.memory_waits")
    for each in waiters:
        database.execute(
            "INSERT INTO agoranomos.memory_waits VALUES (%s, %s, %s, %s)",
            [each.dag_id, each.task_id, each.need, each.free],
        )


def waiters(database: Database) -> list[Waiter]:
    rows = database.execute(
        """
        SELECT * FROM agoranomos.memory_waits
        WHERE (dag_id, task_id) IN (SELECT dag_id, task_id FROM task_instance WHERE state = 'scheduled')
        ORDER BY need DESC
        """
    )
    return [Waiter(*row) for row in rows]
