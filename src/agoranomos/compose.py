"""The door to Docker Compose. It runs in the installation's folder, so it reads .env as a user's would."""

import json
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from agoranomos import compose_binary, process
from agoranomos.errors import Problem
from agoranomos.installation import Installation


@dataclass(frozen=True)
class Service:
    name: str
    runs_once: bool


class Compose:
    def __init__(self, install: Installation, *, fetch: bool = False) -> None:
        command = compose_binary.find() or (compose_binary.fetch(install) if fetch else None)
        if not command:
            raise Problem(
                "Docker Compose 2.24.4 or later is needed, and was not found.",
                "Run `agoranomos up`, which fetches it or says how to install it.",
            )
        self.command = command
        self._home = install.home

    def capture(self, *arguments: str, timeout: float | None = 120) -> process.Result:
        return process.capture([*self.command, *arguments], cwd=self._home, timeout=timeout)

    def follow(self, *arguments: str, on_line: Callable[[str], None]) -> process.Result:
        return process.follow([*self.command, *arguments], on_line, cwd=self._home)

    def become(self, *arguments: str) -> NoReturn:
        """Hand over the terminal, the signals and the exit code."""
        os.chdir(self._home)
        os.execvp(self.command[0], [*self.command, *arguments])

    def remove_project(self, project: str, on_line: Callable[[str], None]) -> None:
        """Away from our files, Compose reads the services and their order from the containers' labels."""
        environment = {name: value for name, value in os.environ.items() if name != "COMPOSE_FILE"}
        command = [*self.command, "--project-name", project, "down", "--remove-orphans"]
        process.follow(command, on_line, cwd=Path("/"), env=environment).require("The stack did not stop.")

    def services(self) -> list[Service]:
        text = self.capture("config", "--format", "json").require(
            "Compose cannot read the stack's files.", "Correct the file or the setting that it names."
        )
        services = json.loads(text)["services"]
        awaited = {
            name
            for service in services.values()
            for name, need in service.get("depends_on", {}).items()
            if need["condition"] == "service_completed_successfully"
        }
        return [
            Service(name, name in awaited or service.get("restart") == "no")
            for name, service in services.items()
            if service.get("scale", service.get("deploy", {}).get("replicas", 1))
        ]

    def outdated_containers(self) -> set[str]:
        """The containers that `up` would replace. Compose alone knows how it hashes a configuration."""
        plan = self.capture("--dry-run", "up", "--no-start")
        return set(re.findall(r"Container (\S+)\s+Recreate\s*$", plan.stdout + plan.stderr, re.MULTILINE))
