"""The routes through which workers on other machines use this server's store."""

from collections.abc import Awaitable
from zoneinfo import ZoneInfoNotFoundError

from fastapi import APIRouter, HTTPException, Request

from agent.errors import RefusedError
from agent.storage import (
    AppendRequest,
    CallUpdate,
    LeaseLostError,
    LeaseRequest,
    RewordRequest,
    Spent,
    SpentRequest,
    StoreError,
)
from model_layer import Message
from model_layer.tasks import within

from ..context import WORKERS_ONLY, Running, read_body

router = APIRouter(prefix="/api/store", tags=["workers"], dependencies=WORKERS_ONLY)

_WRITING_SECONDS = 4  # a worker waits 5
_MAX_BODY_BYTES = 16 * 2**20  # a tool's whole result is in the conversation


@router.post("/history")
async def history(request: Request, context: Running) -> list[Message] | None:
    body = await read_body(request, AppendRequest)
    return await context.store.history(body.project, body.session)


@router.post("/append")
async def append(request: Request, context: Running) -> None:
    body = await read_body(request, AppendRequest, _MAX_BODY_BYTES)
    content = (body.project, body.session, body.messages, body.write_id)
    await _stored(
        context.store.conversations.append(*content, replacing=body.replacing, lease=body.lease)
    )


@router.post("/hold")
async def hold(request: Request, context: Running) -> None:
    body = await read_body(request, LeaseRequest)
    await _stored(context.store.conversations.hold(body.lease, by_force=body.by_force))


@router.post("/release")
async def release(request: Request, context: Running) -> None:
    body = await read_body(request, LeaseRequest)
    await _stored(context.store.conversations.release(body.lease))


@router.post("/reword")
async def reword(request: Request, context: Running) -> None:
    body = await read_body(request, RewordRequest)
    await _stored(context.store.conversations.reword(body.session, body.old, body.new))


@router.post("/note")
async def note(request: Request, context: Running) -> None:
    entry = await read_body(request, CallUpdate, _MAX_BODY_BYTES)
    if not context.config.keeps_transcripts:  # this overrides the worker's config
        entry.turn, entry.handover_reason = entry.turn and entry.turn.without_transcript(), ""
    await _stored(context.store.heartbeats.note(entry))


@router.post("/spent")
async def spent(request: Request, context: Running) -> Spent:
    body = await read_body(request, SpentRequest)
    try:
        return await context.store.spent(body.project, body.timezone, body.call)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise RefusedError("bad_request", "timezone: there is no such timezone") from None


async def _stored(write: Awaitable[object]) -> None:
    """A write that waits for the database is given up here, since the worker sends it again."""
    try:
        if await within(write, _WRITING_SECONDS) is False:
            raise LeaseLostError
    except TimeoutError:
        raise StoreError("the database does not answer") from None
    except StoreError as error:  # such as a full disk, so another try would not help
        raise HTTPException(507, str(error)) from None
