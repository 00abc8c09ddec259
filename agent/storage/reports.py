"""Queries on the records. Each has its own connection, so that it delays no other and no write."""

import json
import math
from collections import defaultdict
from collections.abc import AsyncIterator, Mapping, Sequence

from sqlalchemy import Connection

from ..config import Project
from ..config.extract import ExtractField
from . import fields, search, spending, trend
from .call_filter import IS_RECORD, LIVE, CallFilter, in_projects
from .events import without_session
from .records import Records
from .schema import LOST_ENDINGS, TurnRecord
from .sql import Row, placeholders, select, value
from .tables import OUTCOMES

_PAGE = 50
_BATCH = 500
_COUNT = "(SELECT count(*) FROM turns WHERE call = calls.id AND {})"
_COLUMNS = f"""
    id, project, kind, began, seen, ending, CASE WHEN {LIVE} THEN 1 ELSE 0 END AS live,
        cost, handover, handover_reason, audio_began, visitor, summary, extracted,
        {_COUNT.format("source != 'agent'")} AS turn_count,
        {_COUNT.format("fallback")} AS fallbacks"""
_ASKING = "kind = 'typed' AND ending IS NULL AND handover = 'waiting'"


class Reports:
    def __init__(self, records: Records, projects: Sequence[str] | None = None) -> None:
        """With `projects`, the calls of any others are not found."""
        self._records, self._projects, self._scope = records, projects, in_projects(projects)
        self._run = records.database.report

    @property
    def restarts(self) -> int:
        """How often the turns' numbers have begun again, because a damaged file was replaced."""
        return self._records.database.backend.replacements

    async def calls(self, before: float = math.inf) -> Row:
        """All live calls, and one page of the calls that began before `before`, newest first."""
        live = await self._run(_calls, f"{self._scope} AND {LIVE} ORDER BY began DESC")
        earlier = f"{self._scope} AND began < :before ORDER BY began DESC LIMIT {_PAGE}"
        page = await self._run(_calls, earlier, before=before)
        return {
            "live": live,
            "calls": page,
            "next": page[-1]["began"] if page[_PAGE - 1 :] else None,
        }

    async def conversations(
        self, wanted: CallFilter, *, before: float | None = None, after: float | None = None
    ) -> Row:
        """One page of conversations, by last activity, and where the pages beside it begin."""
        return await self._run(_conversations, self._scope, wanted, before, after)

    async def conversation(self, call: str) -> Row | None:
        """The conversation that a call belongs to, with every call's turns."""
        return await self._run(_whole_conversation, self._scope, call)

    async def live_count(self) -> int:
        return int(await self._run(value, f"SELECT count(*) FROM calls WHERE {LIVE}"))

    async def call(self, call: str) -> Row | None:
        return await self._run(_whole_call, self._scope, call)

    async def every_call(
        self, wanted: CallFilter | None = None, *, with_turns: bool = True
    ) -> AsyncIterator[Row]:
        """Yields every matching call, oldest first."""
        where, values = (wanted or CallFilter()).on_calls(self._scope)
        query = f"SELECT id FROM calls WHERE {where} ORDER BY began, id"
        ids = [row["id"] for row in await self._run(select, query, **values)]
        size = _PAGE if with_turns else _BATCH
        for start in range(0, len(ids), size):
            for call in await self._run(_full_calls, ids[start : start + size], with_turns):
                yield call

    async def fields(self, wanted: CallFilter, named: Mapping[str, ExtractField]) -> list[Row]:
        """How many of the matching calls have each value of these fields."""
        if not named:
            return []
        return await self._run(fields.counts, named, *wanted.on_calls(self._scope))

    async def export(self, session: str) -> Row:
        """A conversation's whole calls, and the webhooks that wait to be sent about them."""
        return await self._run(_export, self._scope, session)

    async def costs(self, project: Project) -> Row:
        """US dollars spent today, and in the 30 days that end today, by the project's clock."""
        now = self._records.clock()
        day_began = spending.midnight(now, project.timezone)
        month_began = spending.midnight(now, project.timezone, spending.MONTH_DAYS - 1)
        today = await self._run(spending.since, project.id, day_began)
        month = await self._run(spending.since, project.id, month_began)
        return {
            "today": today.cost,
            "month": month.cost,
            "has_unpriced": month.unpriced > 0,
            "counted_today": today.counted,
        }

    async def last_turn_number(self) -> int:
        return int(await self._run(value, "SELECT coalesce(max(number), 0) FROM turns"))

    async def turns_after(self, number: int) -> list[tuple[int, str, TurnRecord]]:
        """The next batch of finished turns, each with its number and its project."""
        where = f"number > :number AND NOT is_partial ORDER BY number LIMIT {_BATCH}"
        rows = await self._run(_turns, where, number=number)
        return [(row["number"], row["project"], _turn_in(row)) for row in rows]

    async def trend(self, seconds: float, buckets: int) -> Row:
        """Statistics for the last `seconds`, in total and in `buckets` equal periods."""
        until = self._records.clock()
        period = until - seconds, until
        scope = f" AND call IN (SELECT id FROM calls WHERE {self._scope})" if self._projects else ""
        return {"until": until} | await self._run(trend.of, *period, buckets, scope)


