"""Make the LocalExecutor report its running tasks.

Stock, it never adds to `running`, so the scheduler sees every slot as free and queues all that is
ready. The surplus sits in a pipe until its tokens expire, and those tasks fail without having run.
With this patch they stay `scheduled` until a slot is free.
"""

from collections import Counter
from typing import Any

from airflow.executors.local_executor import LocalExecutor


def apply() -> None:
    stock_dispatch = LocalExecutor._process_workloads
    stock_change_state = LocalExecutor.change_state
    # A deferred task resumes under the same key, at times before its first part has reported back.
    dispatched: Counter[Any] = Counter()

    def dispatch(self: Any, workloads: list[Any]) -> None:
        stock_dispatch(self, workloads)
        for workload in workloads:
            dispatched[workload.key] = dispatched[workload.key] + 1 if workload.key in self.running else 1
            self.running.add(workload.key)

    def change_state(self: Any, key: Any, state: Any, info: Any = None, remove_running: bool = True) -> None:
        if remove_running and state != "running":
            dispatched[key] -= 1
            if dispatched[key] <= 0:
                del dispatched[key]
        stock_change_state(self, key, state, info, remove_running=key not in dispatched)

    LocalExecutor._process_workloads = dispatch
    LocalExecutor.change_state = change_state
