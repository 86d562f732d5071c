"""Amounts of memory, spelt as Compose spells them: every unit is a power of 1024."""

import re

MIB = 1024**2
GIB = 1024**3

_SIZE = re.compile(r"(\d+(?:\.\d+)?) ?(?:([kmgt])(?:i?b)?|b)?", re.IGNORECASE | re.ASCII)


def parse(text: str) -> int | None:
    match = _SIZE.fullmatch(text)
    if not match:
        return None
    return int(float(match[1]) * 1024 ** " kmgt".index((match[2] or " ").lower()))


def as_setting(size: int) -> str:
    return f"{size // GIB}g" if size % GIB == 0 else f"{size // MIB}m"


def for_people(size: float) -> str:
    return f"{size / GIB:.1f} GiB" if size >= GIB else f"{size / MIB:.0f} MiB"
