"""Other accounts and a strict umask: tasks run, and no file changes its owner."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from agoranomos import compose_binary
from support.site import REPOSITORY, Site

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="taking another uid needs root")
UID = 1234


@pytest.fixture
def site():
    # Not under pytest's own folder, which only root may enter.
    with tempfile.TemporaryDirectory() as folder:
        site = Site.clone(Path(folder, "stack"))
        try:
            yield site
        finally:
            site.remove()


def close_to_others(folder, owner):
    subprocess.run(["chown", "-R", f"{owner}:{owner}", folder], check=True)
    subprocess.run(["chmod", "-R", "go=", folder], check=True)


def not_owned_by(uid, folder):
    return [path for path in folder.rglob("*") if path.lstat().st_uid != uid]


def run_a_task_that_writes(site):
    run = site.start_run("gated", gate="open").wait_for("wait", "running")
    (site.home / "data/open").mkdir()
    assert run.wait().state() == "success"
    (site.home / "data/open").rmdir()


def test_a_user_in_the_docker_group_with_no_dags_folder_and_then_sudo(site):
    home = site.home.parent
    shutil.rmtree(site.home / "dags")
    if compose_binary.private_copy().exists():
        (home / ".cache/agoranomos/bin").mkdir(parents=True)
        shutil.copy(compose_binary.private_copy(), home / ".cache/agoranomos/bin")
    close_to_others(home, UID)
    environment = {"HOME": str(home), "XDG_CACHE_HOME": "", "PATH": "/usr/local/bin:/usr/bin:/bin"}
    groups = [Path("/var/run/docker.sock").stat().st_gid]
    outsider = Site(site.home, environment=environment, account={"user": UID, "group": UID, "extra_groups": []})
    assert "Join the docker group" in outsider.cli("up", code=1).stderr

    user = Site(site.home, environment=environment, account=outsider.account | {"extra_groups": groups, "umask": 0o77})
    user.cli("up")
    shutil.copy(REPOSITORY / "tests/dags/basics.py", site.home / "dags")
    close_to_others(site.home / "dags", UID)
    run_a_task_that_writes(site)
    assert user.cli("shell", "id").stdout.startswith(f"uid={UID}(airflow)")

    sudo = Site(site.home, environment={"HOME": str(home), "SUDO_USER": "someone", "SUDO_UID": str(UID)})
    sudo.cli("credentials", "--reset", "--yes")
    (site.home / "config").rmdir()
    sudo.cli("up")
    assert (site.home / "config").is_dir()
    assert not_owned_by(UID, site.home) == not_owned_by(UID, home / ".cache") == []


def test_root_with_a_strict_umask(site):
    site.add_test_dags()
    close_to_others(site.home, 0)
    Site(site.home, account={"umask": 0o77}).cli("up")
    run_a_task_that_writes(site)
    assert not_owned_by(0, site.home / "dags") == []
    assert (site.home / "data").stat().st_uid == 0
