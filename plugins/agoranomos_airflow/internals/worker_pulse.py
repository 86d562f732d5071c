"""A Celery worker's heartbeat, which stops when the worker is deaf: it has a free slot, and leaves a message lying.

Such a worker still answers a ping. It is first made to reconnect, which costs its running tasks nothing.
"""

import logging
import socket
import time
from contextlib import suppress
from typing import Any

from airflow.configuration import conf
from celery.signals import heartbeat_sent, task_postrun, worker_ready
from celery.worker import state
from setproctitle import setproctitle

from agoranomos_airflow.broker import Broker, Unavailable, Worker
from agoranomos_airflow.paths import HEARTBEAT
from agoranomos_airflow.watchdog import patience

LOOK_INTERVAL = 4

log = logging.getLogger(__name__)


def _drop_connection() -> None:
    raise ConnectionResetError("This worker has a free slot and takes no task, so it reconnects.")


class Pulse:
    def __init__(self) -> None:
        self._consumer: Any = None
        self._broker: Broker | None = None
        self._last_look = 0.0
        self._lying: dict[bytes, int] = {}  # each queue's oldest message, and at how many looks it was there

    def on_ready(self, sender: Any, **_details: object) -> None:
        self._consumer = sender
        with suppress(ValueError):  # the user's own broker may not be a Valkey
            self._broker = Broker(conf.get("celery", "broker_url"))

    def _look(self, broker: Broker) -> None:
        queues = list(self._consumer.app.amqp.queues.consume_from)
        slots = getattr(self._consumer.controller, "max_concurrency", None) or self._consumer.pool.num_processes
        free = slots - len(state.reserved_requests)
        try:
            broker.announce(Worker(socket.gethostname(), queues, max(free, 0)))
            oldest = [message for message in map(broker.oldest, queues) if message] if free > 0 else []
        except Unavailable:
            oldest = []
        self._lying = {message: self._lying.get(message, 0) + 1 for message in oldest}

    def on_heartbeat(self, sender: Any, **_details: object) -> None:
        allowed = max(int(patience("celery") / 3 / LOOK_INTERVAL), 2)
        if self._broker and time.monotonic() - self._last_look >= LOOK_INTERVAL:
            self._look(self._broker)
            self._last_look = time.monotonic()
            if max(self._lying.values(), default=0) == allowed + 1:
                sender.timer.call_after(0, _drop_connection)
        if self._consumer and max(self._lying.values(), default=0) <= allowed:
            HEARTBEAT.touch()


def _show_idle(**_details: object) -> None:
    """Airflow leaves the last task's id in the process list, where a drain would take it for running."""
    setproctitle("airflow supervisor: <idle>")


def report() -> None:
    task_postrun.connect(_show_idle)
    pulse = Pulse()
    worker_ready.connect(pulse.on_ready, weak=False)
    heartbeat_sent.connect(pulse.on_heartbeat, weak=False)
