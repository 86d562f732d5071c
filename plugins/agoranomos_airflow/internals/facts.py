"""What the installed Airflow knows about itself. The build saves it as JSON."""

from importlib import import_module

from airflow.configuration import conf
from airflow.providers_manager import ProvidersManager
from airflow.utils.db import _get_script_object
from airflow.utils.db_manager import RunDBManager

import airflow
from agoranomos_airflow import internals

SERVICE_MODULES = (
    "airflow.api_fastapi.app",
    "airflow.jobs.scheduler_job_runner",
    "airflow.providers.celery.executors.celery_executor_utils",
    "airflow.providers.fab.auth_manager.fab_auth_manager",
    "airflow.providers.postgres.hooks.postgres",
    "airflow.sdk.execution_time.task_runner",
    "psycopg",
    "valkey",
)


def _options() -> list[str]:
    ProvidersManager().initialize_providers_configuration()
    current = {
        (section, option)
        for section, description in conf.configuration_description.items()
        for option in description["options"]
    }
    return sorted(f"{section}__{option}".upper() for section, option in current)


def _renamed_options() -> dict[str, str]:
    return {
        f"{old_section}__{old_option}".upper(): f"{section}__{option}".upper()
        for (section, option), (old_section, old_option, _) in conf.deprecated_options.items()
    }


def _schema_heads() -> dict[str, str]:
    """The revision that each of Alembic's version tables holds once the database is migrated."""
    heads = {"alembic_version": _get_script_object().get_current_head()}
    for manager in RunDBManager()._managers:
        heads[manager.version_table_name] = manager(None).get_script_object().get_current_head()
    return heads


def gather() -> dict[str, object]:
    for module in SERVICE_MODULES:
        import_module(module)
    return {
        "airflow_version": airflow.__version__,
        "patched": internals.airflow_is_tested(),
        "options": _options(),
        "renamed_options": _renamed_options(),
        "schema_heads": _schema_heads(),
    }
