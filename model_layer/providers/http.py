"""Streams a model's answer over HTTP and server-sent events."""

import asyncio
import contextlib
import functools
from collections.abc import AsyncGenerator, Iterator
from dataclasses import replace
from typing import Any
from urllib.parse import quote

import httpx
from httpx_sse import EventSource

from ..classification import classify
from ..endpoints import Endpoint
from ..errors import (
    AuthError,
    BadRequestError,
    ModelError,
    ModelNotFoundError,
    ReasoningRefusedError,
    TransientError,
)
from ..events import ModelEvent, Progress
from ..failover.limits import Limits
from ..model import Model, Provider
from ..network import client_for
from ..request import Request
from ..usage import Usage
from . import anthropic, openai
from .model_info import ModelInfo
from .wire import Decoder, Wire

_WIRES: dict[str, Wire] = {"openai": openai, "anthropic": anthropic}

# Usage follows the finish reason, and a response read to its end leaves the connection open for
# the next turn. Neither is worth holding a finished reply for longer than this.
_TRAILER_SECONDS = 0.25
_WARMING_SECONDS = 5
_LONGEST_ERROR = 300
_MALFORMED = (ValueError, TypeError, AttributeError, KeyError)


class HttpProvider(Provider):
    def __init__(self, endpoint: Endpoint, limits: Limits | None = None) -> None:
        self.endpoint = endpoint
        self.limits = limits or Limits(endpoint.max_concurrency, endpoint.requests_per_minute)

    @functools.cached_property
    def client(self) -> httpx.AsyncClient:
        try:
            return client_for(self.endpoint.base_url)
        except (ValueError, httpx.InvalidURL) as error:
            raise ModelNotFoundError(f"the base URL or the proxy is unusable: {error}") from None

    def model(self, name: str) -> Model:
        return _HttpModel(self, name)

    async def aclose(self) -> None:
        if client := vars(self).pop("client", None):
            await client.aclose()


class _HttpModel(Model):
    def __init__(self, provider: HttpProvider, name: str) -> None:
        self._provider = provider
        self._name = name
        self._endpoint = endpoint = provider.endpoint
        self._dialect = endpoint.dialect.for_model(name)
        self._wire = _WIRES[self._dialect.wire]
        self._info = ModelInfo(endpoint, name)
        if self._info.images is not None:
            self._dialect = replace(self._dialect, images="any" if self._info.images else None)
        self.sees_images = self._dialect.images is not None
        self.english_only = name in endpoint.english_only
        self.unusable = endpoint.key_problem
        self.context_window = self._info.context_window
        self.assumed_window = self._dialect.assumed_window
        self.limits = provider.limits
        self.takes_prefix = self._dialect.prefix is not None
        self.stateful = endpoint.stateful
        self.starts_in_thought = self._info.starts_in_thought

    def cost(self, usage: Usage) -> float | None:
        return self._info.cost(usage)

    async def warm(self) -> None:
        with contextlib.suppress(httpx.HTTPError, ModelError):
            await self._provider.client.head("", timeout=_WARMING_SECONDS)

    async def stream(self, request: Request) -> AsyncGenerator[ModelEvent, None]:
        endpoint, wire, dialect = self._endpoint, self._wire, self._dialect
        url, headers = wire.url(endpoint.base_url.rstrip("/")), self._headers(request)
        session = wire.session(request.session) if self.stateful and request.session else {}
        body = {**wire.encode(self._name, request, dialect), **session, **endpoint.extra_body}
        try:
            async with (
                self._provider.client.stream("POST", url, json=body, headers=headers) as response,
                contextlib.aclosing(self._read(response)) as events,
            ):
                async for event in events:
                    yield event
        except httpx.HTTPError as error:
            cause = f"{type(error).__name__}: {error}".rstrip(": ")
            raise TransientError(f"connection failed ({cause})") from None
        except ModelError as error:
            # Providers echo a wrong key, and a proxy's error is a whole web page.
            text = str(error)
            for secret in filter(None, endpoint.secrets):
                text = text.replace(secret, "***")
            text = " ".join(text.split())
            error.args = (text[:_LONGEST_ERROR].encode(errors="replace").decode(),)
            if isinstance(error, AuthError) and dialect.key_hint:
                error.args = (f"{error} ({dialect.key_hint})",)
            if isinstance(error, ReasoningRefusedError):
                if not dialect.reasoning(request.settings.reasoning):
                    self._dialect = endpoint.dialect.for_model(
                        self._name
                    )  # the setting was not the cause
                    raise BadRequestError(str(error)) from None
                # The table is wrong about this model, so later requests leave the setting out.
                self._dialect = replace(dialect, reasoning_off={}, reasoning_on={})
            raise

    def _headers(self, request: Request) -> httpx.Headers:
        headers = httpx.Headers(self._wire.headers(self._endpoint.key))
        if self.stateful and request.session:
            headers["X-Session-Id"] = quote(request.session)
        headers.update(self._endpoint.extra_headers)
        return headers

    async def _read(self, response: httpx.Response) -> AsyncGenerator[ModelEvent, None]:
        if not response.is_success:
            await response.aread()
            body = _body(response)
            raise classify(response.status_code, body, response.headers, self._dialect.codes)
        yield Progress.FIRST_BYTE
        decoder = self._wire.decoder(self.spec, self._dialect)
        async with contextlib.aclosing(_events(response)) as events:
            async for name, data in events:
                for event in _decode(decoder, name, data):
                    yield event
                if decoder.finished:
                    break
            else:
                raise TransientError("the stream ended before the reply did")
            yield Progress.ENDING
            trailer: list[tuple[str, str]] = []
            with contextlib.suppress(TimeoutError, httpx.HTTPError):
                async with asyncio.timeout(_TRAILER_SECONDS):
                    async for each in events:
                        trailer.append(each)
        for name, data in trailer:
            with contextlib.suppress(*_MALFORMED):  # the reply is whole without it
                for event in decoder.feed(name, data):
                    yield event
        yield decoder.finish()


async def _events(response: httpx.Response) -> AsyncGenerator[tuple[str, str], None]:
    if "text/event-stream" not in response.headers.get("content-type", ""):
        await response.aread()  # a server that does not stream sends one whole object
        yield "message", response.text
        return
    async for event in EventSource(response).aiter_sse():
        if event.data and event.event != "ping":
            yield event.event, event.data


def _decode(decoder: Decoder, name: str, data: str) -> Iterator[ModelEvent]:
    try:
        yield from decoder.feed(name, data)
    except _MALFORMED:
        # Its text is not quoted, since it may be reasoning.
        raise TransientError(f"malformed event of {len(data)} characters") from None


def _body(response: httpx.Response) -> Any:
    try:
        return response.json()
    except ValueError:
        return response.text or response.reason_phrase
