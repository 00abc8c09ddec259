"""Creates the tables, or brings those of an earlier release up to date."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from sqlalchemy import Connection, MetaData, inspect
from sqlalchemy.schema import CreateColumn

from ..errors import SetupError
from ..text.script import folded
from . import tables
from .sql import execute, lock, select, value


@dataclass(frozen=True, slots=True)
class Format:
    name: str
    tables: MetaData
    version: int
    fill: Callable[[Connection], None]
    """Gives values to the tables and columns that were added since the first release."""


def migrate(sql: Connection, form: Format, place: str) -> None:
    """Run it in one transaction, so that a failure changes nothing."""
    lock(sql, "migration")
    if (version := stored_version(sql, form)) > form.version:
        raise SetupError(f"{place} was written by a newer nevermute; upgrade to open it")
    if version == form.version:
        return
    present = set(inspect(sql).get_table_names())
    if not version and (taken := present & set(form.tables.tables)):
        raise SetupError(f"{place} has another program's table, {min(taken)}; use a new database")
    form.tables.create_all(sql)
    if version:
        _add_columns(sql, form.tables)
        form.fill(sql)
        for index in (index for table in form.tables.sorted_tables for index in table.indexes):
            index.create(sql, checkfirst=True)
    _store_version(sql, form)


def stored_version(sql: Connection, form: Format) -> int:
    if sql.dialect.name == "sqlite":
        return int(value(sql, "PRAGMA user_version"))
    tables_here = "SELECT 1 FROM pg_tables WHERE schemaname = current_schema()"
    if not value(sql, f"{tables_here} AND tablename = 'formats'"):
        return 0
    return int(value(sql, "SELECT version FROM formats WHERE name = :name", name=form.name) or 0)


def _store_version(sql: Connection, form: Format) -> None:
    if sql.dialect.name == "sqlite":
        execute(sql, f"PRAGMA user_version = {form.version}")
        return
    execute(sql, "CREATE TABLE IF NOT EXISTS formats (name TEXT PRIMARY KEY, version INTEGER)")
    execute(sql, "DELETE FROM formats WHERE name = :name", name=form.name)
    execute(sql, f"INSERT INTO formats VALUES (:name, {form.version})", name=form.name)


def _add_columns(sql: Connection, wanted: MetaData) -> None:
    for table in wanted.sorted_tables:
        present = {column["name"] for column in inspect(sql).get_columns(table.name)}
        for column in (column for column in table.columns if column.name not in present):
            definition = CreateColumn(column).compile(dialect=sql.dialect)
            sql.exec_driver_sql(f"ALTER TABLE {table.name} ADD {definition}")


# The first release had only SQLite, so these two may use its own functions.


def _fill_conversations(sql: Connection) -> None:
    if inspect(sql).has_table("erased"):
        execute(sql, "INSERT INTO erased_sessions SELECT session, :at FROM erased", at=time.time())
        execute(sql, "DROP TABLE erased")
    if "last_write" in {column["name"] for column in inspect(sql).get_columns("conversations")}:
        known = "SELECT session, last_write FROM conversations WHERE last_write IS NOT NULL"
        execute(sql, f"INSERT INTO writes {known}")


def _fill_records(sql: Connection) -> None:
    cost = "(SELECT total(cost) FROM steps WHERE turn = number AND wasted = {})"
    for statement in (
        "DROP INDEX IF EXISTS turns_by_age",
        f"UPDATE erased SET at = {time.time()}",
        "UPDATE steps SET place = rowid",
        f"UPDATE turns SET useful_cost = {cost.format(0)}, wasted_cost = {cost.format(1)}",
        """UPDATE calls SET session = json_extract(ticket, '$.session'),
            cost = (SELECT total(useful_cost + wasted_cost) FROM turns WHERE call = calls.id)""",
        """INSERT OR IGNORE INTO spending
            SELECT project, CAST(at / 900 AS INTEGER) * 900, total(steps.cost),
                count(*) - count(steps.cost)
            FROM calls JOIN turns ON call = calls.id JOIN steps ON turn = number
            WHERE stage = 'model' AND outcome != 'skipped' GROUP BY 1, 2""",
    ):
        execute(sql, statement)
    said = """
        SELECT number AS turn, session, coalesce(heard, '') || ' ' || coalesce(reply, '') AS words
        FROM turns JOIN calls ON call = calls.id
        WHERE number > :last AND coalesce(heard, reply) IS NOT NULL ORDER BY number LIMIT 5000"""
    last = 0
    while rows := select(sql, said, last=last):
        sql.execute(tables.turn_words.insert(), [r | {"words": folded(r["words"])} for r in rows])
        last = rows[-1]["turn"]


CONVERSATIONS = Format("conversations", tables.CONVERSATIONS, 5, _fill_conversations)
RECORDS = Format("records", tables.RECORDS, 5, _fill_records)