def _conversations(
    sql: Connection, scope: str, wanted: CallFilter, before: float | None, after: float | None
) -> Row:
    found = wanted.sessions(sql, scope, _PAGE + 1, before=before, after=after)
    page, has_more = found.sessions[:_PAGE], len(found.sessions) > _PAGE
    if after is not None and not has_more:  # it has reached the newest, so fill the page
        return _conversations(sql, scope, wanted, None, None)
    page.sort(key=lambda row: -row["seen"])
    has_newer = before is not None or after is not None
    live = select(sql, f"SELECT id, handover FROM calls WHERE {LIVE} AND {scope}")
    typed = select(sql, f"SELECT id FROM calls WHERE {_ASKING} AND {scope}")
    conversations = []
    for session in (row["session"] for row in page):
        if conversation := _conversation(sql, session):
            if wanted.words.strip():
                conversation["snippet"] = search.snippet(sql, session, wanted.words)
            conversations.append(conversation)
    return {
        "conversations": conversations,
        "count": found.count,
        "count_is_capped": found.count_is_capped,
        "older": page[-1]["seen"] if has_more else None,
        "newer": (page[0]["seen"] if page else before) if has_newer else None,
        "live": len(live),
        "waiting": [row["id"] for row in live if row["handover"] == "waiting"]
        + [row["id"] for row in typed],
    }


def _conversation(sql: Connection, session: str) -> Row | None:
    """Its id is that of its first call, since the session must stay secret."""
    calls = _calls(sql, "session = :session ORDER BY began", session=session)
    if not calls:
        return None
    turns = "calls JOIN turns ON call = calls.id"
    counts = ", ".join(f"count(*) FILTER (WHERE {x}) AS {name}" for name, x in OUTCOMES.items())
    query = f"SELECT {counts} FROM {turns} WHERE session = :session"
    (outcomes,) = select(sql, query, session=session)
    outcomes["lost"] = sum(call["ending"] in LOST_ENDINGS for call in calls)
    (prices,) = select(
        sql,
        "SELECT count(*) - count(steps.cost) AS unpriced,"
        f" count(*) FILTER (WHERE is_estimate) AS estimated"
        f" FROM {turns} JOIN steps ON turn = number"
        " WHERE session = :session AND stage = 'model' AND outcome != 'skipped'",
        session=session,
    )
    return {
        "id": calls[0]["id"],
        "project": calls[0]["project"],
        "began": calls[0]["began"],
        "seen": max(call["seen"] for call in calls),
        "seconds": sum(call["seen"] - call["began"] for call in calls),
        "turn_count": sum(call["turn_count"] for call in calls),
        "cost": sum(call["cost"] for call in calls),
        "has_unpriced": prices["unpriced"] > 0,
        "is_estimate": prices["estimated"] > 0,
        "outcomes": outcomes,
        "calls": calls,
    }


def _whole_conversation(sql: Connection, scope: str, call: str) -> Row | None:
    session = value(sql, f"SELECT session FROM calls WHERE id = :id AND {scope}", id=call)
    if not (found := session and _conversation(sql, session)):
        return None
    return found | {"calls": _full_calls(sql, [each["id"] for each in found["calls"]])}


def _whole_call(sql: Connection, scope: str, call: str) -> Row | None:
    is_seen = value(sql, f"SELECT 1 FROM calls WHERE id = :id AND {scope}", id=call)
    return next(iter(_full_calls(sql, [call])), None) if is_seen else None


def _export(sql: Connection, scope: str, session: str) -> Row:
    own = f"SELECT id FROM calls WHERE session = :session AND {scope}"
    query = f"SELECT DISTINCT at, body FROM deliveries WHERE call IN ({own}) ORDER BY at"
    bodies = filter(None, (row["body"] for row in select(sql, query, session=session)))
    return {
        "calls": _full_calls(sql, [row["id"] for row in select(sql, own, session=session)]),
        "queued_webhooks": [json.loads(without_session(body, session)) for body in bodies],
    }


def _calls(sql: Connection, /, where: str, more: str = "", **values: object) -> list[Row]:
    query = f"SELECT {_COLUMNS} {more} FROM calls WHERE {IS_RECORD} AND {where}"
    rows = select(sql, query, **values)
    return [row | {"extracted": json.loads(row["extracted"] or "null")} for row in rows]


def _full_calls(sql: Connection, ids: Sequence[str], with_turns: bool = True) -> list[Row]:
    """The calls with their contexts and handovers."""
    named = {f"id{n}": each for n, each in enumerate(ids)}
    where = f"id IN ({placeholders(named)}) ORDER BY began, id"
    calls = _calls(sql, where, ", ticket, handovers", **named)
    for call in calls:
        call["context"] = json.loads(call.pop("ticket")).get("context", {})
        call["handovers"] = json.loads(call["handovers"])
        if with_turns:
            call["turns"] = _turns_of(sql, call)
    return calls


def _turns_of(sql: Connection, call: Row) -> list[Row]:
    turns = _turns(sql, "call = :call ORDER BY at, number", call=call["id"])
    is_being_answered = call["live"] and turns and turns[-1]["is_partial"]
    if is_being_answered and all(step["stage"] != "tool" for step in turns[-1]["steps"]):
        turns.pop()
    return [_turn_in(row).model_dump() for row in turns]


def _turns(sql: Connection, /, where: str, **values: object) -> list[Row]:
    project = "(SELECT project FROM calls WHERE calls.id = call) AS project"
    rows = select(sql, f"SELECT *, {project} FROM turns WHERE {where}", **values)
    numbers = f"SELECT number FROM turns WHERE {where}"
    steps = defaultdict[int, list[Row]](list)
    for step in select(
        sql, f"SELECT * FROM steps WHERE turn IN ({numbers}) ORDER BY place", **values
    ):
        steps[step["turn"]].append(step)
    return [row | {"steps": steps[row["number"]]} for row in rows]


def _turn_in(row: Row) -> TurnRecord:
    return TurnRecord.model_validate(row | {"passages": json.loads(row["passages"])})
