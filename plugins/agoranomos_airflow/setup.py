"""The airflow-init service: bring the databases in line with .env. Each step is safe to repeat."""

import json
import os
import subprocess
import sys
from collections.abc import Iterable

from cryptography.fernet import Fernet, InvalidToken, MultiFernet
from psycopg import Connection

from agoranomos_airflow import postgres
from agoranomos_airflow.internals import metadata
from agoranomos_airflow.memory import history
from agoranomos_airflow.paths import IMAGE_FACTS

CLI_USERNAME = "agoranomos"


def unreadable(values: Iterable[tuple[str, str]], keys: str) -> list[str]:
    fernet = MultiFernet([Fernet(key) for key in keys.split(",")])
    names = set()
    for name, token in values:
        try:
            fernet.decrypt(token)
        except InvalidToken:
            names.add(name)
    return sorted(names)


def check_key(database: Connection, keys: str, accept_new: bool) -> None:
    lost = unreadable(metadata.encrypted_values(database), keys)
    if lost and not accept_new:
        sys.exit(
            f"ERROR: AIRFLOW_FERNET_KEY does not open what is stored: {', '.join(lost[:10])}.\n"
            "Put the earlier key back in .env. If it is lost, run `agoranomos up --replace-secrets`."
        )
    for name in lost:
        if name != "connection warehouse":
            print(f"NOTICE: The {name} was encrypted with the lost key. Delete it and enter it again.")


def migrate(database: Connection) -> None:
    if metadata.is_migrated(database, json.loads(IMAGE_FACTS.read_text())["schema_heads"]):
        return
    if subprocess.run(["airflow", "db", "migrate"], check=False).returncode:
        sys.exit("ERROR: The migration of Airflow's database failed, for the reason above.")


def apply_logins(database: Connection, applied: postgres.Applied, new_key: bool) -> None:
    wanted = {
        os.environ["AIRFLOW_ADMIN_USERNAME"]: os.environ["AIRFLOW_ADMIN_PASSWORD"],
        CLI_USERNAME: os.environ["AIRFLOW_CLI_PASSWORD"],
    }
    existing = metadata.usernames(database)
    due = {
        name: password
        for name, password in wanted.items()
        if name not in existing or not applied.has(f"login {name}", password)
    }
    warehouse_password = os.environ["WAREHOUSE_PASSWORD"]
    warehouse_due = new_key or not existing or not applied.has("warehouse", warehouse_password)
    if not due and not warehouse_due:
        return

    from agoranomos_airflow.internals import accounts

    if warehouse_due:
        accounts.set_warehouse_connection(warehouse_password)
        applied.record("warehouse", warehouse_password)
    accounts.set_admins(due)
    for name, password in due.items():
        applied.record(f"login {name}", password)


def main() -> None:
    keys = os.environ["AIRFLOW_FERNET_KEY"]
    with postgres.connect_as_superuser() as superuser:
        # One setup at a time. The lock ends with the connection.
        superuser.execute("SELECT pg_advisory_lock(hashtext('agoranomos setup'))")
        postgres.ensure_private_database(superuser, "airflow")
        postgres.ensure_private_database(superuser, "warehouse")
        with postgres.connect_as_airflow() as database:
            applied = postgres.Applied(database)
            history.prepare(database)
            new_key = not applied.has("fernet", keys)
            if new_key:
                check_key(database, keys, accept_new="--accept-new-key" in sys.argv)
            postgres.set_passwords(
                superuser,
                {
                    "postgres": os.environ["POSTGRES_PASSWORD"],
                    "airflow": os.environ["AIRFLOW_DB_PASSWORD"],
                    "warehouse": os.environ["WAREHOUSE_PASSWORD"],
                },
            )
            migrate(database)
            apply_logins(database, applied, new_key)
            if new_key:
                applied.record("fernet", keys)
    print("The databases are ready.")


if __name__ == "__main__":
    main()
