"""A connection from Airflow's pool, for our own tables."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from airflow import settings


@contextmanager
def own_connection() -> Iterator[Any]:
    """A transaction apart from Airflow's, so that a fault in ours cannot spoil theirs."""
    with settings.get_engine().begin() as connection:
        yield connection.connection.driver_connection
