"""The `run` command."""

import json
from datetime import datetime
from typing import Annotated

import typer

from agoranomos.commands import Json


def parse_conf(text: str) -> dict[str, object]:
    try:
        conf = json.loads(text)
    except ValueError as error:
        raise typer.BadParameter(f"it is not JSON: {error}.", param_hint="--conf") from None
    if not isinstance(conf, dict):
        raise typer.BadParameter("""it must be a JSON object, such as '{"name": 1}'.""", param_hint="--conf")
    return conf


def parse_date(text: str, time_zone: str) -> datetime:
    """`{{ ds }}` is the logical date's day in UTC, so a bare day means midnight there."""
    from datetime import timezone
    from zoneinfo import ZoneInfo

    try:
        date = datetime.fromisoformat(text.replace("Z", "+00:00"))
    except ValueError:
        raise typer.BadParameter(
            f"{text!r} is not a date such as 2026-01-31 or 2026-01-31T06:00.", param_hint="--date"
        ) from None
    if date.tzinfo:
        return date
    return date.replace(tzinfo=ZoneInfo(time_zone) if len(text) > len("2026-01-31") else timezone.utc)


def run(
    dag_id: Annotated[str, typer.Argument(metavar="DAG", help="The DAG's id.")],
    conf: Annotated[str, typer.Option(metavar="JSON", help="The run's configuration.")] = "{}",
    date: Annotated[
        str | None,
        typer.Option("--date", metavar="DATE", help="The logical date, as 2026-01-31. Default: now."),
    ] = None,
    unpause: Annotated[
        bool, typer.Option("--unpause", help="Unpause the DAG, even if that starts other runs.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Trigger a DAG, follow its tasks, and exit with the run's result."""
    from datetime import timezone

    from agoranomos import output, runs
    from agoranomos.api import Api
    from agoranomos.engine import Engine
    from agoranomos.installation import Installation

    install = Installation.find()
    run_conf = parse_conf(conf)
    logical_date = parse_date(date, install["AIRFLOW_TIMEZONE"]) if date else datetime.now(timezone.utc)
    api = Api(install, Engine())
    dag = runs.find_dag(api, dag_id)
    runs.refuse_date_that_cannot_run(dag, logical_date, datetime.now(timezone.utc))
    if dag.paused and not unpause:
        runs.consent_to_unpause(api, dag)
    started = runs.start(api, dag, logical_date, run_conf)
    try:
        ended, tasks = runs.follow(api, started)
    except KeyboardInterrupt:
        output.note("The run goes on. Follow it in the UI.")
        raise
    runs.show_failures(api, ended, tasks)
    if as_json:
        output.document({"dag_id": ended.dag_id, "run_id": ended.id, "state": ended.state, "tasks": tasks})
    else:
        output.say(f"{ended.dag_id}: {ended.state}", "green" if ended.state == "success" else "red")
    raise typer.Exit(0 if ended.state == "success" else 1)
