"""Confirmed turns, kept outside any one process so that a conversation can be resumed."""

import asyncio
import json
import secrets
import time
from collections.abc import Callable, Mapping, Sequence
from sqlite3 import Connection
from typing import Any

from pydantic import TypeAdapter
from pydantic_core import to_json

from model_layer import Message

from .database import Database

LIFETIME_SECONDS = 24 * 3600  # counted from the last turn

_MIGRATIONS = [
    """
    CREATE TABLE conversations (
        session TEXT PRIMARY KEY, project TEXT NOT NULL, touched REAL NOT NULL);
    CREATE INDEX conversations_by_age ON conversations (touched);
    CREATE TABLE messages (
        id INTEGER PRIMARY KEY,
        session TEXT NOT NULL REFERENCES conversations ON DELETE CASCADE,
        body TEXT NOT NULL);
    CREATE INDEX messages_by_session ON messages (session)
    """,
    "ALTER TABLE conversations ADD last_write TEXT",
    "CREATE TABLE erased (session TEXT PRIMARY KEY)",  # so that a late write is ignored
    "ALTER TABLE conversations ADD context TEXT",  # NULL unless the session came from `issue`
]
_MESSAGE = TypeAdapter(Message)


def new_session() -> str:
    """A new session id. It is unguessable, since anyone with it can continue the conversation."""
    return secrets.token_hex(16)


class Conversations:
    def __init__(self, clock: Callable[[], float] = time.time) -> None:
        self._clock = clock
        self._database = Database("conversations.sqlite", _MIGRATIONS)

    async def history(self, project: str, session: str) -> list[Message] | None:
        """The messages, or None if the project has no such conversation or it has expired."""
        return await self._database.run(self._read, project, session)

    async def issue(self, project: str, context: Mapping[str, Any]) -> str:
        """Creates an empty conversation with a context, and returns its session."""
        query = "INSERT INTO conversations (session, project, touched, context) VALUES (?, ?, ?, ?)"
        row = (session := new_session(), project, self._clock(), json.dumps(context))
        await self._database.run(lambda sql: sql.execute(query, row).rowcount)
        return session

    async def context(self, project: str, session: str) -> dict[str, Any] | None:
        """The context, or None unless `issue` made this session and it has not expired."""
        query = (
            "SELECT context FROM conversations WHERE session = ? AND project = ? AND touched > ?"
        )
        key = (session, project, self._expiry)
        found = await self._database.run(lambda sql: sql.execute(query, key).fetchone())
        return json.loads(found[0]) if found and found[0] else None

    def append(
        self,
        project: str,
        session: str,
        messages: Sequence[Message],
        write_id: str | None = None,
        *,
        replacing: int = 0,
    ) -> asyncio.Future[None]:
        """Adds messages, and creates the conversation if new. Ignores a repeated last write."""
        return self._database.run(self._write, project, session, messages, write_id, replacing)

    def reword(self, session: str, old: str, new: str) -> asyncio.Future[None]:
        """Replace a piece of text wherever the conversation holds it."""
        return self._database.run(_reword, session, old, new)

    async def count(self) -> int:
        query = "SELECT count(*) FROM conversations WHERE touched > ?"
        found = await self._database.run(lambda sql: sql.execute(query, [self._expiry]).fetchone())
        return int(found[0])

    async def delete(self, session: str) -> None:
        await self._database.run(_erase, session)
        await self._database.scrub()

    async def expire(self) -> None:
        await self._database.run(self._expire)
        await self._database.scrub()

    async def aclose(self) -> None:
        await self._database.aclose()

    @property
    def _expiry(self) -> float:
        return self._clock() - LIFETIME_SECONDS

    def _read(self, sql: Connection, project: str, session: str) -> list[Message] | None:
        rows = sql.execute(
            "SELECT body FROM conversations LEFT JOIN messages USING (session)"
            " WHERE session = ? AND project = ? AND touched > ? ORDER BY id",
            (session, project, self._expiry),
        ).fetchall()
        return [_MESSAGE.validate_json(body) for (body,) in rows if body] if rows else None

    def _write(
        self,
        sql: Connection,
        project: str,
        session: str,
        messages: Sequence[Message],
        write_id: str | None,
        replacing: int,
    ) -> None:
        repeated = "SELECT 1 FROM conversations WHERE session = ? AND last_write = ?"
        if sql.execute(repeated, (session, write_id)).fetchall():
            return
        if sql.execute("SELECT 1 FROM erased WHERE session = ?", [session]).fetchall():
            return
        sql.execute(
            "INSERT INTO conversations (session, project, touched, last_write)"
            " VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE"
            " SET touched = excluded.touched, last_write = excluded.last_write",
            (session, project, self._clock(), write_id),
        )
        last = "SELECT id FROM messages WHERE session = ? ORDER BY id DESC LIMIT ?"
        sql.execute(f"DELETE FROM messages WHERE id IN ({last})", (session, replacing))
        sql.executemany(
            "INSERT INTO messages (session, body) VALUES (?, ?)",
            [(session, _MESSAGE.dump_json(message).decode()) for message in messages],
        )
        self._expire(sql)

    def _expire(self, sql: Connection) -> None:
        sql.execute("DELETE FROM conversations WHERE touched <= ?", [self._expiry])


def _erase(sql: Connection, session: str) -> None:
    sql.execute("INSERT OR IGNORE INTO erased VALUES (?)", [session])
    sql.execute("DELETE FROM conversations WHERE session = ?", [session])


def _reword(sql: Connection, session: str, old: str, new: str) -> None:
    old, new = (to_json(text).decode()[1:-1] for text in (old, new))
    sql.execute(
        "UPDATE messages SET body = replace(body, ?, ?) WHERE session = ?", (old, new, session)
    )
