"""Let the CeleryExecutor sit out an outage of its broker.

Stock, a task that cannot be sent fails without having run, and an error while reading results ends the
scheduler's loop.
"""

import logging
from typing import Any

from airflow.providers.celery.executors.celery_executor import CeleryExecutor
from airflow.providers.celery.executors.celery_executor_utils import ExceptionWithTraceback

log = logging.getLogger(__name__)


def apply() -> None:
    stock_send = CeleryExecutor._send_workloads_to_celery
    stock_sync = CeleryExecutor.sync

    def send(self: Any, workloads: list[Any]) -> list[Any]:
        """What this leaves out stays in the executor's own queue, for the next round."""
        sent = []
        for workload in workloads:
            (outcome,) = stock_send(self, [workload])
            if isinstance(outcome[2], ExceptionWithTraceback):
                log.warning("The broker took no task, so it waits in the scheduler: %r", outcome[2].exception)
                break
            sent.append(outcome)
        return sent

    def sync(self: Any) -> None:
        try:
            stock_sync(self)
        except Exception as error:
            log.warning("The broker gave no results: %r", error)

    CeleryExecutor._send_workloads_to_celery = send
    CeleryExecutor.sync = sync
