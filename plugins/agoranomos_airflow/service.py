"""Run `airflow COMMAND` as a service, with our patches in place. The secrets come on standard input."""

import json
import os
import sys
from importlib.metadata import entry_points

from agoranomos_airflow import internals


def main() -> None:
    service, secrets = sys.argv[1], json.load(sys.stdin)
    # /proc shows only the environment that a process began with.
    os.environ.update(secrets)
    (airflow,) = entry_points(group="console_scripts", name="airflow")
    run_airflow = airflow.load()
    # The api-server runs none of the user's DAG code, and its extra workers read the environment anew.
    if service != "api-server":
        from agoranomos_airflow.internals.configuration import move_out_of_environment

        move_out_of_environment(secrets)
    internals.patch(service)
    sys.argv[0] = "airflow"
    run_airflow()


if __name__ == "__main__":
    main()
