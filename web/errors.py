"""Every failure as `{"error": {"code", "message"}}`, with a fitting status."""

from collections.abc import Callable, Coroutine
from http import HTTPStatus
from typing import Any

from fastapi import Request, Response
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from agent.errors import RefusedError
from agent.logs import redact
from model_layer import AllModelsFailedError

_STATUS = {
    "unknown_project": 404,
    "unknown_session": 404,
    "text_too_long": 413,
    "image_too_large": 413,
    "too_large": 413,
    "busy": 503,
    "livekit_unavailable": 503,
}
_BY_BLAME = {
    "outage": "all_models_failed",
    "request": "request_rejected",
    "setup": "models_misconfigured",
}


def describe(error: Exception) -> tuple[int, dict[str, Any]]:
    match error:
        case RefusedError(code=code):
            status, message = _STATUS.get(code, 400), str(error)
        case AllModelsFailedError():
            status, code, message = 503, _BY_BLAME[error.blame], str(error)
        case HTTPException(status_code=status, detail=message):
            code = HTTPStatus(status).name.lower()
        case _:
            status, code, message = 500, "internal_error", "the server failed; its log says why"
    return status, {"error": {"code": code, "message": redact(message)}}


async def _respond(_: Request, error: Exception) -> Response:
    status, body = describe(error)
    return JSONResponse(body, status, getattr(error, "headers", None))


HANDLERS: dict[int | type[Exception], Callable[..., Coroutine[Any, Any, Response]]] = dict.fromkeys(
    (RefusedError, AllModelsFailedError, HTTPException, ClientDisconnect, Exception), _respond
)
