"""A task out of memory hurts only itself, and says so. The container's limit is 2 GiB."""

import re
from urllib.parse import quote

import pytest
from selenium.webdriver.common.by import By

from support import browser
from support.hogs import MIB, SHAPES, Arena, forget, is_explained
from support.site import wait_until


def pid_of(stack, pattern):
    script = f"grep -las '{pattern}' /proc/[0-9]*/cmdline | cut -d/ -f3"
    found = stack.execute(stack.task_service, "sh", "-c", script).split()
    return found[0] if found else None


def guard(stack):
    return pid_of(stack, "memory[.]guard")


def send(stack, name, pid):
    stack.execute(stack.task_service, "sh", "-c", f"kill -{name} {pid}")


def start_holder(stack, gate, mebibytes):
    forget(stack, "holder", "hog")
    run, file = stack.start_run("holder", gate=gate, mebibytes=mebibytes), stack.home / f"data/{gate}.pid"
    return run, wait_until(lambda: file.exists() and file.read_text(), "the task to take its memory")


def release(stack, gate):
    (stack.home / "data" / gate).touch()


def figures(stack, dag_id):
    return {task["task_id"]: task for task in stack.json("memory", dag_id)["tasks"]}


class TestEveryShape:
    @pytest.fixture(scope="class")
    @staticmethod
    def arena(stack):
        arena = Arena(stack)
        yield arena
        assert {(task["state"], task["try_number"]) for task in arena.dismiss_bystanders()} == {("success", 1)}

    @pytest.mark.parametrize("shape", SHAPES)
    def test_only_the_offender_is_stopped(self, stack, arena, shape):
        outcome = arena.play(shape)
        assert (outcome.explained, outcome.innocents_lost) == (outcome.offenders, 0)
        assert (outcome.restarted, outcome.memory_came_back) == (False, True)


def test_a_large_steady_task_outlives_a_smaller_one_that_runs_away(stack):
    steady, pid = start_holder(stack, "steady", 1000)
    ranks = f"cat /proc/{pid}/oom_score_adj /proc/$(grep PPid /proc/{pid}/status | cut -f2)/oom_score_adj"
    assert stack.execute(stack.task_service, "sh", "-c", ranks).split() == ["1000", "0"]

    log = stack.start_run("hog", shape="slowly").wait().log("take")
    release(stack, "steady")
    assert is_explained(log)
    assert "limit is 2.0 GiB" in log
    assert re.search(r"Also running: holder.hold \(10\d\d MiB\)", log)
    assert steady.wait().value("hold") == {"held": 1000 * MIB, "dumpable": 0}
    assert 1000 * MIB <= figures(stack, "holder")["hold"]["last_peak"] <= 1040 * MIB
    assert "Stopped for memory in the last day: " in stack.cli("status").stdout


def test_a_kill_by_hand_is_not_called_out_of_memory(stack):
    run, pid = start_holder(stack, "by-hand", 10)
    send(stack, "KILL", pid)
    log = run.wait().log("hold")
    assert "It was not for memory" in log
    assert "out of memory" not in log
    assert (run.state(), figures(stack, "holder")["hold"]["kills"]) == ("failed", 0)


def test_without_the_guard_the_kernel_takes_the_task_and_is_named_and_the_guard_comes_back(stack):
    forget(stack, "hog")
    starts, first = stack.starts(), guard(stack)
    send(stack, "STOP", first)
    log = stack.start_run("hog", shape="at_once").wait().log("take")
    send(stack, "KILL", first)
    assert is_explained(log)
    assert "by the kernel" in log
    wait_until(lambda: guard(stack) not in (None, first), "a new guard")

    forget(stack, "hog")
    log = stack.start_run("hog", shape="slowly").wait().log("take")
    assert is_explained(log)
    assert "by the kernel" not in log
    assert stack.starts() == starts
    status = stack.execute(stack.task_service, "cat", f"/proc/{guard(stack)}/status")
    assert int(re.search(r"VmRSS:\s+(\d+)", status)[1]) < 15 * 1024


def test_a_cap_holds_and_retries_and_callbacks_apply(stack):
    run = stack.start_run("retried_hog", name="cap").wait()
    assert run.result("over_its_cap") == ("failed", 2)
    for attempt in (1, 2):
        assert is_explained(run.log("over_its_cap", attempt))
        assert "declares 100 MiB" in run.log("over_its_cap", attempt)
    file = stack.home / "data/callbacks-cap"
    wait_until(lambda: file.exists() and "failure" in file.read_text(), "the failure callback")
    wait_until(lambda: stack.sql("SELECT count(*) FROM callback WHERE state = 'pending'") == "0", "all callbacks")
    assert file.read_text().split() == ["retry", "failure"]
    assert figures(stack, "retried_hog")["over_its_cap"]["kills"] == 2


def test_declarations(stack):
    run = stack.start_run("declarations").wait()
    assert run.result("fits_with_forks_and_page_cache") == ("success", 1)
    assert run.result("never_fits") == run.result("has_no_unit") == ("failed", 1)
    text = stack.cli("run", "declarations", code=1).stderr
    assert "declares 64.0 GiB of memory, which can never fit" in text
    assert "Write an amount with its unit" in text


