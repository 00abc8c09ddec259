"""The webhooks that are waiting to be delivered. They are kept with the records of their calls."""

import secrets
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass

from pydantic_core import from_json
from sqlalchemy import Connection

from ..config.settings import WebhookEvent
from ..config.ticket import Ticket
from . import spending, tables
from .database import Database
from .events import CallEnded, CallHandover, CallStarted
from .schema import Step
from .sql import Row, execute, lock, select, value

_LAST_TURN_SECONDS = 30  # the wait for a worker that has not said that the call is complete
_AT_ONCE = 16  # for each receiver
_ONE = "id = :id AND receiver = :receiver"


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
        self._database, self._clock = database, clock

    async def subscribe(self, wanted: Iterable[tuple[str, WebhookEvent, str]]) -> None:
        """Sets which (project, event, receiver) to queue, for every process."""
        await self._database.change(_subscribe, set(wanted))

    async def has_subscriptions(self) -> bool:
        return bool(await self._database.read(value, "SELECT 1 FROM subscriptions LIMIT 1"))

    async def due(self) -> list[Delivery]:
        """The first few for each receiver, oldest first. Each is listed until it is dealt with."""
        query = f"""
            SELECT numbered.id, receiver, project, call, type, tries, is_ready FROM (
                SELECT id, receiver, call, type, tries, body IS NOT NULL AS is_ready, due, number,
                    row_number() OVER (
                        PARTITION BY receiver, body IS NULL ORDER BY due, number) AS place
                FROM deliveries WHERE due <= :now) AS numbered JOIN calls ON call = calls.id
            WHERE place <= {_AT_ONCE} ORDER BY due, number"""
        rows = await self._database.read(select, query, now=self._clock())
        return [Delivery(**row) for row in rows]

    async def claim(self, delivery: Delivery, seconds: float) -> bool:
        """Whether this server is the one to deal with it. The claim lapses after `seconds`."""
        return await self._database.change(_claim, delivery, seconds, self._clock())

    async def release(self, delivery: Delivery) -> None:
        await self._change(f"UPDATE deliveries SET claimed_until = 0 WHERE {_ONE}", delivery)

    async def draft(self, delivery: Delivery, *, has_words: bool) -> CallEnded | None:
        """A `call.ended` with no summary, or None if the call has been deleted."""
        return await self._database.read(_draft, delivery, has_words)

    async def make_ready(self, event: CallEnded, summary_steps: Sequence[Step]) -> None:
        """Stores the body for every receiver, and counts the cost of its summary."""
        data, spend = event.data, spending.total(summary_steps)
        data.cost, data.has_unpriced = data.cost + spend[0], data.has_unpriced or spend[1] > 0
        await self._database.write(_make_ready, event, spend, self._clock())

    async def body(self, delivery: Delivery) -> str | None:
        """None if the call has been deleted."""
        query = f"SELECT body FROM deliveries WHERE {_ONE}"
        body: str | None = await self._database.read(value, query, **asdict(delivery))
        return body

    async def postpone(self, delivery: Delivery, seconds: float) -> None:
        changes = "tries = tries + 1, due = :due, claimed_until = 0"
        query = f"UPDATE deliveries SET {changes} WHERE {_ONE}"
        await self._change(query, delivery, due=self._clock() + seconds)

    async def remove(self, delivery: Delivery) -> None:
        await self._change(f"DELETE FROM deliveries WHERE {_ONE}", delivery)

    async def _change(self, query: str, delivery: Delivery, **values: object) -> None:
        await self._database.write(execute, query, **asdict(delivery), **values)


def receivers(sql: Connection, project: str, event: WebhookEvent) -> list[str]:
    query = "SELECT receiver FROM subscriptions WHERE project = :project AND event = :event"
    return [row["receiver"] for row in select(sql, query, project=project, event=event)]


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
    row = {"id": event_id, "call": call["id"], "type": event, "at": now, "due": due, "body": body}
    sql.execute(tables.deliveries.insert(), [row | {"receiver": each} for each in wanting])


def note_complete(sql: Connection, call: str, now: float) -> None:
    """Stops `call.ended` waiting for more turns."""
    query = "UPDATE deliveries SET due = :now WHERE call = :call AND body IS NULL"
    execute(sql, query, now=now, call=call)


def _subscribe(sql: Connection, wanted: set[tuple[str, WebhookEvent, str]]) -> None:
    lock(sql, "subscriptions")
    if set(map(tuple, sql.execute(tables.subscriptions.select()))) != wanted:
        sql.execute(tables.subscriptions.delete())
        for each in wanted:
            sql.execute(tables.subscriptions.insert().values(each))


def _claim(sql: Connection, delivery: Delivery, seconds: float, now: float) -> bool:
    """A receiver gets one event of a call at a time, and one server writes a call's summary."""
    lock(sql, delivery.call)
    same_work = "receiver = :receiver AND body IS NOT NULL" if delivery.is_ready else "body IS NULL"
    query = f"""
        UPDATE deliveries SET claimed_until = :until
        WHERE {_ONE} AND {same_work} AND tries = :tries AND NOT EXISTS (
            SELECT 1 FROM deliveries WHERE call = :call AND {same_work} AND claimed_until > :now)"""
    return bool(execute(sql, query, now=now, until=now + seconds, **asdict(delivery)))


def _facts(call: Row) -> Row:
    ticket = Ticket.model_validate_json(call["ticket"])
    return call | {
        "call": call["id"],
        "session": ticket.session,
        "context": ticket.context,
        "started_at": call["started"],
    }


def _draft(sql: Connection, delivery: Delivery, has_words: bool) -> CallEnded | None:
    query = "SELECT calls.*, at FROM deliveries JOIN calls ON call = calls.id"
    if not (calls := select(sql, f"{query} WHERE deliveries.id = :id", id=delivery.id)):
        return None
    in_order = "WHERE call = :call ORDER BY at, number"
    turns = select(sql, f"SELECT * FROM turns {in_order}", call=delivery.call)
    query = f"SELECT steps.* FROM turns JOIN steps ON turn = number {in_order}, started"
    steps = [Step.model_validate(row) for row in select(sql, query, call=delivery.call)]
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


def _make_ready(sql: Connection, event: CallEnded, spend: tuple[float, int], now: float) -> None:
    spending.add(sql, event.data.project, event.data.call, spend, now)
    execute(
        sql,
        "UPDATE deliveries SET body = :body, claimed_until = 0 WHERE call = :call AND body IS NULL",
        body=event.model_dump_json(),
        call=event.data.call,
    )
