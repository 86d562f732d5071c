"""Commands that make, start and stop a stack."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from agoranomos.commands import Yes

if TYPE_CHECKING:
    from agoranomos.installation import Installation

Now = Annotated[bool, typer.Option("--now", help="Cut running tasks short. They run again at the next start.")]


Timeout = Annotated[
    int, typer.Option(min=0, metavar="SECONDS", help="Give up, and stop nothing, if tasks still run after this long.")
]
AN_HOUR = 3600


def init(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="Where to make it.")] = Path(),
) -> None:
    """Make a new installation in a folder: the Compose files, the image's files and the demo DAGs."""
    import shlex

    from agoranomos import output, scaffold

    written = scaffold.copy_stack(folder)
    output.say(f"Made an installation in {folder.resolve()}." if written else "It is an installation already.")
    output.say("Start it with: " + ("" if folder == Path() else f"cd {shlex.quote(str(folder))} && ") + "agoranomos up")


def _show_ready(install: "Installation", changed: bool) -> None:
    from agoranomos import output

    state = "is ready" if changed else "is running and up to date"
    output.say(f"Airflow {state} at {install.address}, with the {install.executor}.", "bold green")
    output.say(f"Log in as {install['AIRFLOW_ADMIN_USERNAME']}; `agoranomos credentials` shows the password.")


def up(
    now: Now = False,
    timeout: Timeout = AN_HOUR,
    rebuild: Annotated[
        bool, typer.Option("--rebuild", help="Build the image again, with today's certificates and index.")
    ] = False,
    replace_secrets: Annotated[
        bool, typer.Option("--replace-secrets", help="Make new secrets for those that .env has lost.")
    ] = False,
    yes: Yes = False,
) -> None:
    """Start the stack, setting it up first if needed, and apply what has changed. Running tasks end first."""
    from agoranomos import identity, prepare
    from agoranomos.drain import Manner
    from agoranomos.engine import Engine
    from agoranomos.installation import Installation
    from agoranomos.lifecycle import Stack

    install, engine = Installation.find(), Engine()
    with install.exclusively():
        if replace_secrets:
            identity.consent_to_new_secrets(install, yes)
        compose = prepare.for_start(install, engine, rebuild=rebuild, new_secrets=replace_secrets)
        changed = Stack(install, engine, compose).start(Manner(now, timeout), accept_new_key=replace_secrets)
    _show_ready(install, changed)


def down(
    now: Now = False,
    timeout: Timeout = AN_HOUR,
    volumes: Annotated[
        bool, typer.Option("--volumes", help="Also delete the history, the task logs and the warehouse.")
    ] = False,
    yes: Yes = False,
) -> None:
    """Stop the stack, after its running tasks have ended, and remove its containers."""
    from agoranomos import identity, output
    from agoranomos.drain import Manner
    from agoranomos.engine import Engine
    from agoranomos.installation import Installation
    from agoranomos.lifecycle import remove_containers

    install, engine = Installation.find(), Engine()
    with install.exclusively():
        project = identity.project_name(install, engine)
        if volumes and not yes:
            output.require_consent(f"This deletes the history, the task logs and the warehouse of {project}.")
        remove_containers(install, engine, project, Manner(now, timeout))
        if volumes:
            identity.remove_data(project, engine)
    output.say("The stack is down. " + ("Its volumes are deleted." if volumes else "Its data is kept."))


def restart(now: Now = False, timeout: Timeout = AN_HOUR) -> None:
    """Stop the stack, after its running tasks have ended, and start it with today's settings."""
    from agoranomos import prepare
    from agoranomos.drain import Manner
    from agoranomos.engine import Engine
    from agoranomos.installation import Installation
    from agoranomos.lifecycle import Stack

    install, engine = Installation.find(), Engine()
    with install.exclusively():
        compose = prepare.for_start(install, engine)
        Stack(install, engine, compose).start(Manner(now, timeout), replace_all=True)
    _show_ready(install, changed=True)
