import time
from datetime import timedelta
from pathlib import Path

from airflow.providers.standard.sensors.date_time import DateTimeSensorAsync
from airflow.sdk import dag, get_current_context, task

DATA = Path("/opt/airflow/data")


def conf():
    return get_current_context()["dag_run"].conf


@dag(schedule=None)
def long_task():
    @task(retries=1, retry_delay=timedelta(0))
    def work():
        """Notes each start and each end: the end stands for its side effect."""
        gate, deadline = DATA / conf()["gate"], time.monotonic() + 3600
        with gate.with_suffix(".events").open("a", buffering=1) as events:
            events.write("start\n")
            while not gate.exists() and time.monotonic() < deadline:
                time.sleep(0.1)
            events.write("end\n")
        return "a value, which needs the api-server"

    work()


@dag(schedule=None)
def quick():
    task(task_id="one")(lambda: None)()


@dag(schedule=None)
def unserved():
    task(task_id="one", queue="nobody")(lambda: None)()


@dag(schedule=None)
def wide():
    @task
    def count():
        return list(range(conf()["tasks"]))

    @task
    def one(number):
        time.sleep(conf().get("seconds", 0))

    one.expand(number=count())


@dag(schedule=None)
def wide_in_a_pool():
    @task(pool="second")
    def one(number):
        time.sleep(conf()["seconds"])

    one.expand(number=list(range(12)))


@dag(schedule=None)
def deferrals():
    DateTimeSensorAsync.partial(task_id="wait").expand(target_time=["2100-01-01T00:00:00+00:00"] * 300)


@dag(schedule=None)
def blocker():
    from airflow.sdk import BaseOperator

    class Defers(BaseOperator):
        def execute(self, context):
            from blocking_trigger import BlocksOnce

            self.defer(trigger=BlocksOnce(), method_name="done")

        def done(self, context, event):
            pass

    Defers(task_id="defer")


long_task(), quick(), unserved(), wide(), wide_in_a_pool(), deferrals(), blocker()
