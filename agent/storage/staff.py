"""The staff's named tokens, and the audit of what they and the operator did."""

import hashlib
import json
import logging
import math
import secrets
from contextlib import aclosing
from dataclasses import dataclass
from enum import StrEnum
from typing import Literal

from sqlalchemy import Connection

from ..errors import SetupError
from .database import Database, StoreError
from .migration import RECORDS
from .sql import Row, execute, select

log = logging.getLogger(__name__)

TOKEN_PREFIX = "nms_"
_SAME_LISTENING_SECONDS = 600  # a player asks for one recording many times

Action = Literal["delete", "export", "listen", "take-over", "hand-back", "speak"]


class Role(StrEnum):
    VIEW = "view"
    TAKE_OVER = "take-over"


@dataclass(frozen=True, slots=True)
class Member:
    name: str
    role: Role
    projects: tuple[str, ...] | None
    """None only for the operator, who has every project and may also delete."""

    def sees(self, project: str) -> bool:
        return self.projects is None or project in self.projects


OPERATOR = Member("operator", Role.TAKE_OVER, None)


class Staff:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def add(self, member: Member) -> str:
        """Returns the new token. Only its hash is stored."""
        token = TOKEN_PREFIX + secrets.token_urlsafe(32)
        await self._database.change(_add, member, _digest(token), self._database.now())
        return token

    async def revoke(self, name: str) -> bool:
        stored = {each.name.casefold(): each.name for each in await self.members()}
        query = "DELETE FROM staff WHERE name = :name"
        return bool(await self._database.change(execute, query, name=stored.get(name.casefold())))

    async def members(self) -> list[Member]:
        rows = await self._database.read(select, "SELECT * FROM staff ORDER BY name")
        return list(map(_member, rows))

    async def holder_of(self, token: str) -> Member | None:
        query = "SELECT * FROM staff WHERE digest = :digest"
        rows = await self._database.report(select, query, digest=_digest(token))
        return _member(rows[0]) if rows else None

    async def note(self, name: str, action: Action, subject: str) -> None:
        """`subject` must not name a visitor. If the line cannot be stored, the action is refused.

        A deletion goes on all the same, since it is what frees a full disk.
        """
        subject = "".join(x if x.isprintable() else " " for x in subject)  # so it stays one line
        line = {"at": self._database.now(), "name": name, "action": action, "subject": subject}
        try:
            is_new = await self._database.change(_note, line)
        except StoreError:
            if action != "delete":
                raise
            is_new = True
        if is_new:
            log.info("audit: %s: %s %r", name, action, subject)

    async def audit(self, since: float = -math.inf) -> list[Row]:
        query = "SELECT * FROM audit WHERE at >= :since ORDER BY at"
        return await self._database.report(select, query, since=since)


async def audit_command(action: Action, subject: str) -> None:
    """Whoever runs a command on the server counts as the operator."""
    async with aclosing(Database.holding(RECORDS)) as database:
        await Staff(database).note(OPERATOR.name, action, subject)


def _add(sql: Connection, member: Member, digest: str, now: float) -> None:
    others = select(sql, "SELECT name FROM staff WHERE digest != :digest", digest=digest)
    if member.name.casefold() in (OPERATOR.name, *(row["name"].casefold() for row in others)):
        raise SetupError(f"the name {member.name!r} is taken; revoke it, or choose another")
    query = (
        "INSERT INTO staff VALUES (:name, :digest, :role, :projects, :now) ON CONFLICT DO NOTHING"
    )
    facts = {
        "name": member.name,
        "role": member.role.value,
        "projects": json.dumps(member.projects),
    }
    execute(sql, query, digest=digest, now=now, **facts)


def _note(sql: Connection, line: Row) -> bool:
    same = (
        "SELECT 1 FROM audit"
        " WHERE at > :since AND name = :name AND action = :action AND subject = :subject"
    )
    since = line["at"] - _SAME_LISTENING_SECONDS
    if line["action"] == "listen" and select(sql, same, since=since, **line):
        return False
    return bool(execute(sql, "INSERT INTO audit VALUES (:at, :name, :action, :subject)", **line))


def _member(row: Row) -> Member:
    return Member(row["name"], Role(row["role"]), tuple(json.loads(row["projects"])))


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()
