"""Take the stack's secrets out of a task's configuration.

Stock, a task is a fork of the scheduler or the worker, and only the database's address is hidden from
`conf.get`. Copies stay in its memory, where code that searches will find them.
"""

from airflow.sdk.execution_time import supervisor

from agoranomos_airflow.internals import configuration, harmless


def apply() -> None:
    stock = supervisor.block_orm_access

    def block_orm_access() -> None:
        with harmless():
            configuration.forget_secrets()
        stock()

    supervisor.block_orm_access = block_orm_access
