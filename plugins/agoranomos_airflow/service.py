"""Run `airflow COMMAND` as a service, with our patches in place."""

import sys
from importlib.metadata import entry_points

from agoranomos_airflow import internals


def main() -> None:
    (airflow,) = entry_points(group="console_scripts", name="airflow")
    run_airflow = airflow.load()
    internals.patch(service=sys.argv[1])
    sys.argv[0] = "airflow"
    run_airflow()


if __name__ == "__main__":
    main()
