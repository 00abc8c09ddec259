"""OpenAI's Chat Completions format, which most vendors share."""

from collections.abc import Mapping

from ..wire import Json
from .decoding import Decoder as decoder  # noqa: N813
from .encoding import encode

__all__ = ["decoder", "encode", "headers", "session", "url"]


def url(base_url: str) -> str:
    return f"{base_url}/chat/completions"


def headers(key: str) -> Mapping[str, str]:
    return {"Authorization": f"Bearer {key}"}


def session(id: str) -> Json:
    return {"user": id}
