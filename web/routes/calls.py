"""The operator's routes: calls and their records, health, trends and metrics."""

import json
import math
import re
from collections.abc import AsyncIterator
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import StreamingResponse
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic import BaseModel

from agent.conversation import checked_text
from agent.errors import RefusedError
from agent.rooms import MAX_SPOKEN_CHARACTERS, AgentCommand

from ..context import OPERATOR_ONLY, Running, read_body, takes

router = APIRouter(tags=["operator"], dependencies=OPERATOR_ONLY)

_BUCKETS = 48
# JSON allows these in a string, but many readers take them for the end of a line.
_LINE_BREAKS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}


class Speak(BaseModel):
    text: str


@router.get("/api/calls")
async def calls(context: Running, before: float | None = None) -> dict[str, Any]:
    """The live calls, and one page of the others. Pass `next` as `before` for more."""
    return await context.reports.calls(math.inf if before is None else before)


@router.get("/api/calls.jsonl")
async def export(
    context: Running,
    since: Annotated[str, Query(description="Unix time, or ISO 8601 (UTC by default).")] = "",
    project: str = "",
) -> StreamingResponse:
    """Every call that was active at or after `since`, as one JSON object on each line."""
    found = context.reports.every_call(_unix_time(since.strip() or "-1"), project.strip() or None)

    async def lines() -> AsyncIterator[str]:
        async for call in found:
            yield json.dumps(call, ensure_ascii=False).translate(_LINE_BREAKS) + "\n"

    saved = {"Content-Disposition": 'attachment; filename="calls.jsonl"'}
    return StreamingResponse(lines(), media_type="application/x-ndjson", headers=saved)


def _unix_time(text: str) -> float:
    if re.fullmatch(r"-?\d+(\.\d*)?", text):
        return float(text)
    try:
        # The "+" of an offset arrives as a space, unless the client has encoded it.
        moment = datetime.fromisoformat(re.sub(r"(:[\d.]+) (?=\d)", r"\1+", text.upper()))
    except ValueError:
        expected = "Unix time or ISO 8601, such as 2026-12-01T08:00:00Z"
        raise RefusedError("bad_request", f"since: expected {expected}") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


@router.get("/api/calls/{call}")
async def one_call(call: str, context: Running) -> dict[str, Any]:
    if (found := await context.reports.call(call)) is None:
        raise RefusedError("unknown_call", "there is no such call")
    return found


@router.delete("/api/calls/{call}", status_code=204)
async def delete(call: str, context: Running) -> None:
    """Delete the call's records, and its conversation, which holds the same text."""
    if (await one_call(call, context))["live"]:
        raise RefusedError("call_is_live", "the call is still going on; delete it once it ends")
    if ticket := await context.store.records.ticket_of(call):
        await context.store.conversations.delete(ticket.session)
    await context.store.records.delete(call)


@router.post("/api/calls/{room}/speak", openapi_extra=takes(Speak))
async def speak(room: str, request: Request, context: Running) -> dict[str, str]:
    text = checked_text((await read_body(request, Speak)).text, MAX_SPOKEN_CHARACTERS)
    ticket = await context.store.records.ticket_of(room)
    room = (ticket and ticket.room) or room
    agents = await context.rooms().agents(room, ticket) if ticket else []
    if not agents:
        raise RefusedError("unknown_call", "no agent is in such a room")
    await context.rooms().tell(room, agents, AgentCommand(kind="speak", text=text))
    return {"status": "sent"}


@router.get("/api/costs")
async def costs(context: Running) -> dict[str, Any]:
    """Each project's spending on chat models, and its budget, in US dollars."""
    rows = [
        {"project": each.id, "name": each.name}
        | await context.reports.costs(each)
        | asdict(each.budget)
        for each in context.config.projects.values()
    ]
    return {"projects": rows}


@router.get("/api/trend")
async def trend(
    context: Running, hours: Annotated[float, Query(gt=0, le=24 * 31)] = 24
) -> dict[str, Any]:
    return await context.reports.trend(hours * 3600, _BUCKETS)


@router.get("/api/health")
async def health(context: Running) -> list[dict[str, Any]]:
    return [asdict(status) for status in context.chat.cluster.report()]


@router.get("/metrics")
async def metrics(context: Running) -> Response:
    skipped = {(row["kind"], row["spec"]): bool(row["illness"]) for row in await health(context)}
    return Response(await context.metrics.exposition(skipped), media_type=CONTENT_TYPE_LATEST)
