"""Process 1 of a service's container. It ends when the service does, or is stuck, and Docker starts it again.

It passes a stop to the service's main process alone, so that running tasks can finish. It also keeps
the memory guard alive, and the secrets out of every environment that /proc shows.
"""

import ctypes
import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress

from agoranomos_airflow import credentials, watchdog
from agoranomos_airflow.paths import HEARTBEAT
from agoranomos_airflow.roles import protects_memory

_PR_SET_DUMPABLE = 4
_SIGNALS = {signal.SIGCHLD, signal.SIGINT, signal.SIGTERM}


def _unblock_signals() -> None:
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _SIGNALS)


def _start_guard() -> subprocess.Popen[bytes]:
    # Without the site module and the preloaded library, the guard is a third smaller.
    packages = os.path.dirname(os.path.dirname(__file__))
    command = [sys.executable, "-S", "-m", "agoranomos_airflow.memory.guard"]
    return subprocess.Popen(command, env={"PYTHONPATH": packages}, preexec_fn=_unblock_signals)


def _last_heartbeat() -> int:
    with suppress(OSError):
        return HEARTBEAT.stat().st_mtime_ns
    return 0


def _effort(pid: int) -> float:
    """Seconds in which the process ran, or was ready to and had to wait."""
    with suppress(OSError), open(f"/proc/{pid}/schedstat") as file:
        ran, waited, _ = map(int, file.read().split())
        return (ran + waited) / 1e9
    with suppress(OSError), open(f"/proc/{pid}/stat") as file:  # a kernel without scheduler statistics
        fields = file.read().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
    return 0


class Keeper:
    def __init__(self, command: list[str]) -> None:
        ctypes.CDLL(None).prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0)  # closes /proc/1/environ
        self._command = command
        self._name = command[0]
        self._secrets = {name: os.environ.pop(name) for name in credentials.OPTIONS if name in os.environ}
        for name in credentials.NAMES:
            os.environ.pop(name, None)
        self._is_stopping = False

    def _start(self, module: str, *arguments: str) -> subprocess.Popen[bytes]:
        command = [sys.executable, "-m", f"agoranomos_airflow.{module}", *arguments]
        child = subprocess.Popen(command, stdin=subprocess.PIPE, preexec_fn=_unblock_signals)
        assert child.stdin
        with suppress(BrokenPipeError), child.stdin:
            child.stdin.write(json.dumps(self._secrets).encode())
        return child

    def _await_postgres(self) -> bool:
        """After a reboot the containers start in any order. Returns False if told to stop meanwhile."""
        for attempt in range(sys.maxsize):
            try:
                socket.create_connection(("postgres", 5432), timeout=2).close()
                return True
            except OSError:
                if attempt == 0:
                    print("Waiting for Postgres.", flush=True)
                if signal.sigtimedwait({signal.SIGINT, signal.SIGTERM}, 0.5):
                    break
        return False

    def run(self) -> int:
        signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
        if credentials.DATABASE_URL in self._secrets and not self._await_postgres():
            return 0
        guard = _start_guard() if protects_memory(self._name) else None
        service = self._start("service", *self._command)
        dog = watchdog.Watchdog(watchdog.patience(self._name))
        inquiry: subprocess.Popen[bytes] | None = None
        while True:
            received = signal.sigtimedwait(_SIGNALS, 1)
            if received and received.si_signo != signal.SIGCHLD:
                self._is_stopping = True
                os.kill(service.pid, received.si_signo)
                os.kill(service.pid, signal.SIGCONT)
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                pid, code = ended[0], os.waitstatus_to_exitcode(ended[1])
                if pid == service.pid:
                    if not self._is_stopping:
                        print(f"ERROR: The {self._name} process ended with code {code}.", flush=True)
                    return code if code >= 0 else 128 - code
                if guard and pid == guard.pid:
                    print(f"The memory guard ended with code {code}. Starting it again.", flush=True)
                    time.sleep(0.2)
                    guard = _start_guard()
                if inquiry and pid == inquiry.pid:
                    inquiry = None
                    dog.hear_inquiry(is_excused=code != watchdog.NO_EXCUSE)
            dog.look(time.monotonic(), _last_heartbeat(), _effort(service.pid))
            if self._is_stopping:
                continue
            if dog.is_stuck:
                print(
                    f"ERROR: The {self._name} process is stuck: it has had no heartbeat for {dog.patience:.0f} s, and "
                    "waits for no other service. Ending the container, which Docker then starts again.",
                    flush=True,
                )
                return 1
            if dog.wants_inquiry and not inquiry:
                inquiry = self._start("inquiry", self._name)
