"""Runs in the image. Fails when Airflow no longer needs the patch, or no longer fits it."""

from types import SimpleNamespace

from airflow.executors.local_executor import LocalExecutor

from agoranomos_airflow.internals import executor_slots


def executor_without_workers():
    executor = LocalExecutor(parallelism=2)
    executor._spawn_workers_with_gc_freeze = lambda count: None
    executor.start()
    return executor


def dispatch(executor, key):
    executor.queued_tasks[key] = workload = SimpleNamespace(key=key)
    executor._process_workloads([workload])


stock = executor_without_workers()
dispatch(stock, "a")
assert stock.slots_available == 2, "Airflow now counts its running tasks: remove the patch."

executor_slots.apply()
patched = executor_without_workers()
dispatch(patched, "a")
patched.change_state("a", "running")
assert patched.slots_available == 1

dispatch(patched, "a")  # resumed after a deferral, before the first part has reported
patched.change_state("a", "success")
assert patched.slots_available == 1
patched.change_state("a", "success")
assert patched.slots_available == 2
print("checked")
