"""Stores calls, their turns, and each turn's attempts and tool runs."""

import asyncio
import itertools
import json
from collections.abc import Callable
from dataclasses import dataclass

from sqlalchemy import Connection

from ..config.ticket import Ticket
from ..text.script import folded
from . import migration, spending, tables, webhook_queue
from .database import Database, or_default
from .leases import LeaseLostError, fence_after
from .schema import WHOLE_TOOL_TEXTS, CallUpdate, HandoverState, Spent, Step, TurnRecord
from .sql import Row, execute, lock, select, value

LIVE = "kind = 'room' AND ending IS NULL"

_OPEN_TYPED = "kind = 'typed' AND ending IS NULL"
_IDLE_SECONDS, _IDLE_ENDING = 600, "there was no turn for 10 minutes"

_RELOAD_SECONDS = 30
_ERASED_SECONDS = 24 * 3600
_BATCH, _PAUSE_SECONDS = 1000, 0.05  # so that live calls can write while a backlog is deleted


@dataclass(frozen=True, slots=True)
class LiveCall:
    room: str
    ticket: Ticket
    """It has the fencing number of the call's latest agent."""
    began: float
    seen: float
    has_turns: bool
    has_started: bool
    has_moved: bool
    """The conversation has gone on in a later call."""
    handover: HandoverState | None = None

    @property
    def has_beaten(self) -> bool:
        """Whether any agent has sent a heartbeat for this call."""
        return self.seen > self.began


class Records:
    def __init__(
        self, clock: Callable[[], float] | None = None, database: Database | None = None
    ) -> None:
        self.database = database or Database.holding(migration.RECORDS)
        self.clock = clock or self.database.now
        self.webhooks = webhook_queue.WebhookQueue(self.database, self.clock)

    def note(self, entry: CallUpdate) -> asyncio.Future[None]:
        """Stores an update, or raises `LeaseLostError` if its agent has been replaced."""
        return self.database.write(lambda sql: _note(sql, entry, self.clock()))

    async def silent_calls(self, seconds: float) -> list[LiveCall]:
        """The calls that have not ended and have sent no heartbeat for `seconds`."""
        query = (
            "SELECT *, EXISTS (SELECT 1 FROM turns WHERE call = calls.id) AS has_turns, EXISTS ("
            " SELECT 1 FROM calls AS later WHERE later.session = calls.session AND kind = 'room'"
            " AND later.began > calls.began AND later.started IS NOT NULL) AS has_moved"
            f" FROM calls WHERE {LIVE} AND seen < :due AND replacing_until < :now"
        )
        now = self.clock()
        rows = await self.database.read(select, query, due=now - seconds, now=now)
        return [_live_call(row) for row in rows]

    async def claim_takeover(self, call: LiveCall, seconds: float) -> int | None:
        """The next agent's fencing number. None if the call woke up, or another server was first.

        Other servers leave the call alone for `seconds`, or until that agent's first heartbeat.
        """
        query = (
            "UPDATE calls SET fence = :next, replacing_until = :until"
            f" WHERE id = :id AND fence = :fence AND seen <= :seen AND {LIVE}"
        )
        fence = fence_after(call.ticket.fence, now := self.clock())
        last = {"id": call.room, "fence": call.ticket.fence, "seen": call.seen}
        is_won = await self.database.change(execute, query, next=fence, until=now + seconds, **last)
        return fence if is_won else None

    async def ticket_of(self, call: str) -> Ticket | None:
        found = await self.database.read(value, "SELECT ticket FROM calls WHERE id = :id", id=call)
        return Ticket.model_validate_json(found) if found else None

    async def calls_of(self, session: str) -> dict[str, bool]:
        """The calls of a conversation, and whether each is live."""
        query = f"SELECT id, {LIVE} AS live FROM calls WHERE session = :session"
        rows = await self.database.read(select, query, session=session)
        return {row["id"]: bool(row["live"]) for row in rows}

    async def was_handed_over(self, session: str) -> bool:
        """Whether a call of the session was cut off just now, with a person or waiting for one."""
        query = (
            "SELECT 1 FROM calls"
            " WHERE session = :session AND handover IN ('waiting', 'joined') AND seen > :since"
        )
        since = self.clock() - _RELOAD_SECONDS
        return bool(await self.database.read(select, query, session=session, since=since))

    async def typed_call_id(self, base: str, session: str) -> str:
        """The record for a typed conversation's next turn: `base`, then `base.2` and so on."""
        found = self.database.change(_typed_call_id, base, session, self.clock())
        return await or_default(found, base)

    async def end_idle_typed_calls(self) -> None:
        await self.database.write(_end_idle_typed_calls, self.clock())

    async def spent(self, project: str, timezone: str | None, call: str | None) -> Spent:
        day_began = spending.midnight(self.clock(), timezone)
        return await self.database.read(spending.spent, project, call, day_began)

    async def delete(self, *calls: str) -> None:
        await self.database.change(_erase, calls, self.clock())
        await self.database.scrub()

    async def expire(self, seconds: float | None) -> None:
        """Deletes the records that are older than `seconds`. None keeps them all."""
        now, write = self.clock(), self.database.write
        await write(execute, "DELETE FROM erased WHERE at < :old", old=now - _ERASED_SECONDS)
        await write(spending.expire, now)
        if not seconds:
            return
        for table, moment in (("turns", "at"), ("calls", "seen")):
            some = f"SELECT id FROM {table} WHERE {moment} < :old LIMIT {_BATCH}"
            query = f"DELETE FROM {table} WHERE id IN ({some})"
            while await write(execute, query, old=now - seconds):  # noqa: ASYNC110
                await asyncio.sleep(_PAUSE_SECONDS)
        await self.database.scrub()

    async def aclose(self) -> None:
        await self.database.aclose()


