"""Opens SQLite or PostgreSQL, and decides which of their errors are worth another try."""

import logging
import sqlite3
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock
from sqlalchemy import URL, Connection, Engine, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError, OperationalError

from .. import logs
from ..config.environment import setting
from ..errors import SetupError, first_line
from ..paths.private import create_private, make_private, private_folder
from . import migration
from .migration import Format
from .sql import execute, value

log = logging.getLogger(__name__)

DATABASE_URL = "NEVERMUTE_DATABASE_URL"
READERS = 8

_POOL: dict[str, Any] = {"pool_size": READERS + 1, "pool_use_lifo": True, "hide_parameters": True}
_SQLITE_SETTINGS = (
    "PRAGMA foreign_keys = ON; PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON"
)
_DAMAGED = ("SQLITE_CORRUPT", "SQLITE_NOTADB")
_LIBPQ_DEFAULTS = {"connect_timeout": "3", "tcp_user_timeout": "10000", "keepalives_idle": "10"}
# SQLSTATE prefixes: a lost connection, a deadlock, too many clients, a restart, a standby.
_TRANSIENT_STATES = ("08", "40", "53300", "57P", "25P03", "25006")
_SAME_CLOCK_SECONDS = 0.25


class Backend(ABC):
    engine: Engine
    place: str
    """Where the data is, with no password."""
    clock_offset = 0.0
    """How many seconds the database's clock is ahead of this machine's."""
    replacements = 0
    """How often a damaged file has been replaced by an empty one."""

    @abstractmethod
    def open(self) -> None:
        """Makes sure that the tables are there. It is called before each transaction."""

    @abstractmethod
    def begin_write(self, sql: Connection) -> None: ...

    @abstractmethod
    def recover(self, error: DBAPIError) -> bool:
        """Returns whether the transaction may succeed if it is tried again."""

    @contextmanager
    def connected_once(self) -> Iterator[Connection]:
        """A connection that migrates nothing, and leaves nothing open."""
        try:
            with self.engine.connect() as sql:
                yield sql
        finally:
            self.engine.dispose()


class SqliteFile(Backend):
    def __init__(
        self, form: Format, folder: Path | None = None, *, replaces_damaged: bool = True
    ) -> None:
        self._replaces_damaged = replaces_damaged
        self._form, self._path = form, folder / form.file.name if folder else form.file
        self.place = str(self._path)
        self.engine = create_engine(URL.create("sqlite", database=self.place), **_POOL)
        event.listen(self.engine, "connect", lambda db, _: db.executescript(_SQLITE_SETTINGS))
        self._lock = FileLock(self._path.with_suffix(".lock"), mode=0o600)
        self._opened: int | None = None
        self._used = threading.local()  # the file that this thread's transaction runs on

    def open(self) -> None:
        if self._opened is None or self._opened != _inode(self._path):
            make_private(private_folder(self._path.parent))
            with self._lock:  # SQLite does not wait for others when it switches a file to WAL
                self._open_current_file()
        self._used.inode = self._opened

    def begin_write(self, sql: Connection) -> None:
        sql.exec_driver_sql("BEGIN IMMEDIATE")

    def recover(self, error: DBAPIError) -> bool:
        if not isinstance(cause := error.orig, sqlite3.Error):
            return False
        name = getattr(cause, "sqlite_errorname", "")
        if not (name.startswith(_DAMAGED) and self._replaces_damaged):
            return name.startswith("SQLITE_BUSY")
        with self._lock:
            if _inode(self._path) == self._used.inode:  # or another process has done it
                self._set_aside(first_line(cause))
        return True

    def _open_current_file(self) -> None:
        create_private(self._path)
        self._used.inode = _inode(self._path)
        self.engine.dispose()
        with self.engine.begin() as sql:
            if (version := migration.stored_version(sql, self._form)) != self._form.version:
                if not version:
                    value(sql, "PRAGMA journal_mode = WAL")
                self.begin_write(sql)
                migration.migrate(sql, self._form, self.place)
        self.replacements += self._opened not in (None, inode := _inode(self._path))
        self._opened = inode

    def _set_aside(self, cause: str) -> None:
        kept = self._path.with_name(f"{self._form.name}.damaged-{time.time_ns() // 10**6}.sqlite")
        for suffix in ("-wal", "-shm", ""):
            with suppress(FileNotFoundError):
                Path(f"{self._path}{suffix}").rename(f"{kept}{suffix}")
        log.critical(
            "%s is DAMAGED (%s). It is kept as %s, and an empty file takes its place",
            *(self._path, cause, kept.name),
        )


