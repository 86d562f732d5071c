"""The admin's login."""

from contextlib import suppress
from dataclasses import dataclass

from agoranomos import output, settings
from agoranomos.api import Api
from agoranomos.engine import Engine
from agoranomos.errors import Problem
from agoranomos.installation import Installation
from agoranomos.lifecycle import Stack

PASSWORD = "AIRFLOW_ADMIN_PASSWORD"


@dataclass(frozen=True)
class Login:
    url: str
    username: str
    password: str


def read(install: Installation) -> Login:
    if not install[PASSWORD]:
        raise Problem(f".env has no {PASSWORD} yet.", "Run `agoranomos up`.")
    login = Login(install.address, install["AIRFLOW_ADMIN_USERNAME"], install[PASSWORD])
    with suppress(Problem):  # a stack that is down cannot tell
        if Api(install, Engine()).token(login.username, login.password) is None:
            output.warn(
                "Airflow does not accept this password. If you changed it in .env, run `agoranomos up`. "
                "If you changed it in the UI and forgot it, run `agoranomos credentials --reset`."
            )
    return login


def reset_password(stack: Stack, yes: bool) -> None:
    install = stack.install
    if not yes:
        output.require_consent(f"This replaces the password of {install['AIRFLOW_ADMIN_USERNAME']}.")
    with install.exclusively():
        install.record({PASSWORD: settings.new_secret(PASSWORD)})
        if any(each.service == "postgres" and each.ready for each in stack.containers()):
            stack.run_setup()
        else:
            output.note("The stack is down. The new password applies at the next `agoranomos up`.")
