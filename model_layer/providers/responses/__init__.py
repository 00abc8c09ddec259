"""OpenAI's Responses format."""

from ..openai import headers, session
from .decoding import Decoder as decoder  # noqa: N813
from .encoding import encode

__all__ = ["decoder", "encode", "headers", "session", "url"]


def url(base_url: str) -> str:
    return f"{base_url}/responses"
