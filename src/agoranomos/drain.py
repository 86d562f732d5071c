"""Let running tasks finish while no new one starts.

The scheduler holds tasks back only while this keeps renewing a lease. If the CLI dies, work resumes by itself.
"""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from threading import Event, Thread

from agoranomos import output
from agoranomos.database import ActiveTask, Database
from agoranomos.engine import Container, Engine
from agoranomos.errors import Problem

TASK_RUNNERS = ("airflow-scheduler", "airflow-worker")
_RENEW = "cd /run/agoranomos && touch drain && cat drain-answer"
_RELEASE = "rm -f /run/agoranomos/drain /run/agoranomos/drain-answer"
# A scheduler that has not answered by then is not scheduling either.
_ANSWER_WAIT = 20
# A supervisor, not the task's own process: it still needs the api-server after that has ended.
_BUSY_SUPERVISOR = re.compile(r"airflow (?:supervisor|worker -- LocalExecutor): ([0-9a-f-]{36})")


@dataclass(frozen=True)
class Manner:
    """How to treat running tasks."""

    now: bool
    timeout: int


class Drain:
    def __init__(self, engine: Engine, project: str) -> None:
        self._engine = engine
        self._project = project
        self._database = Database(engine, project)
        # These very containers: their replacements must not inherit the lease.
        self._schedulers = [each for each in self._runners() if each.service == "airflow-scheduler"]
        self._is_quiet = Event()  # the scheduler holds back, and no task is on its way to a worker

    def _runners(self) -> list[Container]:
        return [each for each in self._engine.containers(self._project) if each.service in TASK_RUNNERS and each.is_up]

    def _tell_schedulers(self, script: str) -> list[str]:
        command = ["sealed-env", "-i", "/bin/sh", "-c", script]
        return [self._engine.execute(each, command).stdout for each in self._schedulers]

    def _keep_lease(self, released: Event) -> None:
        while True:
            if all(answer == "0" for answer in self._tell_schedulers(_RENEW)):
                self._is_quiet.set()
            else:
                self._is_quiet.clear()
            if released.wait(3 if self._is_quiet.is_set() else 0.5):
                return

    def _running_ids(self) -> set[str]:
        """From the process lists, which hold the truth even while Postgres is down."""
        titles = [title for each in self._runners() for title in self._engine.process_titles(each)]
        return {match[1] for match in map(_BUSY_SUPERVISOR.match, titles) if match}

    def _describe(self, ids: set[str]) -> list[str]:
        known: dict[str, ActiveTask] = {}
        with suppress(Problem):
            known = {task.id: task for task in self._database.active_tasks()}
        return sorted(known[each].label if each in known else f"task instance {each}" for each in ids)

    def _wait(self, timeout: int) -> None:
        began, shown = time.monotonic(), set[str]()
        with output.step("Draining: no new task starts") as show:
            while True:
                waited = time.monotonic() - began
                is_quiet = self._is_quiet.is_set() or waited > _ANSWER_WAIT
                running = self._running_ids()
                if is_quiet and not running:
                    return
                if running and running != shown:
                    output.note(f"  Waiting for {', '.join(self._describe(running))}")
                shown = running
                if running and waited > timeout:
                    raise Problem(
                        f"Gave up after {timeout} s. Still running: {', '.join(self._describe(running))}.",
                        "Nothing was stopped, and scheduling goes on. Try a longer --timeout, or --now.",
                    )
                show(f"{len(running)} running, for {waited:.0f} s. Ctrl-C leaves the stack running.")
                time.sleep(min(0.3 + waited / 30, 2))

    def _cut_short(self) -> None:
        running = self._running_ids()
        names = self._describe(running)
        self._engine.kill(self._runners())
        if names:
            try:
                self._database.disown(running)
                output.note(f"Cut short, and will run again at the next start: {', '.join(names)}.")
            except Problem:
                output.note(
                    f"Cut short: {', '.join(names)}. Under Celery they run again only if they have a retry left."
                )

    @contextmanager
    def held(self, manner: Manner) -> Iterator[None]:
        """Within the block no task runs, and none starts on the old containers."""
        if not self._runners():
            yield
            return
        released = Event()
        renewing = Thread(target=self._keep_lease, args=[released], daemon=True)
        renewing.start()
        try:
            if manner.now:
                self._is_quiet.wait(3)
                released.set()  # these containers may be started again
                self._cut_short()
            else:
                self._wait(manner.timeout)
            yield
        finally:
            released.set()
            renewing.join(10)
            self._tell_schedulers(_RELEASE)
