"""Celery's results as a validated status, and nothing else.

Task code can write them, and the scheduler reads them. Stock, it would build whatever exception a result
names, and a result that does not decode would end its loop.
"""

import json
from typing import Any

from celery import states
from celery.backends.redis import RedisBackend

LONGEST = 200


def validated(payload: bytes | str) -> dict[str, Any]:
    try:
        meta = json.loads(payload) if len(payload) <= LONGEST else None
    except ValueError:
        meta = None
    if not isinstance(meta, dict) or not isinstance(meta.get("task_id"), str):
        meta = {"task_id": ""}
    status = meta.get("status")
    known = isinstance(status, str) and status in states.ALL_STATES
    return {"task_id": meta["task_id"], "status": status if known else states.PENDING, "result": None}


class StatusOnly(RedisBackend):  # type: ignore[misc]
    def encode(self, data: dict[str, Any]) -> str:
        return json.dumps({"task_id": data["task_id"], "status": data["status"]})

    def decode_result(self, payload: bytes | str) -> dict[str, Any]:
        return validated(payload)

    def meta_from_decoded(self, meta: dict[str, Any]) -> dict[str, Any]:
        return meta

    def get(self, key: bytes) -> Any:
        return self.mget([key])[0]  # GET fails on a key of another type

    # The scheduler polls, so neither side needs the right to use channels.
    def _set(self, key: bytes, value: str) -> None:
        self.client.setex(key, self.expires, value)

    def on_task_call(self, producer: object, task_id: str) -> None:
        pass

    def add_pending_result(self, result: Any, **_options: object) -> Any:
        return result

    def remove_pending_result(self, result: Any) -> Any:
        return result
