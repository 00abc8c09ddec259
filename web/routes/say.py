"""`/say`: a typed turn, answered whole or as server-sent events."""

import asyncio
import json
import logging
from collections.abc import AsyncIterator
from contextlib import aclosing
from dataclasses import asdict
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse, StreamingResponse
from starlette.requests import ClientDisconnect

from agent.conversation import MAX_PICTURE_BYTES, TypedTurn, from_base64
from model_layer import AllModelsFailedError, Reply, TextDelta

from ..context import NamedProject, Running, Visit, read_visit
from ..errors import describe

log = logging.getLogger(__name__)

router = APIRouter()

_MAX_BODY_BYTES = MAX_PICTURE_BYTES * 3 // 2  # room for base64, with line breaks, and the text
_UNBUFFERED = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}


class Say(Visit):
    text: str
    image: str | None = None
    stream: bool = False


@router.post("/api/run/{project_id}/say")
async def say(request: Request, project: NamedProject, context: Running) -> Response:
    body = await read_visit(request, project, context, Say, _MAX_BODY_BYTES)
    images = [await asyncio.to_thread(from_base64, body.image)] if body.image else []
    turn = await context.chat.say(project, body.text, body.session, images)
    if body.stream:
        return StreamingResponse(_stream(turn), media_type="text/event-stream", headers=_UNBUFFERED)
    answering, leaving = asyncio.create_task(_whole(turn)), asyncio.ensure_future(request.receive())
    try:
        # After the body is read, `receive` returns only when the client disconnects.
        await asyncio.wait((answering, leaving), return_when=asyncio.FIRST_COMPLETED)
        if not answering.done():
            raise ClientDisconnect
        return answering.result()
    finally:
        answering.cancel()
        leaving.cancel()


async def _whole(turn: TypedTurn) -> Response:
    (reply,) = [event async for event in turn.events() if isinstance(event, Reply)]
    return JSONResponse(_answer(reply, turn))


async def _stream(turn: TypedTurn) -> AsyncIterator[str]:
    try:
        async with aclosing(turn.events()) as events:
            async for event in events:
                if isinstance(event, TextDelta):
                    yield _event(
                        "text",
                        {"text": event.text}
                        | ({"retracts": event.retracts} if event.retracts else {}),
                    )
                elif isinstance(event, Reply):
                    yield _event("done", _answer(event, turn))
    except Exception as error:
        if not isinstance(error, AllModelsFailedError):
            log.exception("a streamed turn failed")
        yield _event("error", describe(error)[1])


def _event(name: str, data: dict[str, Any]) -> str:
    return f"event: {name}\ndata: {json.dumps(data)}\n\n"


def _answer(reply: Reply, turn: TypedTurn) -> dict[str, Any]:
    return {
        "reply": reply.text,
        "model": reply.model,
        "fallback": reply.fallback,
        "session": turn.session,
        "finish": reply.finish,
        "attempts": [asdict(attempt) for attempt in reply.attempts],
        "usage": asdict(reply.usage),
        "passages": [passage.source for passage in turn.passages],
        "cost": asdict(reply.cost),
        "timings": asdict(reply.timings),
        "cards": [card.model_dump() for card in turn.cards],
        "ended": turn.ends_call,
        "handover": turn.asks_for_person,
    }
