"""Turns what a provider says went wrong into a typed error."""

from typing import Any

from ..errors import (
    AuthError,
    BadRequestError,
    ModelError,
    ModelNotFoundError,
    RateLimitError,
    TransientError,
)

_BY_STATUS: dict[int, type[ModelError]] = {
    401: AuthError,
    403: AuthError,
    404: ModelNotFoundError,
    408: TransientError,
    429: RateLimitError,
}


def classify(status: int | None, body: Any) -> ModelError:
    """`status` is None for an error inside a stream that began with 200."""
    error = body.get("error", body) if isinstance(body, dict) else body
    message = error.get("message", error) if isinstance(error, dict) else error
    if status is None:
        return TransientError(f"error in the stream: {message}")
    kind = _BY_STATUS.get(status, TransientError if status >= 500 else BadRequestError)
    return kind(f"HTTP {status}: {message}")
