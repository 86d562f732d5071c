"""Decisions about the machine: memory, disk, versions."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agoranomos import compose_binary, engine, preflight, settings, sizing
from agoranomos.errors import Problem
from agoranomos.sizes import GIB, MIB

SERVER_OF_8_GB = 7_700 * MIB
LAPTOP_OF_4_GB = 3_900 * MIB


@pytest.mark.parametrize("celery", [False, True])
def test_the_defaults_fit_an_8_gb_server_with_a_gibibyte_to_spare(celery):
    assert sizing.fit(SERVER_OF_8_GB, celery, {}) == {}
    assert sum(sizing.limits(celery, {}).values()) <= SERVER_OF_8_GB - GIB


@given(st.integers(3_300 * MIB, 64 * GIB), st.booleans())
def test_lowered_limits_fit_are_valid_and_settle(memory, celery):
    lowered = sizing.fit(memory, celery, {})
    assert sum(sizing.limits(celery, lowered).values()) <= sizing.available(memory)
    assert not any(settings.fault(name, value) for name, value in lowered.items())
    assert sizing.fit(memory, celery, lowered) == {}


def test_a_laptop_keeps_most_for_tasks_and_can_switch_to_celery():
    local = sizing.fit(LAPTOP_OF_4_GB, False, {})
    assert local["AIRFLOW_SCHEDULER_MEMORY"] == "1856m"
    both = local | sizing.fit(LAPTOP_OF_4_GB, True, local)
    assert sum(sizing.limits(True, both).values()) <= sizing.available(LAPTOP_OF_4_GB)


def test_a_limit_that_the_user_chose_stays():
    assert "AIRFLOW_SCHEDULER_MEMORY" not in sizing.fit(LAPTOP_OF_4_GB, False, {"AIRFLOW_SCHEDULER_MEMORY": "3g"})


def test_too_little_memory_gets_the_found_and_the_needed_value():
    with pytest.raises(Problem, match=r"has 2\.0 GiB of memory, and this variant needs 2\.6 GiB"):
        sizing.fit(2 * GIB, False, {})


def test_too_little_disk_gets_the_found_and_the_needed_value():
    with pytest.raises(Problem, match=r"has 300 MiB free, and 4\.0 GiB is needed"):
        preflight.disk(300 * MIB, preflight.DISK_TO_BUILD)


def test_an_old_engine_is_refused():
    with pytest.raises(Problem, match=r"is 19\.03\.15, and 20\.10 or later"):
        preflight.engine_is_fit(engine.Machine("19.03.15", GIB, enforces_memory_limits=True, rootless=False))


@pytest.mark.parametrize(
    ("version", "supported"),
    [("1.29.2", False), ("2.24.3", False), ("v2.24.4", True), ("2.26.1-4", True), ("5.0.0", True), (None, False)],
)
def test_compose_versions(version, supported):
    assert compose_binary.is_supported(version) == supported


@pytest.mark.parametrize(
    "stat",
    [{"anon": 70, "shmem": 30, "file": 930}, {"rss": 1, "total_rss": 70, "total_shmem": 30, "total_cache": 930}],
    ids=["v2", "v1"],
)
def test_page_cache_is_not_counted_as_used(stat):
    assert engine.memory_held(stat) == 100
