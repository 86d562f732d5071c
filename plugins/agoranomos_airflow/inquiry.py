"""Has a silent service an excuse? The keeper runs this, with the secrets on standard input."""

import json
import sys
from collections.abc import Mapping
from urllib.request import urlopen

from agoranomos_airflow import credentials
from agoranomos_airflow.watchdog import NO_EXCUSE

TIMEOUT = 5
_OUR_QUERIES = """
    SELECT 1 FROM pg_stat_activity
    WHERE client_addr = inet_client_addr() AND pid <> pg_backend_pid() AND state = 'active'
"""


def waits_for_postgres(url: str) -> bool:
    import psycopg

    try:
        address = url.replace("+psycopg", "", 1)
        with psycopg.connect(address, connect_timeout=TIMEOUT, tcp_user_timeout=TIMEOUT * 1000) as database:
            return bool(database.execute(_OUR_QUERIES).fetchone())
    except psycopg.Error:
        return True


def waits_for_broker(url: str) -> bool:
    from agoranomos_airflow.broker import Broker

    return not Broker(url).answers()


def api_answers() -> bool:
    try:
        with urlopen("http://localhost:8080/execution/health", timeout=TIMEOUT):
            return True
    except OSError:
        return False


def is_excused(service: str, secrets: Mapping[str, str]) -> bool:
    database, broker = secrets.get(credentials.DATABASE_URL), secrets.get(credentials.BROKER_URL)
    return (
        (service == "api-server" and api_answers())
        or bool(database and waits_for_postgres(database))
        or bool(broker and waits_for_broker(broker))
    )


if __name__ == "__main__":
    sys.exit(0 if is_excused(sys.argv[1], json.load(sys.stdin)) else NO_EXCUSE)
