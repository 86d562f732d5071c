"""Find a Compose that is new enough, or fetch a private one from the distribution's packages."""

import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from agoranomos import apt, output, process
from agoranomos.engine import version_of
from agoranomos.errors import Problem
from agoranomos.installation import Installation, cache_folder

OLDEST = (2, 24, 4)
HOW_TO_INSTALL = (
    "Install Docker's Compose plugin: the package docker-compose-plugin from Docker's repository, "
    "docker-compose-v2 on Ubuntu, or Docker Desktop."
)


def private_copy() -> Path:
    return cache_folder() / "bin" / "docker-compose"


def version(command: list[str]) -> str | None:
    result = process.capture([*command, "version", "--short"])
    return None if result.code else result.stdout.strip()


def is_supported(reported: str | None) -> bool:
    # A build from source, such as conda-forge's, calls itself "dev". Version 1 never does.
    return reported is not None and (version_of(reported) or OLDEST) >= OLDEST


def _candidates() -> Iterator[list[str]]:
    yield ["docker", "compose"]
    # The private copy exists only where docker-compose was no use, and version 1 is slow to say so.
    yield [str(private_copy())]
    yield ["docker-compose"]


def find() -> list[str] | None:
    return next((command for command in _candidates() if is_supported(version(command))), None)


def _packages(install: Installation, folder: Path) -> Iterator[Path]:
    for name in ("docker-compose-plugin", "docker-compose-v2"):
        if package := apt.download_from_host_sources(name, folder):
            yield package
    yield apt.Debian13.for_installation(install, folder / "apt").download_one("docker-compose")


def fetch(install: Installation) -> list[str]:
    found = next(filter(None, map(version, _candidates())), None)
    lack = f"Docker Compose 2.24.4 or later is needed, and this machine has {found or 'none'}."
    if not apt.is_available():
        raise Problem(lack, HOW_TO_INSTALL)
    output.note(lack)
    private_copy().parent.mkdir(parents=True, exist_ok=True)
    with (
        output.step(f"Fetching a private copy into {private_copy().parent}"),
        tempfile.TemporaryDirectory(dir=private_copy().parent) as scratch,
    ):
        try:
            for package in _packages(install, Path(scratch)):
                files = Path(scratch, "files")
                apt.unpack(package, files)
                for binary in files.rglob("docker-compose"):
                    if not binary.is_symlink() and is_supported(version([str(binary)])):
                        binary.replace(private_copy())
                        return [str(private_copy())]
                shutil.rmtree(files)
        except Problem as problem:
            raise Problem(lack, HOW_TO_INSTALL, evidence=f"{problem.found}\n{problem.evidence}") from problem
    raise Problem(lack, HOW_TO_INSTALL)
