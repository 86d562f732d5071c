"""Mistakes that `up` names before it starts anything."""

import socket

import pytest


def refusal(site):
    text = site.cli("up", code=1).stderr
    assert "Traceback" not in text
    assert not site.containers()
    return text


def test_port_taken(new_site):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        text = refusal(new_site(AIRFLOW_PORT=port))
    assert f"Port {port} on 127.0.0.1 is in use" in text
    assert "AIRFLOW_PORT" in text


def test_no_engine(new_site, tmp_path):
    site = new_site(environment={"DOCKER_HOST": f"unix://{tmp_path}/absent.sock"})
    assert f"No Docker engine answers at unix://{tmp_path}/absent.sock" in refusal(site)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"AIRFLOW_PARALELLISM": 2}, "line 2: AIRFLOW_PARALELLISM is not a setting. Did you mean AIRFLOW_PARALLELISM?"),
        ({"AIRFLOW__CORE__PARALELLISM": 2}, "For AIRFLOW__CORE__PARALLELISM, set AIRFLOW_PARALLELISM"),
        ({"AIRFLOW_SCHEDULER_MEMORY": 4}, "AIRFLOW_SCHEDULER_MEMORY is '4', but must be an amount of memory"),
        ({"COMPOSE_FILE": "compose.yaml:compose.celery.yml"}, "Did you mean compose.celery.yaml?"),
        ({"DAGS_DIR": "elsewhere"}, "elsewhere, which is not a folder"),
    ],
)
def test_wrong_setting(new_site, setting, message):
    assert message in refusal(new_site(**setting))


def test_dotenv_saved_as_utf16(new_site):
    site = new_site()
    (site.home / ".env").write_text("AIRFLOW_PORT=8081\r\n", encoding="utf-16")
    assert ".env is saved as UTF-16" in site.cli("up", code=1).stderr
    (site.home / ".env").unlink()


def test_option_under_the_wrong_section(new_site):
    site = new_site()
    (site.home / "airflow.env").write_text("AIRFLOW__API__JWT_SECRET=swordfish\nAIRFLOW__CORE__MAX_MAP_LENGHT=5\n")
    text = refusal(site)
    assert (
        "AIRFLOW__CORE__MAX_MAP_LENGHT is not an option of Airflow. Did you mean AIRFLOW__CORE__MAX_MAP_LENGTH?" in text
    )
    assert "For AIRFLOW__API_AUTH__JWT_SECRET, set AIRFLOW_JWT_SECRET in .env" in text
    assert "swordfish" not in text


def test_volume_of_another_postgres(new_site):
    site = new_site()
    # A mistake that is found last, so that this `up` gets the images and starts nothing.
    (site.home / "airflow.env").write_text("AIRFLOW_PORT=1\n")
    assert "It belongs in .env" in refusal(site)
    (site.home / "airflow.env").unlink()
    site.plain_compose("run", "--rm", "postgres", "sh", "-c", "echo 16 > /var/lib/postgresql/data/PG_VERSION")
    assert "was made by PostgreSQL 16, and this stack runs 17" in refusal(site)


def test_override_file_that_compose_ignores(new_site):
    site = new_site(COMPOSE_FILE="compose.yaml")
    (site.home / "compose.override.yaml").write_text("services: {}\n")
    assert "Compose ignores compose.override.yaml" in site.cli("doctor", code=1).stdout
