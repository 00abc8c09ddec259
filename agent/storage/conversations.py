"""Confirmed turns, kept outside any one process so that a conversation can be resumed."""

import json
import secrets
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any, Self

from pydantic import AfterValidator, TypeAdapter
from sqlalchemy import Connection

from model_layer import Message
from model_layer.context_window import latest_turns

from . import keyed_turns, leases, migration, visitors
from .database import Database
from .keyed_turns import TurnKey
from .leases import Lease
from .requests import Read, Write
from .schema import public_id, visitor_key
from .sql import Row, execute, lock, select, value

LIFETIME_SECONDS = 24 * 3600  # counted from the last turn

_PAGE = 200  # messages
_RATE_SECONDS = 60
_MESSAGE = TypeAdapter(Message)
_NAMED = "session = :session AND name = :name AND body != ''"
_OF_KIND = "session = :session AND kind = :kind"
_DELETE_OLD = "DELETE FROM conversations WHERE touched <= :expiry"


def new_session() -> str:
    """A new session id. It is unguessable, since anyone with it can continue the conversation."""
    return secrets.token_hex(16)


class History(Read[list[Message] | None], route="history"):
    """The messages, or None if the project has no such conversation or it has expired."""

    project: str
    session: str
    window: int | None = None
    """If it is set, only as much is read as a model with this context window can use."""

    def run(self, sql: Connection, now: float) -> list[Message] | None:
        if not _current(sql, self.project, self.session, now):
            return None
        messages = _newest_first(sql, self.session)
        return latest_turns(messages, self.window) if self.window else list(messages)[::-1]


class Context(Read[dict[str, Any] | None], route="context"):
    """What the business gave, or None unless `issue` made this session and it has not expired."""

    project: str
    session: str

    def run(self, sql: Connection, now: float) -> dict[str, Any] | None:
        row = _current(sql, self.project, self.session, now)
        return json.loads(row["context"]) if row and row["context"] else None


class VisitorOf(Read[str | None], route="visitor"):
    """The id that the business has given the conversation's visitor."""

    project: str
    session: str

    def run(self, sql: Connection, now: float) -> str | None:
        row = _current(sql, self.project, self.session, now)
        return row["visitor"] if row else None


class NameVisitor(Write[None], route="name-visitor"):
    """Links a conversation to its visitor, since its history may outlive its records."""

    project: str
    session: str
    visitor: str | None
    keys: list[str]
    waited: float = 0

    def after(self, seconds: float) -> Self:
        return self.model_copy(update={"waited": self.waited + seconds})

    def run(self, sql: Connection, now: float) -> None:
        erased = "SELECT 1 FROM erased_sessions WHERE session = :name AND at > :made"
        for key in self.keys:
            name = visitors.erased_name(self.project, key)
            if select(sql, erased, name=name, made=now - self.waited):
                _erase(sql, self.session, now)
        Append(project=self.project, session=self.session).run(sql, now)
        name = "UPDATE conversations SET visitor = coalesce(:id, visitor) WHERE session = :session"
        if execute(sql, name, id=self.visitor, session=self.session):
            visitors.link_session(sql, self.session, self.keys)


def _with_id(message: Message) -> Message:
    return message if message.id else replace(message, id=secrets.token_hex(12))


class Append(Write[None], route="append"):
    """Removes the messages with the ids in `removing`, and then appends `messages`.

    It creates the conversation if it is new. A message is ignored if its id is stored already.
    A removed message leaves an empty row, so that a repeated write cannot bring it back.
    """

    project: str
    session: str
    messages: Sequence[Annotated[Message, AfterValidator(_with_id)]] = ()
    removing: Sequence[str] = ()
    lease: Lease | None = None

    def run(self, sql: Connection, now: float) -> None:
        lock(sql, session := self.session)
        if self.lease:
            leases.check(sql, self.lease)
        if select(sql, "SELECT 1 FROM erased_sessions WHERE session = :session", session=session):
            return
        touch = (
            "INSERT INTO conversations (session, project, touched)"
            " VALUES (:session, :project, :now)"
            " ON CONFLICT (session) DO UPDATE SET touched = excluded.touched"
        )
        execute(sql, touch, session=session, project=self.project, now=now)
        for name in self.removing:
            is_moved = any(message.id == name for message in self.messages)
            remove = "DELETE FROM messages" if is_moved else "UPDATE messages SET body = ''"
            execute(sql, f"{remove} WHERE {_NAMED}", session=session, name=name)
        for message in self.messages:
            add = "INSERT INTO messages (session, name, body) VALUES (:session, :name, :body)"
            execute(sql, f"{add} ON CONFLICT (session, name) DO NOTHING", **_row(session, message))
        execute(sql, _DELETE_OLD, expiry=now - LIFETIME_SECONDS)


