"""The routes through which workers on other machines use this server's store."""

from zoneinfo import ZoneInfoNotFoundError

from fastapi import APIRouter, Request

from agent.errors import RefusedError
from agent.storage import (
    AppendRequest,
    CallUpdate,
    LeaseLostError,
    LeaseRequest,
    RewordRequest,
    Spent,
    SpentRequest,
    Written,
)
from model_layer import Message

from ..context import WORKERS_ONLY, Running, read_body

router = APIRouter(prefix="/api/store", tags=["workers"], dependencies=WORKERS_ONLY)

_MAX_BODY_BYTES = 16 * 2**20  # a tool's whole result is in the conversation


@router.post("/history")
async def history(request: Request, context: Running) -> list[Message] | None:
    body = await read_body(request, AppendRequest)
    return await context.store.history(body.project, body.session)


@router.post("/append")
async def append(request: Request, context: Running) -> None:
    body = await read_body(request, AppendRequest, _MAX_BODY_BYTES)
    content = (body.project, body.session, body.messages, body.write_id)
    await _accepted(context.store.append(*content, replacing=body.replacing, lease=body.lease))


@router.post("/hold")
async def hold(request: Request, context: Running) -> None:
    body = await read_body(request, LeaseRequest)
    await _accepted(context.store.hold(body.lease, by_force=body.by_force))


@router.post("/release")
async def release(request: Request, context: Running) -> None:
    await context.store.release((await read_body(request, LeaseRequest)).lease)


@router.post("/reword")
async def reword(request: Request, context: Running) -> None:
    body = await read_body(request, RewordRequest)
    await context.store.reword(body.session, body.old, body.new)


@router.post("/note")
async def note(request: Request, context: Running) -> None:
    entry = await read_body(request, CallUpdate, _MAX_BODY_BYTES)
    if not context.config.keeps_transcripts:  # this overrides the worker's config
        entry.turn, entry.handover_reason = entry.turn and entry.turn.without_transcript(), ""
    await _accepted(context.store.note(entry))


@router.post("/spent")
async def spent(request: Request, context: Running) -> Spent:
    body = await read_body(request, SpentRequest)
    try:
        return await context.store.spent(body.project, body.timezone, body.call)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise RefusedError("bad_request", "timezone: there is no such timezone") from None


async def _accepted(write: Written) -> None:
    if not await write:
        raise LeaseLostError
