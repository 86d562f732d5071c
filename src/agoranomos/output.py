"""Reports go to standard output; progress, notes and errors to standard error."""

import json
import re
import sys
import textwrap
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from urllib.parse import quote

from rich.console import Console
from rich.table import Table
from rich.text import Text

from agoranomos.errors import Problem

# No markup and no emoji codes: the names and logs that pass through here are the user's text.
out = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
err = Console(markup=False, emoji=False, highlight=False, soft_wrap=True, stderr=True)

_TERMINAL_CODES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_URL_LOGIN = re.compile(r"(?<=://)[^/\s@]+@")
_secrets: set[str] = set()


def hide(secrets: Iterable[str]) -> None:
    """Keep these out of the text of other programs that we repeat."""
    for secret in secrets:
        # A short one, such as "airflow", would blank ordinary words and give itself away.
        if len(secret) >= 10:
            _secrets.update((secret, quote(secret, safe="")))


def printable(text: str) -> str:
    for secret in _secrets:
        text = text.replace(secret, "***")
    return _URL_LOGIN.sub("***@", _TERMINAL_CODES.sub("", text))


def say(text: str = "", style: str | None = None) -> None:
    out.print(printable(text), style=style)


def note(text: str, style: str | None = None) -> None:
    err.print(printable(text), style=style)


def warn(text: str) -> None:
    note(f"Warning: {text}", "yellow")


def indented(text: str) -> str:
    return textwrap.indent(text.strip("\n"), "    ")


def report_problem(problem: Problem) -> None:
    note(problem.found, "bold red")
    if problem.evidence:
        note(indented(problem.evidence))
    if problem.next_step:
        note(problem.next_step)


def document(value: object) -> None:
    print(json.dumps(value, indent=2, default=asdict))


def table(header: Sequence[str], rows: Iterable[Sequence[str | Text]]) -> None:
    grid = Table(*header, box=None, pad_edge=False)
    for row in rows:
        grid.add_row(*(Text(printable(cell)) if isinstance(cell, str) else cell for cell in row))
    # In a pipe, nothing is cut to fit.
    (out if out.is_terminal else Console(width=1000)).print(grid)


@contextmanager
def step(title: str) -> Iterator[Callable[[str], None]]:
    """Long work: a spinner on a terminal, a plain line in a pipe. Yields a way to show its latest line."""
    started = time.monotonic()
    if not err.is_terminal:
        note(f"{title} ...")
        yield lambda _line: None
        return
    with err.status(Text(title)) as spinner:

        def show(line: str) -> None:
            text = Text.assemble(title, "  ", (printable(line).strip(), "dim"))
            text.truncate(err.width - 3, overflow="ellipsis")
            spinner.update(text)

        yield show
    note(f"{title}: {time.monotonic() - started:.0f} s")


def can_ask() -> bool:
    return sys.stdin.isatty() and err.is_terminal


def ask(question: str, default: bool = False) -> bool:
    try:
        answer = err.input(f"{question} {'[Y/n]' if default else '[y/N]'} ", markup=False, emoji=False)
    except EOFError:
        return False
    return answer.strip().lower() in ("y", "yes") if answer.strip() else default


def require_consent(consequence: str, flag: str = "--yes") -> None:
    if not can_ask():
        raise Problem(consequence, f"To go ahead, add {flag}.")
    note(consequence)
    if not ask("Go ahead?"):
        raise Problem("Nothing was changed.")
