import re

import pytest

from agoranomos import settings, sizes, spelling
from agoranomos.settings import SETTINGS
from support.site import REPOSITORY

OPTIONS = ["CORE__PARALLELISM", "CORE__MAX_MAP_LENGTH", "API_AUTH__JWT_SECRET", "API__SECRET_KEY", "API__PORT"]
RENAMED = {"WEBSERVER__SECRET_KEY": "API__SECRET_KEY", "WEBSERVER__WEB_SERVER_PORT": "API__PORT"}


def test_the_example_lists_every_setting_with_its_default_and_meaning():
    listed = re.findall(r"^# .+\n#(\w+)=(.*)$", (REPOSITORY / ".env.example").read_text(), re.MULTILINE)
    assert dict(listed) == {name: setting.default for name, setting in SETTINGS.items()}


def test_the_compose_files_have_the_same_defaults_and_none_for_a_secret():
    text = "".join(file.read_text() for file in REPOSITORY.glob("compose*.yaml"))
    defaults = re.findall(r"\$\{(\w+):-([^}]*)\}", text)
    assert defaults
    assert [(name, default) for name, default in defaults if SETTINGS[name].default != default] == []
    assert set(re.findall(r"\$\{(\w+):\?", text)) == set(settings.SECRETS)


def test_defaults_and_new_secrets_pass_their_own_checks():
    for name, setting in SETTINGS.items():
        assert settings.fault(name, settings.new_secret(name) if setting.secret else setting.default) is None


@pytest.mark.parametrize("text", ["4g", "4G", "4gb", "4GB", "4GiB", "4 GB", "4096m", "4.0g", "4294967296"])
def test_sizes_as_compose_reads_them(text):
    assert sizes.parse(text) == 4 * 1024**3


@pytest.mark.parametrize(
    ("name", "value", "needed"),
    [
        ("AIRFLOW_PORT", "80800", "from 1 to 65535"),
        ("AIRFLOW_PARALLELISM", "four", "whole number"),
        ("AIRFLOW_SCHEDULER_MEMORY", "4Gi", "such as 1500m"),
        ("AIRFLOW_SCHEDULER_MEMORY", "1,5g", "such as 1500m"),
        ("AIRFLOW_TIMEZONE", "europe/lisbon", "such as Europe/Lisbon"),
        ("COMPOSE_PROJECT_NAME", "My Stack", "small letters"),
    ],
)
def test_a_wrong_value_gets_what_was_needed(name, value, needed):
    assert needed in settings.fault(name, value)


def test_a_wrong_secret_is_not_repeated():
    assert "hunter2" not in settings.fault("AIRFLOW_FERNET_KEY", "hunter2")


@pytest.mark.parametrize(
    ("name", "fatal", "text"),
    [
        ("AIRFLOW_PARALELLISM", True, "Did you mean AIRFLOW_PARALLELISM"),
        ("airflow_port", True, "Did you mean AIRFLOW_PORT"),
        ("AIRFLOW__WEBSERVER__SECRET_KEY", True, "set AIRFLOW_API_SECRET_KEY"),
        ("AIRFLOW__SMTP__SMTP_HOST", True, "go in airflow.env"),
        ("SHOP_TOKEN", False, "go in airflow.env"),
    ],
)
def test_names_in_dotenv(name, fatal, text):
    remark = spelling.review_dotenv_name(name, used_by_compose=())
    assert (remark.fatal, text in remark.text) == (fatal, True)


@pytest.mark.parametrize("name", ["AIRFLOW_PORT", "COMPOSE_PROFILES", "MY_OVERLAY_PORT"])
def test_names_that_belong_in_dotenv(name):
    assert spelling.review_dotenv_name(name, used_by_compose={"MY_OVERLAY_PORT"}) is None


@pytest.mark.parametrize(
    ("name", "fatal", "text"),
    [
        ("AIRFLOW__CORE__PARALELLISM", True, "set AIRFLOW_PARALLELISM in .env"),
        ("AIRFLOW__API__JWT_SECRET", True, "For AIRFLOW__API_AUTH__JWT_SECRET"),
        ("AIRFLOW__WEBSERVER__SECRET_KEY", True, "set AIRFLOW_API_SECRET_KEY"),
        ("AIRFLOW__API__MAX_MAP_LENGTH", True, "Did you mean AIRFLOW__CORE__MAX_MAP_LENGTH"),
        ("AIRFLOW__CORE_MAX_MAP_LENGTH", True, "Did you mean AIRFLOW__CORE__MAX_MAP_LENGTH"),
        ("airflow__core__max_map_length", True, "Did you mean AIRFLOW__CORE__MAX_MAP_LENGTH"),
        ("AIRFLOW__MY_PLUGIN__PORT", False, "not an option"),
        ("DAGS_DIR", True, "belongs in .env"),
    ],
)
def test_names_in_airflow_env(name, fatal, text):
    remark = spelling.review_airflow_env_name(name, OPTIONS, RENAMED)
    assert (remark.fatal, text in remark.text) == (fatal, True)


@pytest.mark.parametrize(
    "name",
    [
        "SHOP_TOKEN",
        "AIRFLOW__API__PORT_CMD",
        "AIRFLOW__WEBSERVER__WEB_SERVER_PORT",
        "AIRFLOW__CELERY_BROKER_TRANSPORT_OPTIONS__SOCKET_TIMEOUT",
    ],
)
def test_names_that_belong_in_airflow_env(name):
    assert spelling.review_airflow_env_name(name, OPTIONS, RENAMED) is None
