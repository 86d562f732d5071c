"""Start and stop the containers, in an order that lets running tasks finish."""

import time
from contextlib import nullcontext

from agoranomos import excerpt, output, sizes
from agoranomos.compose import Compose
from agoranomos.drain import TASK_RUNNERS, Drain, Manner
from agoranomos.engine import Container, Engine
from agoranomos.errors import Problem
from agoranomos.installation import Installation

SETUP = "airflow-init"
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

    def start(self, manner: Manner, *, replace_all: bool = False, accept_new_key: bool = False) -> bool:
        """Bring the containers in line with the files. Returns whether anything had to change."""
        services = self.compose.services()
        lasting = [service.name for service in services if not service.runs_once]
        containers = self.containers()
        outdated = self.compose.outdated_containers() if containers else set()
        obsolete = {
            each.service
            for each in containers
            if replace_all or each.name in outdated or each.service not in [service.name for service in services]
        }
        stuck = {each.service for each in containers if each.condition in ("unhealthy", "restarting")} & {*lasting}
        is_set_up = any(each.service == SETUP and each.condition == "exited (0)" for each in containers)
        running = {each.service for each in containers if each.state == "running"}
        if is_set_up and running.issuperset(lasting) and not (obsolete or stuck or accept_new_key):
            self._await_health(lasting)
            return False

        _unpause(self.engine, self.project)
        # An unhealthy api-server or database is mended at once: running tasks are waiting for it.
        disturbs_tasks = (obsolete | stuck) & {*TASK_RUNNERS} or obsolete & {"airflow-api-server", "postgres", "valkey"}
        with Drain(self.engine, self.project).held(manner) if disturbs_tasks else nullcontext():
            if stuck:
                self._compose(f"Stopping what is unhealthy: {', '.join(sorted(stuck))}", "stop", *stuck)
            anew = ["--force-recreate"] if replace_all else []
            self._compose("Starting Postgres", "up", "--detach", *anew, "postgres")
            self.run_setup(accept_new_key)
            others = [service.name for service in services if service.name != "postgres"] if replace_all else []
            self._compose("Starting the services", "up", "--detach", "--remove-orphans", *anew, *others)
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


def _unpause(engine: Engine, project: str) -> None:
    for container in engine.containers(project):
        if container.state == "paused":
            engine.unpause(container)


def remove_containers(install: Installation, engine: Engine, project: str, manner: Manner) -> None:
    """Works from the containers' labels, so that a stack with broken or lost settings can be stopped too."""
    compose = Compose(install, fetch=True)
    _unpause(engine, project)
    with Drain(engine, project).held(manner), output.step("Stopping the services") as show:
        compose.remove_project(project, show)


def _has_failed(container: Container, restarts_before: dict[str, int]) -> bool:
    return (
        container.restarts > restarts_before.get(container.id, 0)
        or container.state in ("exited", "dead")
        or container.condition == "unhealthy"
    )
