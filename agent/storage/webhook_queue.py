"""The webhooks that are waiting to be delivered. They are kept with the records of their calls.

Which receivers want which events is stored too, since a worker queues a call's events.
A project with `extract` has one more receiver of `call.ended`: the call's own record.
"""

import asyncio
import secrets
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Literal, NamedTuple

from pydantic_core import from_json
from sqlalchemy import Connection

from ..config.settings import WebhookEvent
from ..config.ticket import Ticket
from . import erasing, fields, spending, tables
from .database import Database
from .events import CallEnded, CallHandover, CallStarted, without_session, without_words
from .schema import Step, public_id
from .sql import Row, execute, lock, select, value

LONGEST_WAIT_SECONDS = 4 * 24 * 3600
"""Retention spares a call for this long while its events wait. Their tries take less."""

_WAITS = "SELECT 1 FROM deliveries WHERE deliveries.call = calls.id AND at > :oldest_event"
_WILL_END = (
    "ending IS NULL AND seen > :oldest_event AND EXISTS ("
    " SELECT 1 FROM subscriptions WHERE project = calls.project AND event = 'call.ended')"
)
NEEDS_CALL = f"({_WILL_END} OR EXISTS ({_WAITS}))"
NEEDS_TURNS = f"({_WILL_END} OR EXISTS ({_WAITS} AND body IS NULL))"
"""Conditions on a row of `calls`: an event still needs the call, or also its turns."""

_LAST_TURN_SECONDS = 30  # the wait for a worker that has not said that the call is complete
_LAST_TOOL_SECONDS = 3600  # the same, while a tool is running
_REMOVED_SECONDS = 7 * 24 * 3600  # longer than a call and all the tries of its events
_RETRIES_BEFORE_SENDING = 2  # of the fields; after these, only the record waits for them
_AT_ONCE = 16  # for each receiver
_ANY_SUBSCRIPTION = "SELECT 1 FROM subscriptions LIMIT 1"
_ONE = "id = :id AND receiver = :receiver"
_RECORD = "the record in "


class Subscription(NamedTuple):
    project: str
    event: WebhookEvent
    receiver: str
    sealed_url: str | None = None
    secret_env: str | None = None
    """With these two, a receiver can still be reached once the config no longer names it."""

    @classmethod
    def of_record(cls, project: str) -> "Subscription":
        """Has each call's summary and fields written, though no webhook may want them."""
        return cls(project, "call.ended", _RECORD + project)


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
    at: float
    due: float
    sealed_url: str | None
    secret_env: str | None
    removed: float | None
    """These three are from its subscription."""


class WebhookQueue:
    def __init__(self, database: Database, clock: Callable[[], float]) -> None:
        self._database, self._clock = database, clock

    def subscribe(
        self, wanted: Iterable[Subscription], projects: Collection[str] = ()
    ) -> asyncio.Future[bool]:
        """Sets what every process queues for `projects`. Gives whether anything is subscribed."""
        rows = [Subscription(*each) for each in wanted]
        return self._database.write(_subscribe, rows, set(projects), self._clock())

    async def has_subscriptions(self) -> bool:
        return bool(await self._database.read(select, _ANY_SUBSCRIPTION))

    async def due(self) -> list[Delivery]:
        """The first few for each receiver, oldest first. Each is listed until it is dealt with."""
        return await self._database.read(_due, self._clock())

    async def claim(self, delivery: Delivery, seconds: float) -> bool:
        """Whether this server is the one to deal with it. The claim lapses after `seconds`."""
        return await self._database.change(_claim, delivery, seconds, self._clock())

    async def release(self, delivery: Delivery) -> None:
        await self._change(f"UPDATE deliveries SET claimed_until = 0 WHERE {_ONE}", delivery)

    async def draft(self, delivery: Delivery, *, has_words: bool) -> CallEnded | None:
        """A `call.ended` with no summary, or None if the call has been deleted."""
        return await self._database.read(_draft, delivery, has_words)

    async def make_ready(
        self,
        delivery: Delivery,
        event: CallEnded,
        summary_steps: Sequence[Step],
        retry_after: float | None = None,
    ) -> None:
        """Stores the body for every receiver, and the summary, the fields and their cost.

        With `retry_after`, the fields are asked for again after that many seconds.
        """
        spend = spending.total(summary_steps)
        event.data.cost += spend.cost
        event.data.has_unpriced |= spend.unpriced > 0
        await self._database.write(_make_ready, delivery, event, spend, retry_after, self._clock())

    async def body(self, delivery: Delivery, *, has_words: bool) -> str | None:
        """None if the call has been deleted."""
        query = (
            "SELECT body, (SELECT session FROM calls WHERE calls.id = call) AS session"
            f" FROM deliveries WHERE {_ONE}"
        )
        if not (rows := await self._database.read(select, query, **asdict(delivery))):
            return None
        body = without_session(rows[0]["body"], rows[0]["session"])
        return body if has_words else without_words(body)

    async def postpone(self, delivery: Delivery, seconds: float) -> None:
        changes = "tries = tries + 1, due = :next_try, claimed_until = 0"
        query = f"UPDATE deliveries SET {changes} WHERE {_ONE}"
        await self._change(query, delivery, next_try=self._clock() + seconds)

    async def remove(self, delivery: Delivery) -> None:
        await self._change(f"DELETE FROM deliveries WHERE {_ONE}", delivery)

    async def _change(self, query: str, delivery: Delivery, **values: object) -> None:
        await self._database.write(execute, query, **asdict(delivery), **values)


