"""Runs in the image. Fails when Airflow no longer needs the memory patches, or no longer fits them."""

import inspect

from airflow.jobs.scheduler_job_runner import SchedulerJobRunner
from airflow.sdk.execution_time import supervisor, task_runner

from agoranomos_airflow.internals import memory_turns, task_memory

Supervisor = supervisor.ActivitySubprocess


def parameters(function):
    return list(inspect.signature(function).parameters)


assert "Likely out of memory" in inspect.getsource(Supervisor._check_subprocess_exit), "Airflow no longer guesses."
assert "oom_score_adj" not in inspect.getsource(supervisor), "Airflow now ranks its tasks."
assert parameters(Supervisor._check_subprocess_exit) == ["self", "raise_on_timeout", "expect_signal"]
assert parameters(Supervisor._send_terminal_state_msg) == ["self", "msg"]
assert "ti" in parameters(Supervisor._on_child_started)
assert parameters(task_runner._prepare)[0] == "ti"
assert "up_for_retry" in supervisor.STATES_SENT_DIRECTLY
assert "_should_retry" in inspect.getsource(Supervisor.final_state.fget)

choosing = inspect.getsource(SchedulerJobRunner._executable_task_instances_to_queued)
assert "executor_config" not in choosing, "Airflow may now weigh what a task declares."
after_executor = choosing.partition("self._try_to_load_executor(")[2].partition("executable_tis.append")[0]
assert after_executor.count("continue") == 2, "A task with its executor can now be passed over for another reason."

task_memory.apply()
memory_turns.apply()
print("checked")
