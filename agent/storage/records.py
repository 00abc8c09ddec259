"""Stores calls, their turns, and each turn's attempts and tool runs."""

import asyncio
import json
import sqlite3
import time
from collections.abc import Callable
from dataclasses import dataclass
from sqlite3 import Connection
from typing import Any

from ..config.ticket import Ticket
from . import spending, webhook_queue
from .database import Database, select
from .schema import WHOLE_TOOL_TEXTS, CallUpdate, HandoverState, Spent, TurnRecord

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
    """
    ALTER TABLE calls ADD started REAL;
    ALTER TABLE calls ADD handover TEXT;
    ALTER TABLE calls ADD handover_reason TEXT NOT NULL DEFAULT '';
    ALTER TABLE calls ADD cost REAL NOT NULL DEFAULT 0;
    CREATE INDEX handovers ON calls (seen) WHERE handover IN ('waiting', 'joined');
    CREATE INDEX open_typed_calls ON calls (seen) WHERE kind = 'typed' AND ending IS NULL;
    CREATE TABLE spending (
        project TEXT NOT NULL, period REAL NOT NULL, cost REAL NOT NULL, unpriced INTEGER NOT NULL,
        PRIMARY KEY (project, period));
    UPDATE calls SET cost = (
        SELECT coalesce(sum(steps.cost), 0) FROM turns JOIN steps ON turn = number
        WHERE call = calls.id);
    INSERT INTO spending
        SELECT project, CAST(at / 900 AS INTEGER) * 900, coalesce(sum(steps.cost), 0),
            count(*) - count(steps.cost)
        FROM calls JOIN turns ON call = calls.id JOIN steps ON turn = number
        WHERE stage = 'model' AND outcome != 'skipped' GROUP BY 1, 2
    """,
    """
    ALTER TABLE steps ADD arguments TEXT;
    ALTER TABLE steps ADD result TEXT;
    CREATE TABLE subscriptions (
        project TEXT NOT NULL, event TEXT NOT NULL, receiver TEXT NOT NULL,
        PRIMARY KEY (project, event, receiver));
    CREATE TABLE deliveries (
        number INTEGER PRIMARY KEY, id TEXT NOT NULL, receiver TEXT NOT NULL,
        call TEXT NOT NULL REFERENCES calls ON DELETE CASCADE, type TEXT NOT NULL,
        at REAL NOT NULL, due REAL NOT NULL, tries INTEGER NOT NULL DEFAULT 0, body TEXT,
        UNIQUE (id, receiver));
    CREATE INDEX deliveries_by_call ON deliveries (call);
    CREATE INDEX deliveries_by_due ON deliveries (due)
    """,
]
LIVE = "kind = 'room' AND ending IS NULL"

_OPEN_TYPED = "kind = 'typed' AND ending IS NULL"
_IDLE_SECONDS, _IDLE_ENDING = 600, "there was no turn for 10 minutes"

_RELOAD_SECONDS = 30
_BATCH, _PAUSE_SECONDS = 1000, 0.05  # so that live calls can write while a backlog is deleted


@dataclass(frozen=True, slots=True)
class LiveCall:
    room: str
    ticket: Ticket
    began: float
    has_beaten: bool
    """Whether any agent has sent a heartbeat for this call."""
    has_turns: bool
    handover: HandoverState | None = None


class Records:
    def __init__(self, clock: Callable[[], float] = time.time) -> None:
        self.clock = clock
        self.database = Database("records.sqlite", _MIGRATIONS)
        self.webhooks = webhook_queue.WebhookQueue(self.database, clock)

    def note(self, entry: CallUpdate) -> asyncio.Future[None]:
        """Stores an update with this machine's time, since a worker's clock may differ."""
        return self.database.run(_note, entry, self.clock())

    async def silent_calls(self, seconds: float) -> list[LiveCall]:
        """The calls that have not ended and have sent no heartbeat for `seconds`."""
        query = (
            "SELECT id AS room, ticket, began, handover, seen > began AS has_beaten,"
            " EXISTS (SELECT 1 FROM turns WHERE call = calls.id) AS has_turns"
            f" FROM calls WHERE {LIVE} AND seen < ?"
        )
        rows = await self.database.run(select, query, self.clock() - seconds)
        return [LiveCall(ticket=Ticket.model_validate_json(r.pop("ticket")), **r) for r in rows]

    async def ticket_of(self, call: str) -> Ticket | None:
        rows = await self.database.run(select, "SELECT ticket FROM calls WHERE id = ?", call)
        return Ticket.model_validate_json(rows[0]["ticket"]) if rows else None

    async def was_handed_over(self, session: str) -> bool:
        """Whether a call of the session was cut off just now, with a person or waiting for one."""
        query = "SELECT ticket FROM calls WHERE handover IN ('waiting', 'joined') AND seen > ?"
        rows = await self.database.run(select, query, self.clock() - _RELOAD_SECONDS)
        return any(json.loads(row["ticket"])["session"] == session for row in rows)

    async def typed_call_id(self, base: str) -> str:
        """The record for a typed conversation's next turn: `base`, then `base.2` and so on."""
        try:
            return await self.database.run(_typed_call_id, base, self.clock())
        except sqlite3.Error:  # a full disk must not fail the turn, and `note` will log it
            return base

    async def end_idle_typed_calls(self) -> None:
        await self.database.run(_end_idle_typed_calls, self.clock())

    async def spent(self, project: str, timezone: str | None, call: str | None) -> Spent:
        day_began = spending.midnight(self.clock(), timezone)
        return await self.database.run(spending.spent, project, call, day_began)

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


