"""The routes through which workers on other machines use this server's store."""

from zoneinfo import ZoneInfoNotFoundError

from fastapi import APIRouter, Request

from agent.errors import RefusedError
from agent.storage import AppendRequest, CallUpdate, RewordRequest, Spent, SpentRequest
from model_layer import Message

from ..context import OPERATOR_ONLY, Running, read_body

router = APIRouter(prefix="/api/store", tags=["workers"], dependencies=OPERATOR_ONLY)

_MAX_BODY_BYTES = 16 * 2**20  # a tool's whole result is in the conversation


@router.post("/history")
async def history(request: Request, context: Running) -> list[Message] | None:
    body = await read_body(request, AppendRequest)
    return await context.store.history(body.project, body.session)


@router.post("/append")
async def append(request: Request, context: Running) -> None:
    body = await read_body(request, AppendRequest, _MAX_BODY_BYTES)
    await context.store.append(
        body.project, body.session, body.messages, body.write_id, replacing=body.replacing
    )


@router.post("/reword")
async def reword(request: Request, context: Running) -> None:
    body = await read_body(request, RewordRequest)
    await context.store.reword(body.session, body.old, body.new)


@router.post("/note")
async def note(request: Request, context: Running) -> None:
    entry = await read_body(request, CallUpdate, _MAX_BODY_BYTES)
    if not context.config.keeps_transcripts:  # this overrides the worker's config
        entry.turn, entry.handover_reason = entry.turn and entry.turn.without_transcript(), ""
    await context.store.note(entry)


@router.post("/spent")
async def spent(request: Request, context: Running) -> Spent:
    body = await read_body(request, SpentRequest)
    try:
        return await context.store.spent(body.project, body.timezone, body.call)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise RefusedError("bad_request", "timezone: there is no such timezone") from None
