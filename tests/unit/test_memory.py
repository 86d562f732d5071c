import random
from datetime import datetime, timezone

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agoranomos import memory
from agoranomos.api import MemoryFigures, TaskMemory
from agoranomos_airflow.memory import amounts, blame, board, census, explain, history, report, shared, trend, turns
from agoranomos_airflow.memory.amounts import GIB, MIB
from agoranomos_airflow.memory.blame import Suspect
from agoranomos_airflow.memory.cgroup import Cgroup
from agoranomos_airflow.memory.processes import Process
from agoranomos_airflow.memory.shared import Activity

NOW = datetime(2026, 5, 1, tzinfo=timezone.utc)
V2 = {
    "memory.max": "1073741824\n",
    "memory.stat": "anon 500\nfile 9000\nkernel 700\nkernel_stack 1\npagetables 2\nsock 3\nshmem 40\n"
    "slab_reclaimable 600\nslab_unreclaimable 4\n",
    "memory.events": "low 0\nhigh 0\nmax 91\noom 5\noom_kill 2\noom_group_kill 0\n",
}
V1 = {
    "memory.limit_in_bytes": "1073741824\n",
    "memory.stat": "cache 9000\nrss 510\nshmem 40\ntotal_cache 9000\ntotal_rss 510\ntotal_shmem 40\n",
    "memory.oom_control": "oom_kill_disable 0\nunder_oom 0\noom_kill 2\n",
}


def cgroup(root, folder, files):
    (root / folder).mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (root / folder / name).write_text(text)
    (root / "membership").write_text("0::/system.slice/docker-1.scope\n")
    return Cgroup(root, root / "membership")


@pytest.mark.parametrize(("folder", "files"), [(".", V2), ("system.slice/docker-1.scope", V2), ("memory", V1)])
def test_both_cgroup_versions_read_the_same(tmp_path, folder, files):
    found = cgroup(tmp_path, folder, files)
    assert (found.limit(), found.held(), found.kernel_kills()) == (GIB, (550, 40), 2)


@pytest.mark.parametrize(
    ("folder", "files"),
    [(".", V2 | {"memory.max": "max\n"}), ("memory", V1 | {"memory.limit_in_bytes": "9223372036854771712"}), (".", {})],
)
def test_no_limit(tmp_path, folder, files):
    assert cgroup(tmp_path, folder, files).limit() is None


@pytest.mark.parametrize("amount", ["2g", "2G", "2gb", "2Gi", "2 GiB", "2048m", 2 * GIB])
def test_declarations_as_people_write_them(amount):
    assert amounts.declared({"memory": amount}, 4 * GIB, "LIMIT") == 2 * GIB


@pytest.mark.parametrize("amount", ["2", 512, "two gigs", "1,5g", "-1g", True, [], "9" * 400])
def test_a_declaration_that_means_nothing_is_refused(amount):
    with pytest.raises(ValueError, match="with its unit"):
        amounts.declared({"memory": amount}, 4 * GIB, "LIMIT")


@pytest.mark.parametrize(
    ("suspects", "chosen"),
    [
        ([Suspect(1, 900, 0, 10), Suspect(2, 600, 0, 50)], 2),  # the runaway, not the large and steady
        ([Suspect(1, 1450, 0, 10), Suspect(2, 50, 0, 50)], 1),  # not the small one that came last
        ([Suspect(1, 1300, 1400, 50), Suspect(2, 450, 0, 10)], 2),  # not the one within its declaration
        ([Suspect(1, 700, 0, 50), Suspect(2, 800, 0, 49.5)], 2),  # of two runaways, the larger
        ([Suspect(1, 1500, 1600, 10), Suspect(2, 20, 0, 50)], 1),  # not one whose end would free nothing
    ],
)
def test_who_is_responsible(suspects, chosen):
    assert blame.responsible(suspects, room=1600).id == chosen


def test_a_task_has_its_orphans_but_not_those_of_an_earlier_task():
    def process(pid, parent, started, of_a_task=True):
        return Process(pid, parent, started, of_a_task, False, False, False, 100 * MIB, 0, 0)

    tree = [process(1, 0, 0, False), process(5, 1, 1, False), process(6, 5, 10), process(7, 5, 20), process(8, 7, 21)]
    tree += [process(9, 5, 22), process(10, 9, 23), process(11, 0, 30, False)]
    task = board.Task(pid=7, supervisor=5, started=20, key="", label="task", inherited=0)
    found = census.groups([task], {each.pid: each for each in tree})
    assert {group.id: sorted(each.pid for each in group.members) for group in found} == {
        7: [7, 8, 9, 10],
        6: [6],
        11: [11],
    }


def test_shared_memory_is_credited_to_its_writer_and_outlives_it():
    ledger = shared.Ledger()
    ledger.update({"/dev/shm/old": 50 * MIB}, {1: Activity([], 0, 0), 2: Activity([], 0, 0)})
    sizes = {"/dev/shm/old": 50 * MIB, "/dev/shm/written": 90 * MIB}
    ledger.update(sizes, {1: Activity([], 0, 1), 2: Activity([], 0, 9)})
    sizes["/dev/shm/mapped"] = 30 * MIB
    ledger.update(sizes, {1: Activity([], 30 * MIB, 2), 2: Activity([], 0, 20)})
    assert (ledger.owned_by(1), ledger.owned_by(2)) == (["/dev/shm/mapped"], ["/dev/shm/written"])
    assert (ledger.held_by(1), ledger.held_by(2), ledger.left_behind()) == (30 * MIB, 90 * MIB, 50 * MIB)
    ledger.update(sizes, {1: Activity([], 120 * MIB, 30)})
    assert (ledger.held_by(1), ledger.left_behind()) == (30 * MIB, 140 * MIB)


