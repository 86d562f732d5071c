"""Runs in the image. Fails when Airflow no longer needs the patch, or no longer fits it."""

import tempfile
from pathlib import Path
from types import SimpleNamespace

from airflow.utils.log.file_task_handler import FileTaskHandler

from agoranomos_airflow.internals import local_logs

with tempfile.TemporaryDirectory() as folder:
    Path(folder, "task.log").write_text("a line\n")
    handler = FileTaskHandler(folder)
    handler._render_filename = lambda ti, try_number: "task.log"
    handler._get_executor_get_task_log = lambda ti: lambda ti, try_number: None
    running = SimpleNamespace(state="running", try_number=1, hostname="", triggerer_job=None)

    def sources():
        return str(list(handler._read(running, 1)[0]))

    assert "Could not read served logs" in sources(), "Airflow no longer asks the log server: remove the patch."
    local_logs.apply()
    assert "Could not read served logs" not in sources()
print("checked")
