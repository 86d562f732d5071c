"""The one error that the CLI expects."""

from collections.abc import Iterable
from difflib import get_close_matches


class Problem(Exception):
    """Something the user can put right: what was found, and the next step."""

    def __init__(self, found: str, next_step: str = "", *, evidence: str = "") -> None:
        super().__init__(found)
        self.found = found
        self.next_step = next_step
        self.evidence = evidence

    def __str__(self) -> str:
        return " ".join(filter(None, (self.found, self.next_step)))


def nearest(name: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    """The known name that the user most likely meant."""
    return next(iter(get_close_matches(name, list(known), n=1, cutoff=cutoff)), None)
