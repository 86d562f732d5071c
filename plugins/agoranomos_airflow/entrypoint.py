"""Start a container: keep a service, or become any other command."""

import os
import sys
from pathlib import Path

from agoranomos_airflow import keeper

SERVICES = ("api-server", "celery", "dag-processor", "scheduler", "triggerer")
NEIGHBOURS = "localhost,127.0.0.1,airflow-api-server,host.docker.internal"


def main(command: list[str]) -> None:
    os.umask(0o002)  # files stay usable when AIRFLOW_UID changes, since the group does not
    Path.home().mkdir(exist_ok=True)
    # Docker hands its client's proxy settings to every container. Calls within the stack go direct.
    exempt = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    os.environ["no_proxy"] = os.environ["NO_PROXY"] = f"{exempt},{NEIGHBOURS}" if exempt else NEIGHBOURS
    # As the official entrypoint does: loaded late, this library can find no room for its thread storage.
    os.environ.setdefault("LD_PRELOAD", "libstdc++.so.6")

    if command and command[0] in SERVICES:
        sys.exit(keeper.Keeper(command).run())
    if command[:1] == ["setup"]:
        command = [sys.executable, "-m", "agoranomos_airflow.setup", *command[1:]]
    os.execv("/usr/bin/dumb-init", ["dumb-init", "--", *(command or ["bash"])])


if __name__ == "__main__":
    main(sys.argv[1:])
