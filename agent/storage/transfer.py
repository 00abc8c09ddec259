"""Copies all the tables from one store to another: to PostgreSQL, to a backup, or back."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from sqlalchemy import Connection, Table
from sqlalchemy.exc import DBAPIError

from ..config.environment import setting
from ..errors import SetupError, first_line
from ..paths import data_dir
from . import migration, tables
from .backends import DATABASE_URL, Backend, Postgres, SqliteFile, allow_long_transaction
from .migration import FORMS, Format
from .sql import select

_BATCH = 2000
# A running web server fills these itself.
_REMADE = (tables.subscriptions, tables.retentions, tables.client_requests)

Place = Mapping[Format, Backend]


def sqlite_in(folder: Path) -> Place:
    return {form: SqliteFile(form, folder, replaces_damaged=False) for form in FORMS}


def postgres_at(url: str) -> Place:
    return dict.fromkeys(FORMS, Postgres(url))


def configured() -> Place:
    return postgres_at(url) if (url := setting(DATABASE_URL)) else sqlite_in(data_dir())


def is_from_earlier_release(place: Place) -> bool:
    """Whether opening it would migrate it. A store that cannot be read is left to `copy`."""
    for form, backend in place.items():
        with suppress(DBAPIError), backend.connected_once() as sql:
            if 0 < migration.stored_version(sql, form) < form.version:
                return True
    return False


def copy(source: Place, target: Place) -> dict[str, int]:
    """Copies everything or nothing, while the source is in use. Returns each table's rows."""
    with _transactions(source, writes=False) as old, _transactions(target, writes=True) as new:
        every = [(form, x) for form in FORMS for x in form.tables.sorted_tables if x not in _REMADE]
        for form, table in every:
            if new[form].execute(table.select().limit(1)).first():
                fix = "copy into an empty database or data directory"
                raise SetupError(f"{target[form].place} already has {table.name}; {fix}")
        return {table.name: _copy_table(old[form], new[form], table) for form, table in every}


@contextmanager
def _transactions(place: Place, *, writes: bool) -> Iterator[dict[Format, Connection]]:
    """Each reads its database as it was at one moment."""
    opened: dict[Backend, Connection] = {}
    try:
        with ExitStack() as stack:
            for backend in dict.fromkeys(place.values()):
                stack.callback(backend.engine.dispose)
                backend.open()
                sql = opened[backend] = stack.enter_context(backend.engine.connect())
                if is_postgres := isinstance(backend, Postgres):
                    sql.execution_options(isolation_level="REPEATABLE READ")
                stack.enter_context(sql.begin())
                if is_postgres:
                    allow_long_transaction(sql)
                else:
                    sql.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")
                    select(sql, "SELECT 1 FROM sqlite_master LIMIT 1")
            yield {form: opened[backend] for form, backend in place.items()}
    except (DBAPIError, OSError) as error:
        cause = error.orig if isinstance(error, DBAPIError) and error.orig else error
        raise SetupError(f"nothing was copied: {first_line(cause)}") from None


def _copy_table(source: Connection, target: Connection, table: Table) -> int:
    count = 0
    every_row = table.select().execution_options(yield_per=_BATCH)
    for rows in source.execute(every_row).mappings().partitions():
        target.execute(table.insert(), [dict(row) for row in rows])
        count += len(rows)
    if count and target.dialect.name == "postgresql":
        target.exec_driver_sql(f"ANALYZE {table.name}")
        if (serial := table.autoincrement_column) is not None:
            sequence = f"pg_get_serial_sequence('{table.name}', '{serial.name}')"
            select(target, f"SELECT setval({sequence}, max({serial.name})) FROM {table.name}")
    return count
