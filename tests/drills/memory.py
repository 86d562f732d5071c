"""Run tasks out of memory again and again, beside two innocent ones, and count the harm."""

import itertools
import re
import sys
import time
from collections import Counter, defaultdict

from support import drill
from support.hogs import SHAPES, Arena

COLUMNS = ("runs", "explained", "innocents lost", "restarts", "memory kept", "kernel kills")


def guard_cost(site, seconds=20):
    def look():
        script = "p=$(dirname $(grep -las 'memory[.]guard' /proc/[0-9]*/cmdline)); cat $p/schedstat $p/status"
        text = site.execute(site.task_service, "sh", "-c", script)
        return int(text.split()[0]) / 1e9, int(re.search(r"VmRSS:\s+(\d+)", text)[1]) / 1024

    before, _ = look()
    time.sleep(seconds)
    after, resident = look()
    return f"The idle guard: {resident:.1f} MiB resident, {(after - before) / seconds:.2%} of a core."


def reset(site, arena):
    """After harm, begin again from a clean container."""
    (site.home / "data" / arena.gate).touch()
    site.sql("UPDATE dag_run SET state = 'failed' WHERE state IN ('queued', 'running')")
    site.sql("UPDATE task_instance SET state = 'failed' WHERE state IN ('scheduled', 'queued', 'running')")
    site.containers()[site.task_service].restart(timeout=0)
    site.cli("up")
    arena.gather_bystanders()


def play_rounds(site, runs):
    totals, arena = defaultdict(Counter), Arena(site)
    for shape in itertools.cycle(SHAPES):
        if shape == SHAPES[0] and totals["all"]["runs"] >= runs:
            break
        seen = arena.play(shape)
        counts = (seen.offenders, seen.explained, seen.innocents_lost, seen.restarted, not seen.memory_came_back)
        for name in (shape, "all"):
            totals[name].update(dict(zip(COLUMNS, map(int, (*counts, seen.kernel_kills)), strict=True)))
        print(f"{shape}: {seen}", file=sys.stderr)
        if seen.innocents_lost or not seen.memory_came_back:
            reset(site, arena)
    arena.dismiss_bystanders()
    return totals


def main():
    parser = drill.parser("memory", __doc__)
    parser.add_argument("--protection", choices=["on", "off"], default="on")
    parser.add_argument("--runs", type=int, default=100, help="at least this many, in whole rounds of every shape")
    options = parser.parse_args()
    passed = True
    for executor in options.executor:
        limits = {"AIRFLOW_SCHEDULER_MEMORY": "1g", "AIRFLOW_WORKER_MEMORY": "1g"}
        with drill.fresh_stack(executor, MEMORY_PROTECTION=options.protection, **limits) as site:
            totals = play_rounds(site, options.runs)
            cost = guard_cost(site) if options.protection == "on" else ""
        rows = ([shape, *(totals[shape][column] for column in COLUMNS)] for shape in (*SHAPES, "all"))
        drill.print_table(f"{executor}, protection {options.protection}. {cost}", ("shape", *COLUMNS), rows)
        total = totals["all"]
        passed &= total["explained"] == total["runs"] and not any(total[column] for column in COLUMNS[2:5])
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
