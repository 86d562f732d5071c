"""Env files, read by Compose's rules. The dotenv libraries differ from those on `$`, `#` and quotes.

Where Compose would silently read something other than what was meant, this refuses the line.
"""

import re
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass

from agoranomos.errors import Problem

_NOTHING = re.compile(r"(?:\s+|#[^\n]*)*")
_NAME = re.compile(r"(?:export[ \t]+)?([\w.\-\[\]]+)[ \t]*(?:([=:])[^\S\r\n]*|(?=\r?\n|\Z))")
_QUOTED = {quote: re.compile(rf"{quote}((?:[^{quote}\\]|\\.)*){quote}", re.DOTALL) for quote in "'\""}
_UNQUOTED = re.compile(r"[^\n]*")
_LINE_END = re.compile(r"[^\S\n]*(?:#[^\r\n]*)?\r?(?:\n|\Z)")
_ESCAPES = dict(zip('abfnrtv"\\', '\a\b\f\n\r\t\v"\\', strict=True)) | {"$": "$$"}
_REFERENCE = re.compile(r"\$(?:(\$)|([A-Za-z_]\w*)|\{([A-Za-z_]\w*)(?:(:?-)([^${}]*))?\}|(\{))", re.ASCII)
_PLAIN = re.compile(r"[\w.,:/=@+-]+", re.ASCII)


@dataclass(frozen=True)
class Entry:
    value: str
    line: int
    span: tuple[int, int]  # of `NAME=value` in the text, without a comment after it


class _Refused(Exception):
    pass


def _interpolate(value: str, known: Mapping[str, str]) -> str:
    def replace(match: re.Match[str]) -> str:
        dollar, bare, braced, operator, default, unsupported = match.groups()
        found = None if dollar or unsupported else known.get(bare or braced)
        if dollar:
            return "$"
        if operator and (found is None or (operator == ":-" and not found)):
            return str(default)
        if found is None:
            raise _Refused("has a $ that Compose would replace, and no such variable is set")
        return found

    return _REFERENCE.sub(replace, value)


def _read_value(text: str, start: int, known: Mapping[str, str]) -> tuple[str, int]:
    """The value that begins at `start`, and where it ends."""
    quote = text[start : start + 1]
    if quote not in _QUOTED:
        rest = _UNQUOTED.match(text, start)
        raw = (rest[0] if rest else "").partition(" #")[0].rstrip()
        if raw.startswith("#") or "\t#" in raw:
            raise _Refused("has a # that Compose would read as part of the value, not as a comment")
        if raw[:1] in ("\u201c", "\u2018"):
            raise _Refused("begins with a curly quote, which Compose would read as part of the value")
        return _interpolate(raw, known), start + len(raw)
    quoted = _QUOTED[quote].match(text, start)
    if not quoted or not _LINE_END.match(text, quoted.end()):
        raise _Refused("has a quote that does not close at its end")
    if quote == "'":
        return re.sub(r"\\(.)", lambda m: "'" if m[1] == "'" else m[0], quoted[1], flags=re.S), quoted.end()
    unescaped = re.sub(r"\\(.)", lambda m: _ESCAPES.get(m[1], m[0]), quoted[1], flags=re.S)
    return _interpolate(unescaped, known), quoted.end()


def parse(text: str, shell: Mapping[str, str], filename: str = ".env") -> dict[str, Entry]:
    """Each variable's last entry. No message repeats a value, since it may be a secret."""
    if "\r" in text.rstrip() and "\n" not in text:
        raise Problem(f"{filename} ends its lines with CR alone.", "Save it with LF or CRLF line ends.")
    entries: dict[str, Entry] = {}
    values: dict[str, str] = {}
    known = ChainMap(dict(shell), values)
    position, line, counted = 0, 1, 0
    while True:
        skipped = _NOTHING.match(text, position)
        position = skipped.end() if skipped else position
        if position == len(text):
            return entries
        line, counted = line + text.count("\n", counted, position), position
        name = _NAME.match(text, position)
        if not name:
            raise Problem(f"{filename}, line {line}: this is not NAME=value.", "Correct or remove the line.")
        position = name.end()
        if name[2]:
            try:
                value, position = _read_value(text, position, known)
            except _Refused as reason:
                raise Problem(
                    f"{filename}, line {line}: the value of {name[1]} {reason}.",
                    "Put the value in 'single quotes', with \\' for a quote inside, "
                    "and any comment on a line of its own.",
                ) from None
            values[name[1]] = value
            entries[name[1]] = Entry(value, line, (name.start(1), position))


def assignment(name: str, value: str) -> str:
    if _PLAIN.fullmatch(value):
        return f"{name}={value}"
    return name + '="' + re.sub(r'["\\$]', r"\\\g<0>", value).replace("\r", "\\r") + '"'


def updated(text: str, values: Mapping[str, str], shell: Mapping[str, str]) -> str:
    """The text with these values set. Every other line stays as it is."""
    newline = "\r\n" if "\r\n" in text else "\n"
    for name, value in values.items():
        if entry := parse(text, shell).get(name):
            text = text[: entry.span[0]] + assignment(name, value) + text[entry.span[1] :]
        elif example := re.search(rf"^#{re.escape(name)}=\S*(?=\r?$)", text, re.MULTILINE):
            # Beside its comment, and under the line, which may hold an old value that the user keeps.
            kept = "" if example[0].endswith("=") else example[0] + newline
            text = text[: example.start()] + kept + assignment(name, value) + text[example.end() :]
        else:
            text += (newline if text and not text.endswith("\n") else "") + assignment(name, value) + newline
    return text
