"""Touch a file at each heartbeat, so that a health check need not start Airflow.

This only listens to events and changes no behaviour, so it stays on with any version of Airflow.
"""

from contextlib import suppress

from agoranomos_airflow.paths import HEARTBEAT


def _touch(*_args: object, **_kwargs: object) -> None:
    with suppress(OSError):
        HEARTBEAT.touch()


def report(service: str) -> None:
    if service == "celery":
        from agoranomos_airflow.internals import worker_pulse

        worker_pulse.report()
    elif service != "api-server":
        from airflow.jobs.job import Job
        from sqlalchemy import event

        # A job's row is updated only by its own process, and only when the database answers.
        event.listen(Job, "after_update", _touch)
