"""Run `docker build`, and recognise an image that is already built from the same inputs."""

import hashlib
import re
from collections.abc import Mapping
from pathlib import Path

from agoranomos import network, output, process
from agoranomos.errors import Problem

INPUTS_LABEL = "agoranomos.inputs"

# A build context: the content of each file, by its path.
Files = dict[str, bytes]

_BUILDER_CHATTER = re.compile(
    r"( ---> |Step \d+/|Removing intermediate|The command '|DEPRECATED|Sending build|Get:\d|Hit:\d|Dockerfile:\d"
    r"|ERROR: (failed to|process)|-+$|\s*\d+ \||\s*$)"
)


def read_folder(folder: Path, under: str = "") -> Files:
    return {
        str(under / path.relative_to(folder)): path.read_bytes()
        for path in folder.rglob("*")
        if path.is_file() and "__pycache__" not in path.parts and not path.name.startswith(".")
    }


def fingerprint(files: Files, *others: str) -> str:
    contents = sorted((name, hashlib.sha256(content).hexdigest()) for name, content in files.items())
    return hashlib.sha256(repr((contents, others)).encode()).hexdigest()


def write_context(folder: Path, files: Files) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    # COPY keeps modes, so the user's umask must not decide them.
    for path in folder.rglob("*"):
        path.chmod(0o755 if path.is_dir() else 0o644)


def failed_step(log: str) -> str:
    """What the failing step printed, in the log of either builder."""
    last = re.split(r"^(?:Step \d+/\d+ .*| > \[.*)$", output.printable(log), flags=re.MULTILINE)[-1]
    return "\n".join([line for line in last.splitlines() if not _BUILDER_CHATTER.match(line)][-20:] or [log[-2000:]])


def build(
    title: str,
    context: Path,
    name: str,
    inputs: str,
    arguments: Mapping[str, str] | None = None,
    next_step: str = "Check the network and Docker's disk, then try again.",
) -> None:
    command = ["docker", "build", "--force-rm", "--tag", name, "--label", f"{INPUTS_LABEL}={inputs}"]
    # A proxy goes by name alone: its address may hold a password.
    for argument in [*network.proxy_names(), *(f"{key}={value}" for key, value in (arguments or {}).items())]:
        command += ["--build-arg", argument]
    with output.step(f"Building {title}") as show:
        result = process.follow([*command, context], show)
        if result.code:
            raise Problem(f"Building {title} failed.", next_step, evidence=failed_step(result.stdout))
