"""The commands. Each gathers, decides, acts and prints; the logic lives in the modules beside this package."""

from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from agoranomos.compose import Compose
    from agoranomos.lifecycle import Stack

Json = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]


def open_stack() -> "Stack":
    """The stack of an installation that `up` has set up."""
    from agoranomos import identity
    from agoranomos.compose import Compose
    from agoranomos.engine import Engine
    from agoranomos.installation import Installation
    from agoranomos.lifecycle import Stack

    install, engine = Installation.find(), Engine()
    identity.refuse_lost_secrets(install, identity.project_name(install, engine), engine)
    return Stack(install, engine, Compose(install))


def service_named(compose: "Compose", name: str) -> str:
    from agoranomos.errors import Problem

    known = [service.name for service in compose.services()]
    for candidate in (name, f"airflow-{name}"):
        if candidate in known:
            return candidate
    raise Problem(f"This stack has no service named {name}.", f"It has: {', '.join(sorted(known))}.")
