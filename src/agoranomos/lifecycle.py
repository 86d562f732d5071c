"""Start and stop the containers, in an order that lets running tasks finish."""

import time

from agoranomos import excerpt, output, sizes
from agoranomos.compose import Compose
from agoranomos.engine import Container, Engine
from agoranomos.errors import Problem
from agoranomos.installation import Installation

SETUP = "airflow-init"
# The scheduler goes first, so that a worker is given nothing new while it finishes.
TASK_RUNNERS = ("airflow-scheduler", "airflow-worker")
START_TIMEOUT = 600


class Stack:
    def __init__(self, install: Installation, engine: Engine, compose: Compose) -> None:
        self.install = install
        self.engine = engine
        self.compose = compose
        self.project = install.project

    def containers(self) -> list[Container]:
        return self.engine.containers(self.project)

    def _compose(self, title: str, *arguments: str) -> None:
        with output.step(title) as show:
            self.compose.follow(*arguments, on_line=show).require(
                f"{title} failed.", "Put right what Compose reports, then try again."
            )

    def start(self, accept_new_key: bool = False) -> bool:
        """Bring the containers in line with the files. Returns whether anything had to change."""
        services = self.compose.services()
        lasting = [service.name for service in services if not service.runs_once]
        containers = self.containers()
        outdated = self.compose.outdated_containers() if containers else set()
        obsolete = [
            each
            for each in containers
            if each.name in outdated or each.service not in [service.name for service in services]
        ]
        unhealthy = [each for each in containers if each.condition in ("unhealthy", "restarting", "paused")]
        is_set_up = any(each.service == SETUP and each.condition == "exited (0)" for each in containers)
        running = {each.service for each in containers if each.state == "running"}
        if is_set_up and running.issuperset(lasting) and not (obsolete or unhealthy or accept_new_key):
            self._await_health(lasting)
            return False

        if paused := [each.service for each in containers if each.state == "paused"]:
            self._compose("Unpausing", "unpause", *paused)
        if any(each.service != SETUP for each in obsolete):
            _stop_task_runners(self.engine, self.project)
        if stuck := [each.service for each in unhealthy if each.state != "paused" and each.service in lasting]:
            self._compose(f"Stopping what is unhealthy: {', '.join(stuck)}", "stop", *stuck)
        self._compose("Starting Postgres", "up", "--detach", "postgres")
        self.run_setup(accept_new_key)
        self._compose("Starting the services", "up", "--detach", "--remove-orphans")
        self._await_health(lasting)
        return True

    def run_setup(self, accept_new_key: bool = False) -> None:
        """Run airflow-init to its end. If it fails, no Airflow service starts on the new settings."""
        with output.step("Preparing the databases"):
            if accept_new_key:
                text = self.compose.capture(
                    "run", "--rm", "--no-deps", "-T", SETUP, "setup", "--accept-new-key", timeout=None
                ).require("The new secrets could not be applied.")
                for line in text.splitlines():
                    if line.startswith("NOTICE: "):
                        output.warn(line.removeprefix("NOTICE: "))
            before = {each.id: each.restarts for each in self.containers()}
            # A new container, so that its log holds this run alone.
            self.compose.capture("up", "--detach", "--force-recreate", SETUP).require(f"{SETUP} did not start.")
            while True:
                found = {each.service: each for each in self.containers()}
                if _has_failed(found["postgres"], before):
                    raise self._failure(found["postgres"])
                if found[SETUP].state == "exited":
                    break
                time.sleep(0.3)
            if found[SETUP].exit_code:
                raise self._failure(found[SETUP])

    def _await_health(self, services: list[str]) -> None:
        started = time.monotonic()
        before = {each.id: each.restarts for each in self.containers()}
        waiting = [each for each in self.containers() if each.service in services and not each.ready]
        if not waiting:
            return
        with output.step("Waiting for the services") as show:
            while waiting:
                show(", ".join(each.service for each in waiting))
                time.sleep(0.3)
                current = [each for each in self.containers() if each.id in {old.id for old in waiting}]
                for container in current:
                    if container.ready:
                        output.note(f"  {container.service}: {container.condition}")
                    elif _has_failed(container, before) or time.monotonic() - started > START_TIMEOUT:
                        raise self._failure(container)
                waiting = [each for each in current if not each.ready]

    def _failure(self, container: Container) -> Problem:
        what = "keeps stopping" if container.restarts else f"is {container.condition}"
        if container.state == "exited":
            what = f"failed with exit code {container.exit_code}"
        if container.out_of_memory:
            what += f": it ran out of its {sizes.for_people(container.memory_limit)} of memory"
        evidence = excerpt.telling_lines(self.engine.log(container))
        if container.health == "unhealthy" and container.last_probe:
            evidence += f"\nHealth check: {container.last_probe}"
        return Problem(
            f"{container.service} {what}.",
            f"Its whole log: agoranomos logs {container.service}",
            evidence=evidence,
        )


def _stop_task_runners(engine: Engine, project: str) -> None:
    for service in TASK_RUNNERS:
        # Through the engine, since Compose no longer knows the worker of an overlay that is now off.
        if running := [each for each in engine.containers(project) if each.service == service and each.is_up]:
            with output.step(f"Stopping {service} once its running tasks have ended"):
                engine.stop(running)


def remove_containers(install: Installation, engine: Engine, project: str, now: bool) -> None:
    """Works from the containers' labels, so that a stack with broken or lost settings can be stopped too."""
    if now:
        engine.kill([each for each in engine.containers(project) if each.service in TASK_RUNNERS])
    else:
        _stop_task_runners(engine, project)
    with output.step("Stopping the services") as show:
        Compose(install, fetch=True).remove_project(project, show)


def _has_failed(container: Container, restarts_before: dict[str, int]) -> bool:
    return (
        container.restarts > restarts_before.get(container.id, 0)
        or container.state in ("exited", "dead")
        or container.condition == "unhealthy"
    )
