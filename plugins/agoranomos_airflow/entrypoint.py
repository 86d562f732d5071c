"""Start a container: move the secrets from the environment into airflow.cfg, then become the command."""

import os
import sys
from collections.abc import Mapping
from configparser import ConfigParser
from pathlib import Path
from urllib.parse import quote

DEFAULTS = Path("/etc/agoranomos/airflow.cfg")
SERVICES = ("api-server", "celery", "dag-processor", "scheduler", "triggerer")
SECRETS = (
    "AIRFLOW_API_SECRET_KEY",
    "AIRFLOW_DB_PASSWORD",
    "AIRFLOW_FERNET_KEY",
    "AIRFLOW_JWT_SECRET",
    "VALKEY_PASSWORD",
)
NEIGHBOURS = "localhost,127.0.0.1,airflow-api-server,host.docker.internal"


def secret_options(environment: Mapping[str, str]) -> dict[str, dict[str, str]]:
    """Airflow's options for the secrets that this container was given."""
    options: dict[str, dict[str, str]] = {}
    if password := environment.get("AIRFLOW_DB_PASSWORD"):
        url = f"postgresql+psycopg://airflow:{quote(password, safe='')}@postgres/airflow"
        # Left alone, the asynchronous engine would use asyncpg.
        options["database"] = {"sql_alchemy_conn": url, "sql_alchemy_conn_async": url}
    if password := environment.get("VALKEY_PASSWORD"):
        url = f"redis://:{quote(password, safe='')}@valkey:6379"
        options["celery"] = {"broker_url": f"{url}/0", "result_backend": f"{url}/1"}
    for name, section, option in (
        ("AIRFLOW_FERNET_KEY", "core", "fernet_key"),
        ("AIRFLOW_JWT_SECRET", "api_auth", "jwt_secret"),
        ("AIRFLOW_API_SECRET_KEY", "api", "secret_key"),
    ):
        if environment.get(name):
            options[section] = {option: environment[name]}
    return options


def write_config(path: Path) -> None:
    config = ConfigParser()
    config.read(DEFAULTS)
    for section, options in secret_options(os.environ).items():
        config.read_dict({section: {name: value.replace("%", "%%") for name, value in options.items()}})
    path.touch(mode=0o600)
    with path.open("w") as file:
        config.write(file)


def main(command: list[str]) -> None:
    write_config(Path(os.environ["AIRFLOW_CONFIG"]))
    os.umask(0o002)  # files stay usable when AIRFLOW_UID changes, since the group does not
    Path.home().mkdir(exist_ok=True)

    environment = dict(os.environ)
    if command[:1] == ["setup"]:
        command = [sys.executable, "-m", "agoranomos_airflow.setup", *command[1:]]
    else:
        environment = {name: value for name, value in environment.items() if name not in SECRETS}
        if command and command[0] in SERVICES:
            command = [sys.executable, "-m", "agoranomos_airflow.keeper", *command]

    # Docker hands its client's proxy settings to every container. Calls within the stack go direct.
    exempt = environment.get("no_proxy") or environment.get("NO_PROXY")
    environment["no_proxy"] = environment["NO_PROXY"] = f"{exempt},{NEIGHBOURS}" if exempt else NEIGHBOURS
    # As the official entrypoint does: loaded late, this library can find no room for its thread storage.
    environment.setdefault("LD_PRELOAD", "libstdc++.so.6")

    # A stop signals only the main process, so that running tasks can finish.
    environment["DUMB_INIT_SETSID"] = "0"
    os.execve("/usr/bin/dumb-init", ["dumb-init", "--", *(command or ["bash"])], environment)


if __name__ == "__main__":
    main(sys.argv[1:])