class Amend(Write[None], route="amend"):
    """Replaces the stored message that has this one's id, if there is one.

    It needs no lease: a tool's result or a picture's description may be ready after the next
    owner has begun.
    """

    session: str
    message: Message

    def run(self, sql: Connection, now: float) -> None:
        query = f"UPDATE messages SET body = :body WHERE {_NAMED}"
        execute(sql, query, **_row(self.session, self.message))


class State(Read[str | None], route="state"):
    """What `KeepState` stored for this kind of call, unless its time is over."""

    session: str
    kind: str

    def run(self, sql: Connection, now: float) -> str | None:
        query = f"SELECT body FROM call_states WHERE {_OF_KIND} AND expires > :now"
        body: str | None = value(sql, query, session=self.session, kind=self.kind, now=now)
        return body


class KeepState(Write[None], route="keep_state"):
    """Stores a call's state for some seconds. An empty body removes it."""

    outlives_process = False
    project: str
    session: str
    kind: str
    body: str
    seconds: float
    lease: Lease | None = None

    def run(self, sql: Connection, now: float) -> None:
        Append(project=self.project, session=self.session, lease=self.lease).run(sql, now)
        key = {"session": self.session, "kind": self.kind}
        execute(sql, f"DELETE FROM call_states WHERE {_OF_KIND}", **key)
        if self.body and _current(sql, self.project, self.session, now):
            add = "INSERT INTO call_states VALUES (:session, :kind, :body, :expires)"
            execute(sql, add, **key, body=self.body, expires=now + self.seconds)


class Conversations:
    """What only a process with the database itself can do."""

    def __init__(
        self, clock: Callable[[], float] | None = None, database: Database | None = None
    ) -> None:
        self.database = database or Database.holding(migration.CONVERSATIONS)
        self.clock = clock or self.database.now

    async def exists(self, project: str, session: str) -> bool:
        return bool(await self.database.read(_current, project, session, self.clock()))

    async def issue(
        self,
        project: str,
        context: Mapping[str, Any],
        visitor: str | None = None,
        number: str | None = None,
    ) -> str:
        """Creates an empty conversation with a context, and returns its session."""
        row = {"project": project, "context": json.dumps(context), "visitor": visitor}
        row["session"] = session = new_session()

        def issue(sql: Connection) -> None:
            query = (
                "INSERT INTO conversations (session, project, touched, context, visitor)"
                " VALUES (:session, :project, :now, :context, :visitor) ON CONFLICT DO NOTHING"
            )
            execute(sql, query, now=self.clock(), **row)
            visitors.link_session(sql, session, map(visitor_key, filter(None, (visitor, number))))

        await self.database.change(issue)
        return session

    async def export(self, session: str) -> Row:
        """All that is stored of a conversation here. It holds no session."""
        return await self.database.report(_export, session)

    async def note_erased_visitor(self, name: str) -> None:
        query = (
            "INSERT INTO erased_sessions VALUES (:name, :now)"
            " ON CONFLICT (session) DO UPDATE SET at = :now"
        )
        await self.database.change(execute, query, name=name, now=self.clock())

    async def next_fence(self, session: str) -> int:
        return await self.database.read(leases.next_fence, session, self.clock())

    async def queue_turn(self, session: str) -> Lease:
        return await self.database.change(lambda sql: leases.queue_turn(sql, session, self.clock()))

    async def reserve(self, key: TurnKey, session: str) -> str:
        return await self.database.change(keyed_turns.reserve, key, session, self.clock())

    async def is_reserved(self, key: TurnKey) -> bool:
        query = "SELECT 1 FROM keyed_turns WHERE id = :id"
        return bool(await self.database.read(value, query, id=key.id))

    async def answer(self, key: TurnKey) -> str | None:
        query = "SELECT answer FROM keyed_turns WHERE id = :id"
        found: str | None = await self.database.read(value, query, id=key.id)
        return found

    async def use_once(self, name: str, seconds: float) -> bool:
        """Whether this is the name's first use. It is remembered for at least `seconds`."""
        query = "INSERT INTO used_once VALUES (:id, :expires) ON CONFLICT DO NOTHING RETURNING id"
        row = {"id": public_id(name), "expires": self.clock() + seconds}
        return bool(await self.database.change(select, query, **row))

    async def count_request(self, client: str, limit: int) -> float:
        """Returns 0, or the seconds until the client is under `limit` requests a minute again."""
        return await self.database.change(_count_request, client, limit, self.clock())

    async def count(self) -> int:
        query = "SELECT count(*) FROM conversations WHERE touched > :expiry"
        return int(await self.database.read(value, query, expiry=self.clock() - LIFETIME_SECONDS))

    async def delete(self, session: str) -> None:
        await self.database.change(_erase, session, self.clock())
        await self.database.scrub()

    async def expire(self) -> None:
        await self.database.write(_expire, self.clock())
        await self.database.scrub()


