"""Pick the lines of a log that say why something failed."""

import re

_TRACEBACK = "Traceback (most recent call last)"
_ALARM = re.compile(r"\b(ERROR|FATAL|PANIC|CRITICAL)\b|\[(error|critical) *\]|^[\w.]*(Error|Exception)\b")


def telling_lines(log: str, most: int = 15) -> str:
    """The end of the log without the frames of tracebacks, from a little before its last errors."""
    lines: list[str] = []
    innermost: list[str] | None = None
    for line in log.splitlines():
        if _TRACEBACK in line:
            innermost = []
        elif innermost is not None and line.startswith(" "):
            innermost = [line] if line.lstrip().startswith("File ") else innermost
        elif line.strip():
            lines += [*(innermost or []), line[:400]]
            innermost = None
    alarms = [number for number, line in enumerate(lines) if _ALARM.search(line)]
    if not alarms:
        return "\n".join(lines[-most:])
    end = min(alarms[-1] + 4, len(lines))
    start = min(number for number in alarms if number >= end - most)
    return "\n".join(lines[max(start - 1, 0) : end])
