"""Applies one `CallUpdate` to the records, whether it is prompt or has waited out an outage."""

import asyncio
import json
from collections.abc import Callable
from typing import Self

from sqlalchemy import Connection, tuple_

from ..config.ticket import Ticket
from ..text.script import folded
from . import erasing, search, spending, tables, visitors, webhook_queue
from .call_filter import OPEN
from .database import Database
from .leases import LeaseLostError, fence_after
from .requests import Write
from .schema import IDLE_ENDING, CallUpdate, Step, TurnRecord
from .sql import Row, execute, lock, select

AGENT_DIED = -1
"""A call's `replacing_until`, from its worker's report until a takeover or a heartbeat."""

_GATHERING_SECONDS = 0.05
_LATE_SECONDS = 1.0
_NEXT_LATE_UPDATE_SECONDS = 2.0  # nobody takes over or ends a call while its updates catch up


class Note(CallUpdate, Write[None], route="note"):
    """Raises `LeaseLostError` if the agent should leave. What it has done is stored even then."""

    is_for_records = True

    def after(self, seconds: float) -> Self:
        return self.model_copy(update={"waited": self.waited + seconds})

    def run(self, sql: Connection, now: float) -> None:
        _apply(sql, self, now)


class AgentDied(Write[None], route="agent-died"):
    """A worker's report. The web servers then look into the call, without waiting for silence.

    It names the room, since the worker does not know the id of another client's call.
    """

    is_for_records, outlives_process = True, False
    room: str
    fence: int

    def run(self, sql: Connection, now: float) -> None:
        same_agent = f"{OPEN} AND fence = :fence"
        mark = f"UPDATE calls SET replacing_until = {AGENT_DIED} WHERE id = :id AND {same_agent}"
        query = f"SELECT id, ticket FROM calls WHERE {same_agent}"
        for call in select(sql, query, fence=self.fence):
            if (Ticket.model_validate_json(call["ticket"]).room or call["id"]) == self.room:
                execute(sql, mark, id=call["id"], fence=self.fence)


class Heartbeats:
    """Stores many calls' heartbeats in one transaction, for a web server that workers report to."""

    def __init__(self, database: Database, clock: Callable[[], float]) -> None:
        self._database, self._clock = database, clock
        self._waiting: set[tuple[str, int]] = set()
        self._storing: asyncio.Task[set[tuple[str, int]]] | None = None

    async def store(self, beat: Note) -> bool:
        """False if its call is new, has ended or has another agent. Then send it on its own."""
        self._waiting.add(agent := (beat.call, beat.ticket.fence))
        self._storing = self._storing or asyncio.create_task(self._store_waiting())
        return agent in await asyncio.shield(self._storing)

    async def _store_waiting(self) -> set[tuple[str, int]]:
        await asyncio.sleep(_GATHERING_SECONDS)
        agents, self._waiting, self._storing = self._waiting, set(), None
        return await self._database.write(self._mark_seen, agents)

    def _mark_seen(self, sql: Connection, agents: set[tuple[str, int]]) -> set[tuple[str, int]]:
        """Returns the agents that still have their calls."""
        calls = tables.calls
        named = calls.c.id.in_([call for call, _ in agents])  # so that SQLite uses the index
        is_current = tuple_(calls.c.id, calls.c.fence).in_(agents)
        update = calls.update().where(named, is_current, calls.c.ending.is_(None))
        update = update.values(seen=self._clock(), replacing_until=0)
        return {(call, n) for call, n in sql.execute(update.returning(calls.c.id, calls.c.fence))}


def _apply(sql: Connection, entry: CallUpdate, now: float) -> None:
    if entry.is_heartbeat and _beat(sql, entry, now):
        return
    at = now - entry.waited if (is_late := entry.waited > _LATE_SECONDS) else now
    call = _locked_call(sql, entry)
    if erasing.is_forgotten(sql, entry.ticket.session):
        entry = entry.without_words().model_copy(update={"hidden_visitors": []})
    if is_late and erasing.was_erased_after(sql, entry, at):
        erasing.delete(sql, entry.ticket.session, now)
        call = None
    if not (call := call or _new_call(sql, entry, at)):
        if entry.turn and not entry.turn.is_partial:
            spend = spending.total(entry.turn.steps)
            spending.add(sql, entry.ticket.project, entry.call, spend, at)
        return
    if entry.ticket.fence < call["fence"]:
        _store(sql, call, _what_still_counts(entry, call, at, is_late=is_late), at, now)
        sql.commit()
        raise LeaseLostError
    if entry.has_started and entry.kind == "room" and call["ending"] and not is_late:
        raise LeaseLostError  # a visitor has joined again with a token that was used
    if is_late and not entry.is_heartbeat:
        _update(sql, call, replacing_until=now + _NEXT_LATE_UPDATE_SECONDS)
    elif call["replacing_until"]:
        _update(sql, call, replacing_until=0)
    _store(sql, call, entry, at, now)
    if not entry.is_heartbeat and at > call["seen"]:
        _update(sql, call, seen=at)


