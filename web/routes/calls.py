"""The operator's routes: calls and their records, health, trends and metrics."""

import json
import math
from collections.abc import AsyncIterator
from dataclasses import asdict
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import StreamingResponse
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic import BaseModel

from agent.conversation import checked_text
from agent.errors import RefusedError
from agent.rooms import MAX_SPOKEN_CHARACTERS, AgentCommand

from ..context import OPERATOR_ONLY, Running, read_body

router = APIRouter(dependencies=OPERATOR_ONLY)

_BUCKETS = 48


class Speak(BaseModel):
    text: str


@router.get("/api/calls")
async def calls(context: Running, before: float = math.inf) -> dict[str, Any]:
    return await context.reports.calls(before)


@router.get("/api/calls.jsonl")
async def export(context: Running) -> StreamingResponse:
    async def lines() -> AsyncIterator[str]:
        async for call in context.reports.every_call():
            yield json.dumps(call) + "\n"

    saved = {"Content-Disposition": 'attachment; filename="calls.jsonl"'}
    return StreamingResponse(lines(), media_type="application/x-ndjson", headers=saved)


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


@router.post("/api/calls/{room}/speak")
async def speak(room: str, request: Request, context: Running) -> dict[str, str]:
    text = checked_text((await read_body(request, Speak)).text, MAX_SPOKEN_CHARACTERS)
    ticket = await context.store.records.ticket_of(room)
    present = await context.rooms().participants(room) if ticket else []
    agents = [each.identity for each in present if ticket and each.identity != ticket.visitor]
    if not agents:
        raise RefusedError("unknown_call", "no agent is in such a room")
    await context.rooms().tell(room, agents, AgentCommand(kind="speak", text=text))
    return {"status": "sent"}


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
