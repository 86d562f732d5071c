import subprocess
import sys
from dataclasses import replace
from datetime import datetime, timedelta, timezone

import pytest

from agoranomos import __version__, excerpt, output, runs, scaffold
from agoranomos.api import Dag
from agoranomos.commands.run import parse_date
from agoranomos.errors import Problem
from support.site import REPOSITORY, copy_checkout

NOW = datetime(2026, 5, 1, 12, tzinfo=timezone.utc)
MANUAL = Dag("d", paused=True, stale=False, schedule=None, catchup=False, start=None, end=None, next_due=None, file="")


def launch(launcher, *arguments, **options):
    return subprocess.run([launcher, *arguments], capture_output=True, text=True, **options)


def test_the_launcher_works_through_a_link_from_anywhere_in_a_path_with_spaces(tmp_path):
    copy_checkout(tmp_path / "my stack")
    (tmp_path / "my stack/.env").write_text("not a setting")
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/ag").symlink_to("../my stack/agoranomos")
    (tmp_path / "typer.py").write_text("raise SystemExit('shadowed')")
    assert launch("bin/ag", "--version", cwd=tmp_path).stdout == f"agoranomos {__version__}\n"
    assert ".env, line 1" in launch("bin/ag", "credentials", cwd=tmp_path).stderr


@pytest.mark.parametrize(
    "arguments", [["upp"], ["run"], ["run", "d", "--conf", "[1]"], ["run", "d", "--date", "1/2/26"]]
)
def test_wrong_usage_exits_2(arguments):
    assert launch(REPOSITORY / "agoranomos", *arguments).returncode == 2


def test_the_shell_completes_commands(monkeypatch):
    for name, value in {
        "_AGORANOMOS_COMPLETE": "complete_bash",
        "COMP_WORDS": "agoranomos cr",
        "COMP_CWORD": "1",
    }.items():
        monkeypatch.setenv(name, value)
    assert launch(REPOSITORY / "agoranomos").stdout.split() == ["credentials"]


def test_the_cli_reference_is_current():
    generated = launch(sys.executable, REPOSITORY / "scripts/cli_reference.py", check=True).stdout
    assert generated == (REPOSITORY / "docs/cli.md").read_text(), "Run scripts/cli_reference.py > docs/cli.md"


def test_init_overwrites_nothing_and_keeps_secrets_out_of_git(tmp_path):
    (tmp_path / "compose.yaml").write_text("mine")
    (tmp_path / ".gitignore").write_text("*.tmp")
    with pytest.raises(Problem, match=r"compose\.yaml exists"):
        scaffold.copy_stack(tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == [".gitignore", "compose.yaml"]
    (tmp_path / "compose.yaml").unlink()
    assert scaffold.copy_stack(tmp_path)
    assert {"*.tmp", "/.env"} <= set((tmp_path / ".gitignore").read_text().split())
    assert not scaffold.copy_stack(tmp_path)


def test_unpausing_is_harmless_only_with_no_schedule_and_no_waiting_run():
    assert runs.unpausing_would_start(MANUAL, 0, NOW) == []
    assert runs.unpausing_would_start(MANUAL, 2, NOW) == ["its 2 unfinished runs"]
    behind = replace(MANUAL, schedule="@daily", catchup=True, next_due=NOW - timedelta(days=9))
    assert runs.unpausing_would_start(behind, 0, NOW)[0] == "every run missed since 2026-04-22 12:00 UTC, at once"


def test_a_future_date_is_refused_rather_than_awaited():
    with pytest.raises(Problem, match="in the future"):
        runs.refuse_date_that_cannot_run(MANUAL, NOW + timedelta(days=1), NOW)


def test_a_bare_date_is_that_day_in_ds_and_a_time_is_local():
    assert parse_date("2026-03-01", "Asia/Tokyo").astimezone(timezone.utc).isoformat() == "2026-03-01T00:00:00+00:00"
    assert parse_date("2026-03-01T10:00", "Asia/Tokyo").astimezone(timezone.utc).hour == 1


def test_the_excerpt_of_a_log_has_the_cause_and_not_the_noise():
    log = "starting\n" * 50 + 'Traceback (most recent call last):\n  File "a.py", line 1\n    f()\n'
    log += '  File "b.py", line 2\n    g()\nKeyError: 3\n' + "shutting down\n" * 50
    assert excerpt.telling_lines(log).splitlines()[:2] == ['  File "b.py", line 2', "KeyError: 3"]


def test_repeated_text_loses_secrets_and_terminal_codes():
    output.hide(["a long s3cret"])
    text = "\x1b[2Ja long s3cret a%20long%20s3cret https://me:pw@proxy.example"
    assert output.printable(text) == "*** *** https://***@proxy.example"
