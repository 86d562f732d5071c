"""Commands that hand over to another program."""

import sys
from typing import Annotated, NoReturn

import typer

from agoranomos.commands import open_stack, service_named

UNPARSED = {"allow_extra_args": True, "ignore_unknown_options": True, "allow_interspersed_args": False}


def _execute(service: str | None, command: list[str]) -> NoReturn:
    from agoranomos.errors import Problem

    stack = open_stack()
    where_tasks_run = "airflow-worker" if stack.install.uses_celery else "airflow-scheduler"
    name = service_named(stack.compose, service) if service else where_tasks_run
    if not any(each.service == name and each.state == "running" for each in stack.containers()):
        raise Problem(f"{name} is not running.", "Start it with `agoranomos up`.")
    on_terminal = sys.stdin.isatty() and sys.stdout.isatty()
    stack.compose.become("exec", *([] if on_terminal else ["-T"]), name, *command)


def airflow(context: typer.Context) -> None:
    """Run Airflow's own CLI in the stack: `agoranomos airflow dags list`."""
    # Every variant has this service, with the database, the DAGs and the data folder.
    _execute("airflow-scheduler", ["airflow", *context.args])


def compose(context: typer.Context) -> None:
    """Run Docker Compose on the stack: `agoranomos compose ps`."""
    open_stack().compose.become(*context.args)


def shell(
    context: typer.Context,
    service: Annotated[
        str | None, typer.Option("--service", "-s", help="Default: the service that runs tasks.")
    ] = None,
) -> None:
    """Open a shell where tasks run, or run a command there: `agoranomos shell pip list`."""
    _execute(service, context.args or ["bash"])
