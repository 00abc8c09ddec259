"""The operator's routes: calls and their records, health, trends and metrics."""

import json
import math
import re
from collections.abc import AsyncIterator
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Response
from fastapi.responses import StreamingResponse
from prometheus_client import CONTENT_TYPE_LATEST

from agent.errors import RefusedError
from agent.storage.call_filter import CallFilter, Outcome
from agent.storage.staff import Member, Staff

from .. import erasing
from ..context import Running
from ..staff import Operator, Viewer, signed_in

router = APIRouter(tags=["operator"], dependencies=[Depends(signed_in)])

_BUCKETS = 48
# JSON allows these in a string, but many readers take them for the end of a line.
_LINE_BREAKS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}

Moment = Annotated[str, Query(description="Unix time, or ISO 8601 (UTC by default).")]


@router.get("/api/calls")
async def calls(viewer: Viewer, before: float | None = None) -> dict[str, Any]:
    """The live calls, and one page of the others. Pass `next` as `before` for more."""
    return await viewer.reports.calls(math.inf if before is None else before)


@router.get("/api/calls.jsonl")
async def export(
    viewer: Viewer,
    since: Moment = "",
    project: str = "",
) -> StreamingResponse:
    """Every call that was active at or after `since`, as one JSON object on each line."""
    found = viewer.reports.every_call(
        _unix_time("since", since, -math.inf), project.strip() or None
    )

    await viewer.audit("export", f"the calls of {project.strip() or 'every project'}"[:200])

    async def lines() -> AsyncIterator[str]:
        async for call in found:
            yield json.dumps(call, ensure_ascii=False).translate(_LINE_BREAKS) + "\n"

    saved = {"Content-Disposition": 'attachment; filename="calls.jsonl"'}
    return StreamingResponse(lines(), media_type="application/x-ndjson", headers=saved)


def _unix_time(name: str, text: str, default: float) -> float:
    if not (text := text.strip()):
        return default
    if re.fullmatch(r"-?\d+(\.\d*)?", text):
        return float(text)
    try:
        # The "+" of an offset arrives as a space, unless the client has encoded it.
        moment = datetime.fromisoformat(re.sub(r"(:[\d.]+) (?=\d)", r"\1+", text.upper()))
    except ValueError:
        expected = "Unix time or ISO 8601, such as 2026-12-01T08:00:00Z"
        raise RefusedError("bad_request", f"{name}: expected {expected}") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


@router.get("/api/calls/{call}")
async def one_call(call: str, viewer: Viewer) -> dict[str, Any]:
    if (found := await viewer.reports.call(call)) is None:
        raise RefusedError("unknown_call", "there is no such call")
    return found


@router.delete("/api/calls/{call}", status_code=204)
async def delete(call: str, operator: Operator, context: Running) -> None:
    """Deletes the whole conversation that the call belongs to, with all its calls' records."""
    ticket = await operator.ticket_of(call)
    is_live = await context.store.records.calls_of(ticket.session)
    if any(is_live.values()):
        raise RefusedError("call_is_live", "the conversation is still going on; delete it later")
    await operator.audit("delete", " ".join(is_live))
    await erasing.delete(context, ticket.session)


@router.get("/api/conversations")
async def conversations(
    viewer: Viewer,
    project: str = "",
    since: Moment = "",
    until: Moment = "",
    outcome: Outcome | None = None,
    words: Annotated[str, Query(max_length=200, description="One turn has them all.")] = "",
    slower_than: Annotated[float | None, Query(description="Seconds, voice to voice.")] = None,
    before: Annotated[float | None, Query(description="An earlier answer's `older`.")] = None,
    after: Annotated[float | None, Query(description="An earlier answer's `newer`.")] = None,
) -> dict[str, Any]:
    """One page of conversations, latest activity first. Each holds one visit's calls."""
    period = _unix_time("since", since, -math.inf), _unix_time("until", until, math.inf)
    wanted = CallFilter(project.strip(), *period, outcome, words, slower_than)
    return await viewer.reports.conversations(wanted, before=before, after=after)


@router.get("/api/conversations/{call}")
async def one_conversation(call: str, viewer: Viewer) -> dict[str, Any]:
    """The conversation that a call belongs to, with the turns of all its calls."""
    if (found := await viewer.reports.conversation(call)) is None:
        raise RefusedError("unknown_call", "there is no such call")
    return found


@router.get("/api/costs")
async def costs(viewer: Viewer, context: Running) -> dict[str, Any]:
    """Each project's spending on chat models, and its budget, in US dollars."""
    rows = [
        {"project": each.id, "name": each.name}
        | await viewer.reports.costs(each)
        | each.budget.model_dump()
        for each in context.config.projects.values()
        if viewer.member.sees(each.id)
    ]
    return {"projects": rows}


@router.get("/api/trend")
async def trend(
    viewer: Viewer, hours: Annotated[float, Query(gt=0, le=24 * 31)] = 24
) -> dict[str, Any]:
    return await viewer.reports.trend(hours * 3600, _BUCKETS)


@router.get("/api/health")
async def health(viewer: Viewer, context: Running) -> list[dict[str, Any]]:
    seen = [x.in_a_call() for x in context.config.projects.values() if viewer.member.sees(x.id)]
    specs = {spec for x in seen for spec in (*x.policy.chain, *(y.spec for y in x.stt + x.tts))}
    return [asdict(status) for status in context.chat.cluster.report() if status.spec in specs]


@router.get("/api/me")
async def me(viewer: Viewer) -> Member:
    """Whose token this is. The operator's `projects` is null."""
    return viewer.member


@router.get("/api/audit")
async def audit(_: Operator, context: Running, since: Moment = "") -> list[dict[str, Any]]:
    """Who deleted, exported, listened to or took over which call, oldest first."""
    return await Staff(context.store.records.database).audit(_unix_time("since", since, -math.inf))


@router.get("/metrics")
async def metrics(_: Operator, context: Running) -> Response:
    skipped = {(str(x.kind), x.spec): bool(x.illness) for x in context.chat.cluster.report()}
    return Response(await context.metrics.exposition(skipped), media_type=CONTENT_TYPE_LATEST)
