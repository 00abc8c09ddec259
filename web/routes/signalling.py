"""Proxies LiveKit's signalling, for an HTTPS page whose LiveKit server has no TLS of its own.

It is on the page's origin, so the browser has to accept only one certificate. LiveKit checks the
visitor's token. Media does not pass through here.
"""

import asyncio
from contextlib import suppress

import aiohttp
from fastapi import APIRouter, Request, Response, WebSocket, WebSocketDisconnect
from starlette.requests import HTTPConnection

from agent.errors import RefusedError

from ..context import Context

router = APIRouter(include_in_schema=False)

_TIMEOUT = aiohttp.ClientTimeout(total=10)


@router.websocket("/rtc")
@router.websocket("/rtc/v1")
async def proxy(visitor: WebSocket) -> None:
    try:
        async with _session(visitor) as http, http.ws_connect(_upstream(visitor)) as livekit:
            await visitor.accept()
            async with asyncio.TaskGroup() as both:
                down = both.create_task(_to_visitor(livekit, visitor))
                await _to_livekit(visitor, livekit)
                down.cancel()
    except* (aiohttp.ClientError, TimeoutError, RefusedError):
        await _hang_up(visitor)


@router.get("/rtc/validate")
@router.get("/rtc/v1/validate")
async def validate(request: Request) -> Response:
    """Proxy the request that a client sends to learn why its WebSocket was refused."""
    try:
        async with _session(request) as http, http.get(_upstream(request)) as answer:
            return Response(await answer.read(), answer.status, media_type="text/plain")
    except (aiohttp.ClientError, TimeoutError):
        raise RefusedError("livekit_unavailable", "the LiveKit server is unreachable") from None


def _upstream(request: HTTPConnection) -> str:
    context: Context = request.app.state.context
    return f"{context.rooms().url}{request.scope['path']}?{request.url.query}"


def _session(request: HTTPConnection) -> aiohttp.ClientSession:
    token = request.headers.get("authorization")  # a browser puts it in the query instead
    return aiohttp.ClientSession(
        headers={"Authorization": token} if token else None, timeout=_TIMEOUT
    )


async def _to_livekit(visitor: WebSocket, livekit: aiohttp.ClientWebSocketResponse) -> None:
    while (message := await visitor.receive())["type"] == "websocket.receive":
        await livekit.send_bytes(message.get("bytes") or b"")


async def _to_visitor(livekit: aiohttp.ClientWebSocketResponse, visitor: WebSocket) -> None:
    with suppress(WebSocketDisconnect):
        async for message in livekit:
            if message.type is aiohttp.WSMsgType.BINARY:
                await visitor.send_bytes(message.data)
    await _hang_up(visitor)


async def _hang_up(visitor: WebSocket) -> None:
    with suppress(RuntimeError, WebSocketDisconnect):  # the visitor has already closed it
        await visitor.close(1011)  # not a normal closure, so that the client tries to resume
