"""Backlogs, bursts, many deferrals and a flapping broker, at full size."""

import sys
import time
from fnmatch import fnmatch

from support import drill, faults
from support.site import wait_until

MIB = 2**20
FILES = {
    "plugins/blocking_trigger.py": faults.BLOCKING_TRIGGER,
    # Far shorter than the waits and the tasks below.
    "airflow.env": "AIRFLOW__SCHEDULER__TASK_QUEUED_TIMEOUT=10\n"
    "AIRFLOW__SCHEDULER__TASK_QUEUED_TIMEOUT_CHECK_INTERVAL=5\n"
    "AIRFLOW__CELERY_BROKER_TRANSPORT_OPTIONS__VISIBILITY_TIMEOUT=10\nAIRFLOW__EXECUTION_API__JWT_EXPIRATION_TIME=60\n",
}


def outcomes(site, run):
    return site.sql(f"SELECT DISTINCT state || ' on try ' || try_number FROM task_instance WHERE run_id = '{run.id}'")


def backlog(site):
    site.api("POST", "pools", json={"name": "second", "slots": 100})
    runs = [site.start_run("wide", tasks=12, seconds=12), site.start_run("wide_in_a_pool", seconds=12)]
    assert {outcomes(site, run.wait(600)) for run in runs} == {"success on try 1"}
    return "24 tasks of 12 s in two pools passed on the first try, with a queued time-out of 10 s"


def long_task(site):
    if site.uses_celery:
        site.plain_compose("up", "--detach", "--no-recreate", "--scale", "airflow-worker=2")
    task = faults.LongTask(site)
    time.sleep(130)  # Celery looks for overdue messages every 100 s
    assert task.finish() == ("success", 1, 1)
    site.plain_compose("up", "--detach", "--no-recreate")
    return "a task of 130 s ran once, with a token life of 60 s and a visibility time-out of 10 s"


def flapping_broker(site):
    if not site.uses_celery:
        return "does not apply"
    waits = []
    for outage in (0, 0, 60, 0, 0):
        with faults.stopped(site, "valkey"):
            time.sleep(outage)
        waits.append(faults.seconds_until_work_flows(site))
    return f"a task started at most {max(waits):.0f} s after each of five restarts, one after 60 s away"


def deferrals(site):
    def open_files():
        return int(site.execute("airflow-triggerer", "sh", "-c", "find /proc/[0-9]*/fd -type l 2>/dev/null | wc -l"))

    before, run = open_files(), site.start_run("deferrals")
    wait_until(lambda: site.sql("SELECT count(*) FROM task_instance WHERE state = 'deferred'") == "300", "300", 900, 2)
    during = open_files()
    site.api("PATCH", run.path, json={"state": "failed"})
    wait_until(lambda: open_files() <= before + 20, "the triggerer to close its files")
    return f"open files: {before} before, {during} with 300 deferrals, {open_files()} after"


def blocked_triggerer(site):
    starts, began = site.starts(), time.monotonic()
    assert site.start_run("blocker").wait(400).state() == "success"
    assert site.starts()["airflow-triggerer"] != starts["airflow-triggerer"]
    assert "is stuck" in site.cli("logs", "triggerer", "--tail", "1000").stdout
    return f"the triggerer ended itself, and the task passed {time.monotonic() - began:.0f} s after its start"


def bursts(site):
    starts, memory, connections, silence = site.starts(), [], 0, 0.0
    for _ in range(4):
        run = site.start_run("wide", tasks=500)
        while run.state() not in ("success", "failed"):
            site.api("GET", "dags")
            connections = max(connections, int(site.sql("SELECT count(datname) FROM pg_stat_activity")))
            age = "SELECT extract(epoch FROM now() - max(latest_heartbeat)) FROM job WHERE job_type = 'SchedulerJob'"
            silence = max(silence, float(site.sql(age)))
            time.sleep(5)
        assert outcomes(site, run) == "success on try 1"
        memory.append({each["service"]: each["memory_used"] // MIB for each in site.json("status")["services"]})
    assert site.starts() == starts
    assert connections < 0.8 * int(site.sql("SHOW max_connections"))
    series = {name: [look[name] for look in memory] for name in memory[0]}
    text = "; ".join(f"{name} {sizes}" for name, sizes in series.items())
    assert silence < 30, silence
    assert all(sizes[-1] - sizes[-2] <= max(10, sizes[-2] // 20) for sizes in series.values()), text
    return f"at most {connections} connections and {silence:.0f} s between heartbeats. MiB after each 500 tasks: {text}"


def main():
    parser = drill.parser("load", __doc__)
    parser.add_argument("--only", nargs="+", default=["*"], metavar="PATTERN", help="such as 'bursts'")
    options, passed = parser.parse_args(), True
    for executor in options.executor:
        rows = []
        with drill.fresh_stack(executor, FILES) as site:
            for case in (backlog, long_task, flapping_broker, blocked_triggerer, deferrals, bursts):
                if any(fnmatch(case.__name__, pattern) for pattern in options.only):
                    try:
                        rows.append((case.__name__, "pass", case(site)))
                    except AssertionError as failure:
                        rows.append((case.__name__, "FAIL", repr(failure)))
                    print(executor, rows[-1], file=sys.stderr, flush=True)
        drill.print_table(executor, ("case", "verdict", "seen"), rows)
        passed &= bool(rows) and all(row[1] == "pass" for row in rows)
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
