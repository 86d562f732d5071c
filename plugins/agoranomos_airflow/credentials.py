"""Turn the secrets that Compose gives a container into Airflow's options. They are never written to a file."""

import os
from collections.abc import Mapping
from urllib.parse import quote

NAMES = (
    "AIRFLOW_API_SECRET_KEY",
    "AIRFLOW_DB_PASSWORD",
    "AIRFLOW_FERNET_KEY",
    "AIRFLOW_JWT_SECRET",
    "VALKEY_PASSWORD",
    "VALKEY_WORKER_PASSWORD",
)
DATABASE_URL = "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN"
BROKER_URL = "AIRFLOW__CELERY__BROKER_URL"
_RESULTS = "AIRFLOW__CELERY__RESULT_BACKEND"
_KEYS = {
    "AIRFLOW__CORE__FERNET_KEY": "AIRFLOW_FERNET_KEY",
    "AIRFLOW__API_AUTH__JWT_SECRET": "AIRFLOW_JWT_SECRET",
    "AIRFLOW__API__SECRET_KEY": "AIRFLOW_API_SECRET_KEY",
}
OPTIONS = (DATABASE_URL, f"{DATABASE_URL}_ASYNC", BROKER_URL, _RESULTS, *_KEYS)


def options(environment: Mapping[str, str]) -> dict[str, str]:
    found = {option: environment[name] for option, name in _KEYS.items() if environment.get(name)}
    if password := environment.get("AIRFLOW_DB_PASSWORD"):
        url = f"postgresql+psycopg://airflow:{quote(password, safe='')}@postgres/airflow"
        # Left alone, the asynchronous engine would use asyncpg.
        found |= {DATABASE_URL: url, f"{DATABASE_URL}_ASYNC": url}
    for user, name in (("worker", "VALKEY_WORKER_PASSWORD"), ("scheduler", "VALKEY_PASSWORD")):
        if password := environment.get(name):
            url = f"redis://{user}:{quote(password, safe='')}@valkey:6379"
            found[BROKER_URL] = f"{url}/0"
            found[_RESULTS] = f"agoranomos_airflow.internals.celery_results:StatusOnly+{url}/1"
    return found


def section_and_option(variable: str) -> tuple[str, str]:
    _, section, option = variable.lower().split("__")
    return section, option


def export() -> None:
    """Run at the start of any Python that has the secrets, so that `docker compose exec ... airflow` works."""
    for variable, value in options(os.environ).items():
        os.environ.setdefault(variable, value)
