"""Creates the tables, or brings those of an earlier release up to date.

Each step is a file of SQL, `migrations/NAME-OLD-to-NEW.sql`. Never edit one that has been released.
A statement ends with a semicolon at the end of a line. From version 5, it runs on both databases.
"""

import re
import sqlite3
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from sqlalchemy import Connection, MetaData, inspect

from ..config.ticket import Ticket
from ..errors import SetupError
from ..paths import data_dir
from ..text.script import folded
from . import search, tables, visitors
from .schema import visitor_keys
from .sql import execute, lock, select, value

STEPS = Path(__file__).with_name("migrations")


@dataclass(frozen=True, slots=True, order=True)
class Step:
    old: int
    new: int
    file: Path


@dataclass(frozen=True, slots=True)
class Format:
    name: str
    tables: MetaData
    steps: tuple[Step, ...]

    @classmethod
    def read(cls, name: str, tables: MetaData, folder: Path = STEPS) -> Self:
        steps = []
        for file in folder.glob(f"{name}-*-to-*.sql"):
            _, old, _, new = file.stem.split("-")
            steps.append(Step(int(old), int(new), file))
        return cls(name, tables, tuple(sorted(steps)))

    @property
    def version(self) -> int:
        return self.steps[-1].new

    @property
    def file(self) -> Path:
        """Where SQLite keeps it."""
        return data_dir() / f"{self.name}.sqlite"


CONVERSATIONS = Format.read("conversations", tables.CONVERSATIONS)
RECORDS = Format.read("records", tables.RECORDS)
FORMS = (CONVERSATIONS, RECORDS)


def migrate(sql: Connection, form: Format, place: str) -> None:
    """Run it in one transaction, so that a failure changes nothing."""
    lock(sql, "migration")
    if (version := stored_version(sql, form)) == form.version:
        return
    if version > form.version:
        raise SetupError(f"{place} was written by a newer nevermute; upgrade to open it")
    if not version:
        _create(sql, form, place)
    elif version not in (step.old for step in form.steps):
        raise SetupError(f"{place} is from between two releases; open it with the later one first")
    else:
        for step in form.steps:
            if step.old >= version:
                _run(sql, step)
    _store_version(sql, form)


def stored_version(sql: Connection, form: Format) -> int:
    if sql.dialect.name == "sqlite":
        return int(value(sql, "PRAGMA user_version"))
    tables_here = "SELECT 1 FROM pg_tables WHERE schemaname = current_schema()"
    if not value(sql, f"{tables_here} AND tablename = 'formats'"):
        return 0
    return int(value(sql, "SELECT version FROM formats WHERE name = :name", name=form.name) or 0)


def _create(sql: Connection, form: Format, place: str) -> None:
    if taken := set(inspect(sql).get_table_names()) & set(form.tables.tables):
        raise SetupError(f"{place} has another program's table, {min(taken)}; use a new database")
    form.tables.create_all(sql)


def _run(sql: Connection, step: Step) -> None:
    if isinstance(driver := sql.connection.driver_connection, sqlite3.Connection):
        driver.create_function("folded", 1, folded)
    for statement in re.split(r";$", step.file.read_text("utf-8"), flags=re.MULTILINE):
        if statement.strip():
            execute(sql, statement)
    if step.file.stem == "records-6-to-7":
        _index_old_calls(sql)


def _index_old_calls(sql: Connection) -> None:
    """Makes them findable by number and context. The two databases read JSON differently."""
    query, last = "SELECT id, ticket FROM calls WHERE id > :last ORDER BY id LIMIT 1000", ""
    while calls := select(sql, query, last=last):
        for call in calls:
            last, ticket = call["id"], Ticket.model_validate_json(call["ticket"])
            search.index_context(sql, last, ticket)
            visitors.link_call(sql, last, visitor_keys(ticket))
            if number := ticket.far_number:
                name = "UPDATE calls SET visitor = :number WHERE id = :id"
                execute(sql, name, number=number, id=last)


def _store_version(sql: Connection, form: Format) -> None:
    if sql.dialect.name == "sqlite":
        execute(sql, f"PRAGMA user_version = {form.version}")
        return
    execute(sql, "CREATE TABLE IF NOT EXISTS formats (name TEXT PRIMARY KEY, version INTEGER)")
    execute(sql, "DELETE FROM formats WHERE name = :name", name=form.name)
    execute(sql, f"INSERT INTO formats VALUES (:name, {form.version})", name=form.name)