class Postgres(Backend):
    def __init__(self, url: str) -> None:
        address = _postgres_address(url)
        self.place = f"PostgreSQL at {address.host or 'its socket'}/{address.database or ''}"
        try:
            # With no prepared statements, it also works through a connection pooler.
            self.engine = create_engine(address, connect_args={"prepare_threshold": None}, **_POOL)
        except ImportError:
            fix = "pip install 'nevermute[postgres]'"
            raise SetupError(f"{DATABASE_URL} needs PostgreSQL's driver: {fix}") from None
        event.listen(self.engine, "begin", _limit_idle_time)
        event.listen(self.engine, "before_cursor_execute", _without_nuls, retval=True)
        self._is_open = False

    def open(self) -> None:
        if self._is_open:
            return
        with self.engine.begin() as sql:
            for form in migration.FORMS:
                if migration.stored_version(sql, form) != form.version:
                    allow_long_transaction(sql)
                    migration.migrate(sql, form, self.place)
            before = time.time()
            theirs = float(value(sql, "SELECT extract(epoch FROM clock_timestamp())"))
        offset = theirs - min(max(theirs, before), time.time())
        self.clock_offset = offset if abs(offset) > _SAME_CLOCK_SECONDS else 0
        self._is_open = True

    def begin_write(self, sql: Connection) -> None:
        pass

    def recover(self, error: DBAPIError) -> bool:
        state = getattr(error.orig, "sqlstate", None)
        could_not_connect = not state and isinstance(error, OperationalError)
        is_transient = could_not_connect or (state or "").startswith(_TRANSIENT_STATES)
        if state == "25006":  # the address may lead to the new primary by now
            self.engine.dispose()
        return error.connection_invalidated or is_transient


def backend_for(form: Format) -> Backend:
    return Postgres(url) if (url := setting(DATABASE_URL)) else SqliteFile(form)


def allow_long_transaction(sql: Connection) -> None:
    execute(sql, "SET LOCAL idle_in_transaction_session_timeout = 0")


def _inode(path: Path) -> int | None:
    try:
        return path.stat().st_ino
    except FileNotFoundError:
        return None


def _postgres_address(url: str) -> URL:
    with suppress(ArgumentError, ValueError):  # their messages may hold the password
        address = make_url(url)
        if address.drivername.lower().partition("+")[0] in ("postgres", "postgresql"):
            logs.hide(address.password or "")
            query = _LIBPQ_DEFAULTS | dict(address.query)
            return address.set(drivername="postgresql+psycopg", query=query)
    raise SetupError(f"{DATABASE_URL} must look like postgresql://user:password@host/database")


def _limit_idle_time(sql: Connection) -> None:
    """A process that freezes inside a transaction must not hold its locks for long.

    It is set for each transaction, since a pooler may run each on another connection.
    """
    execute(sql, "SET LOCAL idle_in_transaction_session_timeout = '1s'")


def _without_nuls(_: object, __: object, query: str, values: Any, *___: object) -> tuple[str, Any]:
    """PostgreSQL refuses text with a NUL character."""

    def clean(row: dict[str, Any]) -> dict[str, Any]:
        return {k: v.replace("\0", "\ufffd") if isinstance(v, str) else v for k, v in row.items()}

    return query, clean(values) if isinstance(values, dict) else [clean(row) for row in values]
