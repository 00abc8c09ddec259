"""Confirmed turns, kept outside any one process so that a conversation can be resumed."""

import asyncio
import secrets
import sqlite3
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from filelock import FileLock
from pydantic import TypeAdapter
from pydantic_core import to_json

from model_layer import Message

from ..errors import SetupError
from ..paths import data_dir

LIFETIME_SECONDS = 24 * 3600  # since the last turn

_FORMAT_VERSION = 1
_SCHEMA = f"""
CREATE TABLE IF NOT EXISTS conversations (
    session TEXT PRIMARY KEY, project TEXT NOT NULL, touched REAL NOT NULL);
CREATE INDEX IF NOT EXISTS conversations_by_age ON conversations (touched);
CREATE TABLE IF NOT EXISTS messages (
    id INTEGER PRIMARY KEY,
    session TEXT NOT NULL REFERENCES conversations ON DELETE CASCADE,
    body TEXT NOT NULL);
CREATE INDEX IF NOT EXISTS messages_by_session ON messages (session);
PRAGMA user_version = {_FORMAT_VERSION};
"""
_MESSAGE = TypeAdapter(Message)


def new_session() -> str:
    """Unguessable, since whoever holds it can continue the conversation."""
    return secrets.token_hex(16)


class Conversations:
    def __init__(self, clock: Callable[[], float] = time.time) -> None:
        self._clock = clock
        self._database = _open(data_dir() / "conversations.sqlite")
        self._thread = ThreadPoolExecutor(1)  # off the event loop, and in the order asked

    async def history(self, project: str, session: str) -> list[Message] | None:
        """None if this project has no such conversation, or it has expired."""
        return await asyncio.wrap_future(self._thread.submit(self._read, project, session))

    def append(
        self, project: str, session: str, messages: Sequence[Message]
    ) -> asyncio.Future[None]:
        """Begins the conversation if it is new. The write is queued even if nobody awaits it."""
        return asyncio.wrap_future(self._thread.submit(self._write, project, session, messages))

    def reword(self, session: str, old: str, new: str) -> asyncio.Future[None]:
        """Replace a piece of text wherever the conversation holds it."""
        return asyncio.wrap_future(self._thread.submit(self._reword, session, old, new))

    async def aclose(self) -> None:
        await asyncio.wrap_future(self._thread.submit(self._database.close))
        self._thread.shutdown()

    def _read(self, project: str, session: str) -> list[Message] | None:
        rows = self._database.execute(
            "SELECT body FROM conversations LEFT JOIN messages USING (session)"
            " WHERE session = ? AND project = ? AND touched > ? ORDER BY id",
            (session, project, self._clock() - LIFETIME_SECONDS),
        ).fetchall()
        return [_MESSAGE.validate_json(body) for (body,) in rows if body] if rows else None

    def _write(self, project: str, session: str, messages: Sequence[Message]) -> None:
        now = self._clock()
        with self._database as database:
            database.execute(
                "INSERT INTO conversations VALUES (?, ?, ?)"
                " ON CONFLICT DO UPDATE SET touched = excluded.touched",
                (session, project, now),
            )
            database.executemany(
                "INSERT INTO messages (session, body) VALUES (?, ?)",
                [(session, _MESSAGE.dump_json(message).decode()) for message in messages],
            )
            database.execute(
                "DELETE FROM conversations WHERE touched <= ?", (now - LIFETIME_SECONDS,)
            )

    def _reword(self, session: str, old: str, new: str) -> None:
        old, new = (to_json(text).decode()[1:-1] for text in (old, new))
        with self._database as database:
            database.execute(
                "UPDATE messages SET body = replace(body, ?, ?) WHERE session = ?",
                (old, new, session),
            )


def _open(path: Path) -> sqlite3.Connection:
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # SQLite does not wait for a rival when it switches a new file to WAL.
        with FileLock(path.with_suffix(".lock")):
            database = sqlite3.connect(path, check_same_thread=False)
            (version,) = database.execute("PRAGMA user_version").fetchone()
            if version > _FORMAT_VERSION:
                database.close()
                raise SetupError(f"{path} was written by a newer nevermute; upgrade to open it")
            if version == 0:
                database.executescript(f"PRAGMA journal_mode = WAL; {_SCHEMA}")
        database.executescript("PRAGMA foreign_keys = ON; PRAGMA synchronous = NORMAL")
    except (OSError, sqlite3.Error) as error:
        raise SetupError(f"cannot open {path}: {error} (NEVERMUTE_DATA_DIR moves it)") from None
    return database
