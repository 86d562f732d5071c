"""Find names in .env and airflow.env that would silently have no effect."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from agoranomos.errors import nearest
from agoranomos.settings import SETTINGS

# Airflow's options that the Compose files or the entrypoint set, and the setting that decides each.
DECIDED_IN_DOTENV = {
    "API__SECRET_KEY": "AIRFLOW_API_SECRET_KEY",
    "API_AUTH__JWT_SECRET": "AIRFLOW_JWT_SECRET",
    "CELERY__WORKER_CONCURRENCY": "AIRFLOW_WORKER_CONCURRENCY",
    "CORE__DEFAULT_TASK_RETRIES": "AIRFLOW_TASK_RETRIES",
    "CORE__DEFAULT_TIMEZONE": "AIRFLOW_TIMEZONE",
    "CORE__EXECUTOR": "COMPOSE_FILE",
    "CORE__FERNET_KEY": "AIRFLOW_FERNET_KEY",
    "CORE__PARALLELISM": "AIRFLOW_PARALLELISM",
    "DATABASE__SQL_ALCHEMY_CONN": "AIRFLOW_DB_PASSWORD",
}
# Sections whose options Airflow passes on unread.
OPEN_SECTIONS = ("CELERY_BROKER_TRANSPORT_OPTIONS", "CELERY_RESULT_BACKEND_TRANSPORT_OPTIONS")
PREFIX = "AIRFLOW__"
CLOSE = 0.86


@dataclass(frozen=True)
class Remark:
    text: str
    fatal: bool


def _meant_option(option: str, known: Collection[str]) -> str | None:
    """The option that differs by a slip of the keys, or by its section alone."""
    name = option.rpartition("__")[2]
    elsewhere = [other for other in known if other.rpartition("__")[2] == name]
    return nearest(option, elsewhere, cutoff=0) or nearest(option, known, CLOSE)


def review_dotenv_name(name: str, used_by_compose: Collection[str]) -> Remark | None:
    if name in SETTINGS or name in used_by_compose:
        return None
    if name.upper().startswith(PREFIX):
        if meant := _meant_option(name.upper().removeprefix(PREFIX), DECIDED_IN_DOTENV):
            return Remark(f"{name} has no effect. For {PREFIX}{meant}, set {DECIDED_IN_DOTENV[meant]}.", fatal=True)
        return Remark(f"{name} has no effect here. Airflow's own options go in airflow.env.", fatal=True)
    if meant := nearest(name.upper(), SETTINGS, CLOSE):
        return Remark(f"{name} is not a setting. Did you mean {meant}?", fatal=True)
    if name.startswith(("COMPOSE_", "DOCKER_")):
        return None
    hint = f" The nearest is {meant}." if (meant := nearest(name.upper(), SETTINGS, 0.7)) else ""
    return Remark(f"{name} is not a setting.{hint} Variables for tasks go in airflow.env.", fatal=False)


def review_airflow_env_name(name: str, options: Collection[str], renamed: Mapping[str, str]) -> Remark | None:
    # A task may well need a POSTGRES_PASSWORD of its own, for another server.
    if name in SETTINGS and name not in ("POSTGRES_PASSWORD", "WAREHOUSE_PASSWORD"):
        return Remark(f"{name} has no effect here. It belongs in .env.", fatal=True)
    if not name.upper().startswith(PREFIX):
        return None
    option = name.upper().removeprefix(PREFIX)
    # NAME_CMD and NAME_SECRET are other ways to give NAME.
    forms = (option, option.removesuffix("_CMD"), option.removesuffix("_SECRET"))
    real = next((renamed.get(form, form) for form in forms if form in options or form in renamed), None)
    if option.partition("__")[0] in OPEN_SECTIONS:
        return None
    meant = real or _meant_option(option, options)
    if meant in DECIDED_IN_DOTENV:
        return Remark(
            f"{name} does not work here. For {PREFIX}{meant}, set {DECIDED_IN_DOTENV[meant]} in .env.",
            fatal=True,
        )
    if real and name.isupper():
        return None
    if meant:
        # A section of the user's own may reuse a common name such as `timeout`.
        sections = {known.partition("__")[0] for known in (*options, *renamed)}
        if "__" not in option or nearest(option.partition("__")[0], sections, 0.75):
            return Remark(f"{name} is not an option of Airflow. Did you mean {PREFIX}{meant}?", fatal=True)
    return Remark(f"{name} is not an option of Airflow or of an installed provider.", fatal=False)
