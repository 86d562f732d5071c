"""Trigger a DAG run and follow it to its end."""

import time
from datetime import datetime, timezone

from agoranomos import memory, output
from agoranomos.api import Api, Dag, Refused, Run, Task, Unreachable
from agoranomos.errors import Problem, nearest

# Long enough for a file that was saved just now to be found and parsed.
PARSE_WAIT = 20
OUTAGE_WAIT = 180
LOG_LINES = 40
LOGS_SHOWN = 3
_STYLES = {"success": "green", "failed": "red", "upstream_failed": "yellow", "up_for_retry": "yellow"}


def find_dag(api: Api, dag_id: str) -> Dag:
    deadline = time.monotonic() + PARSE_WAIT
    dag = api.dag(dag_id)
    if dag is None or dag.stale:
        with output.step(f"Waiting for Airflow to find {dag_id}"):
            while (dag is None or dag.stale) and time.monotonic() < deadline:
                time.sleep(0.5)
                dag = api.dag(dag_id)
    if dag and not dag.stale:
        return dag
    broken = api.broken_files()
    if own := [each for each in broken if dag and each.file == dag.file]:
        raise Problem(f"{own[0].file} no longer imports.", "Correct it and try again.", evidence=own[0].error)
    meant = nearest(dag_id, api.dag_ids())
    raise Problem(
        f"There is no DAG named {dag_id}." + (" These files do not import:" if broken else ""),
        f"Did you mean {meant}?" if meant else "`agoranomos airflow dags list` shows the DAGs.",
        evidence="\n".join(f"{each.file}: {each.last_line}" for each in broken),
    )


def unpausing_would_start(dag: Dag, unfinished_runs: int, now: datetime) -> list[str]:
    """What else begins when this DAG is unpaused."""
    effects = []
    if dag.schedule:
        if dag.next_due and dag.next_due <= now:
            due = f"{dag.next_due:%Y-%m-%d %H:%M %Z}"
            effects.append(f"every run missed since {due}, at once" if dag.catchup else f"the run due {due}, at once")
        effects.append(f"later runs on its schedule ({dag.schedule})")
    if unfinished_runs:
        effects.append(f"its {unfinished_runs} unfinished run{'s' if unfinished_runs > 1 else ''}")
    return effects


def consent_to_unpause(api: Api, dag: Dag) -> None:
    effects = unpausing_would_start(dag, len(api.unfinished_runs(dag.id)), datetime.now(timezone.utc))
    if effects:
        listed = "".join(f"\n  - {effect}" for effect in effects)
        output.require_consent(f"{dag.id} is paused. Unpausing it also starts:{listed}", "--unpause")


def refuse_date_that_cannot_run(dag: Dag, date: datetime, now: datetime) -> None:
    """Airflow would hold a run of the future, and pass a run outside the DAG's dates with no task run."""
    if date > now:
        raise Problem(f"{date:%Y-%m-%d %H:%M %Z} is in the future.", "Choose a --date that has begun.")
    if dag.start and date < dag.start:
        raise Problem(f"{dag.id} starts on {dag.start:%Y-%m-%d %H:%M %Z}.", "Choose a --date from then on.")
    if dag.end and date > dag.end:
        raise Problem(f"{dag.id} ended on {dag.end:%Y-%m-%d %H:%M %Z}.", "Choose a --date before then.")


def start(api: Api, dag: Dag, date: datetime, conf: dict[str, object]) -> Run:
    try:
        run = api.trigger(dag.id, date, conf)
    except Refused as refusal:
        if refusal.status != 409:
            raise
        raise Problem(
            f"{dag.id} already has a run for {date:%Y-%m-%d %H:%M %Z}.",
            "To run it again, clear it in the UI, or give --date another time of that day.",
        ) from None
    # After the trigger, so that a refused run unpauses nothing.
    if dag.paused:
        api.unpause(dag.id)
        output.note(f"Unpaused {dag.id}.")
    output.note(f"Started {run.id}")
    return run


def _describe(task: Task) -> str:
    took = f" in {task.seconds:.1f} s" if task.seconds and task.state == "success" else ""
    attempt = f" (try {task.tries})" if task.tries > 1 else ""
    return f"  {task.label}: {str(task.state).replace('_', ' ')}{took}{attempt}"


def _require_progress_is_possible(api: Api, run: Run) -> None:
    dag = api.dag(run.dag_id)
    if dag is None or dag.paused or dag.stale:
        what = "was paused" if dag and dag.paused else "is no longer in any file that imports"
        raise Problem(f"{run.dag_id} {what}, so the run cannot go on.", "It continues once that is undone.")
    if "scheduler" in api.silent_components():
        raise Unreachable("The scheduler is not running, so the run cannot go on.", "See `agoranomos status`.")


def follow(api: Api, run: Run) -> tuple[Run, list[Task]]:
    shown: set[tuple[str, str | None, int]] = set()
    started = checked = reached = time.monotonic()
    while True:
        try:
            run = api.refresh(run)
            tasks = api.tasks(run)
            for task in sorted(tasks, key=lambda task: task.state == "running"):
                change = (task.label, task.state, task.tries)
                if task.state not in (None, "scheduled", "queued") and change not in shown:
                    shown.add(change)
                    output.note(_describe(task), _STYLES.get(task.state or ""))
            if run.state in ("success", "failed"):
                return run, tasks
            if time.monotonic() - checked > 5:
                _require_progress_is_possible(api, run)
                for wait in api.memory_waits():
                    if wait.dag_id == run.dag_id and (wait.task_id, "memory", 0) not in shown:
                        shown.add((wait.task_id, "memory", 0))
                        output.note(f"  {memory.describe_wait(wait)}", "yellow")
                checked = time.monotonic()
            reached = time.monotonic()
        except Unreachable:
            if time.monotonic() - reached > OUTAGE_WAIT:
                raise
            tasks = []
        # Each look costs the api-server in proportion to the run's size, and tasks need it too.
        time.sleep(min(0.5 + (time.monotonic() - started) / 60, 3) + len(tasks) / 200)


def show_failures(api: Api, run: Run, tasks: list[Task]) -> None:
    failed = [task for task in tasks if task.state == "failed"]
    for task in failed[:LOGS_SHOWN]:
        output.note(f"\nThe end of the log of {task.label}:", "bold")
        lines = api.log(run, task) if task.tries else []
        output.note(output.indented("\n".join(lines[-LOG_LINES:]) or "It failed before it wrote a log."))
    if len(failed) > LOGS_SHOWN:
        output.note(f"\n{len(failed) - LOGS_SHOWN} more failed. Their logs are in the UI.")
