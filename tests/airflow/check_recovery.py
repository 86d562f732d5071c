"""Runs in the image. Fails when Airflow no longer needs the patches for faults and drains, or no longer fits them."""

import inspect

import billiard.pool
from airflow.executors import local_executor
from airflow.executors.workloads.base import BaseWorkloadSchema
from airflow.jobs.scheduler_job_runner import SchedulerJobRunner
from airflow.providers.celery.executors.celery_executor import CeleryExecutor
from airflow.sdk.execution_time import supervisor, task_runner

from agoranomos_airflow.internals import (
    celery_outage,
    drain,
    local_pool,
    lost_tasks,
    scheduler_loop,
    task_children,
    task_secrets,
)

source = inspect.getsource

assert "except" not in source(CeleryExecutor.sync) + source(CeleryExecutor.update_all_workload_states)
assert "TaskInstanceState.FAILED" in source(CeleryExecutor._send_workloads), "An unsent task no longer fails."
assert "self._send_workloads_to_celery(" in source(CeleryExecutor._send_workloads)

assert source(local_executor.LocalExecutor.start).count("= SimpleQueue()") == 2
assert "<idle>" in source(local_executor._run_worker)
assert "revoke_task" not in vars(local_executor.LocalExecutor), "The LocalExecutor can now requeue by itself."

assert "while" not in source(SchedulerJobRunner._execute), "The scheduler may now enter its loop again by itself."
assert "self.job.id" not in source(SchedulerJobRunner.adopt_or_reset_orphaned_tasks).partition("num_failed")[0]

assert "task_queued_timeout" in source(BaseWorkloadSchema.generate_token)
assert '{"sub": sub_id, "scope": "workload"}' in source(BaseWorkloadSchema.generate_token)
assert "self._get_tis_stuck_in_queued(session)" in source(SchedulerJobRunner._handle_tasks_stuck_in_queued)
assert "self._find_and_purge_task_instances_without_heartbeats" in source(SchedulerJobRunner._run_scheduler_loop)

assert "self._critical_section_enqueue_task_instances(session=session)" in source(SchedulerJobRunner._do_scheduling)
assert "self._enqueue_executor_callbacks(session)" in source(SchedulerJobRunner._run_scheduler_loop)
assert "SCHEDULED" in source(SchedulerJobRunner._reschedule_stuck_task)

assert "block_orm_access()" in source(supervisor._fork_main)
assert "fernet" not in source(supervisor.block_orm_access), "Airflow may now hide its keys from tasks."

assert "w.daemon = True" in source(billiard.pool.Pool), "Celery's workers are no longer daemons."
assert "signal.signal(signal.SIGTERM, _on_term)" in source(task_runner), "A task no longer handles SIGTERM."
assert "daemon" not in source(supervisor._fork_main)

for patch in (task_children, celery_outage, drain, local_pool, lost_tasks, scheduler_loop, task_secrets):
    patch.apply()
print("checked")
