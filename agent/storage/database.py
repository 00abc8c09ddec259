"""A SQLite file in the data directory, used from one thread so that no call waits for the disk."""

import asyncio
import sqlite3
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

from filelock import FileLock

from ..errors import SetupError
from ..paths import data_dir

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_SETTINGS = "PRAGMA foreign_keys = ON; PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON"


class Database:
    def __init__(self, name: str, migrations: Sequence[str]) -> None:
        """The file's version is the number of migrations applied. Never edit an old one."""
        self._connection = _open(data_dir() / name, migrations)
        self._thread = ThreadPoolExecutor(1)

    def run(
        self,
        work: Callable[Concatenate[sqlite3.Connection, Arguments], Result],
        *arguments: Arguments.args,
        **keywords: Arguments.kwargs,
    ) -> asyncio.Future[Result]:
        """Runs `work` as one transaction. Calls run in order, even if they are not awaited."""

        def transaction() -> Result:
            with self._connection as connection:
                return work(connection, *arguments, **keywords)

        return asyncio.wrap_future(self._thread.submit(transaction))

    async def scrub(self) -> None:
        """Empties the write-ahead log, so that it keeps no copy of deleted rows."""
        await self.run(lambda sql: sql.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall())

    async def aclose(self) -> None:
        await asyncio.wrap_future(self._thread.submit(self._connection.close))
        self._thread.shutdown()


def select(sql: sqlite3.Connection, query: str, *values: object) -> list[dict[str, Any]]:
    cursor = sql.execute(query, values)
    names = [column[0] for column in cursor.description or ()]
    return [dict(zip(names, row, strict=True)) for row in cursor]


def _open(path: Path, migrations: Sequence[str]) -> sqlite3.Connection:
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # SQLite does not wait for another process when it switches a new file to WAL.
        with FileLock(path.with_suffix(".lock")), ExitStack() as on_failure:
            sql = on_failure.enter_context(closing(sqlite3.connect(path, check_same_thread=False)))
            (version,) = sql.execute("PRAGMA user_version").fetchone()
            if version > len(migrations):
                raise SetupError(f"{path} was written by a newer nevermute; upgrade to open it")
            if version == 0:
                sql.execute("PRAGMA journal_mode = WAL")
            for number, script in enumerate(migrations[version:], version + 1):
                sql.executescript(f"BEGIN; {script}; PRAGMA user_version = {number}; COMMIT")
            sql.executescript(_SETTINGS)
            on_failure.pop_all()
    except (OSError, sqlite3.Error) as error:
        raise SetupError(f"cannot open {path}: {error} (NEVERMUTE_DATA_DIR moves it)") from None
    return sql
