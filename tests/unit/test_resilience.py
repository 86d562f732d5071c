import hashlib

import pytest

from agoranomos import audit, flow
from agoranomos.database import ActiveTask
from agoranomos_airflow.audit import Detector
from agoranomos_airflow.watchdog import Watchdog


def seconds_until_stuck(clock=lambda tick: tick, heartbeat=lambda tick: 0, busy=0.0, excused=lambda tick: False):
    dog = Watchdog(45)
    for tick in range(2000):
        dog.look(clock(tick), heartbeat(tick), busy * tick)
        if dog.wants_inquiry:
            dog.hear_inquiry(excused(tick))
        if dog.is_stuck:
            return tick
    return None


def test_a_silent_service_is_stuck_after_its_patience():
    assert seconds_until_stuck() == 45


def test_a_service_that_works_or_waits_for_the_cpu_gets_ten_times_as_long():
    assert 449 <= seconds_until_stuck(busy=0.9) <= 455


def test_a_heartbeat_or_an_outage_of_another_service_is_never_stuck():
    assert seconds_until_stuck(heartbeat=lambda tick: tick // 40) is None
    assert seconds_until_stuck(excused=lambda tick: True) is None


def test_after_an_outage_it_has_its_whole_patience_to_reconnect():
    assert all(seconds_until_stuck(excused=lambda tick, end=end: tick < end) >= end + 45 for end in range(100, 130))


def test_a_sleep_starts_the_count_anew():
    assert seconds_until_stuck(clock=lambda tick: tick + 600 * (tick >= 40)) == 85


def queued(seconds):
    return [ActiveTask("id", "dag.task", "queued", "default", seconds)]


@pytest.mark.parametrize(
    ("seconds", "broker", "finding"),
    [
        (2, None, None),
        (60, None, "not taken by the scheduler's pool"),
        (60, flow.BrokerState({"default": 1}, [flow.Worker("w", ["default"], 0)]), None),
        (60, flow.BrokerState({"default": 1}, [flow.Worker("w", ["default"], 1)]), "takes nothing"),
        (60, flow.BrokerState({"default": 1}, [flow.Worker("w", ["other"], 4)]), "no worker serves"),
        (60, flow.BrokerState({"default": 0}, [flow.Worker("w", ["default"], 4)]), "no message"),
    ],
)
def test_full_slots_are_busy_and_anything_else_is_named(seconds, broker, finding):
    assert [finding in text for text in flow.blockages(queued(seconds), broker)] == [True] * bool(finding)


@pytest.mark.parametrize(
    ("text", "is_found"),
    [
        (b"\0A=p@ss word 1\0", True),
        (b"\x01redis://me:p%40ss%20word%201@host/0\0", True),
        (b'{"key": "p@ss word 1", "other": 1}', True),
        (b"\0A=p@ss word 2\0", False),
    ],
)
def test_the_audit_recognises_a_secret_by_its_hash(text, is_found):
    detector = Detector("salt", {"NAME": (11, hashlib.sha256(b"saltp@ss word 1").hexdigest())})
    assert detector.search([text]) == ({"NAME"} if is_found else set())


def test_a_key_in_a_tasks_memory_is_expected_only_under_the_local_executor():
    routes = dict.fromkeys(audit.ROUTES, ()) | {"memory": ["AIRFLOW_FERNET_KEY"]}
    seen = {"routes": routes, "writable": [], "broker_is_open": False, "opens_metadata_database": False}
    assert not audit.judge(seen, ["AIRFLOW_FERNET_KEY"], celery=False).unexpected
    assert audit.judge(seen, ["AIRFLOW_FERNET_KEY"], celery=True).unexpected
