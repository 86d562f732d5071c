"""Amounts of memory: how much of a limit tasks can have, and how people write them."""

import re

MIB = 1024**2
GIB = 1024**3

# About what the scheduler or a worker holds, with its pool, when no task runs.
AIRFLOW_ITSELF = 256 * MIB
SMALLEST_DECLARATION = 32 * MIB

_AMOUNT = re.compile(r"(\d{1,15}(?:\.\d+)?) ?(?:([kmgt])i?)?b?", re.IGNORECASE | re.ASCII)


def danger_line(limit: int) -> int:
    """Where the guard acts. The rest is its time to react, and the page cache that running code needs."""
    return limit - max(128 * MIB, limit // 20)


def room_for_tasks(limit: int) -> int:
    return max(danger_line(limit) - AIRFLOW_ITSELF, 0)


def parse(text: str) -> int:
    """As Compose or Kubernetes spell it, with every unit a power of 1024. Zero if it is no amount."""
    match = _AMOUNT.fullmatch(text.strip())
    return int(float(match[1]) * 1024 ** " kmgt".index((match[2] or " ").lower())) if match else 0


def for_people(size: float) -> str:
    return f"{size / GIB:.1f} GiB" if size >= GIB else f"{size / MIB:.0f} MiB"


def declared(executor_config: object, limit: int | None, setting: str) -> int | None:
    """The task's `executor_config["memory"]`. Raises ValueError, with the reason, if it can never hold."""
    value = executor_config.get("memory") if isinstance(executor_config, dict) else None
    if value is None:
        return None
    size = parse(str(value))
    if size < SMALLEST_DECLARATION:
        raise ValueError(
            f'executor_config has "memory": {value!r}. Write an amount with its unit, such as "500m" or "2g", '
            f"of at least {for_people(SMALLEST_DECLARATION)}."
        )
    if limit and size > room_for_tasks(limit):
        raise ValueError(
            f"This task declares {for_people(size)} of memory, which can never fit: its container's limit of "
            f"{for_people(limit)} leaves {room_for_tasks(limit) // MIB} MiB for tasks. "
            f"Declare less, or raise {setting} in .env."
        )
    return size
