"""What must hold before a start. Each check changes nothing, and raises a Problem or returns warnings."""

import os
import re
import socket
from collections.abc import Iterable, Mapping

from agoranomos import envfile, settings, sizes, sizing, spelling, userfiles
from agoranomos.engine import Engine, Machine, version_of
from agoranomos.errors import Problem, nearest
from agoranomos.images import airflow, bases
from agoranomos.installation import Installation
from agoranomos.sizes import GIB, MIB

OLDEST_ENGINE = (20, 10)
POSTGRES_MAJOR = "17"
DISK_TO_BUILD = 4 * GIB
DISK_TO_RUN = 512 * MIB


def _settle(remarks: Iterable[tuple[str, spelling.Remark | None]]) -> list[str]:
    placed = [(f"{place}: {remark.text}", remark.fatal) for place, remark in remarks if remark]
    if faults := [text for text, fatal in placed if fatal]:
        raise Problem("\n".join(faults), "Correct that and try again. docs/configuration.md lists the settings.")
    return [text for text, _ in placed]


def compose_files(install: Installation) -> list[str]:
    files = install.compose_files
    for file in files:
        if not file.is_file():
            meant = nearest(file.name, (other.name for other in install.home.glob("*.y*ml")), 0.8)
            raise Problem(
                f"COMPOSE_FILE names {file.name!r}, which is not in {file.parent}.",
                f"Did you mean {meant}?" if meant else "Write it as COMPOSE_FILE=compose.yaml:other.yaml",
            )
    if files[0].resolve() != (install.home / "compose.yaml").resolve():
        raise Problem("COMPOSE_FILE must begin with compose.yaml.", "Overlays follow it, after a colon.")
    return [
        f"Compose ignores {override.name}, because COMPOSE_FILE is set. To use it, add :{override.name} there."
        for override in install.home.glob("compose.override.y*ml")
        if install.given("COMPOSE_FILE") and override not in files
    ]


def dotenv(install: Installation) -> list[str]:
    readers = [install.dotenv, install.home / "airflow.env", *install.compose_files]
    used = {name for file in readers for name in re.findall(r"\$\{?(\w+)", userfiles.read_text(file))}
    faults = {name: settings.fault(name, install.given(name)) for name in settings.SETTINGS}
    warnings = _settle(
        [(install.origin(name), spelling.Remark(text, fatal=True)) for name, text in faults.items() if text]
        + [(install.origin(name), spelling.review_dotenv_name(name, used)) for name in install.entries]
    )
    return warnings + [
        f"{name} in your shell's environment hides the value in .env."
        for name, entry in install.entries.items()
        if name in settings.SETTINGS and install.given(name) != entry.value
    ]


def read_airflow_env(install: Installation) -> Mapping[str, envfile.Entry]:
    known = {name: entry.value for name, entry in install.entries.items()} | dict(os.environ)
    return envfile.parse(userfiles.read_text(install.home / "airflow.env"), known, "airflow.env")


def airflow_env(install: Installation, engine: Engine, image: str) -> list[str]:
    entries = read_airflow_env(install)
    has_options = any(name.upper().startswith(spelling.PREFIX) for name in entries)
    facts = airflow.facts(engine, image) if has_options else airflow.Facts()
    return _settle(
        (
            f"airflow.env, line {entry.line}",
            spelling.review_airflow_env_name(name, facts.options, facts.renamed_options),
        )
        for name, entry in entries.items()
    )


def engine_is_fit(machine: Machine) -> list[str]:
    if (version_of(machine.engine_version) or OLDEST_ENGINE) < OLDEST_ENGINE:
        raise Problem(f"Docker Engine is {machine.engine_version}, and 20.10 or later is needed.", "Upgrade it.")
    if machine.enforces_memory_limits:
        return []
    return ["This engine cannot enforce memory limits. Turn on the kernel's memory cgroup; see `docker info`."]


def memory(install: Installation, machine: Machine) -> list[str]:
    total = sum(sizing.limits(install.uses_celery, {name: install[name] for name in settings.SETTINGS}).values())
    if total <= sizing.available(machine.memory):
        return []
    return [
        f"The memory limits add up to {sizes.for_people(total)}, and Docker has "
        f"{sizes.for_people(machine.memory)} with the host's share. "
        f"Lower {sizing.task_setting(install.uses_celery)} in .env."
    ]


def disk(free: int | None, needed: int) -> None:
    if free is not None and free < needed:
        raise Problem(
            f"Docker's disk has {sizes.for_people(free)} free, and {sizes.for_people(needed)} is needed.",
            "Free some space: `docker system df` shows what takes it.",
        )


def free_disk(install: Installation, engine: Engine) -> int | None:
    image = bases.base_names(install)["postgres"]
    free = engine.free_disk_seen_from_host()
    if free is None and engine.image(image):
        free = int(engine.ask_image(image, ["df", "--output=avail", "-B1", "/"]).split()[-1])
    return free


def port(install: Installation, project: str, engine: Engine) -> None:
    number = int(install["AIRFLOW_PORT"])
    holder = engine.container_on_port(number)
    if holder in [container.name for container in engine.containers(project)]:
        return
    with socket.socket() as probe:
        probe.settimeout(2)
        if holder or probe.connect_ex(("127.0.0.1", number)) == 0:
            user = f"the container {holder}" if holder else "another program"
            raise Problem(f"Port {number} on 127.0.0.1 is in use by {user}.", "Stop it, or set AIRFLOW_PORT in .env.")


def database_version(install: Installation, engine: Engine) -> None:
    volume = f"{install.project}_postgres"
    running = any(each.service == "postgres" and each.ready for each in engine.containers(install.project))
    if running or not engine.has_volume(volume):
        return
    # From version 18 on, the official image keeps its data two folders down.
    script = "cat /volume/PG_VERSION /volume/*/docker/PG_VERSION 2>/dev/null"
    image = bases.base_names(install)["postgres"]
    found = engine.ask_image(image, ["sh", "-c", script], [f"{volume}:/volume:ro"], user="999:999").split()
    if found and found[0] != POSTGRES_MAJOR:
        raise Problem(
            f"The volume {volume} was made by PostgreSQL {found[0]}, and this stack runs {POSTGRES_MAJOR}.",
            f"It is untouched. Dump it with PostgreSQL {found[0]} and load the dump into a new installation.",
        )