def is_over(call: Row) -> bool:
    """Whether the call took place and has ended. It is False if the visitor never came."""
    return call["started"] is not None and call["ending"] is not None


def _beat(sql: Connection, entry: CallUpdate, now: float) -> bool:
    """Whether the call is going on with this agent."""
    query = (
        "UPDATE calls SET seen = :now, replacing_until = 0"
        " WHERE id = :id AND ending IS NULL AND fence <= :fence"
    )
    return bool(execute(sql, query, id=entry.call, fence=entry.ticket.fence, now=now))


def _locked_call(sql: Connection, entry: CallUpdate) -> Row | None:
    """The call's row. Its conversation cannot be erased until this transaction ends."""
    query = "UPDATE calls SET kind = kind WHERE id = :id RETURNING *"
    if rows := select(sql, query, id=entry.call):
        return rows[0]
    lock(sql, entry.ticket.session)
    return None


def _new_call(sql: Connection, entry: CallUpdate, at: float) -> Row | None:
    """None if the call has been deleted."""
    if erasing.is_deleted(sql, entry.call, entry.ticket.session):
        return None
    (call,) = select(
        sql,
        "INSERT INTO calls (id, project, session, fence, kind, ticket, began, seen)"
        " VALUES (:id, :project, :session, :fence, :kind, :ticket, :at, :at)"
        " ON CONFLICT (id) DO UPDATE SET seen = excluded.seen RETURNING *",
        **entry.ticket.model_dump(include={"project", "session", "fence"}),
        id=entry.call,
        kind=entry.kind,
        ticket=entry.ticket.model_dump_json(),
        at=at,
    )
    _note_visitor(sql, call, entry)
    return call


def _note_visitor(sql: Connection, call: Row, entry: CallUpdate) -> None:
    """An update may lack an id that an earlier one had, so nothing is taken away."""
    visitors.link_call(sql, call["id"], entry.visitor_keys)
    search.index_context(sql, call["id"], entry.ticket)
    if visitor := entry.ticket.visitor_id or call["visitor"] or entry.ticket.far_number:
        _update(sql, call, visitor=visitor)


def _what_still_counts(entry: CallUpdate, call: Row, at: float, *, is_late: bool) -> CallUpdate:
    """A replaced agent's turns took place, and were paid for. But it cannot end a live call."""
    was_in_charge = is_late and fence_after(0, at) < call["fence"]
    kept = CallUpdate(call=entry.call, ticket=entry.ticket, kind=entry.kind, waited=entry.waited)
    if entry.turn and (was_in_charge or not entry.turn.is_partial):
        kept.turn = entry.turn
    if was_in_charge:
        kept.hidden_visitors = entry.hidden_visitors
        kept.has_started = entry.has_started
    if was_in_charge and call["ending"]:
        kept.ending, kept.is_complete = entry.ending, entry.is_complete
    return kept


def _store(sql: Connection, call: Row, entry: CallUpdate, at: float, now: float) -> None:
    """`at` is when the update was made."""
    was_over = is_over(call)
    if entry.has_started or (entry.turn and call["started"] is None):
        _note_visitor(sql, call, entry)
    # A turn also shows that the call has started, in case that update was lost.
    if call["started"] is None and (entry.has_started or entry.turn or entry.handover):
        _start(sql, call, entry, at)
    if entry.turn:
        _store_turn(sql, call, entry.turn, at)
    if entry.handover:
        _store_handover(sql, call, entry, at)
    has_new_ending = bool(entry.ending) and _is_true_ending(call, entry, at, now)
    if has_new_ending:
        _update(sql, call, ending=entry.ending, seen=at)
        if entry.ticket.phone == "sip":
            _forget_identity(sql, call)
    if is_over(call) and (has_new_ending or not was_over):
        webhook_queue.add_ended(sql, call, call["seen"], now)
    if entry.is_complete:
        webhook_queue.note_complete(sql, entry.call, now)
    elif call["ending"] and (entry.turn or has_new_ending):
        webhook_queue.wait_for_turns(sql, entry.call, now)


