"""Finds conversations by project, time, outcome and words."""

import math
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Literal

from sqlalchemy import Connection, column

from ..text.script import folded
from .schema import LOST_ENDINGS
from .sql import Row, select
from .tables import OUTCOMES

Outcome = Literal[
    "failed",
    "lost",
    "unheard",
    "unspoken",
    "unsupported_claim",
    "fallback",
    "slow",
    "drill",
    "wasted",
    "handover",
    "live",
]

OPEN = "kind = 'room' AND ending IS NULL"
UNJOINED = f"{OPEN} AND started IS NULL AND NOT EXISTS (SELECT 1 FROM turns WHERE call = calls.id)"
"""A room that nobody has joined yet. It has a row in case its agent dies, but it is no record."""
LIVE = f"{OPEN} AND NOT ({UNJOINED})"
IS_RECORD = f"id NOT IN (SELECT id FROM calls WHERE {UNJOINED})"

_NEARBY = 500
_HAS_TURN = "id IN (SELECT call FROM turns WHERE {} AND at >= :since AND at < :until)"
_ON_CALLS = {
    "lost": f"ending IN {LOST_ENDINGS}",
    "handover": "handover IS NOT NULL",
    "live": LIVE,
}


@dataclass(frozen=True, slots=True)
class CallFilter:
    project: str = ""
    since: float = -math.inf
    until: float = math.inf
    outcome: Outcome | None = None
    words: str = ""
    """One turn must have them all, in any letter case and either Chinese script."""
    slower_than: float | None = None
    """A spoken turn must have waited at least this many seconds for its answer."""

    def sessions(
        self, sql: Connection, scope: str, most: int, *, before: float | None, after: float | None
    ) -> list[Row]:
        """Sessions, with when their matching calls were last `seen`. The nearest come first."""
        words = {f"word{n}": _pattern(word) for n, word in enumerate(folded(self.words).split())}
        conditions = ["seen >= :since AND began < :until", IS_RECORD, scope]
        if self.project:
            conditions.append("project = :project")
        if self.outcome in _ON_CALLS:
            conditions.append(_ON_CALLS[self.outcome])
        elif self.outcome:
            conditions.append(_HAS_TURN.format(OUTCOMES[self.outcome]))
        if self.slower_than is not None:
            slow = "source = 'speech' AND first_audio >= :slower_than AND NOT drill"
            conditions.append(_HAS_TURN.format(slow))
        side, order = ("<", "DESC") if after is None else (">", "ASC")
        edge = next(edge for edge in (after, before, math.inf) if edge is not None)
        values = asdict(self) | words | {"edge": edge}

        def nearest(count: int, *more: str) -> str:
            return (
                "SELECT session, max(seen) AS seen FROM calls"
                f" WHERE {' AND '.join([*conditions, *more])} GROUP BY session"
                f" HAVING max(seen) {side} :edge ORDER BY 2 {order} LIMIT {count}"
            )

        if not words:
            return select(sql, nearest(most), **values)
        # Common words fill a page from the nearest conversations, far sooner than from them all.
        has_all = " AND ".join(f"words LIKE :{name} ESCAPE '!'" for name in words)
        nearby = f"""
            SELECT * FROM ({nearest(_NEARBY)}) AS nearby WHERE (
                SELECT count(*) FROM calls
                JOIN turns ON call = calls.id JOIN turn_words ON turn = number
                WHERE calls.session = nearby.session AND {has_all}) > 0
            ORDER BY seen {order} LIMIT {most}"""
        if len(found := select(sql, nearby, **values)) == most:
            return found
        anywhere = f"session IN (SELECT session FROM turn_words WHERE {has_all})"
        return select(sql, nearest(most, anywhere), **values)


def in_projects(projects: Sequence[str] | None) -> str:
    """A condition on calls. None allows every project."""
    if projects is None:
        return "TRUE"
    condition = column("project").in_(projects).compile(compile_kwargs={"literal_binds": True})
    return str(condition).replace(":", r"\:")


def _pattern(word: str) -> str:
    return "%" + re.sub(r"[!%_]", r"!\g<0>", word) + "%"
