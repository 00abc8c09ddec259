"""Stores calls, their turns, and each turn's attempts and tool runs."""

import asyncio
import json
import time
from collections.abc import Callable
from dataclasses import dataclass
from sqlite3 import Connection
from typing import Any

from ..config.ticket import Ticket
from .database import Database
from .schema import CallUpdate

_MIGRATIONS = [
    """
    CREATE TABLE calls (
        id TEXT PRIMARY KEY, project TEXT NOT NULL, kind TEXT NOT NULL, ticket TEXT NOT NULL,
        began REAL NOT NULL, seen REAL NOT NULL, ending TEXT);
    CREATE INDEX calls_by_age ON calls (began);
    CREATE INDEX live_calls ON calls (seen) WHERE kind = 'room' AND ending IS NULL;
    CREATE TABLE turns (
        number INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE,
        call TEXT NOT NULL REFERENCES calls ON DELETE CASCADE,
        at REAL NOT NULL, source TEXT NOT NULL, heard TEXT, reply TEXT, interrupted INTEGER,
        model TEXT, fallback INTEGER, failed INTEGER, confirmed REAL, first_audio REAL,
        passages TEXT NOT NULL);
    CREATE INDEX turns_by_call ON turns (call);
    CREATE INDEX turns_by_age ON turns (at);
    CREATE TABLE steps (
        turn INTEGER NOT NULL REFERENCES turns ON DELETE CASCADE,
        stage TEXT NOT NULL, name TEXT NOT NULL, outcome TEXT NOT NULL, why TEXT, error TEXT,
        started REAL, first REAL, duration REAL, wasted INTEGER,
        input_tokens INTEGER, output_tokens INTEGER, cost REAL, detail TEXT);
    CREATE INDEX steps_by_turn ON steps (turn)
    """,
    "CREATE TABLE erased (call TEXT PRIMARY KEY)",  # a call's last turn may arrive after its end
]
LIVE = "kind = 'room' AND ending IS NULL"

_BATCH, _PAUSE_SECONDS = 1000, 0.05  # so that live calls can write while a backlog is deleted


@dataclass(frozen=True, slots=True)
class LiveCall:
    room: str
    ticket: Ticket
    began: float
    has_beaten: bool
    """Whether any agent has sent a heartbeat for this call."""
    has_turns: bool


class Records:
    def __init__(self, clock: Callable[[], float] = time.time) -> None:
        self.clock = clock
        self.database = Database("records.sqlite", _MIGRATIONS)

    def note(self, entry: CallUpdate) -> asyncio.Future[None]:
        """Stores an update with this machine's time, since a worker's clock may differ."""
        return self.database.run(_note, entry, self.clock())

    async def silent_calls(self, seconds: float) -> list[LiveCall]:
        """The calls that have not ended and have sent no heartbeat for `seconds`."""
        query = (
            "SELECT id AS room, ticket, began, seen > began AS has_beaten,"
            " EXISTS (SELECT 1 FROM turns WHERE call = calls.id) AS has_turns"
            f" FROM calls WHERE {LIVE} AND seen < ?"
        )
        rows = await self.database.run(select, query, self.clock() - seconds)
        return [LiveCall(ticket=Ticket.model_validate_json(r.pop("ticket")), **r) for r in rows]

    async def ticket_of(self, call: str) -> Ticket | None:
        rows = await self.database.run(select, "SELECT ticket FROM calls WHERE id = ?", call)
        return Ticket.model_validate_json(rows[0]["ticket"]) if rows else None

    async def delete(self, call: str) -> None:
        await self.database.run(select, "INSERT OR IGNORE INTO erased VALUES (?)", call)
        await self.database.run(select, "DELETE FROM calls WHERE id = ?", call)
        await self.database.scrub()

    async def expire(self, seconds: float) -> None:
        oldest = self.clock() - seconds
        for table, is_old in (("turns", "at < ?"), ("calls", "seen < ?")):
            some = f"SELECT rowid FROM {table} WHERE {is_old} LIMIT {_BATCH}"
            query = f"DELETE FROM {table} WHERE rowid IN ({some}) RETURNING 1"
            while await self.database.run(select, query, oldest):  # noqa: ASYNC110
                await asyncio.sleep(_PAUSE_SECONDS)
        await self.database.scrub()

    async def aclose(self) -> None:
        await self.database.aclose()


def select(sql: Connection, query: str, *values: object) -> list[dict[str, Any]]:
    cursor = sql.execute(query, values)
    names = [column[0] for column in cursor.description or ()]
    return [dict(zip(names, row, strict=True)) for row in cursor]


def _note(sql: Connection, entry: CallUpdate, now: float) -> None:
    if select(sql, "SELECT 1 FROM erased WHERE call = ?", entry.call):
        return
    ticket = entry.ticket
    sql.execute(
        "INSERT INTO calls VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE"
        " SET seen = excluded.seen, ending = coalesce(ending, excluded.ending)",
        (entry.call, ticket.project, entry.kind, ticket.model_dump_json(), now, now, entry.ending),
    )
    if (turn := entry.turn) and not select(sql, "SELECT 1 FROM turns WHERE id = ?", turn.id):
        row = turn.model_dump(exclude={"steps"})
        row |= {"call": entry.call, "passages": json.dumps(turn.passages, ensure_ascii=False)}
        number = _insert(sql, "turns", row)
        for step in turn.steps:
            _insert(sql, "steps", {"turn": number} | step.model_dump())


def _insert(sql: Connection, table: str, row: dict[str, Any]) -> int | None:
    marks = ", ".join(f":{name}" for name in row)
    return sql.execute(f"INSERT INTO {table} ({', '.join(row)}) VALUES ({marks})", row).lastrowid