def _note(sql: Connection, entry: CallUpdate, now: float) -> None:
    ticket, turn = entry.ticket, entry.turn
    if select(sql, "SELECT 1 FROM erased WHERE call = ?", entry.call):
        spending.add(sql, ticket.project, entry.call, turn.steps if turn else (), now)
        return
    (call,) = select(
        sql,
        "INSERT INTO calls (id, project, kind, ticket, began, seen) VALUES (?, ?, ?, ?, ?, ?)"
        " ON CONFLICT (id) DO UPDATE SET seen = excluded.seen RETURNING *",
        *(entry.call, ticket.project, entry.kind, ticket.model_dump_json(), now, now),
    )
    was_over = _is_over(call)
    # A released worker never sends `has_started`, but it takes no turn before the visitor joins.
    if call["started"] is None and (entry.has_started or turn or entry.handover):
        _update(sql, call, started=now)
        if entry.has_started:  # another client's dispatch names its visitor only now
            _update(sql, call, ticket=ticket.model_dump_json())
        webhook_queue.add(sql, call, "call.started", now)
    if turn and not select(sql, "SELECT 1 FROM turns WHERE id = ?", turn.id):
        _add_turn(sql, call, turn, now)
    # Nobody answers a typed conversation's request, so each one is new.
    if entry.handover and (entry.handover != call["handover"] or entry.kind == "typed"):
        is_new = entry.handover == "waiting" or call["handover"] == "returned"
        reason = entry.handover_reason or ("" if is_new else call["handover_reason"])
        _update(sql, call, handover=entry.handover, handover_reason=reason)
        if not was_over:
            webhook_queue.add(sql, call, "call.handover", now)
    if entry.ending and not call["ending"]:
        _update(sql, call, ending=entry.ending)
    if _is_over(call) and not was_over:
        webhook_queue.add(sql, call, "call.ended", now)
    if entry.is_complete:
        webhook_queue.note_complete(sql, entry.call, now)


def _is_over(call: dict[str, Any]) -> bool:
    """Whether the call took place and has ended. It is False if the visitor never came."""
    return call["started"] is not None and call["ending"] is not None


def _add_turn(sql: Connection, call: dict[str, Any], turn: TurnRecord, now: float) -> None:
    row = turn.model_dump(exclude={"steps"})
    row |= {"call": call["id"], "passages": json.dumps(turn.passages, ensure_ascii=False)}
    number = _insert(sql, "turns", row)
    is_sent = webhook_queue.receivers(sql, call["project"], "call.ended")
    for step in turn.steps:
        fields = step.model_dump(exclude=None if is_sent else WHOLE_TOOL_TEXTS)
        _insert(sql, "steps", {"turn": number} | fields)
    spending.add(sql, call["project"], call["id"], turn.steps, now)


def _typed_call_id(sql: Connection, base: str, now: float) -> str:
    _end_idle_typed_calls(sql, now)
    # Marking the open one as seen keeps it open while the turn is answered.
    reopen = "UPDATE calls SET seen = ? WHERE id = ? AND ending IS NULL RETURNING id"
    used = sql.execute(
        "SELECT id FROM calls WHERE id = :base OR id BETWEEN :low AND :high"
        " UNION SELECT call FROM erased WHERE call = :base OR call BETWEEN :low AND :high",
        {"base": base, "low": f"{base}.0", "high": f"{base}.:"},  # ":" follows the digits
    )
    numbered = [(int(call.removeprefix(base).lstrip(".") or 1), call) for (call,) in used]
    if not numbered:
        return base
    number, latest = max(numbered)
    return str(latest) if select(sql, reopen, now, latest) else f"{base}.{number + 1}"


def _end_idle_typed_calls(sql: Connection, now: float) -> None:
    idle = f"SELECT * FROM calls WHERE {_OPEN_TYPED} AND seen < ?"
    for call in select(sql, idle, now - _IDLE_SECONDS):
        _update(sql, call, ending=_IDLE_ENDING)
        if _is_over(call):
            webhook_queue.add(sql, call, "call.ended", now)
            webhook_queue.note_complete(sql, call["id"], now)


def _update(sql: Connection, call: dict[str, Any], **changes: object) -> None:
    """Changes a call's row, both in the database and in `call`."""
    call |= changes
    assignments = ", ".join(f"{name} = :{name}" for name in changes)
    sql.execute(f"UPDATE calls SET {assignments} WHERE id = :id", call)


def _insert(sql: Connection, table: str, row: dict[str, Any]) -> int | None:
    marks = ", ".join(f":{name}" for name in row)
    return sql.execute(f"INSERT INTO {table} ({', '.join(row)}) VALUES ({marks})", row).lastrowid