@pytest.mark.only("local")
def test_a_crowd_passes_on_retry_and_then_takes_turns(stack):
    unknown = stack.start_run("crowd").wait()
    assert unknown.state() == "success"
    assert max(task["try_number"] for task in unknown.tasks()) == 2
    known = stack.start_run("crowd").wait()
    assert {(task["state"], task["try_number"]) for task in known.tasks()} == {("success", 1)}


@pytest.mark.only("local")
def test_a_waiting_task_is_visible_and_small_ones_pass_it(stack):
    first = stack.start_run("large", gate="first").wait_for("hold", "running")
    second = stack.start_run("large", gate="first")
    wait_until(lambda: "large.hold waits for memory: it needs 1.0 GiB" in stack.cli("status").stdout, "the wait")
    assert stack.start_run("hello").wait().state() == "success"
    assert second.task("hold")["state"] == "scheduled"
    events = stack.api("GET", "eventLogs", params={"dag_id": "large"})["event_logs"]
    assert "waiting for memory" in [event["event"] for event in events]
    release(stack, "first")
    assert first.wait().result("hold") == second.wait().result("hold") == ("success", 1)
    assert stack.json("memory")["waiting"] == []


@pytest.mark.only("local")
def test_history_is_bounded_and_growth_is_seen_coming(stack):
    stack.sql(
        "INSERT INTO agoranomos.memory_peaks SELECT 'failing', 'divide', 'old' || n, -1, 1, (200 + 20 * n) * 2^20,"
        " 2^31, 0, NULL, now() - (100 - n) * interval '1 hour' FROM generate_series(-9, 60) AS n"
    )
    stack.sql("DELETE FROM agoranomos.memory_peaks WHERE dag_id = 'failing' AND run_id NOT LIKE 'old%'")
    task = figures(stack, "failing")["divide"]
    # It stands at 1400 MiB, and 1664 MiB is all the room.
    assert (task["growth_per_run"], task["runs_left"], task["at_risk"]) == (20 * MIB, 13, True)
    assert re.search("Close to outgrowing the memory: .*failing.divide", stack.cli("status").stdout)
    assert re.search(r"failing.divide .* \+20.0 MiB a run +about 13", stack.cli("memory").stdout)
    stack.start_run("failing").wait()
    assert figures(stack, "failing")["divide"]["runs"] == 60
    forget(stack, "failing")


@pytest.mark.only("local")
def test_the_page_needs_a_login_and_respects_access_to_each_dag(stack):
    stack.sql("DELETE FROM agoranomos.memory_peaks")
    stack.start_run("hello").wait(), stack.start_run("failing").wait()
    for path in ("memory", "memory.json", "memory-waits.json"):
        assert stack.request("GET", f"/agoranomos/{path}").status_code == 401
    admin = stack.log_in("admin", stack.password)
    resources = ("DAG:hello", "Task Instances", "DAG Runs", "Website")
    actions = [{"action": {"name": "can_read"}, "resource": {"name": name}} for name in resources]
    assert stack.request("POST", "/auth/fab/v1/roles", admin, json={"name": "hello", "actions": actions}).ok
    user = {"username": "reader", "first_name": "a", "last_name": "b", "email": "reader@example.com"}
    user |= {"password": "only-hello", "roles": [{"name": "hello"}]}
    assert stack.request("POST", "/auth/fab/v1/users", admin, json=user).ok

    reader = stack.log_in("reader", "only-hello")
    assert {task["dag_id"] for task in stack.request("GET", "/agoranomos/memory.json", reader).json()["tasks"]} == {
        "hello"
    }
    assert "divide" in stack.request("GET", "/agoranomos/memory", admin).text
    assert "divide" not in stack.request("GET", "/agoranomos/memory", reader).text


@pytest.mark.only("local")
def test_the_page_in_a_browser(stack):
    stack.sql("DELETE FROM agoranomos.memory_peaks")  # so that every row is on the first screen
    run = stack.start_run("hello", name="memory page").wait()
    name = "<img src=x onerror=alert(1)>"
    stack.sql(f"INSERT INTO agoranomos.memory_peaks VALUES ('hello', '{name}', '{name}', -1, 1, 1, 1, 0)")
    with browser.logged_in(stack.url, "admin", stack.password) as page:
        page.get(f"{stack.url}/plugin/memory")
        page.switch_to.frame(wait_until(lambda: page.find_elements(By.TAG_NAME, "iframe"), "the frame")[0])
        browser.wait_for_text(page, name)
        assert not page.find_elements(By.TAG_NAME, "img")

        backgrounds = set()
        for theme in ("light", "dark"):
            page.execute_script("parent.document.documentElement.className = arguments[0]", theme)
            backgrounds.add(page.execute_script("return getComputedStyle(document.body).backgroundColor"))
        assert len(backgrounds) == 2

        page.find_element(By.CSS_SELECTOR, f"td > a[href*='{quote(run.id, safe='')}/tasks/report']").click()
        page.switch_to.default_content()
        browser.wait_for_text(page, "Hello, memory page!")
    forget(stack, "hello")
