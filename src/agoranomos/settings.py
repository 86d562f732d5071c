"""The settings in .env: their defaults, and what makes a value wrong."""

import base64
import re
import secrets
import zoneinfo
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from agoranomos import sizes
from agoranomos.errors import nearest

CLI_USERNAME = "agoranomos"

# Given a value, a check returns what was needed instead, or None if the value is right.
Check = Callable[[str], str | None]


def _whole_number(low: int, high: int) -> Check:
    def check(value: str) -> str | None:
        fits = re.fullmatch(r"0|[1-9][0-9]{0,10}", value) and low <= int(value) <= high
        return None if fits else f"a whole number from {low} to {high}"

    return check


def _memory(least: str) -> Check:
    def check(value: str) -> str | None:
        fits = (sizes.parse(value) or 0) >= (sizes.parse(least) or 0)
        return None if fits else f"an amount of memory such as 1500m or 4g, and at least {least}"

    return check


def _matching(pattern: str, needed: str) -> Check:
    return lambda value: None if re.fullmatch(pattern, value) else needed


def _time_zone(value: str) -> str | None:
    try:
        # A Mac's disk would also find europe/athens, which a container's would not.
        if value == "UTC" or value in zoneinfo.available_timezones():
            return None
    except OSError:
        return None
    return f"a time zone such as {nearest(value.title(), zoneinfo.available_timezones()) or 'Europe/Athens'}"


def _username(value: str) -> str | None:
    fits = re.fullmatch(r"[\w.@+-]{1,64}", value) and value.lower() != CLI_USERNAME
    return None if fits else f"a name without spaces, other than {CLI_USERNAME}"


_ONE_LINE = _matching(r"[^\r\n]+", "a single line")
_SIGNING_KEY = _matching(r"\S{16,}", "at least 16 characters, without spaces")
_FERNET_KEYS = _matching(r"[\w+/-]{43}=(,[\w+/-]{43}=)*", "a Fernet key: 32 bytes in base64, 44 characters")
_MIRROR = _matching(r"https?://\S+", "an address that begins with http:// or https://")


@dataclass(frozen=True)
class Setting:
    default: str = ""
    check: Check = _ONE_LINE
    secret: bool = False


SETTINGS: Mapping[str, Setting] = {
    "COMPOSE_FILE": Setting("compose.yaml"),
    "COMPOSE_PROJECT_NAME": Setting(
        check=_matching(r"[a-z0-9][a-z0-9_-]{0,62}", "a name of small letters, digits, - and _")
    ),
    "BASE_IMAGES": Setting("official", _matching("official|debian", "official or debian")),
    "DEBIAN_MIRROR": Setting(check=_MIRROR),
    "DEBIAN_SECURITY_MIRROR": Setting(check=_MIRROR),
    "DAGS_DIR": Setting("dags"),
    "AIRFLOW_UID": Setting("50000", _whole_number(1, 2**31 - 1)),
    "AIRFLOW_PORT": Setting("8080", _whole_number(1, 65535)),
    "AIRFLOW_TIMEZONE": Setting("UTC", _time_zone),
    "AIRFLOW_TASK_RETRIES": Setting("0", _whole_number(0, 1000)),
    "MEMORY_PROTECTION": Setting("on", _matching("on|off", "on or off")),
    "AIRFLOW_ADMIN_USERNAME": Setting("admin", _username),
    "AIRFLOW_PARALLELISM": Setting("4", _whole_number(1, 256)),
    "AIRFLOW_WORKER_CONCURRENCY": Setting("4", _whole_number(1, 256)),
    "AIRFLOW_CELERY_PARALLELISM": Setting("64", _whole_number(1, 10_000)),
    "AIRFLOW_SCHEDULER_MEMORY": Setting("3g", _memory("512m")),
    "AIRFLOW_WORKER_MEMORY": Setting("3g", _memory("512m")),
    "AIRFLOW_CELERY_SCHEDULER_MEMORY": Setting("640m", _memory("320m")),
    "AIRFLOW_API_SERVER_MEMORY": Setting("768m", _memory("384m")),
    "AIRFLOW_DAG_PROCESSOR_MEMORY": Setting("768m", _memory("320m")),
    "AIRFLOW_TRIGGERER_MEMORY": Setting("512m", _memory("320m")),
    "POSTGRES_MEMORY": Setting("512m", _memory("256m")),
    "VALKEY_MEMORY": Setting("192m", _memory("96m")),
    "AIRFLOW_ADMIN_PASSWORD": Setting(secret=True),
    "AIRFLOW_CLI_PASSWORD": Setting(secret=True),
    "AIRFLOW_FERNET_KEY": Setting(check=_FERNET_KEYS, secret=True),
    "AIRFLOW_JWT_SECRET": Setting(check=_SIGNING_KEY, secret=True),
    "AIRFLOW_API_SECRET_KEY": Setting(check=_SIGNING_KEY, secret=True),
    "AIRFLOW_DB_PASSWORD": Setting(secret=True),
    "WAREHOUSE_PASSWORD": Setting(secret=True),
    "POSTGRES_PASSWORD": Setting(secret=True),
    "VALKEY_PASSWORD": Setting(secret=True),
    "VALKEY_WORKER_PASSWORD": Setting(secret=True),
}

SECRETS = tuple(name for name, setting in SETTINGS.items() if setting.secret)


def new_secret(name: str) -> str:
    if name == "AIRFLOW_FERNET_KEY":
        return base64.urlsafe_b64encode(secrets.token_bytes(32)).decode()
    # Hexadecimal survives a URL, a shell and a double click. Tokens are signed with SHA-512.
    return secrets.token_hex(12 if name == "AIRFLOW_ADMIN_PASSWORD" else 32)


def fault(name: str, value: str) -> str | None:
    """What is wrong with this value, if anything. Empty means the default."""
    setting = SETTINGS[name]
    needed = setting.check(value) if value else None
    if needed is None:
        return None
    return f"{name} must be {needed}." if setting.secret else f"{name} is {value!r}, but must be {needed}."