def _live_call(row: Row) -> LiveCall:
    return LiveCall(
        room=row["id"],
        ticket=Ticket.model_validate_json(row["ticket"]).model_copy(update={"fence": row["fence"]}),
        began=row["began"],
        seen=row["seen"],
        has_turns=bool(row["has_turns"]),
        has_started=row["started"] is not None,
        has_moved=bool(row["has_moved"]),
        handover=row["handover"],
    )


def _note(sql: Connection, entry: CallUpdate, now: float) -> None:
    ticket, turn = entry.ticket, entry.turn
    if (call := _mark_seen(sql, entry, now)) is None:
        if turn and not turn.is_partial:
            spending.add(sql, ticket.project, entry.call, spending.total(turn.steps), now)
        return
    was_over = _is_over(call)
    # A released worker never sends `has_started`, but it takes no turn before the visitor joins.
    if call["started"] is None and (entry.has_started or turn or entry.handover):
        _update(sql, call, started=now)
        if entry.has_started:  # another client's dispatch names its visitor only now
            _update(sql, call, ticket=ticket.model_dump_json())
        webhook_queue.add(sql, call, "call.started", now)
    if turn:
        _store_turn(sql, call, turn, now)
    if entry.handover:
        _store_handover(sql, call, entry, now)
    if entry.ending and not call["ending"]:
        _update(sql, call, ending=entry.ending)
    if _is_over(call) and not was_over:
        webhook_queue.add(sql, call, "call.ended", now)
    if entry.is_complete:
        webhook_queue.note_complete(sql, entry.call, now)


def _mark_seen(sql: Connection, entry: CallUpdate, now: float) -> Row | None:
    """The call's row, which is created if it is new. None if the call has been erased."""
    ticket = entry.ticket
    beat = "UPDATE calls SET seen = :now, replacing_until = 0 WHERE id = :id RETURNING *"
    if not (rows := select(sql, beat, id=entry.call, now=now)):
        lock(sql, entry.call)
        if select(sql, "SELECT 1 FROM erased WHERE call = :id", id=entry.call):
            return None
        rows = select(
            sql,
            "INSERT INTO calls (id, project, session, fence, kind, ticket, began, seen)"
            " VALUES (:id, :project, :session, :fence, :kind, :ticket, :now, :now)"
            " ON CONFLICT (id) DO UPDATE SET seen = excluded.seen RETURNING *",
            **ticket.model_dump(include={"project", "session", "fence"}),
            id=entry.call,
            kind=entry.kind,
            ticket=ticket.model_dump_json(),
            now=now,
        )
    if 0 < ticket.fence < rows[0]["fence"]:  # a released worker sends no fencing number
        raise LeaseLostError
    return rows[0]


def _is_over(call: Row) -> bool:
    """Whether the call took place and has ended. It is False if the visitor never came."""
    return call["started"] is not None and call["ending"] is not None


