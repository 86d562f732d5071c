"""Where a queued task is on its way to a worker: in an executor, in the pool's pipe, or in the broker."""

from functools import cache
from typing import Any

from airflow.configuration import conf


@cache
def _broker() -> Any:
    from agoranomos_airflow.broker import Broker

    return Broker(conf.get("celery", "broker_url"))


class Queues:
    """One look. Each of the broker's queues is read once."""

    def __init__(self, executors: list[Any]) -> None:
        self._executors = executors
        self._messages: dict[str, dict[str, bytes] | None] = {}

    def _in_broker(self, queue: str) -> dict[str, bytes] | None:
        """None if the broker cannot tell."""
        from agoranomos_airflow.broker import Unavailable

        if queue not in self._messages:
            try:
                self._messages[queue] = _broker().messages(queue)
            except (Unavailable, ValueError):  # or it is not a Valkey
                self._messages[queue] = None
        return self._messages[queue]

    def may_hold(self, ti: Any) -> bool:
        for executor in self._executors:
            if ti.key in executor.queued_tasks:
                return True
            if ti.key in executor.running and executor.is_local:
                return not executor.activity_queue.empty()
            if ti.key in executor.running:
                messages = self._in_broker(ti.queue)
                return messages is None or ti.external_executor_id in messages
        return False

    def withdraw(self, ti: Any) -> bool:
        """Take the task back, unless a worker has it or is about to."""
        for executor in self._executors:
            if executor.queued_tasks.pop(ti.key, None):
                return True
            if ti.key in executor.running and not executor.is_local:
                message = (self._in_broker(ti.queue) or {}).get(ti.external_executor_id)
                if message and _broker().withdraw(ti.queue, message):
                    executor.running.discard(ti.key)
                    executor.workloads.pop(ti.key, None)
                    return True
        return False