def receivers(sql: Connection, call: Row, event: WebhookEvent) -> list[str]:
    """A call keeps a receiver that was removed after it began."""
    query = (
        "SELECT receiver FROM subscriptions"
        " WHERE project = :project AND event = :event AND (removed IS NULL OR removed > :began)"
    )
    rows = select(sql, query, project=call["project"], event=event, began=call["began"])
    return [row["receiver"] for row in rows]


def add(
    sql: Connection, call: Row, event: Literal["call.started", "call.handover"], at: float
) -> None:
    """Queues an event of `call`, which is a row of the table of calls."""
    if wanting := receivers(sql, call, event):
        shape = CallStarted if event == "call.started" else CallHandover
        body = shape.model_validate({"type": event, "timestamp": at, "data": _facts(call)})
        _insert(
            sql, wanting, call=call["id"], type=event, at=at, due=at, body=body.model_dump_json()
        )


def add_ended(sql: Connection, call: Row, at: float, now: float) -> None:
    """Queues `call.ended`, in place of any that still waits with an ending that was guessed."""
    execute(sql, "DELETE FROM deliveries WHERE call = :id AND type = 'call.ended'", id=call["id"])
    if wanting := receivers(sql, call, "call.ended"):
        due = now + _LAST_TURN_SECONDS
        _insert(sql, wanting, call=call["id"], type="call.ended", at=at, due=due, body=None)


def wait_for_turns(sql: Connection, call: str, now: float) -> None:
    """Makes a `call.ended` that is not due yet wait for the next turn, or for a tool's result."""
    running = (
        "SELECT 1 FROM turns JOIN steps ON turn = number WHERE call = :call AND outcome = 'running'"
    )
    wait = _LAST_TOOL_SECONDS if select(sql, running, call=call) else _LAST_TURN_SECONDS
    query = "UPDATE deliveries SET due = :due WHERE call = :call AND body IS NULL AND due > :now"
    execute(sql, query, due=now + wait, call=call, now=now)


def note_complete(sql: Connection, call: str, now: float) -> None:
    """Stops `call.ended` waiting for more turns."""
    query = "UPDATE deliveries SET due = :now WHERE call = :call AND body IS NULL"
    execute(sql, query, now=now, call=call)


def _subscribe(
    sql: Connection, wanted: Collection[Subscription], projects: Collection[str], now: float
) -> bool:
    lock(sql, "subscriptions")
    execute(sql, "DELETE FROM subscriptions WHERE removed < :old", old=now - _REMOVED_SECONDS)
    remove = "UPDATE subscriptions SET removed = :now WHERE project = :project AND removed IS NULL"
    for project in projects:
        execute(sql, remove, project=project, now=now)
    for each in wanted:
        execute(
            sql,
            "INSERT INTO subscriptions (project, event, receiver, sealed_url, secret_env)"
            " VALUES (:project, :event, :receiver, :sealed_url, :secret_env)"
            " ON CONFLICT (project, event, receiver) DO UPDATE SET removed = NULL,"
            " sealed_url = excluded.sealed_url, secret_env = excluded.secret_env",
            **each._asdict(),
        )
    return bool(select(sql, _ANY_SUBSCRIPTION))


def _insert(sql: Connection, wanting: Sequence[str], **row: object) -> None:
    row["id"] = f"msg_{secrets.token_hex(12)}"
    sql.execute(tables.deliveries.insert(), [row | {"receiver": each} for each in wanting])


def _due(sql: Connection, now: float) -> list[Delivery]:
    """It steps through an index from receiver to receiver, so a long queue costs nothing more."""
    found = []
    for state in ("body IS NULL", "body IS NOT NULL"):
        waiting, receiver = f"FROM deliveries WHERE {state}", ""
        following = f"SELECT receiver {waiting} AND receiver > :last ORDER BY receiver LIMIT 1"
        first_few = f"""
            SELECT few.id, few.receiver, calls.project, call, type, tries, is_ready, at, due,
                sealed_url, secret_env, removed
            FROM (
                SELECT id, receiver, call, type, tries, at, due, number,
                    body IS NOT NULL AS is_ready
                {waiting} AND receiver = :receiver AND due <= :now
                ORDER BY due, number LIMIT {_AT_ONCE}) AS few
            JOIN calls ON call = calls.id LEFT JOIN subscriptions ON event = type
                AND subscriptions.project = calls.project AND subscriptions.receiver = few.receiver
            ORDER BY due, number"""
        while receiver := value(sql, following, last=receiver):
            found += select(sql, first_few, receiver=receiver, now=now)
    return [Delivery(**row) for row in found]