def _is_true_ending(call: Row, entry: CallUpdate, at: float, now: float) -> bool:
    """A late ending replaces one that a web server had to guess while this one waited."""
    if not call["ending"]:
        return True
    was_guessed = at < call["seen"] or call["ending"] == IDLE_ENDING
    return at < now and was_guessed and entry.ending != call["ending"]


def _start(sql: Connection, call: Row, entry: CallUpdate, at: float) -> None:
    # A room's token may have been given long before the visitor joined.
    is_joining = entry.has_started and entry.kind == "room"
    _update(sql, call, started=at, began=at if is_joining else min(at, call["began"]))
    if entry.has_started:  # another client's dispatch names its visitor only now
        _update(sql, call, ticket=entry.ticket.model_dump_json())
    if not (entry.ending and entry.ticket.is_outbound):  # a dialled call that never began
        webhook_queue.add(sql, call, "call.started", at)


def _forget_identity(sql: Connection, call: Row) -> None:
    """LiveKit SIP names a caller by their number. Only a takeover needs that name."""
    ticket = Ticket.model_validate_json(call["ticket"]).model_copy(update={"visitor": ""})
    _update(sql, call, ticket=ticket.model_dump_json())


def _store_handover(sql: Connection, call: Row, entry: CallUpdate, at: float) -> None:
    if 0 < entry.handover_order <= call["handover_order"]:  # a frozen web server has delayed it
        return
    _update(sql, call, handover_order=entry.handover_order)
    # Nobody answers a typed conversation's request, so each one is new.
    if entry.handover != call["handover"] or entry.kind == "typed":
        change = {"at": at, "state": entry.handover, "reason": entry.handover_reason}
        changes = json.dumps([*json.loads(call["handovers"]), change], ensure_ascii=False)
        earlier = "" if entry.handover == "waiting" else call["handover_reason"]
        reason = entry.handover_reason or earlier
        _update(sql, call, handover=entry.handover, handover_reason=reason, handovers=changes)
        if not is_over(call):
            webhook_queue.add(sql, call, "call.handover", at)


def _store_turn(sql: Connection, call: Row, turn: TurnRecord, at: float) -> None:
    """A turn is stored once, but it replaces its own partial record."""
    spend = spending.total(turn.steps)
    if earlier := select(sql, "SELECT number, is_partial FROM turns WHERE id = :id", id=turn.id):
        if not earlier[0]["is_partial"]:
            return
        rows = select(sql, "SELECT * FROM steps WHERE turn = :number", **earlier[0])
        spend -= spending.total(map(Step.model_validate, rows))
        execute(sql, "DELETE FROM turns WHERE number = :number", **earlier[0])
    row = turn.model_dump(exclude={"steps"}) | {
        "call": call["id"],
        "passages": json.dumps(turn.passages, ensure_ascii=False),
        "useful_cost": sum(step.cost or 0 for step in turn.steps if not step.wasted),
        "wasted_cost": sum(step.cost or 0 for step in turn.steps if step.wasted),
    }
    number = sql.execute(tables.turns.insert().returning(tables.turns.c.number), row).scalar()
    if turn.steps:
        steps = (step.model_dump() for step in turn.steps)
        placed = [step | {"turn": number, "place": place} for place, step in enumerate(steps)]
        sql.execute(tables.steps.insert(), placed)
    if words := folded(f"{turn.heard or ''} {turn.reply or ''}"):
        found_by = {"turn": number, "session": call["session"], "words": words}
        sql.execute(tables.turn_words.insert(), found_by)
    spending.add(sql, call["project"], call["id"], spend, at)


def _update(sql: Connection, call: Row, **changes: object) -> None:
    """Changes a call's row, both in the database and in `call`."""
    call |= changes
    assignments = ", ".join(f"{name} = :{name}" for name in changes)
    execute(sql, f"UPDATE calls SET {assignments} WHERE id = :id", id=call["id"], **changes)
