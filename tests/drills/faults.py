"""Break each service in each way, while the demo pipeline and a long task run, and see what it cost."""

import sys
import threading
import time
from datetime import date, timedelta
from fnmatch import fnmatch
from functools import partial

from support import drill, faults
from support.site import Run, wait_until

SERVICES = {
    "scheduler": "airflow-scheduler",
    "worker": "airflow-worker",
    "broker": "valkey",
    "api-server": "airflow-api-server",
    "triggerer": "airflow-triggerer",
    "postgres": "postgres",
}
HEADER = ("fault", "long task", "side effects", "work flows after", "ran again after", "warehouse", "verdict")
WORK_FLOWS_WITHIN = 90
RUNS_AGAIN_WITHIN = 120 + 30
ROWS = "SELECT count(*), sum(quantity * unit_price), (SELECT sum(revenue) FROM demo.daily_sales WHERE day = '{0}')"
ROWS += " FROM demo.orders WHERE day = '{0}'"


def restart(service, site, long_task):
    if service == site.task_service:
        threading.Timer(10, long_task.release).start()  # a gentle stop waits for it
    site.containers()[service].restart(timeout=120)


def lasting(condition, seconds, site, _long_task):
    with condition(site):
        time.sleep(seconds)


def away_while_the_task_ends(service, site, long_task):
    with faults.stopped(site, service):
        time.sleep(5)
        long_task.release()
        time.sleep(115)


def wipe_with_a_message_in_it(site, _long_task):
    with faults.frozen(site, "airflow-worker"):
        # The frozen worker's open request takes the first message; the second stays in the broker.
        runs = [site.start_run("quick").wait_for("one", "queued") for _ in range(2)]
        faults.wipe_broker(site)
    return runs


def catalogue(site):
    """Each fault by its name: how to cause it, and whether the long task must survive it."""
    present = {name: service for name, service in SERVICES.items() if service in site.containers()}
    everything = [*present.values(), "airflow-dag-processor"]
    found = {}
    for name, service in present.items():
        is_elsewhere = service != site.task_service
        seconds = 120 if name in ("api-server", "postgres") else 30
        freeze = partial(lambda service, site: faults.frozen(site, service), service)
        found[f"restart {name}"] = partial(restart, service), True
        found[f"kill {name}"] = partial(lambda service, site, _: faults.crash(site, service), service), is_elsewhere
        found[f"freeze {name} for {seconds} s"] = partial(lasting, freeze, seconds), True
    for name in ("api-server", "postgres"):
        found[f"stop {name} for 120 s, across the task's end"] = partial(away_while_the_task_ends, SERVICES[name]), True
    if site.uses_celery:
        found["cut the worker's network for 60 s"] = (
            partial(lasting, lambda site: faults.cut_off(site, "airflow-worker"), 60),
            True,
        )
        found["wipe the broker's data"] = wipe_with_a_message_in_it, True
    found["kill every container"] = (lambda site, _: faults.crash(site, *everything)), False
    found["sleep: freeze every container for 600 s"] = (
        partial(lasting, lambda site: faults.frozen(site, *everything), 600),
        True,
    )
    return found


def start_demo(site, day):
    body = {"logical_date": f"{day}T00:00:00Z"}
    return Run(site, "daily_sales", site.api("POST", "dags/daily_sales/dagRuns", json=body)["dag_run_id"])


def try_fault(site, name, cause, must_survive, day, right_rows):
    demo, long_task = start_demo(site, day), faults.LongTask(site)
    # The triggerer is hit while it holds the wait; the others while the chunks are being loaded.
    if "triggerer" in name:
        demo.wait_for("wait_for_export", "deferred")
    else:
        wait_until(lambda: any(task["task_id"] == "load" and task["start_date"] for task in demo.tasks()), "a chunk")
    began = time.monotonic()
    others = cause(site, long_task) or []
    flows = faults.seconds_until_work_flows(site)
    again = None
    if not must_survive:
        wait_until(lambda: long_task.count("start") > 1, "the lost task to run again", 400)
        again = time.monotonic() - began
    state, starts, effects = long_task.finish()
    ended = [run.wait(timeout=400).state() for run in (*others, demo)]
    rows_are_right = site.sql(ROWS.format(day), "warehouse") == right_rows
    faults.await_health(site)
    passed = (
        (state, starts, effects) == ("success", 1 if must_survive else 2, 1)
        and set(ended) == {"success"}
        and rows_are_right
        and flows <= WORK_FLOWS_WITHIN
        and (again or 0) <= RUNS_AGAIN_WITHIN
    )
    fate = "failed" if state != "success" else "survived" if starts == 1 else "ran again"
    seconds = (f"{flows:.0f} s", f"{again:.0f} s" if again else "")
    return name, fate, effects, *seconds, "right" if rows_are_right else "wrong", "pass" if passed else "FAIL"


def main():
    parser = drill.parser("faults", __doc__)
    parser.add_argument("--only", nargs="+", default=["*"], metavar="PATTERN", help="such as 'kill *'")
    options, passed = parser.parse_args(), True
    for executor in options.executor:
        rows = []
        with drill.fresh_stack(executor) as site:
            first_day = date(2026, 2, 1)
            site.cli("run", "daily_sales", "--date", str(first_day), "--unpause")
            right_rows = site.sql(ROWS.format(first_day), "warehouse")
            for number, (name, (cause, must_survive)) in enumerate(catalogue(site).items(), 1):
                if any(fnmatch(name, pattern) for pattern in options.only):
                    rows.append(try_fault(site, name, cause, must_survive, first_day + timedelta(number), right_rows))
                    print(executor, rows[-1], file=sys.stderr, flush=True)
                    if rows[-1][-1] != "pass":
                        print(site.cli("logs", "--tail", "150").stdout, file=sys.stderr)
        drill.print_table(executor, HEADER, rows)
        passed &= bool(rows) and all(row[-1] == "pass" for row in rows)
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