def _current(sql: Connection, project: str, session: str, now: float) -> Row | None:
    query = (
        "SELECT context, visitor FROM conversations"
        " WHERE session = :session AND project = :project AND touched > :expiry"
    )
    rows = select(sql, query, session=session, project=project, expiry=now - LIFETIME_SECONDS)
    return rows[0] if rows else None


def _message(row: Row) -> Message:
    return replace(_MESSAGE.validate_json(row["body"]), id=row["name"])


def _row(session: str, message: Message) -> Row:
    body = _MESSAGE.dump_json(message, exclude={"id"}).decode()
    return {"session": session, "name": message.id, "body": body}


def _newest_first(sql: Connection, session: str) -> Iterator[Message]:
    query = (
        "SELECT id, name, body FROM messages WHERE session = :session AND id < :before"
        f" AND body != '' ORDER BY id DESC LIMIT {_PAGE}"
    )
    before = 2**63 - 1
    while rows := select(sql, query, session=session, before=before):
        yield from map(_message, rows)
        before = rows[-1]["id"]


def _export(sql: Connection, session: str) -> Row:
    def rows(columns: str, table: str, more: str = "") -> list[Row]:
        query = f"SELECT {columns} FROM {table} WHERE session = :session {more}"
        return select(sql, query, session=session)

    stored = next(iter(rows("context, visitor", "conversations")), {})
    messages = rows("body", "messages", "AND body != '' ORDER BY id")
    answers = rows("answer", "keyed_turns", "AND answer IS NOT NULL ORDER BY at")
    return {
        "visitor": stored.get("visitor"),
        "context": json.loads(stored.get("context") or "null"),
        "history": [json.loads(row["body"]) for row in messages],
        "state": {
            row["kind"]: json.loads(row["body"]) for row in rows("kind, body", "call_states")
        },
        "kept_answers": [json.loads(row["answer"]) for row in answers],
    }


def _count_request(sql: Connection, client: str, limit: int, now: float) -> float:
    lock(sql, client)
    query = (
        "SELECT count(*) AS n, min(at) AS first FROM client_requests"
        " WHERE client = :client AND at > :since"
    )
    (recent,) = select(sql, query, client=client, since=now - _RATE_SECONDS)
    if recent["n"] >= limit:
        return float(recent["first"] + _RATE_SECONDS - now)
    execute(sql, "INSERT INTO client_requests VALUES (:client, :now)", client=client, now=now)
    return 0


def _erase(sql: Connection, session: str, now: float) -> None:
    lock(sql, session)
    remember = "INSERT INTO erased_sessions VALUES (:session, :now) ON CONFLICT DO NOTHING"
    execute(sql, remember, session=session, now=now)
    for table in ("conversations", "keyed_turns"):
        execute(sql, f"DELETE FROM {table} WHERE session = :session", session=session)


def _expire(sql: Connection, now: float) -> None:
    execute(sql, _DELETE_OLD, expiry=(expiry := now - LIFETIME_SECONDS))
    for table in ("erased_sessions", "keyed_turns"):
        execute(sql, f"DELETE FROM {table} WHERE at <= :expiry", expiry=expiry)
    leases.expire(sql, expiry)
    for table in ("call_states", "used_once"):
        execute(sql, f"DELETE FROM {table} WHERE expires <= :now", now=now)
    execute(sql, "DELETE FROM client_requests WHERE at <= :since", since=now - _RATE_SECONDS)
