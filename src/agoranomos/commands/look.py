"""Commands that report."""

from typing import Annotated

import typer

from agoranomos.commands import Json, Yes, open_stack, service_named


def status(as_json: Json = False) -> None:
    """Show each service's health and memory, the tasks, and import errors. Exits 1 when unhealthy."""
    from agoranomos import output, status

    seen = status.gather(open_stack())
    if as_json:
        output.document(seen)
    else:
        status.show(seen)
    raise typer.Exit(0 if seen.healthy else 1)


def logs(
    services: Annotated[
        list[str] | None,
        typer.Argument(metavar="[SERVICE]...", help="All, if none. `airflow-` may be left out."),
    ] = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Keep printing new lines.")] = False,
    tail: Annotated[int, typer.Option("--tail", "-n", min=0, help="Lines from the end of each log.")] = 200,
) -> None:
    """Print the services' logs. A task's log is in the UI."""
    compose = open_stack().compose
    names = [service_named(compose, name) for name in services or ()]
    compose.become("logs", "--tail", str(tail), *(["--follow"] if follow else []), *names)


def credentials(
    reset: Annotated[bool, typer.Option("--reset", help="Make a new password.")] = False,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Show the address, the user name and the password."""
    from agoranomos import login, output
    from agoranomos.installation import Installation

    if reset:
        login.reset_password(open_stack(), yes)
    found = login.read(Installation.find())
    if as_json:
        output.document(found)
    else:
        print(f"URL:       {found.url}\nUsername:  {found.username}\nPassword:  {found.password}")


def doctor(as_json: Json = False) -> None:
    """Check the machine, the settings and the stack, and say how to put right what is wrong."""
    from agoranomos import doctor, output
    from agoranomos.installation import Installation

    findings = doctor.Examination(Installation.find()).run()
    healthy = all(finding.level != "fault" for finding in findings)
    if as_json:
        output.document({"healthy": healthy, "findings": findings})
    else:
        doctor.show(findings)
    raise typer.Exit(0 if healthy else 1)


def memory(
    dag_id: Annotated[str | None, typer.Argument(metavar="[DAG]", help="List only this DAG's tasks.")] = None,
    as_json: Json = False,
) -> None:
    """List each task's memory peaks and trend, and the limits that would suit them."""
    from dataclasses import asdict, replace

    from agoranomos import memory, output
    from agoranomos.api import Api
    from agoranomos.engine import Engine
    from agoranomos.installation import Installation

    install, engine = Installation.find(), Engine()
    figures = Api(install, engine).memory()
    advice = memory.advise(figures, memory.capacity(install, engine.machine()))
    if dag_id:
        figures = replace(figures, tasks=[task for task in figures.tasks if task.dag_id == dag_id])
    if as_json:
        output.document({**asdict(figures), "advice": advice})
    else:
        memory.show(figures, advice)
