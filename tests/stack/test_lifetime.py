"""One installation, made from the wheel, through the changes and accidents of its life. The tests run in order."""

import shutil
import subprocess
import sys

import pytest

from support.site import CELERY, REPOSITORY, Site, free_port, wait_until


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    uv = [sys.executable, "-m", "uv", "--quiet"]
    subprocess.run([*uv, "build", "--wheel", "--out-dir", folder, REPOSITORY], check=True)
    subprocess.run([*uv, "venv", "--python", sys.executable, folder / "venv"], check=True)
    subprocess.run([*uv, "pip", "install", "--python", folder / "venv", *folder.glob("*.whl")], check=True)
    subprocess.run([folder / "venv/bin/agoranomos", "init", folder / "shop"], check=True)
    site = Site(folder / "shop", launcher=folder / "venv/bin/agoranomos")
    shutil.copy(site.home / ".env.example", site.home / ".env")
    site.set(AIRFLOW_PORT=free_port())
    site.add_test_dags()
    try:
        site.cli("up")
        site.first_run = site.start_run("hello", name="history").wait()
        site.api("POST", "variables", json={"key": "kept", "value": "under the first key"})
        yield site
    finally:
        site.remove()


def assert_history_is_kept(site):
    assert site.first_run.state() == "success"
    assert "Hello, history!" in site.first_run.log("report")


def test_the_wheel_runs_a_pipeline(site):
    assert_history_is_kept(site)


def test_an_unknown_dag_gets_the_nearest_name(site):
    assert "Did you mean hello?" in site.cli("run", "helo", code=1).stderr


def test_a_folder_of_the_same_name_shares_nothing(site, new_site):
    twin = new_site("shop")
    (twin.home / "airflow.env").write_text("AIRFLOW_PORT=1\n")  # stops `up` after it has chosen a name
    twin.cli("up", code=1)
    assert twin.project.startswith("shop-")
    assert twin.project != site.project


def test_a_copied_dotenv_cannot_take_over_or_delete_the_original(site, new_site):
    copy = new_site("copy")
    shutil.copy(site.home / ".env", copy.home)
    before = site.starts()
    for command in (["up"], ["down", "--volumes", "--yes"]):
        assert f"belongs to the installation in {site.home}" in copy.cli(*command, code=1).stderr
    (copy.home / ".env").unlink()
    assert site.starts() == before


def test_a_conflicting_requirement_is_named_and_touches_nothing(site):
    before = site.starts()
    (site.home / "requirements.txt").write_text("sqlalchemy<2\n")
    text = site.cli("up", code=1).stderr
    (site.home / "requirements.txt").unlink()
    assert "sqlalchemy<2" in text
    assert "Check requirements.txt" in text
    assert "up to date" in site.cli("up").stdout
    assert site.starts() == before


def test_switching_to_celery_lets_a_task_finish_and_keeps_history(site):
    run = site.start_run("gated", gate="switch").wait_for("wait", "running")
    site.set(COMPOSE_FILE=CELERY, AIRFLOW_TASK_RETRIES=2)
    with site.begin("up") as up:
        assert any("Waiting for gated.wait" in line for line in up.stdout)
        (site.home / "data/switch").touch()
        assert up.wait() == 0, up.stdout.read()
    assert run.wait().result("wait") == ("success", 1)
    assert_history_is_kept(site)
    assert site.json("status")["executor"] == "CeleryExecutor"
    task = site.start_run("hello").wait().task("greet")
    assert (task["state"], task["hostname"]) == ("success", site.containers()["airflow-worker"].short_id)
    wait_until(lambda: site.api("GET", "dags/gated/tasks/wait")["retries"] == 2, "the new default of retries")


def test_switching_back_leaves_no_container_behind(site):
    site.set(COMPOSE_FILE="compose.yaml")
    site.cli("up")
    assert not {"valkey", "airflow-worker"} & set(site.containers())
    assert_history_is_kept(site)
    assert site.json("run", "hello")["state"] == "success"


def test_a_password_changed_in_the_ui_stays_until_a_reset(site):
    old = site.setting("AIRFLOW_ADMIN_PASSWORD")
    site.cli("airflow", "users", "reset-password", "--username", "admin", "--password", "chosen-elsewhere")
    site.plain_compose("up", "airflow-init")
    assert site.log_in("admin", "chosen-elsewhere")
    assert "does not accept this password" in site.cli("credentials").stderr

    assert "--yes" in site.cli("credentials", "--reset", code=1).stderr
    new = site.json("credentials", "--reset", "--yes")["password"]
    assert new != old
    assert site.log_in("admin", new)


def test_a_wrong_fernet_key_is_refused(site):
    key = site.setting("AIRFLOW_FERNET_KEY")
    site.set(AIRFLOW_FERNET_KEY="A" * 43 + "=")
    text = site.cli("up", code=1).stderr
    site.set(AIRFLOW_FERNET_KEY=key)
    assert "AIRFLOW_FERNET_KEY does not open what is stored: connection warehouse, variable kept" in text


def test_a_failed_migration_fails_up_with_its_cause(site):
    head = site.sql("SELECT version_num FROM alembic_version")
    site.sql("UPDATE alembic_version SET version_num = 'fromthefuture'")
    text = site.cli("up", code=1).stderr
    site.sql(f"UPDATE alembic_version SET version_num = '{head}'")
    assert "airflow-init failed" in text
    assert "fromthefuture" in text


def test_plain_compose_starts_the_stack_after_down(site):
    site.cli("down")
    assert not site.containers()
    assert "The stack is down" in site.cli("status", code=1).stdout
    site.plain_compose("up", "--detach", "--wait")
    assert_history_is_kept(site)
    assert site.api("GET", "variables/kept")["value"] == "under the first key"


def test_lost_secrets_are_refused_and_the_way_out_keeps_history(site):
    project, port, dotenv = site.project, site.setting("AIRFLOW_PORT"), site.home / ".env"
    site.cli("down")
    site.set(AIRFLOW_FERNET_KEY="")
    assert ".env lacks AIRFLOW_FERNET_KEY" in site.cli("up", code=1).stderr
    base_images = site.setting("BASE_IMAGES")
    dotenv.unlink()
    assert "--replace-secrets" in site.cli("up", code=1).stderr
    assert not dotenv.exists()

    site.set(AIRFLOW_PORT=port, BASE_IMAGES=base_images)
    assert "variable kept was encrypted with the lost key" in site.cli("up", "--replace-secrets", "--yes").stderr
    assert site.project == project
    assert_history_is_kept(site)
    assert site.api("GET", "connections/warehouse")["host"] == "postgres"


def test_extra_packages_are_built_in_by_restart(site):
    (site.home / "requirements.txt").write_bytes("\ufeff# mine\r\nroman\r\n".encode())
    (site.home / "apt-packages.txt").write_bytes(b"bc  # a calculator\r\n")
    site.cli("restart")
    assert site.cli("shell", "python", "-c", "import roman; print(roman.toRoman(14))").stdout == "XIV\n"
    assert site.cli("shell", "sh", "-c", "echo 6*7 | bc").stdout == "42\n"


def test_down_with_volumes_asks_and_then_leaves_nothing(site):
    def volumes():
        return [volume.name for volume in site.engine.volumes.list() if volume.name.startswith(site.project)]

    assert "--yes" in site.cli("down", "--volumes", code=1).stderr
    assert f"{site.project}_valkey" in volumes()
    site.cli("down", "--volumes", "--yes")
    assert (volumes(), site.containers()) == ([], {})
    assert not site.engine.networks.list(names=[f"{site.project}_default"])
