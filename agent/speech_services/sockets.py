"""The base of the services that use WebSockets, which are kept open between requests."""

import asyncio
import contextlib
import json
import time
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from typing import Any

import aiohttp
from livekit import rtc

from model_layer import Endpoint
from model_layer.classification import classify
from model_layer.errors import ModelError, TransientError
from model_layer.network import proxy_for, tls_context
from model_layer.tasks import TaskSet

from .interfaces import SpeechService, frame_of

OUTPUT_RATE = 24_000

# DashScope allows 60 s idle, and a router may drop an idle connection without telling either end.
_KEEP_ALIVE_SECONDS = 50

Socket = aiohttp.ClientWebSocketResponse
Start = Callable[[Socket], Awaitable[None]]


class ClosedError(TransientError):
    """The server closed the connection, or said that it would."""


async def send(socket: Socket, data: bytes | dict[str, object]) -> None:
    # `receive` reports a failure, since it may still get the server's reason for closing.
    with contextlib.suppress(aiohttp.ClientError, OSError):
        await (socket.send_bytes(data) if isinstance(data, bytes) else socket.send_json(data))


async def receive(socket: Socket) -> Any:
    """The next message: bytes, or parsed JSON."""
    try:
        message = await socket.receive()
    except (aiohttp.ClientError, OSError):  # from answering a ping
        raise ClosedError("the connection broke") from None
    if message.type is aiohttp.WSMsgType.BINARY:
        return bytes(message.data)
    if message.type is not aiohttp.WSMsgType.TEXT:
        reason = f" ({message.data} {message.extra})" if message.extra else ""
        raise ClosedError(f"the connection closed{reason}")
    try:
        return json.loads(message.data)
    except ValueError:
        raise TransientError(f"malformed frame: {message.data}") from None


async def frames_in(outputs: AsyncGenerator[object, None]) -> AsyncGenerator[rtc.AudioFrame, None]:
    """The audio among a voice's outputs. A piece of it may end in the middle of a sample."""
    pending, spoke = b"", False
    async with contextlib.aclosing(outputs):
        async for output in outputs:
            if isinstance(output, bytes):
                pending += output
            if size := len(pending) // 2 * 2:
                yield frame_of(pending[:size], OUTPUT_RATE)
                pending, spoke = pending[size:], True
    if not spoke:
        raise TransientError("the voice gave no audio")


async def drop(socket: Socket) -> None:
    """Closes the socket without waiting for an answer, which a hung server would never give."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(0):
            await socket.close()


@contextlib.asynccontextmanager
async def _dropped_on_failure(socket: Socket) -> AsyncIterator[None]:
    try:
        yield
    except BaseException:
        await drop(socket)
        raise


class SocketService(SpeechService):
    """Each request has a socket to itself."""

    def __init__(self, endpoint: Endpoint, url: str) -> None:
        self._endpoint, self._url = endpoint, url
        self._session: aiohttp.ClientSession | None = None
        self._idle: list[tuple[float, Socket]] = []
        self._warming = TaskSet(logs_failures=False)

    def warm(self) -> None:
        async def open_one() -> None:
            self._keep(await self.open())

        self._warming.start(open_one())

    @contextlib.asynccontextmanager
    async def _request(self, start: Start) -> AsyncIterator[Socket]:
        """A socket on which `start` has begun a request. It is kept if the block ends well."""
        try:
            socket = await self._started(start)
            async with _dropped_on_failure(socket):
                yield socket
            self._keep(socket)
        except ModelError as error:
            raise self._endpoint.safe(error) from None

    async def aclose(self) -> None:
        await self._warming.aclose()
        while self._idle:
            await drop(self._idle.pop()[1])
        session, self._session = self._session, None
        if session:
            await session.close()

    async def _started(self, start: Start) -> Socket:
        while self._idle and self._idle[0][0] <= time.monotonic():
            await drop(self._idle.pop(0)[1])
        if self._idle:
            _, socket = self._idle.pop()
            # The server may have closed it. Then no request has begun, so this is not a retry.
            with contextlib.suppress(ClosedError):
                async with _dropped_on_failure(socket):
                    await start(socket)
                return socket
        async with _dropped_on_failure(socket := await self.open()):
            await start(socket)
        return socket

    def _keep(self, socket: Socket) -> None:
        self._idle.append((time.monotonic() + _KEEP_ALIVE_SECONDS, socket))

    async def open(self) -> Socket:
        headers, proxy = self._endpoint.bearer_headers(), proxy_for(self._url)
        if proxy and proxy.lower().startswith("socks"):
            # Connecting directly would bypass the proxy that the user chose for the audio.
            raise TransientError(
                "this speech service cannot use a SOCKS proxy; "
                "set HTTPS_PROXY to an HTTP proxy, or add the host to NO_PROXY"
            )
        self._session = self._session or aiohttp.ClientSession(
            timeout=aiohttp.ClientTimeout(total=None), raise_for_status=self._check_handshake
        )
        try:
            return await self._session.ws_connect(
                self._url, headers=headers, proxy=proxy, ssl=tls_context(), autoclose=False
            )
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise TransientError(f"connection failed ({cause_of(error)})") from None

    async def _check_handshake(self, response: aiohttp.ClientResponse) -> None:
        """Raises with the body, unlike aiohttp. Only the body shows that a bill is unpaid."""
        if response.status != 101:
            body = (await response.read()).decode(errors="replace")
            with contextlib.suppress(ValueError):
                body = json.loads(body)
            raise classify(response.status, body, response.headers, self._endpoint.dialect.codes)


def cause_of(error: Exception) -> str:
    """Describes the error without any URL, since a proxy's URL may hold a password."""
    if isinstance(error, aiohttp.ClientResponseError):
        return f"{type(error).__name__}: {error.status} {error.message}"
    if isinstance(error, OSError):
        return f"{type(error).__name__}: {error}"
    return type(error).__name__
