"""Ask no log server for a log that is on the shared volume.

Stock, the api-server also asks the task's host for the log of a running or deferred task. The stack
saves the memory of those servers, so each look at such a log would show a connection error.
"""

from pathlib import Path
from typing import Any

from airflow.utils.log.file_task_handler import FileTaskHandler


def apply() -> None:
    stock = FileTaskHandler._read_from_logs_server

    def read_from_logs_server(self: Any, ti: Any, worker_log_rel_path: str) -> Any:
        if Path(self.local_base, worker_log_rel_path).exists():
            return [], []
        return stock(self, ti, worker_log_rel_path)

    FileTaskHandler._read_from_logs_server = read_from_logs_server
