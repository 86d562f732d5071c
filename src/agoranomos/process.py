"""Run other programs."""

import subprocess
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from agoranomos.errors import Problem

Command = Sequence[str | Path]


@dataclass(frozen=True)
class Result:
    code: int
    stdout: str
    stderr: str = ""

    def require(self, found: str, next_step: str = "") -> str:
        """The output, if the program succeeded."""
        if self.code:
            lines = (self.stderr or self.stdout).strip().splitlines()
            raise Problem(found, next_step, evidence="\n".join(lines[-25:]))
        return self.stdout


def capture(
    command: Command,
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    timeout: float | None = 120,
) -> Result:
    try:
        done = subprocess.run(
            command,
            cwd=cwd,
            env=env,
            timeout=timeout,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
    except subprocess.TimeoutExpired:
        return Result(124, "", f"{command[0]} gave no answer in {timeout} seconds.")
    except OSError as error:
        return Result(127, "", str(error))
    return Result(done.returncode, done.stdout, done.stderr)


def follow(
    command: Command,
    on_line: Callable[[str], None],
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
) -> Result:
    """Run long work, passing on each line that it prints. The result holds the last of them."""
    tail: deque[str] = deque(maxlen=500)
    with subprocess.Popen(
        command,
        cwd=cwd,
        env=env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
    ) as child:
        try:
            for line in child.stdout or ():
                tail.append(line)
                on_line(line)
        except BaseException:
            child.terminate()
            raise
    return Result(child.returncode, "".join(tail))
