"""Questions to Airflow's tables, in plain SQL, because importing Airflow takes seconds."""

from collections.abc import Iterator, Mapping

from psycopg import Connection, sql


def _has_table(database: Connection, table: str) -> bool:
    return bool(database.execute("SELECT 1 WHERE to_regclass(%s) IS NOT NULL", [table]).fetchone())


def is_migrated(database: Connection, heads: Mapping[str, str]) -> bool:
    query = sql.SQL("SELECT version_num FROM {}")
    return all(
        _has_table(database, table) and database.execute(query.format(sql.Identifier(table))).fetchall() == [(head,)]
        for table, head in heads.items()
    )


def usernames(database: Connection) -> set[str]:
    return {name for (name,) in database.execute("SELECT username FROM ab_user")}


def encrypted_values(database: Connection) -> Iterator[tuple[str, str]]:
    """Each encrypted value, after the name that its owner knows it by."""
    if _has_table(database, "connection"):
        yield from database.execute(
            """
            SELECT 'connection ' || conn_id, password FROM connection WHERE is_encrypted AND password <> ''
            UNION ALL
            SELECT 'connection ' || conn_id, extra FROM connection WHERE is_extra_encrypted AND extra <> ''
            UNION ALL
            SELECT 'variable ' || key, val FROM variable WHERE is_encrypted AND val <> ''
            """
        )
