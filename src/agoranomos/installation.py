"""A folder with the Compose files and its .env."""

import fcntl
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from agoranomos import envfile, output, settings, userfiles
from agoranomos.errors import Problem
from agoranomos.settings import SETTINGS

_PACKAGE = Path(__file__).resolve().parent
FROM_WHEEL = (_PACKAGE / "stack").is_dir()
# Where this release's Compose files, images and demo are: inside the wheel, or the checkout itself.
STACK_FILES = _PACKAGE / "stack" if FROM_WHEEL else _PACKAGE.parent.parent

DOTENV_HEADER = """\
# The settings and secrets of this installation. .env.example lists every setting.
# Keep a copy somewhere safe, and keep it out of git.
"""


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "agoranomos"


def is_installation(folder: Path) -> bool:
    return (folder / "compose.yaml").is_file() and (folder / "plugins/agoranomos_airflow").is_dir()


class Installation:
    def __init__(self, home: Path) -> None:
        self.home = home
        self.dotenv = home / ".env"
        self.reload()

    @classmethod
    def find(cls) -> "Installation":
        here = Path.cwd()
        around = next((folder for folder in (here, *here.parents) if is_installation(folder)), None)
        # A checkout's launcher never acts on another checkout, only on a folder that `init` made.
        if around and (FROM_WHEEL or not (around / "agoranomos").is_file()):
            return cls(around)
        if FROM_WHEEL:
            raise Problem(f"{here} is not in an installation.", "Go to one, or make one with `agoranomos init DIR`.")
        return cls(STACK_FILES)

    def reload(self) -> None:
        self.entries = envfile.parse(userfiles.read_text(self.dotenv), os.environ)
        output.hide(self[name] for name in settings.SECRETS)

    def given(self, name: str) -> str:
        """The value as Compose sees it: the shell's, else the one in .env, else empty."""
        entry = self.entries.get(name)
        return os.environ.get(name, entry.value if entry else "")

    def origin(self, name: str) -> str:
        return "Your shell's environment" if name in os.environ else f".env, line {self.entries[name].line}"

    def __getitem__(self, name: str) -> str:
        return self.given(name) or SETTINGS[name].default

    def record(self, values: Mapping[str, str]) -> None:
        if shadowed := [name for name in values if name in os.environ]:
            raise Problem(
                f"{shadowed[0]} is set in your shell, which hides the value in .env.",
                f"Run `unset {shadowed[0]}` and try again.",
            )
        text = userfiles.read_text(self.dotenv) or DOTENV_HEADER
        userfiles.write_private(self.dotenv, envfile.updated(text, values, os.environ))
        self.reload()

    @property
    def project(self) -> str:
        if not self["COMPOSE_PROJECT_NAME"]:
            raise Problem(f"{self.home} is not set up yet.", "Run `agoranomos up`.")
        return self["COMPOSE_PROJECT_NAME"]

    @property
    def compose_files(self) -> list[Path]:
        names = self["COMPOSE_FILE"].split(self.given("COMPOSE_PATH_SEPARATOR") or ":")
        if not self.given("COMPOSE_FILE") and (self.home / "compose.override.yaml").exists():
            names.append("compose.override.yaml")
        return [self.home / name for name in names]

    @property
    def uses_celery(self) -> bool:
        return any(file.name == "compose.celery.yaml" for file in self.compose_files)

    @property
    def executor(self) -> str:
        return "CeleryExecutor" if self.uses_celery else "LocalExecutor"

    @property
    def dags_folder(self) -> Path:
        return self.home / Path(self["DAGS_DIR"]).expanduser()

    @property
    def address(self) -> str:
        return f"http://127.0.0.1:{self['AIRFLOW_PORT']}"

    @contextmanager
    def exclusively(self) -> Iterator[None]:
        """One command at a time changes an installation: two first `up`s would make two sets of keys."""
        folder = os.open(self.home, os.O_RDONLY)
        try:
            try:
                fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                output.note("Waiting for another agoranomos command in this folder to end.")
                fcntl.flock(folder, fcntl.LOCK_EX)
                self.reload()
            yield
        finally:
            os.close(folder)
