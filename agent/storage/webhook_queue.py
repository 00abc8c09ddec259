"""The webhooks that are waiting to be delivered. They are kept with the records of their calls."""

import secrets
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from sqlite3 import Connection
from typing import Any

from pydantic_core import from_json

from ..config.settings import WebhookEvent
from ..config.ticket import Ticket
from . import spending
from .database import Database, select
from .events import CallEnded, CallHandover, CallStarted
from .schema import Step

Row = dict[str, Any]

_LAST_TURN_SECONDS = 30  # the wait for a worker that has not said that the call is complete
_AT_ONCE = 16  # for each receiver


@dataclass(frozen=True, slots=True)
class Delivery:
    """One event for one receiver."""

    id: str
    """The event's id, which is the same for each receiver and each try."""
    receiver: str
    project: str
    call: str
    type: WebhookEvent
    tries: int
    is_ready: bool
    """False for a `call.ended` that has no body yet."""


class WebhookQueue:
    def __init__(self, database: Database, clock: Callable[[], float]) -> None:
        self._run, self._clock = database.run, clock

    async def subscribe(self, wanted: Iterable[tuple[str, WebhookEvent, str]]) -> None:
        """Sets which (project, event, receiver) to queue, in every process that shares the file."""
        await self._run(_subscribe, set(wanted))

    async def due(self) -> list[Delivery]:
        """The first few for each receiver, oldest first. Each is listed until it is dealt with."""
        query = f"""
            SELECT numbered.id, receiver, project, call, type, tries, is_ready FROM (
                SELECT id, receiver, call, type, tries, body IS NOT NULL AS is_ready, due, number,
                    row_number() OVER (
                        PARTITION BY receiver, body IS NULL ORDER BY due, number) AS place
                FROM deliveries WHERE due <= ?) AS numbered JOIN calls ON call = calls.id
            WHERE place <= {_AT_ONCE} ORDER BY due, number"""
        return [Delivery(**row) for row in await self._run(select, query, self._clock())]

    async def draft(self, delivery: Delivery, *, has_words: bool) -> CallEnded | None:
        """A `call.ended` with no summary, or None if the call has been deleted."""
        return await self._run(_draft, delivery, has_words)

    async def make_ready(self, event: CallEnded, summary_steps: Sequence[Step]) -> None:
        """Stores the body for every receiver, and counts the cost of its summary."""
        await self._run(_make_ready, event, summary_steps, self._clock())

    async def body(self, delivery: Delivery) -> str | None:
        """None if the call has been deleted."""
        query = "SELECT body FROM deliveries WHERE id = ? AND receiver = ?"
        rows = await self._run(select, query, delivery.id, delivery.receiver)
        return rows[0]["body"] if rows else None

    async def postpone(self, delivery: Delivery, seconds: float) -> None:
        query = "UPDATE deliveries SET tries = tries + 1, due = ? WHERE id = ? AND receiver = ?"
        await self._run(select, query, self._clock() + seconds, delivery.id, delivery.receiver)

    async def remove(self, delivery: Delivery) -> None:
        query = "DELETE FROM deliveries WHERE id = ? AND receiver = ?"
        await self._run(select, query, delivery.id, delivery.receiver)


def receivers(sql: Connection, project: str, event: WebhookEvent) -> list[str]:
    query = "SELECT receiver FROM subscriptions WHERE project = ? AND event = ?"
    return [receiver for (receiver,) in sql.execute(query, (project, event))]


def add(sql: Connection, call: Row, event: WebhookEvent, now: float) -> None:
    """Queues an event of `call`, which is a row of the table of calls."""
    if not (wanting := receivers(sql, call["project"], event)):
        return
    if event == "call.ended":
        body, due = None, now + _LAST_TURN_SECONDS
    else:
        shape = CallStarted if event == "call.started" else CallHandover
        fields = {"type": event, "timestamp": now, "data": _facts(call)}
        body, due = shape.model_validate(fields).model_dump_json(), now
    event_id = f"msg_{secrets.token_hex(12)}"
    sql.executemany(
        "INSERT INTO deliveries (id, receiver, call, type, at, due, body)"
        " VALUES (?, ?, ?, ?, ?, ?, ?)",
        [(event_id, receiver, call["id"], event, now, due, body) for receiver in wanting],
    )


def note_complete(sql: Connection, call: str, now: float) -> None:
    """Stops `call.ended` waiting for more turns."""
    sql.execute("UPDATE deliveries SET due = ? WHERE call = ? AND body IS NULL", (now, call))


def _subscribe(sql: Connection, wanted: set[tuple[str, WebhookEvent, str]]) -> None:
    if set(sql.execute("SELECT * FROM subscriptions")) != wanted:
        sql.execute("DELETE FROM subscriptions")
        sql.executemany("INSERT INTO subscriptions VALUES (?, ?, ?)", wanted)


def _facts(call: Row) -> Row:
    ticket = Ticket.model_validate_json(call["ticket"])
    return call | {
        "call": call["id"],
        "session": ticket.session,
        "context": ticket.context,
        "started_at": call["started"],
    }


def _draft(sql: Connection, delivery: Delivery, has_words: bool) -> CallEnded | None:
    query = (
        "SELECT calls.*, at FROM deliveries JOIN calls ON call = calls.id WHERE deliveries.id = ?"
    )
    if not (calls := select(sql, query, delivery.id)):
        return None
    in_order = "WHERE call = ? ORDER BY at, number"
    turns = select(sql, f"SELECT * FROM turns {in_order}", delivery.call)
    query = f"SELECT steps.* FROM turns JOIN steps ON turn = number {in_order}, started"
    steps = [Step.model_validate(row) for row in select(sql, query, delivery.call)]
    tools = [step if has_words else step.without_words() for step in steps if step.stage == "tool"]
    transcript = [
        {"role": role, "text": text, "at": turn["at"]}
        for turn in turns
        for role, text in (("user", turn["heard"]), ("assistant", turn["reply"]))
        if text
    ]
    data = _facts(call := calls[0]) | {
        "handover_reason": call["handover_reason"] if has_words else "",
        "transcript": transcript if has_words else None,
        "tool_calls": [
            step.model_dump()
            | {"arguments": _parsed(step.arguments), "result": _parsed(step.result)}
            for step in tools
        ],
        "summary": None,
        "has_unpriced": spending.total(steps)[1] > 0,
    }
    return CallEnded.model_validate({"type": "call.ended", "timestamp": call["at"], "data": data})


def _parsed(text: str | None) -> object:
    with suppress(ValueError):
        if isinstance(value := from_json(text or "", allow_inf_nan=False), dict | list):
            return value
    return text


def _make_ready(sql: Connection, event: CallEnded, steps: Sequence[Step], now: float) -> None:
    data, (cost, unpriced) = event.data, spending.total(steps)
    spending.add(sql, data.project, data.call, steps, now)
    data.cost, data.has_unpriced = data.cost + cost, data.has_unpriced or unpriced > 0
    sql.execute(
        "UPDATE deliveries SET body = ? WHERE call = ? AND body IS NULL",
        (event.model_dump_json(), data.call),
    )
