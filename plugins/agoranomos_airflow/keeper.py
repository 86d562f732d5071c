"""The parent of a service. It keeps the memory guard alive beside it, and ends when the service does."""

import os
import signal
import subprocess
import sys
import time

from agoranomos_airflow.roles import protects_memory


def _start_guard() -> subprocess.Popen[bytes]:
    # Without the site module and the preloaded library, the guard is a third smaller.
    packages = os.path.dirname(os.path.dirname(__file__))
    return subprocess.Popen(
        [sys.executable, "-S", "-m", "agoranomos_airflow.memory.guard"], env={"PYTHONPATH": packages}
    )


def main(command: list[str]) -> int:
    guard = _start_guard() if protects_memory(command[0]) else None
    service = subprocess.Popen([sys.executable, "-m", "agoranomos_airflow.service", *command])
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda received, _frame: service.send_signal(received))
    while True:
        pid, status = os.wait()
        code = os.waitstatus_to_exitcode(status)
        if pid == service.pid:
            return code if code >= 0 else 128 - code
        if guard and pid == guard.pid:
            print(f"The memory guard ended with code {code}. Starting it again.", flush=True)
            time.sleep(0.2)
            guard = _start_guard()


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
