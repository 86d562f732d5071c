"""Everything that depends on Airflow's private API.

Each patch is a module with an `apply` function. Its docstring says which stock behaviour it changes
and why, and a test in tests/airflow/ fails when Airflow no longer needs it or no longer fits it.
"""

import logging
from importlib import import_module
from importlib.metadata import version

TESTED_AIRFLOW = "3.3.2"

PATCHES = {
    "api-server": ("local_logs",),
    "scheduler": ("executor_slots",),
}

log = logging.getLogger(__name__)


def airflow_is_tested() -> bool:
    return version("apache-airflow-core") == TESTED_AIRFLOW


def patch(service: str) -> None:
    from agoranomos_airflow.internals import heartbeat

    heartbeat.report(service)
    if not airflow_is_tested():
        log.warning("Airflow is not %s, so it runs without the patches of Agoranomos.", TESTED_AIRFLOW)
        return
    for name in PATCHES.get(service, ()):
        try:
            import_module(f"{__name__}.{name}").apply()
        except Exception:
            log.exception("The patch %s does not fit, so Airflow runs without it.", name)
