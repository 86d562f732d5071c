"""The task of `secrets audit`: look, as task code could, for the stack's own secrets.

It is told only each secret's length and a salted hash, and it returns only names.
"""

import ctypes
import hashlib
import json
import os
import re
import socket
import subprocess
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote_to_bytes

from agoranomos_airflow.paths import AUDIT_REQUEST

FOLDERS = (
    *("/run", "/etc/agoranomos", "/tmp", "/dev/shm"),
    *(f"/opt/airflow/{name}" for name in ("config", "dags", "data", "logs", "plugins")),
)
LARGEST_FILE = 1024**2
SECONDS_FOR_A_FOLDER = 3
# Longer than the interval of the health check, whose process Docker gives the container's environment.
PROCESS_WATCH_SECONDS = 6
_BLOCK, _OVERLAP = 1024**2, 1024


class Detector:
    def __init__(self, salt: str, secrets: dict[str, tuple[int, str]]) -> None:
        self._salt = salt.encode()
        self._names = {digest: name for name, (_, digest) in secrets.items()}
        self._lengths = {length for length, _ in secrets.values()}
        self._runs = re.compile(rb"[ -~\x80-\xff]{%d,}" % min(self._lengths))
        self.values: dict[str, str] = {}

    def _candidates(self, run: bytes) -> Iterator[bytes]:
        """A value begins or ends its text, or follows a separator. In a URL it is percent-encoded."""
        for text in {run, unquote_to_bytes(run)} if b"://" in run else (run,):
            starts = [0, *(match.end() for match in re.finditer(rb"[=:'\" ]", text))]
            for length in self._lengths:
                yield text[-length:]
                yield from (text[start : start + length] for start in starts if start + length <= len(text))

    def search(self, blocks: Iterable[bytes]) -> set[str]:
        found = set()
        for block in blocks:
            for run in set(self._runs.findall(block)):
                for candidate in self._candidates(run):
                    if name := self._names.get(hashlib.sha256(self._salt + candidate).hexdigest()):
                        found.add(name)
                        self.values[name] = candidate.decode()
        return found


def own_memory() -> Iterator[bytes]:
    # Copied by the kernel, which refuses an address that has gone, where a direct read would crash.
    copy = os.memfd_create("audit")
    for line in Path("/proc/self/maps").read_text().splitlines():
        span, permissions, _, _, inode = line.split()[:5]
        if permissions.startswith("rw") and inode == "0":
            start, end = (int(address, 16) for address in span.split("-"))
            for address in range(start, end, _BLOCK):
                with suppress(OSError):
                    size = min(_BLOCK + _OVERLAP, end - address)
                    copied = os.pwrite(copy, (ctypes.c_char * size).from_address(address), 0)
                    yield os.pread(copy, copied, 0)
    os.close(copy)


def own_environment() -> Iterator[bytes]:
    yield from (name + b"=" + value for name, value in os.environb.items())
    yield subprocess.run(["env", "-0"], capture_output=True, check=True).stdout


def other_processes() -> set[bytes]:
    seen, deadline = set(), time.monotonic() + PROCESS_WATCH_SECONDS
    while time.monotonic() < deadline:
        for process in Path("/proc").glob("[0-9]*"):
            for name in ("environ", "cmdline"):
                with suppress(OSError):
                    seen.add((process / name).read_bytes())
    return seen


def files() -> Iterator[bytes]:
    for folder in FOLDERS:
        deadline = time.monotonic() + SECONDS_FOR_A_FOLDER
        for path in (Path(parent, name) for parent, _, names in os.walk(folder) for name in names):
            if time.monotonic() > deadline:
                break
            with suppress(OSError):
                if path.is_file() and path.stat().st_size <= LARGEST_FILE:
                    yield path.read_bytes()


def opens_metadata_database(password: str) -> bool:
    import psycopg

    try:
        psycopg.connect(host="postgres", user="airflow", dbname="airflow", password=password, connect_timeout=5).close()
    except psycopg.Error:
        return False
    return True


def broker_is_open() -> bool:
    with suppress(OSError), socket.create_connection(("valkey", 6379), timeout=5) as line:
        line.sendall(b"PING\r\n")
        return line.recv(64).startswith(b"+PONG")
    return False


def run(from_the_api: Iterable[str]) -> dict[str, object]:
    detector = Detector(**json.loads(AUDIT_REQUEST.read_text()))
    # Memory first, before the other searches bring anything into it.
    routes = {"memory": detector.search(own_memory())}
    routes["environment"] = detector.search(own_environment())
    routes["processes"] = detector.search(other_processes())
    routes["files"] = detector.search(files())
    routes["network"] = detector.search(value.encode() for value in from_the_api)
    folders = {"DAG files": Path("/opt/airflow/dags"), "installed packages": Path(__file__).parent.parent}
    return {
        "routes": {route: sorted(names) for route, names in routes.items()},
        "opens_metadata_database": opens_metadata_database(detector.values.get("AIRFLOW_DB_PASSWORD", "none")),
        "broker_is_open": broker_is_open(),
        "writable": [name for name, folder in folders.items() if os.access(folder, os.W_OK)],
    }
