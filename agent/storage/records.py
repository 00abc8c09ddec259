"""Stores calls, their turns, and each turn's attempts and tool runs."""

import asyncio
import itertools
import math
import time
from collections.abc import Callable
from dataclasses import dataclass

from sqlalchemy import Connection

from ..config.ticket import Ticket
from . import call_updates, erasing, migration, spending, webhook_queue
from .call_filter import LIVE, OPEN, UNJOINED
from .database import Database, or_default
from .leases import fence_after
from .schema import IDLE_ENDING, HandoverState
from .sql import Row, execute, select, value
from .staff import Staff

_OPEN_TYPED = "kind = 'typed' AND ending IS NULL"
_IDLE_SECONDS = 600

_OUTAGE_SECONDS = 2  # a look for silent calls that takes this long has met an outage
_CATCHING_UP_SECONDS = 4
_RELOAD_SECONDS = 30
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
    answered: float = 0
    """When the visitor's last finished turn began."""
    is_reported_dead: bool = False
    """Its worker has seen the agent's process die."""

    @property
    def has_beaten(self) -> bool:
        """Whether any agent has sent a heartbeat for this call."""
        return self.has_started or self.seen > self.began


class Records:
    def __init__(
        self, clock: Callable[[], float] | None = None, database: Database | None = None
    ) -> None:
        self.database = database or Database.holding(migration.RECORDS)
        self.clock = clock or self.database.now
        self.webhooks = webhook_queue.WebhookQueue(self.database, self.clock)
        self.staff = Staff(self.database)
        self._caught_up_at = 0.0

    async def silent_calls(self, seconds: float) -> list[LiveCall]:
        """The calls that have not ended, and had no heartbeat for `seconds` or whose agent died.

        Just after an outage it gives none, so that the writes which waited can arrive first.
        """
        query = (
            "SELECT *, EXISTS (SELECT 1 FROM turns WHERE call = calls.id) AS has_turns, EXISTS ("
            " SELECT 1 FROM calls AS later WHERE later.session = calls.session AND kind = 'room'"
            " AND later.began > calls.began AND later.started IS NOT NULL) AS has_moved, ("
            " SELECT coalesce(max(at), 0) FROM turns"
            " WHERE call = calls.id AND NOT is_partial AND source != 'agent') AS answered"
            f" FROM calls WHERE {OPEN} AND replacing_until < :now"
            f" AND (seen < :due OR replacing_until = {call_updates.AGENT_DIED})"
        )
        now, asked = self.clock(), time.monotonic()
        try:
            rows = await self.database.read(select, query, due=now - seconds, now=now)
        finally:
            if time.monotonic() - asked > _OUTAGE_SECONDS:
                self._caught_up_at = time.monotonic() + _CATCHING_UP_SECONDS
        return [_live_call(row) for row in rows] if time.monotonic() > self._caught_up_at else []

    async def claim_takeover(self, call: LiveCall, seconds: float) -> int | None:
        """The next agent's fencing number. None if the call woke up, or another server was first.

        Other servers leave the call alone for `seconds`, or until that agent's first heartbeat.
        """
        return await self.database.change(_claim_takeover, call, seconds, self.clock())

    async def has_agent_come(self, call: str, fence: int) -> bool:
        """Whether the wait for the replacement with this number is over. It may have died since."""
        query = "SELECT 1 FROM calls WHERE id = :id AND fence = :fence AND replacing_until > 0"
        return not await or_default(self.database.read(value, query, id=call, fence=fence), True)

    async def discard(self, call: str) -> None:
        """Deletes a call if nobody has joined it."""
        query = f"DELETE FROM calls WHERE id = :id AND {UNJOINED}"
        await self.database.change(execute, query, id=call)

    async def ticket_of(self, call: str) -> Ticket | None:
        found = await self.database.read(value, "SELECT ticket FROM calls WHERE id = :id", id=call)
        return Ticket.model_validate_json(found) if found else None

    async def progress_of(self, call: str) -> Row | None:
        """A call's `started`, `ending` and `fence`."""
        query = "SELECT started, ending, fence FROM calls WHERE id = :id"
        rows = await self.database.read(select, query, id=call)
        return rows[0] if rows else None

    async def calls_of(self, session: str) -> dict[str, bool]:
        """The calls of a conversation, and whether each is live."""
        query = f"SELECT id, {LIVE} AS live FROM calls WHERE session = :session"
        rows = await self.database.read(select, query, session=session)
        return {row["id"]: bool(row["live"]) for row in rows}

    async def has_session(self, project: str, session: str) -> bool:
        query = "SELECT 1 FROM calls WHERE session = :session AND project = :project LIMIT 1"
        return bool(await self.database.read(select, query, session=session, project=project))

    async def last_handover(self, session: str) -> Row | None:
        """The `id`, `handover` and `ending` of the last such call, if it was going on just now."""
        query = (
            "SELECT id, handover, ending FROM calls WHERE session = :session"
            " AND handover IS NOT NULL AND seen > :since ORDER BY began DESC LIMIT 1"
        )
        since = self.clock() - _RELOAD_SECONDS
        rows = await self.database.read(select, query, session=session, since=since)
        return rows[0] if rows else None

    async def typed_call_id(self, base: str, session: str) -> str:
        """The record for a typed conversation's next turn: `base`, then `base.2` and so on."""
        found = self.database.change(_typed_call_id, base, session, self.clock())
        return await or_default(found, base)

    async def end_idle_typed_calls(self) -> None:
        await self.database.write(_end_idle_typed_calls, self.clock())

    async def forget(self, session: str) -> None:
        """Erases a conversation's words and context, also from updates that come later."""
        await self.database.change(erasing.forget, session, self.clock())
        await self.database.scrub()

    async def delete(self, session: str) -> None:
        """Deletes a conversation's calls, and ignores updates that come later."""
        await self.database.change(erasing.delete, session, self.clock())
        await self.database.scrub()

    async def expire(
        self, seconds: float | None, *, project: str | None = None, after: float = 0
    ) -> None:
        """Deletes the records that are older than `seconds`. None keeps them all.

        It spares those of other projects, those from up to `after`, and those that a webhook needs.
        No webhook needs the audio.
        """
        now, write = self.clock(), self.database.write
        await write(erasing.expire, now)
        await write(spending.expire, now)
        if not seconds:
            return
        values = {"old": now - seconds, "project": project, "after": after or -math.inf}
        values["oldest_event"] = now - webhook_queue.LONGEST_WAIT_SECONDS
        for table, source, moment, is_needed in (
            ("turns", "turns JOIN calls ON call = calls.id", "turns.at", webhook_queue.NEEDS_TURNS),
            ("calls", "calls", "seen", webhook_queue.NEEDS_CALL),
        ):
            query = f"""
                DELETE FROM {table} WHERE id IN (
                    SELECT {table}.id FROM {source} WHERE {moment} < :old AND {moment} > :after
                    AND project = coalesce(:project, project) AND NOT {is_needed} LIMIT {_BATCH})"""
            while await write(execute, query, **values):  # noqa: ASYNC110
                await asyncio.sleep(_PAUSE_SECONDS)
        drop_audio = """
            UPDATE calls SET audio_began = NULL WHERE audio_began IS NOT NULL
            AND seen < :old AND seen > :after AND project = coalesce(:project, project)"""
        await write(execute, drop_audio, **values)
        await self.database.scrub()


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
        answered=row["answered"],
        is_reported_dead=row["replacing_until"] == call_updates.AGENT_DIED,
    )


def _claim_takeover(sql: Connection, call: LiveCall, seconds: float, now: float) -> int | None:
    claim = (
        "UPDATE calls SET fence = :next, replacing_until = :until"
        f" WHERE id = :id AND fence = :fence AND seen <= :seen AND {OPEN} RETURNING ticket"
    )
    fence = fence_after(call.ticket.fence, now)
    last = {"id": call.room, "fence": call.ticket.fence, "seen": call.seen}
    if not (stored := value(sql, claim, next=fence, until=now + seconds, **last)):
        return None
    (ticket := Ticket.model_validate_json(stored)).takeovers = call.ticket.takeovers
    query = "UPDATE calls SET ticket = :ticket WHERE id = :id"
    execute(sql, query, id=call.room, ticket=ticket.model_dump_json())
    return fence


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
    end = (
        "UPDATE calls SET ending = :ending"
        f" WHERE {_OPEN_TYPED} AND seen < :old AND replacing_until < :now RETURNING *"
    )
    ended = select(sql, end, ending=IDLE_ENDING, old=now - _IDLE_SECONDS, now=now)
    for call in filter(call_updates.is_over, ended):
        webhook_queue.add_ended(sql, call, now, now)
        webhook_queue.note_complete(sql, call["id"], now)
