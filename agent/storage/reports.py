"""Queries on the records. They use their own connection, so that they never delay a write."""

import itertools
import json
import math
from collections.abc import AsyncIterator, Sequence
from sqlite3 import Connection
from typing import Any

from ..config import Project
from . import spending
from .database import select
from .records import LIVE, Records
from .schema import WHOLE_TOOL_TEXTS, TurnRecord

Row = dict[str, Any]

_PAGE = 50
_BATCH = 500
_CALLS = f"""
    SELECT id, project, kind, began, seen, ending, {LIVE} AS live,
        cost, handover, handover_reason,
        (SELECT count(*) FROM turns WHERE call = calls.id AND source != 'agent') AS turn_count,
        (SELECT count(*) FROM turns WHERE call = calls.id AND fallback) AS fallbacks
    FROM calls"""
_NOT_SHOWN = {"steps": {"__all__": WHOLE_TOOL_TEXTS}}
_SPEND = "(SELECT total(steps.cost) FROM steps WHERE turn = number AND wasted = {})"


class Reports:
    def __init__(self) -> None:
        self._records = Records()
        self._run = self._records.database.run

    async def calls(self, before: float = math.inf) -> Row:
        """All live calls, and one page of the calls that began before `before`, newest first."""
        live = await self._run(select, f"{_CALLS} WHERE {LIVE} ORDER BY began DESC")
        query = f"{_CALLS} WHERE began < ? ORDER BY began DESC LIMIT {_PAGE}"
        page = await self._run(select, query, before)
        return {
            "live": live,
            "calls": page,
            "next": page[-1]["began"] if page[_PAGE - 1 :] else None,
        }

    async def live_count(self) -> int:
        return await self._number(f"SELECT count(*) AS n FROM calls WHERE {LIVE}")

    async def call(self, call: str) -> Row | None:
        if not (rows := await self._run(select, f"{_CALLS} WHERE id = ?", call)):
            return None
        turns = await self._run(_turns, "call = ? ORDER BY number", call)
        ticket = await self._records.ticket_of(call)
        return rows[0] | {
            "context": ticket.context if ticket else {},
            "turns": [_turn_in(row).model_dump(exclude=_NOT_SHOWN) for row in turns],
        }

    async def every_call(
        self, since: float = -math.inf, project: str | None = None
    ) -> AsyncIterator[Row]:
        """Yields every call that was active at or after `since`, with its turns, oldest first."""
        query = (
            "SELECT rowid, id FROM calls WHERE rowid > ? AND seen >= ?"
            f" AND project = coalesce(?, project) ORDER BY 1 LIMIT {_BATCH}"
        )
        last = 0
        while rows := await self._run(select, query, last, since, project):
            for row in rows:
                if call := await self.call(row["id"]):
                    yield call
            last = rows[-1]["rowid"]

    async def costs(self, project: Project) -> Row:
        """US dollars spent today, and in the 30 days that end today, by the project's clock."""
        now = self._records.clock()
        day_began = spending.midnight(now, project.timezone)
        month_began = spending.midnight(now, project.timezone, spending.MONTH_DAYS - 1)
        today, _ = await self._run(spending.since, project.id, day_began)
        month, has_unpriced = await self._run(spending.since, project.id, month_began)
        return {"today": today, "month": month, "has_unpriced": has_unpriced}

    async def last_turn_number(self) -> int:
        return await self._number("SELECT coalesce(max(number), 0) AS n FROM turns")

    async def turns_after(self, number: int) -> list[tuple[int, str, TurnRecord]]:
        """The next batch of turns, each with its number (always increasing) and its project."""
        rows = await self._run(_turns, f"number > ? ORDER BY number LIMIT {_BATCH}", number)
        return [(row["number"], row["project"], _turn_in(row)) for row in rows]

    async def trend(self, seconds: float, buckets: int) -> Row:
        """Statistics for the last `seconds`, in total and in `buckets` equal periods."""
        until = self._records.clock()
        return {"until": until} | await self._run(_trend, until - seconds, seconds / buckets)

    async def aclose(self) -> None:
        await self._records.aclose()

    async def _number(self, query: str) -> int:
        return int((await self._run(select, query))[0]["n"])


def _turns(sql: Connection, where: str, *values: object) -> list[Row]:
    project = "(SELECT project FROM calls WHERE calls.id = call) AS project"
    steps = "SELECT * FROM steps WHERE turn = ? ORDER BY rowid"
    rows = select(sql, f"SELECT *, {project} FROM turns WHERE {where}", *values)
    return [row | {"steps": select(sql, steps, row["number"])} for row in rows]


def _turn_in(row: Row) -> TurnRecord:
    return TurnRecord.model_validate(row | {"passages": json.loads(row["passages"])})


def _trend(sql: Connection, since: float, width: float) -> Row:
    rows = select(
        sql,
        "SELECT at, fallback, failed, CASE source WHEN 'speech' THEN first_audio END AS wait,"
        f" {_SPEND.format(0)} AS useful, {_SPEND.format(1)} AS wasted"
        " FROM turns WHERE at >= ? AND source != 'agent' ORDER BY at",
        since,
    )
    parts = itertools.groupby(rows, lambda row: (row["at"] - since) // width)
    buckets = [{"at": since + (n + 0.5) * width} | _summary(list(part)) for n, part in parts]
    return {"since": since, "whole": _summary(rows), "buckets": buckets}


def _summary(rows: Sequence[Row]) -> Row:
    waits = sorted(row["wait"] for row in rows if row["wait"] is not None)
    sums = {
        key: sum(row[key] for row in rows) for key in ("fallback", "failed", "useful", "wasted")
    }
    return {"turns": len(rows), "p50": percentile(waits, 50), "p95": percentile(waits, 95)} | sums


def percentile(ordered: Sequence[float], rank: int) -> float | None:
    return ordered[math.ceil(len(ordered) * rank / 100) - 1] if ordered else None