@pytest.mark.parametrize(
    ("others", "celery", "advice"),
    [
        ({}, False, "raise AIRFLOW_SCHEDULER_MEMORY"),
        ({"a.b": GIB}, False, "waits"),
        ({"a.b": GIB}, True, "CONCURRENCY"),
    ],
)
def test_the_advice_suits_the_cause(others, celery, advice):
    verdict = board.Verdict("limit", 600 * MIB, others, 250 * MIB, 0)
    assert advice in explain.explanation(verdict, 2 * GIB, 0, celery)[-1]


def attempt(peak, cause=None, run="earlier", index=-1):
    return history.Try("d", "t", run, index, 1, peak, 2 * GIB, 0, cause, NOW, int(bool(cause)))


def test_what_is_reserved_for_a_task_that_declares_nothing():
    assert turns.learned_need([], "now", -1, 1600) == 0
    assert turns.learned_need([attempt(600), attempt(100)], "now", -1, 1600) == 660
    assert turns.learned_need([attempt(5000)], "now", -1, 1600) == 1600
    assert turns.learned_need([attempt(300, "limit")], "now", -1, 1600) == 1600
    siblings = [attempt(300, "limit", "now", 0), attempt(200, None, "now", 1)]
    assert [turns.learned_need(siblings, "now", index, 1600) for index in (0, 2)] == [1600, 330]


@given(st.integers(0, 1000), st.integers(900, 3000))
def test_under_a_stream_of_small_tasks_nothing_overflows_and_a_large_one_gets_its_turn(seed, large):
    choose, queue, room = random.Random(seed), turns.Queue(), 1600 * MIB
    running, ends = {}, {}
    for tick in range(60):
        running = {key: size for key, size in running.items() if ends[key] > tick}
        for name, need in [("small", choose.randint(0, 500) * MIB), *([("large", large * MIB)] if tick > 5 else [])]:
            if queue.admit(("d", name), need, running, room):
                running[f"{name}{tick}"], ends[f"{name}{tick}"] = (
                    min(need + turns.OVERHEAD, room),
                    tick + choose.randint(2, 9),
                )
                assert sum(running.values()) <= room
                if name == "large":
                    return
    pytest.fail("the large task starved")


def test_small_tasks_pass_while_the_large_one_could_not_start_anyway():
    queue, running = turns.Queue(), {"long": 900 * MIB}
    assert not queue.admit(("d", "large"), 1500 * MIB, running, 1600 * MIB)
    assert queue.admit(("d", "small"), 100 * MIB, running, 1600 * MIB)
    assert not queue.admit(("d", "small"), 100 * MIB, {"overtaker": 140 * MIB}, 1600 * MIB)


@pytest.mark.parametrize("runs", [6, 10, 30])
def test_noise_is_seldom_a_trend(runs):
    choose = random.Random(runs)
    histories = ([int(choose.gauss(500, 80) * MIB) for _ in range(runs)] for _ in range(500))
    assert sum(bool(trend.find(peaks)) for peaks in histories) <= 7


def test_growth_shows_through_noise_and_one_odd_run():
    choose = random.Random(1)
    peaks = [int((300 + 20 * run + choose.gauss(0, 15)) * MIB) for run in range(20)]
    peaks[7] = 1500 * MIB
    assert 45 <= trend.find(peaks).runs_until(1680 * MIB) <= 55


def test_a_step_that_levelled_off_is_no_trend():
    assert trend.find([300 * MIB] * 15 + [600 * MIB] * 15) is None


@pytest.mark.parametrize(
    "value", [None, [], {"peak": 1}, {"try_number": 1, "peak": -1, "container_limit": 0, "cap": 0}]
)
def test_a_forged_report_is_dropped(value):
    assert history.checked_report(value) is None


def advice(peak, celery, most_memory=4 * GIB):
    task = TaskMemory(**vars(report.summarise([attempt(peak)], 2 * GIB, NOW)))
    figures = MemoryFigures(2 * GIB, amounts.room_for_tasks(2 * GIB), [task], [])
    return memory.advise(figures, memory.Capacity(celery, 4, most_memory))


def test_advice():
    assert list(advice(600 * MIB, celery=False).settings.values()) == ["2g", "4"]
    assert list(advice(1600 * MIB, celery=False).settings.values()) == ["2304m", "4"]
    assert list(advice(600 * MIB, celery=True).settings.values()) == ["3328m", "4"]
    assert list(advice(600 * MIB, celery=True, most_memory=2 * GIB).settings.values()) == ["2g", "2"]
    assert "more than this machine" in " ".join(advice(1600 * MIB, celery=False, most_memory=GIB).reasons)


@given(st.integers(0, 200 * GIB))
def test_the_cli_and_the_containers_count_alike(size):
    limit = memory.limit_with_room_for(size)
    assert amounts.room_for_tasks(limit) >= size
    assert size == 0 or amounts.room_for_tasks(limit - 256 * MIB) <= size
    assert (memory.PROCESS_OVERHEAD, memory.FEWEST_RUNS_FOR_A_TREND) == (turns.OVERHEAD, trend.FEWEST_RUNS)
