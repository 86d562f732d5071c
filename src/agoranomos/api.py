"""The door to Airflow's REST API."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from urllib.parse import quote

import requests

from agoranomos.engine import Engine
from agoranomos.errors import Problem
from agoranomos.installation import Installation
from agoranomos.settings import CLI_USERNAME

PAGE = 100


class Unreachable(Problem):
    pass


class Refused(Problem):
    def __init__(self, status: int, detail: str) -> None:
        super().__init__(f"Airflow refused that ({status}): {detail}")
        self.status = status


@dataclass(frozen=True)
class Dag:
    id: str
    paused: bool
    stale: bool
    schedule: str | None
    catchup: bool
    start: datetime | None
    end: datetime | None
    next_due: datetime | None
    file: str


@dataclass(frozen=True)
class Run:
    dag_id: str
    id: str
    state: str


@dataclass(frozen=True)
class Task:
    task_id: str
    map_index: int
    state: str | None
    tries: int
    seconds: float | None

    @property
    def label(self) -> str:
        return self.task_id if self.map_index < 0 else f"{self.task_id}[{self.map_index}]"


@dataclass(frozen=True)
class BrokenFile:
    file: str
    error: str

    @property
    def last_line(self) -> str:
        return (self.error.strip().splitlines() or [""])[-1]


@dataclass(frozen=True)
class TaskMemory:
    dag_id: str
    task_id: str
    runs: int
    last_peak: int
    largest_peak: int
    declared: int | None
    ceiling: int
    share: float
    growth_per_run: int | None
    runs_left: int | None
    kills: int
    recent_kills: int
    at_risk: bool

    @property
    def label(self) -> str:
        return f"{self.dag_id}.{self.task_id}"


@dataclass(frozen=True)
class MemoryWait:
    dag_id: str
    task_id: str
    need: int
    free: int


@dataclass(frozen=True)
class MemoryFigures:
    limit: int
    room: int
    tasks: list[TaskMemory]
    waiting: list[MemoryWait]


def _path(*parts: str | int) -> str:
    return "/api/v2/" + "/".join(quote(str(part), safe="~") for part in parts)


def _moment(text: str | None) -> datetime | None:
    return datetime.fromisoformat(text.replace("Z", "+00:00")) if text else None


def _run(reply: Mapping[str, Any]) -> Run:
    return Run(reply["dag_id"], reply["dag_run_id"], reply["state"])


def _log_lines(record: Mapping[str, Any]) -> Iterator[str]:
    yield str(record.get("event", ""))
    for error in reversed(record.get("error_detail") or ()):
        for frame in error.get("frames", ()):
            if "/site-packages/airflow/" not in frame["filename"]:
                yield f'  File "{frame["filename"]}", line {frame["lineno"]}, in {frame["name"]}'
        yield f"{error['exc_type']}: {error['exc_value']}"


class Api:
    def __init__(self, install: Installation, engine: Engine) -> None:
        # The port that our container has now: another program on AIRFLOW_PORT must not get the password.
        ports = [each.port for each in engine.containers(install.project) if each.service == "airflow-api-server"]
        if not any(ports):
            raise Unreachable("Airflow is not running.", "Start it with `agoranomos up`.")
        self._address = f"http://127.0.0.1:{next(filter(None, ports))}"
        self._password = install["AIRFLOW_CLI_PASSWORD"]
        self._session = requests.Session()
        self._session.trust_env = False  # a proxy must not see the password

    def _send(self, method: str, path: str, **options: Any) -> Any:
        try:
            reply = self._session.request(method, self._address + path, timeout=30, **options)
        except requests.RequestException as error:
            raise Unreachable(
                f"Airflow does not answer at {self._address}.", "Start it with `agoranomos up`."
            ) from error
        if reply.status_code >= 500:
            raise Unreachable(
                f"Airflow answers with error {reply.status_code}.",
                "See `agoranomos logs airflow-api-server`.",
            )
        try:
            body = reply.json() if reply.content else None
        except ValueError:
            raise Unreachable(f"What answers at {self._address} is not Airflow.", "Run `agoranomos up`.") from None
        if not reply.ok:
            detail = body.get("detail", body) if isinstance(body, dict) else body
            raise Refused(reply.status_code, detail if isinstance(detail, str) else json.dumps(detail))
        return body

    def token(self, username: str, password: str) -> str | None:
        try:
            reply = self._send("POST", "/auth/token", json={"username": username, "password": password})
        except Refused as refusal:
            if refusal.status != 401:
                raise
            return None
        return str(reply["access_token"])

    def _call(self, method: str, path: str, **options: Any) -> Any:
        if "Authorization" in self._session.headers:
            try:
                return self._send(method, path, **options)
            except Refused as refusal:
                if refusal.status not in (401, 403):  # else the token has expired
                    raise
                del self._session.headers["Authorization"]
        token = self.token(CLI_USERNAME, self._password)
        if token is None:
            raise Problem(
                f"Airflow does not accept the CLI's login, {CLI_USERNAME}.",
                "Put any new password in AIRFLOW_CLI_PASSWORD in .env, and run `agoranomos up`.",
            )
        self._session.headers["Authorization"] = f"Bearer {token}"
        return self._send(method, path, **options)

    def _all(self, path: str, key: str, **filters: Any) -> Iterator[Any]:
        offset = 0
        while True:
            reply = self._call("GET", path, params={"limit": PAGE, "offset": offset, **filters})
            yield from reply[key]
            offset += len(reply[key])
            if not reply[key] or offset >= reply["total_entries"]:
                return

    def silent_components(self) -> list[str]:
        """Those whose heartbeat Airflow misses."""
        health = self._send("GET", _path("monitor", "health"))
        return [name for name, part in health.items() if part["status"] != "healthy"]

    def count_tasks(self, *states: str) -> int:
        path = _path("dags", "~", "dagRuns", "~", "taskInstances")
        return int(self._call("GET", path, params={"state": states, "limit": 1})["total_entries"])

    def broken_files(self) -> list[BrokenFile]:
        errors = self._all(_path("importErrors"), "import_errors")
        return [BrokenFile(error["filename"], error["stack_trace"]) for error in errors]

    def memory(self) -> MemoryFigures:
        reply = self._call("GET", "/agoranomos/memory.json")
        tasks = [TaskMemory(**task) for task in reply["tasks"]]
        return MemoryFigures(reply["limit"], reply["room"], tasks, [MemoryWait(**wait) for wait in reply["waiting"]])

    def memory_waits(self) -> list[MemoryWait]:
        return [MemoryWait(**wait) for wait in self._call("GET", "/agoranomos/memory-waits.json")]

    def dag_ids(self) -> list[str]:
        return [dag["dag_id"] for dag in self._all(_path("dags"), "dags")]

    def dag(self, dag_id: str) -> Dag | None:
        try:
            reply = self._call("GET", _path("dags", dag_id, "details"))
        except Refused as refusal:
            if refusal.status != 404:
                raise
            return None
        return Dag(
            id=reply["dag_id"],
            paused=reply["is_paused"],
            stale=reply["is_stale"],
            schedule=None if reply["timetable_summary"] in (None, "None") else reply["timetable_summary"],
            catchup=reply["catchup"],
            start=_moment(reply["start_date"]),
            end=_moment(reply["end_date"]),
            next_due=_moment(reply["next_dagrun_run_after"]),
            file=reply["relative_fileloc"] or "",
        )

    def unpause(self, dag_id: str) -> None:
        self._call("PATCH", _path("dags", dag_id), json={"is_paused": False})

    def unfinished_runs(self, dag_id: str) -> list[Run]:
        runs = self._all(_path("dags", dag_id, "dagRuns"), "dag_runs", state=["queued", "running"])
        return [_run(run) for run in runs]

    def trigger(self, dag_id: str, date: datetime, conf: Mapping[str, object]) -> Run:
        body = {"logical_date": date.isoformat(), "conf": conf}
        return _run(self._call("POST", _path("dags", dag_id, "dagRuns"), json=body))

    def refresh(self, run: Run) -> Run:
        return _run(self._call("GET", _path("dags", run.dag_id, "dagRuns", run.id)))

    def tasks(self, run: Run) -> list[Task]:
        path = _path("dags", run.dag_id, "dagRuns", run.id, "taskInstances")
        return [
            Task(task["task_id"], task["map_index"], task["state"], task["try_number"], task["duration"])
            for task in self._all(path, "task_instances", order_by="id")
        ]

    def returned_value(self, run: Run, task: Task) -> object:
        path = _path(
            "dags", run.dag_id, "dagRuns", run.id, "taskInstances", task.task_id, "xcomEntries", "return_value"
        )
        return self._call("GET", path)["value"]

    def delete(self, run: Run) -> None:
        path = _path("dags", run.dag_id, "dagRuns", run.id)
        if self.refresh(run).state == "running":  # Airflow deletes no run in that state
            self._call("PATCH", path, json={"state": "failed"})
        self._call("DELETE", path)

    def log(self, run: Run, task: Task) -> list[str]:
        path = _path("dags", run.dag_id, "dagRuns", run.id, "taskInstances", task.task_id, "logs", task.tries)
        reply = self._call(
            "GET",
            path,
            params={"map_index": task.map_index, "full_content": True},
            headers={"Accept": "application/json"},
        )
        # Records without a time are the UI's headings.
        records = [record for record in reply["content"] if isinstance(record, dict) and record.get("timestamp")]
        return [line for record in records for line in _log_lines(record) if not line.startswith("::")]
