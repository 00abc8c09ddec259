"""Streams a model's answer over HTTP and server-sent events."""

import asyncio
import contextlib
import functools
from collections.abc import AsyncGenerator, AsyncIterator
from typing import Any

import httpx
from httpx_sse import EventSource

from ..endpoints import Endpoint
from ..errors import BadRequestError, ModelError, TransientError
from ..events import ModelEvent, TextDelta
from ..messages import Request
from ..model import Model, Provider
from ..network import client_for
from . import openai
from .failures import classify

# Usage follows the finish reason, and a response read to its end leaves the connection open for
# the next turn. Neither is worth holding a finished reply for longer than this.
_TRAILER_SECONDS = 0.5
_LONGEST_ERROR = 300


class HttpProvider(Provider):
    def __init__(self, prefix: str, endpoint: Endpoint) -> None:
        self.prefix = prefix
        self.endpoint = endpoint

    @functools.cached_property
    def client(self) -> httpx.AsyncClient:
        try:
            return client_for(self.endpoint.base_url)
        except (ValueError, httpx.InvalidURL) as error:
            raise BadRequestError(f"the base URL or the proxy is unusable: {error}") from None

    def model(self, name: str) -> Model:
        return _HttpModel(self, name)

    async def aclose(self) -> None:
        if client := vars(self).pop("client", None):
            await client.aclose()


class _HttpModel(Model):
    def __init__(self, provider: HttpProvider, name: str) -> None:
        self.spec = f"{provider.prefix}:{name}"
        self.english_only = name in provider.endpoint.english_only
        self.unusable = provider.endpoint.key_problem
        self._provider = provider
        self._name = name

    async def stream(self, request: Request) -> AsyncGenerator[ModelEvent, None]:
        endpoint = self._provider.endpoint
        try:
            async with (
                self._provider.client.stream(
                    "POST",
                    openai.PATH,
                    json=openai.encode(self._name, request) | dict(endpoint.extra_body),
                    headers={"Authorization": f"Bearer {endpoint.key}"},
                ) as response,
                contextlib.aclosing(self._read(response)) as events,
            ):
                async for event in events:
                    yield event
        except httpx.HTTPError as error:
            cause = f"{type(error).__name__}: {error}".rstrip(": ")
            raise TransientError(f"connection failed ({cause})") from None
        except ModelError as error:
            # Providers echo a wrong key, and a proxy's error is a whole web page.
            text = " ".join(str(error).replace(endpoint.key, "***").split())
            error.args = (text[:_LONGEST_ERROR],)
            raise

    async def _read(self, response: httpx.Response) -> AsyncGenerator[ModelEvent, None]:
        if not response.is_success:
            await response.aread()
            raise classify(response.status_code, _body(response))
        decoder = openai.Decoder()
        events = _events(response)
        async for name, data in events:
            for text in _decode(decoder, name, data):
                yield TextDelta(text, self.spec)
            if decoder.finished:
                break
        else:
            raise TransientError("the stream ended before the reply did")
        with contextlib.suppress(TimeoutError, httpx.HTTPError):
            async with asyncio.timeout(_TRAILER_SECONDS):
                async for name, data in events:
                    _decode(decoder, name, data)
        yield decoder.finish()


async def _events(response: httpx.Response) -> AsyncIterator[tuple[str, str]]:
    if "text/event-stream" not in response.headers.get("content-type", ""):
        await response.aread()  # a server that does not stream sends one whole object
        yield "message", response.text
        return
    async for event in EventSource(response).aiter_sse():
        if event.data:
            yield event.event, event.data


def _decode(decoder: openai.Decoder, name: str, data: str) -> list[str]:
    try:
        return list(decoder.feed(name, data))
    except (ValueError, TypeError, AttributeError):
        raise TransientError(f"malformed event: {data}") from None


def _body(response: httpx.Response) -> Any:
    try:
        return response.json()
    except ValueError:
        return response.text or response.reason_phrase
