"""Gives a conversation one owner at a time.

Each owner has a fencing number. Once an owner has begun, the store refuses every write that has a
lower number, so a process that was frozen and then wakes up can change nothing.
"""

from typing import Literal

from pydantic import BaseModel
from sqlalchemy import Connection

from ..errors import RefusedError
from .sql import execute, lock, select, value

LEASE_SECONDS = {"typed": 4.0, "room": 24 * 3600.0}
"""A typed turn renews its lease. A call does not, since the next agent takes it by force."""

_MOST_WAITING = 32
_SAME = "session = :session AND kind = :kind"


class Lease(BaseModel, frozen=True):
    session: str
    kind: Literal["room", "typed"]
    """A call takes over from typed turns. A typed turn neither waits for a call nor ends it."""
    fence: int


class LeaseLostError(RefusedError):
    def __init__(self) -> None:
        super().__init__("superseded", "a later turn or call has taken this conversation over")


def fence_after(highest: int, now: float) -> int:
    """It follows the clock, so that numbers still rise after the stored ones are lost."""
    return max(highest + 1, int(now * 1000))


def next_fence(sql: Connection, session: str, now: float) -> int:
    highest = value(sql, "SELECT max(fence) FROM leases WHERE session = :session", session=session)
    return fence_after(highest or 0, now)


def queue_turn(sql: Connection, session: str, now: float) -> Lease:
    """A lease for a typed turn, behind those that are waiting."""
    lock(sql, session)
    waiting = f"SELECT count(*) FROM leases WHERE {_SAME} AND expires > :now"
    if value(sql, waiting, session=session, kind="typed", now=now) >= _MOST_WAITING:
        raise RefusedError("rate_limited", f"{_MOST_WAITING} turns of this session are waiting")
    _renew(
        sql, lease := Lease(session=session, kind="typed", fence=next_fence(sql, session, now)), now
    )
    return lease


def hold(sql: Connection, lease: Lease, now: float, *, by_force: bool = False) -> bool:
    """Renews the lease. Returns whether it has begun, which it does once no earlier one is left."""
    check(sql, lease)
    own = lease.model_dump()
    expires = value(sql, f"SELECT expires FROM leases WHERE {_SAME} AND fence = :fence", **own)
    if expires and expires <= now:  # after an outage, nobody else could renew either
        extend = f"UPDATE leases SET expires = :until WHERE {_SAME} AND expires > 0"
        execute(sql, extend, until=now + LEASE_SECONDS[lease.kind], **own)
    _renew(sql, lease, now)
    earlier = "FROM leases WHERE session = :session AND kind IN (:kind, 'typed') AND fence < :fence"
    if not by_force and select(sql, f"SELECT 1 {earlier} AND expires > :now", now=now, **own):
        return False
    execute(sql, f"DELETE {earlier}", **own)
    execute(sql, f"UPDATE leases SET has_begun = true WHERE {_SAME} AND fence = :fence", **own)
    return True


def check(sql: Connection, lease: Lease) -> None:
    """Raises if a later owner has begun. None can begin until this transaction ends."""
    lock(sql, lease.session)
    later = "FROM leases WHERE session = :session AND kind IN (:kind, 'room') AND fence > :fence"
    if select(sql, f"SELECT 1 {later} AND has_begun", **lease.model_dump()):
        raise LeaseLostError


def release(sql: Connection, lease: Lease) -> None:
    """The row stays, since it still refuses earlier owners."""
    query = f"UPDATE leases SET expires = 0 WHERE {_SAME} AND fence = :fence"
    execute(sql, query, **lease.model_dump())


def expire(sql: Connection, oldest: float) -> None:
    unused = "NOT EXISTS (SELECT 1 FROM conversations WHERE session = leases.session)"
    execute(sql, f"DELETE FROM leases WHERE fence < :old AND {unused}", old=fence_after(0, oldest))


def _renew(sql: Connection, lease: Lease, now: float) -> None:
    execute(
        sql,
        "INSERT INTO leases (session, kind, fence, expires)"
        " VALUES (:session, :kind, :fence, :until)"
        " ON CONFLICT (session, kind, fence) DO UPDATE SET expires = excluded.expires",
        until=now + LEASE_SECONDS[lease.kind],
        **lease.model_dump(),
    )
