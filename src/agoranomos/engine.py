"""The door to the Docker engine."""

import os
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import docker
import requests
from docker.errors import DockerException, NotFound

from agoranomos.errors import Problem
from agoranomos.process import Result

PROJECT_LABEL = "com.docker.compose.project"


@dataclass(frozen=True)
class Machine:
    engine_version: str
    memory: int
    enforces_memory_limits: bool
    rootless: bool


@dataclass(frozen=True)
class Container:
    id: str
    name: str
    service: str
    state: str  # Docker's word: created, running, paused, restarting, exited or dead
    health: str | None
    last_probe: str
    exit_code: int
    restarts: int
    out_of_memory: bool
    memory_limit: int
    port: int | None  # on the host, for the container's 8080

    @property
    def condition(self) -> str:
        if self.state == "running":
            return self.health or "running"
        return f"exited ({self.exit_code})" if self.state == "exited" else self.state

    @property
    def is_up(self) -> bool:
        return self.state in ("running", "restarting", "paused")

    @property
    def ready(self) -> bool:
        return self.condition in ("healthy", "running")


@dataclass(frozen=True)
class Image:
    id: str
    labels: Mapping[str, str]


def version_of(text: str) -> tuple[int, ...]:
    match = re.search(r"\d+\.\d+(\.\d+)?", text)
    return tuple(int(part) for part in match[0].split(".")) if match else ()


def memory_held(stat: Mapping[str, int]) -> int:
    """Anonymous and shared memory, under cgroup v2 or v1. The kernel can take page cache back."""
    if "anon" in stat:
        return stat["anon"] + stat.get("shmem", 0)
    return stat.get("total_rss", 0) + stat.get("total_shmem", 0)


def _container(reply: Mapping[str, Any]) -> Container:
    state, labels = reply["State"], reply["Config"]["Labels"]
    health = state.get("Health") or {}
    published = (reply["NetworkSettings"]["Ports"] or {}).get("8080/tcp")
    return Container(
        id=reply["Id"],
        name=reply["Name"].lstrip("/"),
        service=labels["com.docker.compose.service"],
        state=state["Status"],
        health=health.get("Status"),
        last_probe=health["Log"][-1]["Output"].strip() if health.get("Log") else "",
        exit_code=state["ExitCode"],
        restarts=reply["RestartCount"],
        out_of_memory=state["OOMKilled"],
        memory_limit=reply["HostConfig"]["Memory"],
        port=int(published[0]["HostPort"]) if published else None,
    )


def _unreachable(error: DockerException) -> Problem:
    if not shutil.which("docker"):
        return Problem("Docker is not installed.", "Install Docker Engine 20.10 or later, or Docker Desktop.")
    endpoint = os.environ.get("DOCKER_HOST") or "its socket"
    if "PermissionError" in str(error):
        return Problem(
            f"The Docker engine refuses your account at {endpoint}.",
            "Join the docker group (`sudo usermod -aG docker $USER`) and log in again.",
        )
    return Problem(
        f"No Docker engine answers at {endpoint}. Engine 20.10 or later is needed.",
        "Start Docker, or choose the right engine with `docker context use`.",
    )


