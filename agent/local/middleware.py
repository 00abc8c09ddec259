"""Middleware that limits a request's size, and cancels the request if its client disconnects."""

import anyio
from fastapi import Request
from fastapi.responses import JSONResponse
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_LARGEST_BODY_MB = 25


def error_response(message: str, status: int, code: str) -> JSONResponse:
    """An error in the shape that clients of OpenAI's API read."""
    return JSONResponse({"error": {"message": message, "code": code}}, status)


class RequestMiddleware:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        body = bytearray()
        try:
            async for chunk in Request(scope, receive).stream():
                body += chunk
                if len(body) > _LARGEST_BODY_MB * 2**20:
                    message = f"The request is larger than {_LARGEST_BODY_MB} MB."
                    await error_response(message, 413, "too_large")(scope, receive, send)
                    return
        except ClientDisconnect:
            return
        await self._serve_until_hang_up(bytes(body), scope, receive, send)

    async def _serve_until_hang_up(
        self, body: bytes, scope: Scope, receive: Receive, send: Send
    ) -> None:
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def replay() -> Message:
            if not unread:
                await anyio.sleep_forever()
            return unread.pop()

        async def watch() -> None:
            await receive()  # Returns when the client is gone, or the response is complete.
            tasks.cancel_scope.cancel()

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(watch)
            await self._app(scope, replay, send)
            tasks.cancel_scope.cancel()
