"""The door to Valkey: Celery's queues, and what each worker says of itself.

`python -m agoranomos_airflow.broker QUEUE...` prints both for the CLI.
"""

import json
import os
import sys
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any

import valkey

from agoranomos_airflow import credentials

TIMEOUT = 3
WORKER_NOTE_LIFE = 30
_WORKER_KEY = "agoranomos.worker."
Unavailable = valkey.ValkeyError


@dataclass(frozen=True)
class Worker:
    name: str
    queues: list[str]
    free_slots: int


def _field(text: bytes | None, *path: str) -> Any:
    """Task code can write to the broker, so anything in it may be garbage."""
    try:
        value = json.loads(text or b"")
        for name in path:
            value = value[name]
    except (ValueError, LookupError, TypeError, RecursionError):
        return None
    return value


class Broker:
    def __init__(self, url: str) -> None:
        self._client: Any = valkey.from_url(url, socket_timeout=TIMEOUT, socket_connect_timeout=TIMEOUT)

    def answers(self) -> bool:
        try:
            return bool(self._client.ping())
        except Unavailable:
            return False

    def depth(self, queue: str) -> int:
        return int(self._client.llen(queue))

    def oldest(self, queue: str) -> bytes | None:
        message: bytes | None = self._client.lindex(queue, -1)
        return message

    def messages(self, queue: str) -> dict[str, bytes]:
        """By the id that Airflow knows as a task instance's external_executor_id."""
        return {str(_field(message, "headers", "id")): message for message in self._client.lrange(queue, 0, -1)}

    def withdraw(self, queue: str, message: bytes) -> bool:
        """False if a worker was quicker."""
        return bool(self._client.lrem(queue, 1, message))

    def announce(self, worker: Worker) -> None:
        self._client.setex(_WORKER_KEY + worker.name, WORKER_NOTE_LIFE, json.dumps(asdict(worker)))

    def workers(self) -> list[Worker]:
        keys = list(self._client.scan_iter(f"{_WORKER_KEY}*"))
        found = []
        for note in self._client.mget(keys) if keys else ():
            name, queues, free_slots = (_field(note, field) for field in ("name", "queues", "free_slots"))
            if isinstance(queues, list) and isinstance(free_slots, int):
                found.append(Worker(str(name), [str(queue) for queue in queues], free_slots))
        return found

    def survey(self, queues: Iterable[str]) -> dict[str, object]:
        return {"depths": {queue: self.depth(queue) for queue in queues}, "workers": list(map(asdict, self.workers()))}


if __name__ == "__main__":
    print(json.dumps(Broker(os.environ[credentials.BROKER_URL]).survey(sys.argv[1:])))
