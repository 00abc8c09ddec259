"""Erases a conversation's words, or its whole records, and remembers that for late updates."""

import json

from sqlalchemy import Connection

from ..config.ticket import Ticket
from . import visitors
from .events import without_words
from .schema import LATEST_UPDATE_SECONDS, CallUpdate, Step, public_id
from .sql import execute, lock, select

_CALLS = "SELECT id FROM calls WHERE session = :session"
_TURNS = f"SELECT number FROM turns WHERE call IN ({_CALLS})"
_REMEMBERED_SECONDS = LATEST_UPDATE_SECONDS + 24 * 3600  # a call may go on after it is forgotten


def forget(sql: Connection, session: str, now: float) -> None:
    """Leaves what `transcripts: off` would have stored: the calls, their costs and their steps."""
    lock(sql, session)
    remember = "INSERT INTO forgotten VALUES (:session, :now) ON CONFLICT DO NOTHING"
    execute(sql, remember, session=session, now=now)
    # This comes first, since it waits for any update to these calls that is being stored.
    emptied = "handover_reason = '', visitor = NULL, summary = NULL, extracted = NULL"
    emptied += ", audio_began = NULL"
    calls = f"UPDATE calls SET {emptied} WHERE session = :session RETURNING id, ticket, handovers"
    for call in select(sql, calls, session=session):
        call["ticket"] = Ticket.model_validate_json(call["ticket"]).anonymous().model_dump_json()
        call["handovers"] = json.dumps([x | {"reason": ""} for x in json.loads(call["handovers"])])
        query = "UPDATE calls SET ticket = :ticket, handovers = :handovers WHERE id = :id"
        execute(sql, query, **call)
    for table in ("call_visitors", "call_fields", "call_words"):
        execute(sql, f"DELETE FROM {table} WHERE call IN ({_CALLS})", session=session)
    blank = "heard = NULL, reply = NULL, operator_text = substr(operator_text, 1, 0)"
    for query in (
        f"UPDATE turns SET {blank}, passages = '[]' WHERE call IN ({_CALLS})",
        f"DELETE FROM turn_words WHERE turn IN ({_TURNS})",
    ):
        execute(sql, query, session=session)
    for row in select(sql, f"SELECT * FROM steps WHERE turn IN ({_TURNS})", session=session):
        step = Step.model_validate(row).without_words().model_dump()
        if changed := [name for name in step if step[name] != row[name]]:
            changes = ", ".join(f"{name} = :{name}" for name in changed)
            query = f"UPDATE steps SET {changes} WHERE turn = :turn AND place = :place"
            execute(sql, query, **row | step)
    events = f"SELECT number, body FROM deliveries WHERE call IN ({_CALLS})"
    for row in select(sql, events, session=session):
        if row["body"]:
            query = "UPDATE deliveries SET body = :body WHERE number = :number"
            execute(sql, query, number=row["number"], body=without_words(row["body"]))


def delete(sql: Connection, session: str, now: float) -> None:
    lock(sql, session)
    deleted = select(
        sql, "DELETE FROM calls WHERE session = :session RETURNING id", session=session
    )
    for name in (public_id(session), *(call["id"] for call in deleted)):
        execute(sql, "INSERT INTO erased VALUES (:id, :at) ON CONFLICT DO NOTHING", id=name, at=now)


def note_erased_visitor(sql: Connection, name: str, now: float) -> None:
    query = "INSERT INTO erased VALUES (:name, :now) ON CONFLICT (call) DO UPDATE SET at = :now"
    execute(sql, query, name=name, now=now)


def was_erased_after(sql: Connection, entry: CallUpdate, at: float) -> bool:
    """Whether the update's visitor was erased while it waited for the store."""
    names = (visitors.erased_name(entry.ticket.project, key) for key in entry.visitor_keys)
    query = "SELECT 1 FROM erased WHERE call = :name AND at > :at"
    return any(select(sql, query, name=name, at=at) for name in names)


def is_forgotten(sql: Connection, session: str) -> bool:
    return bool(select(sql, "SELECT 1 FROM forgotten WHERE session = :session", session=session))


def is_deleted(sql: Connection, call: str, session: str) -> bool:
    """It also holds for a call of a deleted conversation that had not been stored yet."""
    query = "SELECT 1 FROM erased WHERE call IN (:call, :conversation)"
    return bool(select(sql, query, call=call, conversation=public_id(session)))


def expire(sql: Connection, now: float) -> None:
    for table in ("erased", "forgotten"):
        execute(sql, f"DELETE FROM {table} WHERE at < :old", old=now - _REMEMBERED_SECONDS)
