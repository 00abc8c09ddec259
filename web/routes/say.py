"""`/say`: a typed turn, answered whole or as server-sent events."""

import asyncio
import json
import logging
from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse, StreamingResponse
from pydantic import BaseModel
from starlette.requests import ClientDisconnect

from agent import Card
from agent.conversation import MAX_PICTURE_BYTES, TypedTurn, from_base64
from model_layer import AllModelsFailedError, Attempt, Reply, TextDelta, Usage
from model_layer.events import Timings
from model_layer.usage import Cost

from ..context import NamedProject, Running, Visit, read_visit, takes
from ..errors import describe

log = logging.getLogger(__name__)

router = APIRouter(tags=["visitors"])

_MAX_BODY_BYTES = MAX_PICTURE_BYTES * 3 // 2  # room for base64, with line breaks, and the text
_UNBUFFERED = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}


class Say(Visit):
    text: str
    image: str | None = None
    stream: bool = False


class Answer(BaseModel):
    reply: str
    model: str | None
    fallback: bool
    session: str
    finish: str
    attempts: Sequence[Attempt]
    usage: Usage
    passages: list[str]
    cost: Cost
    timings: Timings
    cards: list[Card]
    ended: bool
    handover: bool


@router.post("/api/run/{project_id}/say", response_model=Answer, openapi_extra=takes(Say))
async def say(request: Request, project: NamedProject, context: Running) -> Response:
    """Answers one typed turn. With `stream`, it sends `text` events, and then `done` or `error`."""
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
    answer = Answer(
        reply=reply.text,
        model=reply.model,
        fallback=reply.fallback,
        session=turn.session,
        finish=reply.finish,
        attempts=reply.attempts,
        usage=reply.usage,
        passages=[passage.source for passage in turn.passages],
        cost=reply.cost,
        timings=reply.timings,
        cards=turn.cards,
        ended=turn.ends_call,
        handover=turn.asks_for_person,
    )
    return answer.model_dump()
