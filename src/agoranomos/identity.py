"""Which containers and volumes are this folder's, and the secrets that go with them.

An empty volume, labelled with the folder's path, records who owns a project name. It outlives both
`down` and a deleted .env.
"""

import hashlib
import os
import re
from pathlib import Path

from agoranomos import envfile, output, settings, userfiles
from agoranomos.engine import PROJECT_LABEL, Engine
from agoranomos.errors import Problem
from agoranomos.installation import Installation, is_installation

HOME_LABEL = "agoranomos.home"
_MARKER_SUFFIX = "_owner"


def default_name(home: Path) -> str:
    stem = re.sub(r"[^a-z0-9]+", "-", home.name.lower()).strip("-")[:40] or "agoranomos"
    return f"{stem}-{hashlib.sha256(os.fsencode(home)).hexdigest()[:6]}"


def _owners(engine: Engine) -> dict[str, Path]:
    return {
        name.removesuffix(_MARKER_SUFFIX): Path(labels[HOME_LABEL])
        for name, labels in engine.volumes(HOME_LABEL).items()
    }


def _still_uses(folder: Path, project: str) -> bool:
    try:
        if not is_installation(folder):
            return False
        entry = envfile.parse(userfiles.read_text(folder / ".env"), os.environ).get("COMPOSE_PROJECT_NAME")
    except (Problem, OSError):
        return True
    return entry is None or entry.value == project


def project_name(install: Installation, engine: Engine) -> str:
    """The name in .env, else the one this folder had before, else a new one. Never another folder's."""
    owners = _owners(engine)
    earlier = [name for name, home in owners.items() if home == install.home]
    project = install["COMPOSE_PROJECT_NAME"] or next(iter(earlier), None)
    if project is None:
        project = default_name(install.home)
        while project in owners:  # an installation that began at this path and was moved
            project = default_name(install.home / project)
    owner = owners.get(project, install.home)
    if not (owner.exists() and owner.samefile(install.home)) and _still_uses(owner, project):
        raise Problem(
            f"The name {project} belongs to the installation in {owner}.",
            "For a separate installation, remove COMPOSE_PROJECT_NAME from this folder's .env "
            "and give it an AIRFLOW_PORT of its own.",
        )
    return project


def has_data(project: str, engine: Engine) -> bool:
    return engine.has_volume(f"{project}_postgres")


def missing_secrets(install: Installation) -> list[str]:
    return [name for name in settings.SECRETS if not install[name]]


def refuse_lost_secrets(install: Installation, project: str, engine: Engine) -> None:
    missing = missing_secrets(install)
    if missing and has_data(project, engine):
        lack = f".env lacks {', '.join(missing)}" if install.dotenv.exists() else ".env is gone"
        raise Problem(
            f"{lack}, but the installation {project} has data.",
            "Put the lines back from your copy of .env. Without a copy:\n"
            "  agoranomos up --replace-secrets   keeps the history and the warehouse, with new secrets\n"
            "  agoranomos down --volumes         deletes everything, to start afresh",
        )


def consent_to_new_secrets(install: Installation, yes: bool) -> None:
    if not yes:
        output.require_consent(
            f"This makes new values for what .env lacks ({', '.join(missing_secrets(install)) or 'nothing'}). "
            "Connections and variables that AIRFLOW_FERNET_KEY does not open must then be entered again."
        )


def claim(install: Installation, project: str, engine: Engine) -> None:
    owner = _owners(engine).get(project)
    if owner != install.home:
        if owner:
            engine.remove_volume(project + _MARKER_SUFFIX)
        engine.create_volume(project + _MARKER_SUFFIX, {HOME_LABEL: str(install.home)})


def remove_data(project: str, engine: Engine) -> None:
    """Also the volumes of an overlay that is now off, which Compose no longer knows."""
    for volume in engine.volumes(f"{PROJECT_LABEL}={project}"):
        engine.remove_volume(volume)
    if project in _owners(engine):
        engine.remove_volume(project + _MARKER_SUFFIX)
