"""The door to Postgres for the setup: roles, databases, and our record of what was applied."""

import socket
import time
from collections.abc import Mapping

import psycopg
from psycopg import Connection, sql
from werkzeug.security import check_password_hash, generate_password_hash

START_TIMEOUT = 300


def connect_as_superuser() -> Connection:
    deadline = time.monotonic() + START_TIMEOUT
    while True:
        try:
            # The server that sets up a new volume listens on the socket too, but not on TCP.
            socket.create_connection(("postgres", 5432), timeout=5).close()
            return psycopg.connect(host="/run/postgresql", user="postgres", dbname="postgres", autocommit=True)
        except (OSError, psycopg.OperationalError):
            if time.monotonic() > deadline:
                raise
            time.sleep(0.2)


def connect_as_airflow() -> Connection:
    return psycopg.connect(host="/run/postgresql", user="airflow", dbname="airflow", autocommit=True)


def ensure_private_database(superuser: Connection, name: str) -> None:
    """A database with a role of the same name, which no other role may open."""
    identifier = sql.Identifier(name)
    if not superuser.execute("SELECT 1 FROM pg_roles WHERE rolname = %s", [name]).fetchone():
        superuser.execute(sql.SQL("CREATE ROLE {} LOGIN").format(identifier))
    if not superuser.execute("SELECT 1 FROM pg_database WHERE datname = %s", [name]).fetchone():
        superuser.execute(sql.SQL("CREATE DATABASE {0} OWNER {0}").format(identifier))
    superuser.execute(sql.SQL("REVOKE ALL ON DATABASE {} FROM PUBLIC").format(identifier))


def set_passwords(superuser: Connection, passwords: Mapping[str, str]) -> None:
    for role, password in passwords.items():
        # Hashed on this side, so that it cannot reach the server's log.
        superuser.pgconn.change_password(role.encode(), password.encode())


class Applied:
    """Hashes of the secrets as last applied. They tell a change in .env from a change made in the UI."""

    def __init__(self, database: Connection) -> None:
        self._database = database
        database.execute("CREATE SCHEMA IF NOT EXISTS agoranomos")
        database.execute("CREATE TABLE IF NOT EXISTS agoranomos.applied (name text PRIMARY KEY, hash text NOT NULL)")

    def has(self, name: str, secret: str) -> bool:
        row = self._database.execute("SELECT hash FROM agoranomos.applied WHERE name = %s", [name]).fetchone()
        return bool(row and check_password_hash(row[0], secret))

    def record(self, name: str, secret: str) -> None:
        self._database.execute(
            "INSERT INTO agoranomos.applied VALUES (%s, %s) ON CONFLICT (name) DO UPDATE SET hash = excluded.hash",
            [name, generate_password_hash(secret)],
        )
