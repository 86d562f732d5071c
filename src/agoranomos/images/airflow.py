"""The Airflow image: the base, our lock, the user's packages and our code."""

import json
import re
import shlex
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from agoranomos import network, userfiles
from agoranomos.engine import Engine
from agoranomos.errors import Problem
from agoranomos.images import bases, build
from agoranomos.installation import Installation

SITE_PACKAGES = "home/airflow/.local/lib/python3.13/site-packages"

_DEBIAN_PACKAGE = re.compile(r"[a-z0-9][a-z0-9+.-]+(:[a-z0-9]+)?(=[\w.+~:*-]+)?")


@dataclass(frozen=True)
class Facts:
    """What the build learnt about the Airflow in an image."""

    airflow_version: str = ""
    patched: bool = False
    options: list[str] = field(default_factory=list)
    renamed_options: dict[str, str] = field(default_factory=dict)
    schema_heads: dict[str, str] = field(default_factory=dict)


def facts(engine: Engine, image: str) -> Facts:
    return Facts(**json.loads(engine.ask_image(image, ["cat", "/etc/agoranomos/facts.json"])))


def name(project: str) -> str:
    return f"localhost/agoranomos/airflow:{project}"


def system_packages(text: str) -> list[str]:
    packages = []
    for number, line in enumerate(text.splitlines(), 1):
        for word in line.partition("#")[0].split():
            if not _DEBIAN_PACKAGE.fullmatch(word):
                raise Problem(
                    f"apt-packages.txt, line {number}: {word!r} is not the name of a Debian package.",
                    "Write one name on each line.",
                )
            packages.append(word)
    return packages


def _lines(lines: list[str]) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode()


def _sources(install: Installation) -> build.Files:
    home = install.home
    return {
        **build.read_folder(home / "images/airflow"),
        **build.read_folder(home / "plugins/agoranomos_airflow", under=f"root/{SITE_PACKAGES}/agoranomos_airflow"),
        **build.read_folder(home / "images/airflow/site-packages", under=f"root/{SITE_PACKAGES}"),
        "root/etc/agoranomos/uid": install["AIRFLOW_UID"].encode(),
        "requirements.txt": _lines(userfiles.read_text(home / "requirements.txt").splitlines()),
        "apt-packages.txt": _lines(system_packages(userfiles.read_text(home / "apt-packages.txt"))),
    }


def index_for_tasks(index: Mapping[str, str]) -> str:
    """uv's settings for @task.virtualenv. An address with a login in it stays out of the image."""
    address = index.get("UV_DEFAULT_INDEX", "")
    if not address or "@" in address:
        return ""
    return f"[[index]]\nurl = {json.dumps(address)}\ndefault = true\n"


def _host_network() -> build.Files:
    index = network.package_index()
    return {
        "host-ca.crt": network.ca_bundle(),
        "index.env": _lines([f"{variable}={shlex.quote(value)}" for variable, value in index.items()]),
        "root/etc/uv/uv.toml": index_for_tasks(index).encode(),
    }


class Recipe:
    """The image as the files now describe it.

    The host's network settings are not among its inputs: they differ under sudo and on another
    network, which is no reason to restart a stack.
    """

    def __init__(self, install: Installation, engine: Engine) -> None:
        self._engine = engine
        self._files = _sources(install)
        self._name = name(install.project)
        base_name = bases.base_names(install)["airflow"]
        base = engine.image(base_name)
        self._arguments = {"BASE_IMAGE": base_name}
        self._inputs = build.fingerprint(self._files, base.id if base else "")

    def existing(self) -> str | None:
        own = self._engine.image(self._name)
        if own and own.labels.get(build.INPUTS_LABEL) == self._inputs:
            return own.id
        return self._engine.image_with_label(build.INPUTS_LABEL, self._inputs)

    def build(self) -> str:
        """Docker moves the name only when every step has passed, the import check too."""
        with tempfile.TemporaryDirectory() as context:
            build.write_context(Path(context), self._files | _host_network())
            extras = [name for name in ("requirements.txt", "apt-packages.txt") if self._files[name].strip()]
            advice = f"Check {' and '.join(extras)}" if extras else "Check the network and Docker's disk"
            build.build(
                "the Airflow image",
                Path(context),
                self._name,
                self._inputs,
                self._arguments,
                next_step=f"{advice}, then try again. No container was touched.",
            )
        return self._name