def _store_handover(sql: Connection, call: Row, entry: CallUpdate, now: float) -> None:
    if 0 < entry.handover_order <= call["handover_order"]:  # a frozen web server has delayed it
        return
    _update(sql, call, handover_order=entry.handover_order)
    # Nobody answers a typed conversation's request, so each one is new.
    if entry.handover != call["handover"] or entry.kind == "typed":
        is_new = entry.handover == "waiting" or call["handover"] == "returned"
        reason = entry.handover_reason or ("" if is_new else call["handover_reason"])
        _update(sql, call, handover=entry.handover, handover_reason=reason)
        if not _is_over(call):
            webhook_queue.add(sql, call, "call.handover", now)


def _store_turn(sql: Connection, call: Row, turn: TurnRecord, now: float) -> None:
    """A turn is stored once, but it replaces its own partial record."""
    cost, unpriced = spending.total(turn.steps)
    if earlier := select(sql, "SELECT number, is_partial FROM turns WHERE id = :id", id=turn.id):
        if not earlier[0]["is_partial"]:
            return
        rows = select(sql, "SELECT * FROM steps WHERE turn = :number", **earlier[0])
        counted = spending.total(map(Step.model_validate, rows))
        cost, unpriced = cost - counted[0], unpriced - counted[1]
        execute(sql, "DELETE FROM turns WHERE number = :number", **earlier[0])
    row = turn.model_dump(exclude={"steps"}) | {
        "call": call["id"],
        "passages": json.dumps(turn.passages, ensure_ascii=False),
        "useful_cost": sum(step.cost or 0 for step in turn.steps if not step.wasted),
        "wasted_cost": sum(step.cost or 0 for step in turn.steps if step.wasted),
    }
    number = sql.execute(tables.turns.insert().returning(tables.turns.c.number), row).scalar()
    if turn.steps:
        is_sent = webhook_queue.receivers(sql, call["project"], "call.ended")
        steps = [
            step.model_dump(exclude=None if is_sent else WHOLE_TOOL_TEXTS) for step in turn.steps
        ]
        placed = [step | {"turn": number, "place": place} for place, step in enumerate(steps)]
        sql.execute(tables.steps.insert(), placed)
    if words := folded(f"{turn.heard or ''} {turn.reply or ''}"):
        found_by = {"turn": number, "session": call["session"], "words": words}
        sql.execute(tables.turn_words.insert(), found_by)
    spending.add(sql, call["project"], call["id"], (cost, unpriced), now)


def _typed_call_id(sql: Connection, base: str, session: str, now: float) -> str:
    _end_idle_typed_calls(sql, now)
    # Marking the open one as seen keeps it open while the turn is answered.
    reopen = f"UPDATE calls SET seen = :now WHERE session = :session AND {_OPEN_TYPED} RETURNING id"
    if is_open := select(sql, reopen, session=session, now=now):
        return str(is_open[0]["id"])
    used = "SELECT 1 FROM calls WHERE id = :id UNION SELECT 1 FROM erased WHERE call = :id"
    names = itertools.chain([base], (f"{base}.{number}" for number in itertools.count(2)))
    return next(name for name in names if not select(sql, used, id=name))


def _end_idle_typed_calls(sql: Connection, now: float) -> None:
    end = f"UPDATE calls SET ending = :ending WHERE {_OPEN_TYPED} AND seen < :old RETURNING *"
    for call in filter(_is_over, select(sql, end, ending=_IDLE_ENDING, old=now - _IDLE_SECONDS)):
        webhook_queue.add(sql, call, "call.ended", now)
        webhook_queue.note_complete(sql, call["id"], now)


def _erase(sql: Connection, calls: tuple[str, ...], now: float) -> None:
    for call in calls:
        lock(sql, call)
        execute(sql, "INSERT INTO erased VALUES (:id, :at) ON CONFLICT DO NOTHING", id=call, at=now)
        execute(sql, "DELETE FROM calls WHERE id = :id", id=call)


def _update(sql: Connection, call: Row, **changes: object) -> None:
    """Changes a call's row, both in the database and in `call`."""
    call |= changes
    assignments = ", ".join(f"{name} = :{name}" for name in changes)
    execute(sql, f"UPDATE calls SET {assignments} WHERE id = :id", id=call["id"], **changes)
