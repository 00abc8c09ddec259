"""Anthropic's Messages format."""

from collections.abc import Mapping

from ..wire import Json
from .decoding import Decoder as decoder  # noqa: N813
from .encoding import encode, may_think

__all__ = ["decoder", "encode", "headers", "may_think", "session", "url"]

_VERSION = "2023-06-01"  # the one that compatible servers know too


def url(base_url: str) -> str:
    return f"{base_url.removesuffix('/v1')}/v1/messages"


def headers(key: str) -> Mapping[str, str]:
    return {"x-api-key": key, "anthropic-version": _VERSION}


def session(id: str) -> Json:
    return {"metadata": {"user_id": id}}
