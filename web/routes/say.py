"""`/say`: a typed turn, answered whole or as server-sent events."""

import asyncio
import functools
import json
import logging
from collections.abc import AsyncGenerator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing, suppress
from dataclasses import replace
from typing import Annotated, Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse, StreamingResponse
from fastapi.sse import format_sse_event
from pydantic import BaseModel, Field
from starlette.requests import ClientDisconnect
from starlette.types import Message, Send

from agent import Card
from agent.config import Project
from agent.conversation import MAX_PICTURE_BYTES, MESSAGE_ID, Confirm, TypedTurn, from_base64
from agent.errors import RefusedError, SetupError
from agent.storage.database import or_default
from agent.storage.schema import http_status_in
from model_layer import AllModelsFailedError, Attempt, Image, Reply, TextDelta, Usage
from model_layer.events import Timings
from model_layer.usage import Cost

from ..context import (
    Context,
    IdempotencyKey,
    NamedProject,
    Running,
    Visit,
    check_default_budget,
    read_visit,
    takes,
)
from ..errors import describe

log = logging.getLogger(__name__)

router = APIRouter(tags=["visitors"])

_MAX_BODY_BYTES = MAX_PICTURE_BYTES * 3 // 2  # room for base64, with line breaks, and the text
_SENDING_SECONDS = 1
_RANDOM_KEY_LENGTH = 32
_RANDOM_KEY_VARIETY = 8  # different characters; a random UUID practically always has more
_NO_DETAILS: dict[str, object] = {
    "model": None,
    "fallback": False,
    "attempts": [],
    "passages": [],
    "usage": Usage(),
    "cost": Cost(None, None, None),
}
_UNBUFFERED = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}

_picture_threads = ThreadPoolExecutor(2)  # few, since a decoded picture can take 500 MB


class Say(Visit):
    text: str
    image: str | None = None
    stream: bool = False
    id: Annotated[str, Field(pattern=MESSAGE_ID)] = ""


class Answer(BaseModel):
    reply: str
    model: str | None
    fallback: bool
    session: str | None
    finish: str
    attempts: Sequence[Attempt]
    usage: Usage
    passages: list[str]
    cost: Cost
    timings: Timings
    cards: list[Card]
    confirm: Confirm | None
    ended: bool
    handover: bool


class _EventStream(StreamingResponse):
    """Gives up on a client that has stopped reading, once `seconds` have passed."""

    def __init__(self, events: AsyncGenerator[bytes, None], seconds: float) -> None:
        super().__init__(events, media_type="text/event-stream", headers=_UNBUFFERED)
        self._events, self._seconds = events, seconds

    async def stream_response(self, send: Send) -> None:
        clock = asyncio.get_running_loop().time
        deadline = clock() + self._seconds

        async def send_in_time(message: Message) -> None:
            async with asyncio.timeout(max(deadline - clock(), _SENDING_SECONDS)):
                await send(message)

        with suppress(TimeoutError):
            async with aclosing(self._events):
                await super().stream_response(send_in_time)


@router.post("/api/run/{project_id}/say", response_model=Answer, openapi_extra=takes(Say))
async def say(
    request: Request, project: NamedProject, context: Running, idempotency_key: IdempotencyKey = ""
) -> Response:
    """Answers one typed turn. With `stream`, it sends `text` events, and then `done` or `error`."""
    body = await read_visit(request, project, context, Say, _MAX_BODY_BYTES)
    key, is_operator = idempotency_key, context.access.is_operator(request)
    key_opens_session = bool(key) and not body.session
    if key_opens_session:
        _check_is_random(key)
    await check_default_budget(request, project, context)
    images = [await _picture(body.image)] if body.image else []
    turn = await context.chat.say(
        project, body.text, body.session, images, key, timezone=body.timezone, message_id=body.id
    )
    if key_opens_session and turn.session:
        await _check_is_first_turn(context, project, turn.session)
    answer = functools.partial(_answer, turn, is_operator, project.say_details)
    if body.stream:
        return _EventStream(_stream(turn, answer, is_operator), project.policy.turn_seconds)
    answering = asyncio.create_task(_whole(turn))
    leaving = asyncio.ensure_future(request.receive())
    try:
        # After the body is read, `receive` returns only when the client disconnects.
        await asyncio.wait((answering, leaving), return_when=asyncio.FIRST_COMPLETED)
        if not answering.done():
            raise ClientDisconnect
        return JSONResponse(answer(answering.result()))
    finally:
        answering.cancel()
        leaving.cancel()


def _check_is_random(key: str) -> None:
    """With no session, a repeat of the key gets the first request's session. So it is a secret."""
    if len(key) < _RANDOM_KEY_LENGTH or len(set(key)) < _RANDOM_KEY_VARIETY:
        raise RefusedError(
            "bad_request",
            f"Idempotency-Key: with no session, it must be {_RANDOM_KEY_LENGTH} or more random "
            "characters, such as a new UUID, or two visitors could get one conversation",
        )


async def _check_is_first_turn(context: Context, project: Project, session: str) -> None:
    """A visitor who has gone on already has the session, so a repeat comes from someone else."""
    history = await or_default(context.store.history(project.id, session), None)
    if sum(message.role == "user" for message in history or ()) > 1:
        raise RefusedError("key_reused", "this Idempotency-Key began another conversation")


async def _picture(text: str) -> Image:
    return await asyncio.get_running_loop().run_in_executor(_picture_threads, from_base64, text)


async def _whole(turn: TypedTurn) -> Reply:
    (reply,) = [event async for event in turn.events() if isinstance(event, Reply)]
    return reply


async def _stream(
    turn: TypedTurn, answer: Callable[[Reply], dict[str, Any]], is_operator: bool
) -> AsyncGenerator[bytes, None]:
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
                    yield _event("done", answer(event))
    except Exception as error:
        if not isinstance(error, AllModelsFailedError | SetupError):
            log.exception("a streamed turn failed")
        yield _event("error", describe(error, is_operator=is_operator)[1])


def _event(name: str, data: dict[str, Any]) -> bytes:
    return format_sse_event(event=name, data_str=json.dumps(data))


def _answer(turn: TypedTurn, is_operator: bool, has_details: bool, reply: Reply) -> dict[str, Any]:
    answer = Answer(
        reply=reply.text,
        model=reply.model or None,
        fallback=reply.fallback,
        session=turn.session,
        finish=reply.finish,
        attempts=reply.attempts if is_operator else list(map(_without_error_text, reply.attempts)),
        usage=reply.usage,
        passages=turn.effects.passages,
        cost=reply.cost,
        timings=reply.timings,
        cards=turn.effects.cards,
        confirm=turn.effects.confirm,
        ended=turn.effects.ends_call,
        handover=bool(turn.effects.handovers),
    )
    return answer.model_copy(update={} if is_operator or has_details else _NO_DETAILS).model_dump()


def _without_error_text(attempt: Attempt) -> Attempt:
    """A provider's own words may describe the account, or quote the request."""
    error = attempt.error and (http_status_in(attempt.error) or attempt.outcome)
    return replace(attempt, error=error, why="" if attempt.outcome == "skipped" else attempt.why)
