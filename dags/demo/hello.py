"""A first pipeline: three small tasks that take seconds. Start it with `agoranomos run hello`."""

from datetime import timedelta

from airflow.sdk import Param, dag, get_current_context, task


@dag(
    schedule=None,
    params={"name": Param("world", type="string")},
    default_args={"retries": 1, "retry_delay": timedelta(seconds=10)},
    tags=["demo"],
    doc_md=__doc__,
)
def hello() -> None:
    @task
    def greet() -> str:
        return f"Hello, {get_current_context()['params']['name']}!"

    @task
    def count_letters(greeting: str) -> int:
        return sum(character.isalpha() for character in greeting)

    @task
    def report(greeting: str, letters: int) -> None:
        print(f"{greeting} That greeting has {letters} letters.")

    greeting = greet()
    report(greeting, count_letters(greeting))


hello()