def _claim(sql: Connection, delivery: Delivery, seconds: float, now: float) -> bool:
    """A receiver gets one event of a call at a time, and one server writes a call's summary."""
    lock(sql, delivery.call)
    query = (
        "SELECT receiver, body IS NOT NULL AS is_ready FROM deliveries"
        " WHERE call = :call AND claimed_until > :now"
    )
    for other in select(sql, query, call=delivery.call, now=now):
        is_same_receiver = other["receiver"] == delivery.receiver
        if other["is_ready"] == delivery.is_ready and (is_same_receiver or not delivery.is_ready):
            return False
    state = "body IS NOT NULL" if delivery.is_ready else "body IS NULL"
    claim = (
        f"UPDATE deliveries SET claimed_until = :until WHERE {_ONE} AND {state} AND tries = :tries"
    )
    return bool(execute(sql, claim, until=now + seconds, **asdict(delivery)))


def _facts(call: Row) -> Row:
    ticket = Ticket.model_validate_json(call["ticket"])
    return call | {
        "call": call["id"],
        "session": public_id(ticket.session),
        "context": ticket.context,
        "started_at": call["started"],
    }


def _draft(sql: Connection, delivery: Delivery, has_words: bool) -> CallEnded | None:
    query = "SELECT calls.*, at FROM deliveries JOIN calls ON call = calls.id"
    if not (calls := select(sql, f"{query} WHERE deliveries.id = :id", id=delivery.id)):
        return None
    has_words = has_words and not erasing.is_forgotten(sql, calls[0]["session"])
    in_order = "WHERE call = :call ORDER BY at, number"
    turns = select(sql, f"SELECT * FROM turns {in_order}", call=delivery.call)
    query = f"SELECT steps.*, at FROM turns JOIN steps ON turn = number {in_order}, started"
    steps = select(sql, query, call=delivery.call)
    transcript = [
        {"role": role, "text": text, "at": turn["at"]}
        for turn in turns
        for role, text in (("user", turn["heard"]), ("assistant", turn["reply"]))
        if text
    ]
    data = _facts(call := calls[0]) | {
        "transcript": transcript,
        "tool_calls": [
            step | {"arguments": _parsed(step["arguments"]), "result": _parsed(step["result"])}
            for step in steps
            if step["stage"] == "tool"
        ],
        "summary": None,
        "extracted": None,
        "has_unpriced": spending.total(map(Step.model_validate, steps)).unpriced > 0,
    }
    event = CallEnded.model_validate({"type": "call.ended", "timestamp": call["at"], "data": data})
    if has_words:
        return event
    return CallEnded.model_validate_json(without_words(event.model_dump_json()))


def _parsed(text: str | None) -> object:
    with suppress(ValueError):
        if isinstance(value := from_json(text or "", allow_inf_nan=False), dict | list):
            return value
    return text


def _make_ready(
    sql: Connection,
    delivery: Delivery,
    event: CallEnded,
    spend: spending.Spend,
    retry_after: float | None,
    now: float,
) -> None:
    """While the summary was written, the call may have been forgotten, or its event replaced."""
    locked = "UPDATE calls SET kind = kind WHERE id = :id RETURNING session"
    session = value(sql, locked, id=delivery.call)
    spending.add(sql, delivery.project, delivery.call, spend, now)
    if erasing.is_forgotten(sql, session):
        event = CallEnded.model_validate_json(without_words(event.model_dump_json()))
    change = "UPDATE deliveries SET claimed_until = 0, {} WHERE id = :id AND body IS NULL"
    ready, body = change.format("body = :body, tries = 0"), event.model_dump_json()
    record = {"id": delivery.id, "receiver": _RECORD + delivery.project}
    if retry_after is not None:
        if delivery.tries >= _RETRIES_BEFORE_SENDING:
            execute(sql, f"{ready} AND receiver != :receiver", body=body, **record)
        postpone = change.format("tries = tries + 1, due = :due")
        execute(sql, postpone, due=now + retry_after, id=delivery.id)
    elif execute(sql, ready, body=body, id=delivery.id):
        fields.store(sql, delivery.call, event.data.summary, event.data.extracted)
        execute(sql, f"DELETE FROM deliveries WHERE {_ONE}", **record)
