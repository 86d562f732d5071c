"""Logins and the warehouse connection. Airflow's own commands would show their passwords as arguments."""

from collections.abc import Mapping

from airflow.models.connection import Connection
from airflow.providers.fab.auth_manager.cli_commands.utils import get_application_builder
from airflow.utils.session import create_session
from sqlalchemy import select


def set_admins(passwords: Mapping[str, str]) -> None:
    with get_application_builder() as builder:
        security = builder.sm
        for name, password in passwords.items():
            if user := security.find_user(name):
                user.active = True
                done = security.reset_password(user.id, password)
            else:
                role = security.find_role("Admin")
                done = security.add_user(name, name, "", f"{name}@localhost.localdomain", role, password)
            if not done:
                raise RuntimeError(f"Airflow refused to save the login {name}.")


def set_warehouse_connection(password: str) -> None:
    """Make the connection, or renew its password, unless the user has pointed it elsewhere."""
    with create_session() as session:
        found = session.execute(
            select(Connection.id, Connection.host, Connection.login).where(Connection.conn_id == "warehouse")
        ).first()
        new = Connection(
            conn_id="warehouse",
            conn_type="postgres",
            description="The stack's own database for your data.",
            host="postgres",
            port=5432,
            schema="warehouse",
            login="warehouse",
            password=password,
        )
        if found is None:
            session.add(new)
        elif (found.host, found.login) == (new.host, new.login):
            # Without loading the row, whose old password may be under a key that is lost.
            table = Connection.__table__
            session.execute(table.update().where(table.c.id == found.id).values(password=new._password))
