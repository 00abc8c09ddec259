"""Which calls and conversations belong to a visitor, who has an id or a telephone number.

They are linked by a key, which is a hash. So `transcripts: off` keeps the id out of the records,
and the visitor can still be found and erased.
"""

from collections.abc import Iterable

from sqlalchemy import Connection

from .schema import public_id
from .sql import execute, select


def erased_name(project: str, key: str) -> str:
    """The name under which an erasure is remembered, for writes that were made before it."""
    return public_id(f"{project} {key}")


def link_call(sql: Connection, call: str, keys: Iterable[str]) -> None:
    for key in keys:
        query = "INSERT INTO call_visitors VALUES (:call, :key) ON CONFLICT DO NOTHING"
        execute(sql, query, call=call, key=key)


def link_session(sql: Connection, session: str, keys: Iterable[str]) -> None:
    for key in keys:
        query = "INSERT INTO session_visitors VALUES (:session, :key) ON CONFLICT DO NOTHING"
        execute(sql, query, session=session, key=key)


def recorded_sessions(sql: Connection, project: str, key: str) -> list[str]:
    query = (
        "SELECT session FROM call_visitors JOIN calls ON call = calls.id"
        " WHERE visitor_key = :key AND project = :project ORDER BY began"
    )
    return [row["session"] for row in select(sql, query, key=key, project=project)]


def stored_sessions(sql: Connection, project: str, key: str) -> list[str]:
    """Those that have a history, or were issued. It runs on the conversations' database."""
    query = (
        "SELECT session FROM session_visitors JOIN conversations USING (session)"
        " WHERE visitor_key = :key AND project = :project ORDER BY touched"
    )
    return [row["session"] for row in select(sql, query, key=key, project=project)]
