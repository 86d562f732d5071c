"""Which secrets can task code reach, and by which route? A real task finds out."""

import hashlib
import json
import secrets
from dataclasses import dataclass
from typing import Any

from agoranomos import flow, output, settings
from agoranomos.drain import TASK_RUNNERS
from agoranomos.errors import Problem
from agoranomos.lifecycle import Stack

ROUTES = ("environment", "processes", "files", "memory", "network")
# A shorter one cannot be told from ordinary text.
SHORTEST = 10

_BY_DESIGN = {("WAREHOUSE_PASSWORD", "network"), ("WAREHOUSE_PASSWORD", "memory")}
# A task is a fork of the scheduler or of the worker, and has its memory.
_LOCAL = ("AIRFLOW_DB_PASSWORD", "AIRFLOW_FERNET_KEY", "AIRFLOW_JWT_SECRET", "AIRFLOW_API_SECRET_KEY")
_CELERY = ("VALKEY_WORKER_PASSWORD",)


@dataclass(frozen=True)
class Audit:
    executor: str
    reachable: dict[str, list[str]]  # each secret's routes
    not_searched: list[str]
    opens_metadata_database: bool
    unexpected: list[str]


def judge(seen: Any, searched: list[str], celery: bool) -> Audit:
    known = _BY_DESIGN | {(name, "memory") for name in (_CELERY if celery else _LOCAL)}
    reachable = {name: [route for route in ROUTES if name in seen["routes"][route]] for name in searched}
    unexpected = [
        f"Task code finds {name} through: {route}."
        for name, routes in reachable.items()
        for route in routes
        if (name, route) not in known
    ]
    unexpected += [f"Task code can rewrite the {what}." for what in seen["writable"]]
    if seen["broker_is_open"]:
        unexpected.append("The broker answers without a password.")
    if celery and seen["opens_metadata_database"]:
        unexpected.append("Task code can open Airflow's database.")
    skipped = [name for name in settings.SECRETS if name not in searched]
    executor = "CeleryExecutor" if celery else "LocalExecutor"
    return Audit(executor, reachable, skipped, seen["opens_metadata_database"], unexpected)


def _leave_request(stack: Stack, request: str) -> None:
    command = ["sh", "-c", 'printf %s "$REQUEST" > /run/agoranomos/audit']
    for container in stack.containers():
        if container.service in TASK_RUNNERS:
            stack.engine.execute(container, command, {"REQUEST": request})


def run(stack: Stack) -> Audit:
    values = {name: stack.install[name].encode() for name in settings.SECRETS if len(stack.install[name]) >= SHORTEST}
    salt = secrets.token_hex()
    hashes = {name: (len(value), hashlib.sha256(salt.encode() + value).hexdigest()) for name, value in values.items()}
    _leave_request(stack, json.dumps({"salt": salt, "secrets": hashes}))
    try:
        with output.step("Running a task that looks for the secrets"):
            seen = flow.run_probe(stack, "agoranomos_audit")
    except flow.Busy as busy:
        raise Problem(busy.found, "The audit needs a slot. Try again later.") from None
    finally:
        _leave_request(stack, "")
    return judge(seen, list(values), stack.install.uses_celery)


def show(audit: Audit) -> None:
    output.say(f"What task code can reach under the {audit.executor}:\n")
    rows = ([name, *("yes" if route in found else "-" for route in ROUTES)] for name, found in audit.reachable.items())
    output.table(("Secret", *map(str.title, ROUTES)), rows)
    output.say("\nAny task can also read every connection and variable, through Airflow's API.")
    if audit.opens_metadata_database:
        output.say("With the password from its memory, the task opened Airflow's database. Celery's tasks cannot.")
    if audit.not_searched:
        output.say(f"Too short to search for: {', '.join(audit.not_searched)}.", "yellow")
    for line in audit.unexpected:
        output.say(line, "red")
    if not audit.unexpected:
        output.say("All of this is as docs/secrets.md describes.")
