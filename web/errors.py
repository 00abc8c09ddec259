"""Turns every failure into `{"error": {"code", "message"}}`, with a suitable HTTP status."""

import logging
from collections.abc import Callable, Coroutine
from http import HTTPStatus
from typing import Any

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from agent.errors import RefusedError
from agent.logs import redact
from agent.storage.database import StoreError
from model_layer import AllModelsFailedError

log = logging.getLogger(__name__)

_STATUS = {
    "unauthorized": 401,
    "key_required": 401,
    "budget_exceeded": 402,
    "forbidden": 403,
    "bad_signature": 403,
    "replayed": 403,
    "forbidden_number": 403,
    "forbidden_host": 403,
    "forbidden_origin": 403,
    "unknown_call": 404,
    "unknown_project": 404,
    "unknown_session": 404,
    "call_is_live": 409,
    "cannot_dial": 409,
    "superseded": 409,
    "text_too_long": 413,
    "image_too_large": 413,
    "too_large": 413,
    "key_reused": 422,
    "rate_limited": 429,
    "busy": 503,
    "agent_unavailable": 503,
    "too_many_sessions": 503,
    "livekit_unavailable": 503,
}
_BY_BLAME = {
    "outage": "all_models_failed",
    "request": "request_rejected",
    "setup": "models_misconfigured",
}


class Problem(BaseModel):
    code: str
    message: str


class Refusal(BaseModel):
    error: Problem


def describe(error: Exception, *, is_operator: bool = False) -> tuple[int, dict[str, Any]]:
    """Only the operator is told what a provider said."""
    match error:
        case RefusedError(code=code):
            status, message = _STATUS.get(code, 400), str(error)
        case AllModelsFailedError():
            status, code = 503, _BY_BLAME[error.blame]
            message = str(error) if is_operator else "no model answered; the server's log says why"
        case StoreError():
            status, code, message = 503, "store_unavailable", "the database is down; try again"
        case RequestValidationError():
            first = error.errors()[0]
            status, code, message = 400, "bad_request", f"{first['loc'][-1]}: {first['msg']}"
        case HTTPException(status_code=status, detail=message):
            code = HTTPStatus(status).name.lower()
        case _:
            status, code, message = 500, "internal_error", "the server failed; its log says why"
    return status, {"error": {"code": code, "message": redact(message)}}


def response_to(error: Exception, *, is_operator: bool = False) -> Response:
    status, body = describe(error, is_operator=is_operator)
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else getattr(error, "headers", None)
    return JSONResponse(body, status, headers)


async def _respond(request: Request, error: Exception) -> Response:
    if isinstance(error, StoreError):
        log.error("refusing a request, since %s", error)
    return response_to(error, is_operator=request.app.state.context.access.is_operator(request))


HANDLERS: dict[int | type[Exception], Callable[..., Coroutine[Any, Any, Response]]] = dict.fromkeys(
    (
        RefusedError,
        StoreError,
        AllModelsFailedError,
        HTTPException,
        RequestValidationError,
        ClientDisconnect,
        Exception,
    ),
    _respond,
)