class Engine:
    def __init__(self) -> None:
        try:
            self._client = docker.from_env()
        except DockerException as error:
            raise _unreachable(error) from error
        self._api = self._client.api

    def machine(self) -> Machine:
        info = self._api.info()
        return Machine(
            engine_version=info["ServerVersion"],
            memory=info["MemTotal"],
            enforces_memory_limits=bool(info.get("MemoryLimit")),
            rootless="name=rootless" in (info.get("SecurityOptions") or ()),
        )

    def free_disk_seen_from_host(self) -> int | None:
        """None where the engine's disk is not this machine's, as with Docker Desktop."""
        info = self._api.info()
        try:
            return None if "Desktop" in info["OperatingSystem"] else shutil.disk_usage(info["DockerRootDir"]).free
        except OSError:
            return None

    def containers(self, project: str) -> list[Container]:
        labels = [f"{PROJECT_LABEL}={project}", "com.docker.compose.oneoff=False"]
        found = []
        for summary in self._api.containers(all=True, filters={"label": labels}):
            try:
                found.append(_container(self._api.inspect_container(summary["Id"])))
            except NotFound:
                continue
        return sorted(found, key=lambda container: container.name)

    def container_on_port(self, port: int) -> str | None:
        for summary in self._api.containers():
            if any(published.get("PublicPort") == port for published in summary["Ports"] or ()):
                return str(summary["Names"][0].lstrip("/"))
        return None

    def memory_used(self, container: Container) -> int | None:
        try:
            reply: Any = self._api.stats(container.id, stream=False, one_shot=True)
        except (DockerException, requests.RequestException):
            return None
        stat = reply.get("memory_stats", {}).get("stats")
        return memory_held(stat) if stat else None

    def execute(
        self, container: Container, command: Sequence[str], environment: Mapping[str, str] | None = None
    ) -> Result:
        try:
            session = self._api.exec_create(container.id, list(command), environment=dict(environment or {}))["Id"]
            stdout, stderr = self._api.exec_start(session, demux=True)
            code = self._api.exec_inspect(session)["ExitCode"]
        except (DockerException, requests.RequestException) as error:  # it has stopped, or is paused
            return Result(125, "", str(error))
        return Result(code, (stdout or b"").decode(errors="replace"), (stderr or b"").decode(errors="replace"))

    def process_titles(self, container: Container) -> list[str]:
        try:
            return [row[-1] for row in self._api.top(container.id)["Processes"] or ()]
        except DockerException:
            # Only a container that has stopped has no processes. Any other error must not pass for that.
            if self._api.inspect_container(container.id)["State"]["Status"] in ("running", "paused"):
                raise
            return []

    def unpause(self, container: Container) -> None:
        self._api.unpause(container.id)

    def kill(self, containers: Sequence[Container]) -> None:
        for container in containers:
            self._api.stop(container.id, timeout=0)

    def log(self, container: Container, lines: int = 300) -> str:
        return self._api.logs(container.id, tail=lines).decode(errors="replace")

    def image(self, name: str) -> Image | None:
        try:
            reply = self._client.images.get(name).attrs
        except NotFound:
            return None
        return Image(reply["Id"], reply["Config"].get("Labels") or {})

    def image_with_label(self, label: str, value: str) -> str | None:
        ids = self._api.images(quiet=True, filters={"label": f"{label}={value}"})
        return str(ids[0]) if ids else None

    def tag(self, image: str, name: str) -> None:
        repository, _, tag = name.rpartition(":")
        self._api.tag(image, repository, tag, force=True)

    def volumes(self, label: str) -> dict[str, Mapping[str, str]]:
        """The volumes that have this label, with all their labels."""
        found = self._api.volumes(filters={"label": label})["Volumes"] or ()
        return {volume["Name"]: volume["Labels"] for volume in found}

    def has_volume(self, name: str) -> bool:
        try:
            self._api.inspect_volume(name)
        except NotFound:
            return False
        return True

    def create_volume(self, name: str, labels: Mapping[str, str]) -> None:
        self._api.create_volume(name, labels=dict(labels))

    def remove_volume(self, name: str) -> None:
        self._api.remove_volume(name)

    def ask_image(self, image: str, command: Sequence[str], volumes: Sequence[str] = (), user: str = "") -> str:
        """The output of a command in a throwaway container, with no network."""
        container = self._client.containers.create(
            image,
            entrypoint=list(command),
            user=user,
            volumes=list(volumes),
            network_mode="none",
            cap_drop=["ALL"],
            log_config=docker.types.LogConfig(type="json-file"),
        )
        try:
            container.start()
            container.wait(timeout=60)
            return container.logs(stderr=False).decode(errors="replace")
        finally:
            container.remove(force=True, v=True)
