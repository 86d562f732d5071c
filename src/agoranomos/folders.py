"""The host folders that containers mount, and the uid that can use them. No file changes its owner."""

import os
import stat
from collections.abc import Iterator
from pathlib import Path

from agoranomos import output, userfiles
from agoranomos.engine import Machine
from agoranomos.errors import Problem
from agoranomos.installation import Installation
from agoranomos.settings import SETTINGS


def choose_uid(install: Installation, machine: Machine) -> str:
    """The folder's owner. Where that is root in the container's eyes, Airflow gets in through group 0."""
    owner = install.home.stat().st_uid
    return SETTINGS["AIRFLOW_UID"].default if owner == 0 or machine.rootless else str(owner)


def require_dags_folder(install: Installation) -> None:
    if install["DAGS_DIR"] != SETTINGS["DAGS_DIR"].default and not install.dags_folder.is_dir():
        raise Problem(
            f"DAGS_DIR is {install.dags_folder}, which is not a folder.",
            "Make it, or correct DAGS_DIR in .env.",
        )


def _visible(folder: Path) -> Iterator[Path]:
    yield folder
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        for name in (*folders, *files):
            path = Path(parent, name)
            if (not name.startswith(".") or name == ".airflowignore") and not path.is_symlink():
                yield path


def _lacking(path: Path, uid: int, gid: int, write: bool) -> int:
    """The permission bits, as the owner's, that a process with these ids lacks."""
    found = path.stat()
    needed = stat.S_IRUSR | (stat.S_IXUSR if path.is_dir() else 0) | (stat.S_IWUSR if write else 0)
    shift = 0 if found.st_uid == uid else 3 if found.st_gid == gid else 6
    return needed & ~(found.st_mode << shift)


def prepare(install: Installation, machine: Machine) -> None:
    """Make the folders, and let Airflow's group into those that belong to it, as root's do."""
    uid = -1 if machine.rootless else int(install["AIRFLOW_UID"])
    gid = os.getgid() if machine.rootless else 0
    data = install.home / "data"
    for folder in (install.dags_folder, install.home / "plugins", install.home / "config", data):
        is_new = not folder.exists()
        userfiles.make_folder(folder)
        paths = [data] if folder == data else _visible(folder)
        closed = {path: bits for path in paths if (bits := _lacking(path, uid, gid, write=path == data))}
        # A private key among readable code is closed on purpose. Closed code comes from a umask.
        if not any(path.is_dir() or path.suffix == ".py" for path in closed):
            continue
        if foreign := [path for path in closed if path.stat().st_gid != gid or os.geteuid() != path.stat().st_uid]:
            output.warn(
                f"Airflow runs as uid {install['AIRFLOW_UID']} and may not use {foreign[0]}. "
                "Change its permissions, or set AIRFLOW_UID in .env to its owner."
            )
            continue
        for path, bits in closed.items():
            path.chmod(path.stat().st_mode | bits >> 3)
        if not is_new:
            output.note(f"Gave Airflow's group access to {folder}. No owner has changed.")
