"""Finds conversations and calls by project, time, outcome, visitor, field and words."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from sqlalchemy import Connection, column

from ..config.extract import FieldValue
from ..text.script import folded
from . import search
from .fields import comparable
from .schema import visitor_key
from .sql import Row, select, value
from .tables import LOST, OUTCOMES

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

_NEARBY, _MOST_COUNTED = 500, 1000
_WITH_TURN = "SELECT call FROM turns WHERE {} AND at >= :since AND at < :until"
_HAS_TURN = f"id IN ({_WITH_TURN})"
_LOST = f"SELECT id FROM calls WHERE {LOST}"
_BY_OUTCOME = {name: _HAS_TURN.format(where) for name, where in OUTCOMES.items()} | {
    "failed": f"id IN ({_LOST} UNION ALL {_WITH_TURN.format(OUTCOMES['failed'])})",
    "lost": LOST,
    "handover": "handover IS NOT NULL",
    "live": LIVE,
}


@dataclass(frozen=True, slots=True)
class Found:
    sessions: list[Row]
    """Each with when its matching calls were last `seen`. The nearest come first."""
    count: int
    count_is_capped: bool = False


@dataclass(frozen=True, slots=True)
class CallFilter:
    project: str = ""
    since: float = -math.inf
    until: float = math.inf
    outcome: Outcome | None = None
    words: str = ""
    """One turn or context must have them all, in any letter case and either Chinese script."""
    slower_than: float | None = None
    """A spoken turn must have waited at least this many seconds for its answer."""
    visitor: str = ""
    fields: Mapping[str, FieldValue] = field(default_factory=dict)
    """The extracted values that a call must have. None is unknown."""

    def on_calls(self, scope: str) -> tuple[str, Row]:
        """A condition on `calls`, and its values. Words match every call of their conversation."""
        where, values = self._without_words(scope)
        return f"{where} AND {self._anywhere}" if self._words else where, values

    def sessions(
        self, sql: Connection, scope: str, most: int, *, before: float | None, after: float | None
    ) -> Found:
        side, order = ("<", "DESC") if after is None else (">", "ASC")
        edge = next(edge for edge in (after, before, math.inf) if edge is not None)

        def nearest(where: str, count: int) -> str:
            return (
                f"SELECT session, max(seen) AS seen FROM calls WHERE {where} GROUP BY session"
                f" HAVING max(seen) {side} :edge ORDER BY 2 {order} LIMIT {count}"
            )

        def count(query: str) -> int:
            return int(value(sql, f"SELECT count(*) FROM ({query}) AS counted", **values))

        where, values = self._without_words(scope)
        if self._words:
            # Common words fill a page from the nearest conversations, far sooner than from all.
            nearby = f"SELECT * FROM ({nearest(where, _NEARBY)}) AS one WHERE {self._in_one}"
            query = f"{nearby} ORDER BY seen {order} LIMIT {most}"
            if len(found := select(sql, query, edge=edge, **values)) == most:
                every = f"SELECT DISTINCT session FROM calls WHERE {where}"
                some = f"SELECT 1 FROM ({every}) AS one WHERE {self._in_one}"
                total = count(f"{some} LIMIT {_MOST_COUNTED + 1}")
                return Found(found, min(total, _MOST_COUNTED), total > _MOST_COUNTED)
            where = f"{where} AND {self._anywhere}"
        found = select(sql, nearest(where, most), edge=edge, **values)
        if edge == math.inf and len(found) < most:
            return Found(found, len(found))
        return Found(found, count(f"SELECT DISTINCT session FROM calls WHERE {where}"))

    def _without_words(self, scope: str) -> tuple[str, Row]:
        conditions = ["seen >= :since AND began < :until", IS_RECORD, scope]
        values: Row = {"since": self.since, "until": self.until, "whole": folded(self.words)}
        values |= {f"word{n}": search.pattern(word) for n, word in enumerate(self._words)}
        if self.project:
            conditions.append("project = :project")
            values["project"] = self.project
        if self.outcome:
            conditions.append(_BY_OUTCOME[self.outcome])
        if self.slower_than is not None:
            slow = "source = 'speech' AND first_audio >= :slower_than AND NOT drill"
            conditions.append(_HAS_TURN.format(slow))
            values["slower_than"] = self.slower_than
        if self.visitor:
            conditions.append("id IN (SELECT call FROM call_visitors WHERE visitor_key = :key)")
            values["key"] = visitor_key(self.visitor)
        for n, (name, wanted) in enumerate(self.fields.items()):
            has_value = f"name = :name{n} AND comparable = :value{n}"
            conditions.append(f"id IN (SELECT call FROM call_fields WHERE {has_value})")
            values |= {f"name{n}": name, f"value{n}": comparable(wanted)}
        return " AND ".join(conditions), values

    @property
    def _words(self) -> list[str]:
        return folded(self.words).split()

    @property
    def _has_words(self) -> str:
        return " AND ".join(f"words LIKE :word{n} ESCAPE '!'" for n in range(len(self._words)))

    @property
    def _is_id(self) -> str:
        if len(self._words) == 1 and len(self._words[0]) >= search.SHORTEST_PART_OF_ID:
            return "lower(calls.id) LIKE :word0 ESCAPE '!'"
        return "calls.id = :whole"

    @property
    def _anywhere(self) -> str:
        return f"""session IN (
            SELECT session FROM turn_words WHERE {self._has_words}
            UNION ALL SELECT session FROM call_words WHERE {self._has_words}
            UNION ALL SELECT session FROM calls WHERE {self._is_id})"""

    @property
    def _in_one(self) -> str:
        """The same for the session of a row `one`. PostgreSQL would plan EXISTS as a whole scan."""
        return f"""(
            SELECT count(*) FROM calls WHERE calls.session = one.session AND ({self._is_id} OR (
                SELECT count(*) FROM turns JOIN turn_words ON turn = number
                WHERE call = calls.id AND {self._has_words}) > 0 OR (
                SELECT count(*) FROM call_words WHERE call = calls.id AND {self._has_words}) > 0)
            ) > 0"""


def in_projects(projects: Sequence[str] | None) -> str:
    """A condition on calls. None allows every project."""
    if projects is None:
        return "TRUE"
    condition = column("project").in_(projects).compile(compile_kwargs={"literal_binds": True})
    return str(condition).replace(":", r"\:")
