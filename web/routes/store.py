"""The routes through which workers on other machines use this server's store."""

from collections.abc import Awaitable, Callable
from typing import Any

from fastapi import APIRouter, Depends, HTTPException, Request, Response

from agent.errors import RefusedError
from agent.storage import LocalStore
from agent.storage.database import StoreError
from agent.storage.recordings.parts import Part
from agent.storage.requests import REQUESTS, Read, Write
from model_layer.tasks import within

from ..context import Running, read_body, read_bytes


async def _worker(request: Request, context: Running) -> None:
    if not context.access.is_worker(request):
        raise RefusedError("unauthorized", "a worker needs this server's LIVEKIT_API_SECRET")


router = APIRouter(prefix="/api/store", tags=["workers"], dependencies=[Depends(_worker)])

_WRITING_SECONDS = 4  # a worker waits 5
_MAX_BODY_BYTES = 16 * 2**20  # a tool's whole result is in the conversation
_MAX_PART_BYTES = 2**20


def _route_for(shape: type[Any]) -> Callable[[Request, Running], Awaitable[Response]]:
    async def route(request: Request, context: Running) -> Response:
        asked = await read_body(request, shape, _MAX_BODY_BYTES)
        if isinstance(asked, Read):
            answer = await context.store.read(asked)
        else:
            answer = await _write(context.store, asked)
        return Response(shape.answer_type().dump_json(answer), media_type="application/json")

    return route


for _name, _shape in REQUESTS.items():
    router.add_api_route(f"/{_name}", _route_for(_shape), methods=["POST"], name=_name)


@router.post("/recordings/{name}")
async def add_recording(name: str, call: str, request: Request, context: Running) -> bool:
    """Takes one part of a call's recording. False means that the call has been erased."""
    content = await read_bytes(request, _MAX_PART_BYTES, "a part is limited to 1 MB")
    part = Part.named(name)
    if not (part and content.startswith(b"OggS") and len(content) > part.peak_bytes):
        raise RefusedError("bad_request", "this is not a part of a recording")
    return await context.recordings.add(call, part, bytes(content))


async def _write(store: LocalStore, write: Write[Any]) -> object:
    """A write that waits for the database is given up here, since the worker sends it again."""
    try:
        return await within(store.take(write), _WRITING_SECONDS)
    except TimeoutError:
        raise StoreError("the database does not answer") from None
    except StoreError as error:  # such as a full disk, so another try would not help
        raise HTTPException(507, str(error)) from None
