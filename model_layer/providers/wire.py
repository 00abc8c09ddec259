"""What the two wire formats have in common."""

from collections.abc import Iterator, Mapping
from typing import Any, Protocol

from ..dialects import Dialect
from ..events import Finish, ModelEvent
from ..messages import Image, Message, Text
from ..request import Request

Json = dict[str, Any]

_UNSEEN = "[an image that you cannot see]"


class Decoder(Protocol):
    """Reads one response, an event at a time. A malformed event raises a built-in error."""

    finished: bool

    def feed(self, event: str, data: str) -> Iterator[ModelEvent]: ...

    def finish(self) -> Finish: ...


class Wire(Protocol):
    """A module that implements one format."""

    def url(self, base_url: str) -> str: ...

    def headers(self, key: str) -> Mapping[str, str]: ...

    def session(self, id: str) -> Json: ...

    def encode(self, name: str, request: Request, dialect: Dialect) -> Json: ...

    def decoder(self, spec: str, dialect: Dialect) -> Decoder: ...


def content_of(message: Message, dialect: Dialect) -> list[Text | Image]:
    """The message's text and pictures. A note replaces a picture that the model cannot take."""
    return [
        part if isinstance(part, Text) or _takes(dialect, part) else Text(_UNSEEN)
        for part in message.parts
        if isinstance(part, Text | Image)
    ]


def temperature(request: Request, dialect: Dialect) -> Json:
    settings = request.settings
    reasoning_forbids = settings.reasoning != "off" and not dialect.temperature_while_reasoning
    if settings.temperature is None or dialect.max_temperature is None or reasoning_forbids:
        return {}
    return {"temperature": min(settings.temperature, dialect.max_temperature)}


def text(value: Any) -> str:
    """A field that must be text, or absent."""
    if value is None or isinstance(value, str):
        return value or ""
    raise TypeError("expected text")


def with_whole_characters(value: Any) -> Any:
    """Join surrogate pairs, which some servers split between chunks, and replace lone halves."""
    if isinstance(value, dict):
        return {key: with_whole_characters(each) for key, each in value.items()}
    if isinstance(value, list):
        return [with_whole_characters(each) for each in value]
    if isinstance(value, str):
        return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return value


def tokens(value: Any) -> int | None:
    return value if isinstance(value, int) and value >= 0 else None


def _takes(dialect: Dialect, image: Image) -> bool:
    return dialect.images == "any" or (dialect.images == "inline" and image.url.startswith("data:"))
