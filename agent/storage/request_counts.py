"""Counts each client's requests of the last minute, for a rate limit that servers share."""

from sqlalchemy import Connection

from . import tables
from .sql import execute, lock, select

_WINDOW_SECONDS = 60


def count(sql: Connection, client: str, limit: int, now: float) -> float:
    """Counts a request and returns 0, or returns the seconds until the client may ask again."""
    lock(sql, client)
    query = "SELECT count(*) AS n, min(at) AS first FROM client_requests"
    (recent,) = select(
        sql, f"{query} WHERE client = :client AND at > :since", client=client, since=_start(now)
    )
    if recent["n"] >= limit:
        return float(recent["first"] - _start(now))
    sql.execute(tables.client_requests.insert(), {"client": client, "at": now})
    return 0


def expire(sql: Connection, now: float) -> None:
    execute(sql, "DELETE FROM client_requests WHERE at <= :since", since=_start(now))


def _start(now: float) -> float:
    return now - _WINDOW_SECONDS
