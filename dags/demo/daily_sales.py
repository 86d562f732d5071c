"""A daily ELT: load the shops' CSV files into the warehouse, check them, and publish the day's sales.

Every task can run twice, or be killed half-way, and leave the same rows: each one replaces its own
part of one day, in one transaction. That is what makes its retries safe.

The made-up files in `orders/` stand in for a daily export, so each day has the same orders.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, datetime, timedelta, timezone
from pathlib import Path
from typing import Any

from airflow.providers.standard.sensors.date_time import DateTimeSensorAsync
from airflow.sdk import dag, get_current_context, task
from airflow.sdk.exceptions import AirflowFailException

EXPORT = Path(__file__).parent / "orders"

TABLES = """
    CREATE SCHEMA IF NOT EXISTS demo;
    CREATE TABLE IF NOT EXISTS demo.orders (
        day date, shop text, order_id integer, product text, quantity integer, unit_price numeric(8, 2),
        PRIMARY KEY (day, shop, order_id)
    );
    CREATE TABLE IF NOT EXISTS demo.daily_sales (
        day date, product text, quantity bigint NOT NULL, revenue numeric(12, 2) NOT NULL,
        PRIMARY KEY (day, product)
    );
"""


@contextmanager
def transaction() -> Iterator[Any]:
    """A cursor whose changes all commit at the end of the block, or none do."""
    # Imported here: the top of this file runs at every parse.
    from airflow.providers.postgres.hooks.postgres import PostgresHook

    with PostgresHook("warehouse").get_conn() as connection, connection.cursor() as cursor:
        yield cursor


def business_day() -> date:
    """The run's day, never today's: a retry tomorrow must load the same one."""
    run = get_current_context()["dag_run"]
    return (run.logical_date or run.run_after).date()


@dag(
    schedule="@daily",
    start_date=datetime(2026, 1, 1, tzinfo=timezone.utc),
    catchup=False,
    max_active_runs=1,
    default_args={
        "retries": 2,
        "retry_delay": timedelta(seconds=20),
        "execution_timeout": timedelta(minutes=30),
    },
    tags=["demo"],
    doc_md=__doc__,
)
def daily_sales() -> None:
    # A deferred wait holds no slot and no process. A real export would need minutes.
    wait_for_export = DateTimeSensorAsync(
        task_id="wait_for_export",
        target_time="{{ dag_run.start_date + macros.timedelta(seconds=8) }}",
    )

    @task
    def list_shops() -> list[str]:
        shops = sorted(file.stem for file in EXPORT.glob("*.csv"))
        if not shops:
            raise FileNotFoundError(f"{EXPORT} has no CSV file.")
        with transaction() as cursor:
            cursor.execute(TABLES)
            # A file that was withdrawn since an earlier run of this day leaves no rows.
            cursor.execute("DELETE FROM demo.orders WHERE day = %s AND shop <> ALL(%s)", [business_day(), shops])
        return shops

    @task
    def load(shop: str) -> int:
        """One chunk. The file streams into Postgres, so its size does not matter to the task's memory."""
        day = business_day()
        with transaction() as cursor, (EXPORT / f"{shop}.csv").open(encoding="utf-8-sig") as file:
            cursor.execute(
                "CREATE TEMPORARY TABLE incoming (order_id integer, product text, quantity integer, unit_price numeric)"
            )
            with cursor.copy("COPY incoming FROM STDIN (FORMAT csv, HEADER match)") as copy:
                while block := file.read(65536):
                    copy.write(block)
            cursor.execute("DELETE FROM demo.orders WHERE day = %s AND shop = %s", [day, shop])
            cursor.execute("INSERT INTO demo.orders SELECT %s, %s, * FROM incoming", [day, shop])
            return int(cursor.rowcount)

    @task
    def check(loaded: list[int]) -> None:
        with transaction() as cursor:
            cursor.execute(
                """
                SELECT count(*),
                       count(*) FILTER (WHERE (product <> '' AND quantity > 0 AND unit_price >= 0) IS NOT TRUE)
                FROM demo.orders WHERE day = %s
                """,
                [business_day()],
            )
            rows, bad_rows = cursor.fetchone()
        if bad_rows or not rows or rows != sum(loaded):
            # This exception skips the retries: bad data stays bad.
            raise AirflowFailException(f"Loaded {sum(loaded)} rows and found {rows}, of which {bad_rows} are bad.")

    @task
    def publish() -> None:
        day = business_day()
        with transaction() as cursor:
            cursor.execute("DELETE FROM demo.daily_sales WHERE day = %s", [day])
            cursor.execute(
                """
                INSERT INTO demo.daily_sales
                SELECT day, product, sum(quantity), sum(quantity * unit_price)
                FROM demo.orders WHERE day = %s GROUP BY day, product
                """,
                [day],
            )
            print(f"Published {cursor.rowcount} products for {day}.")

    shops = list_shops()
    wait_for_export >> shops
    check(load.expand(shop=shops)) >> publish()


daily_sales()
